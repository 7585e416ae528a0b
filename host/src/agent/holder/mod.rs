//! The holder: a background process that keeps one harness's agent online.
//!
//! It has the agent's connection, on which it follows the mail. Hooks ask it over a Unix socket,
//! and it answers from what it already knows. It also wakes the agent when that is idle.

mod claims;
mod dialogs;
mod hub_link;
mod mail;
mod questions;
mod server;
mod socket;
mod state;
mod waits;
mod waker;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use termlink_client::api::{Anchor, Register, Stage};
use termlink_client::internal::Shown;
use termlink_client::{Client, Code, Membership, Message, MessageId, Name, Result, Timeout};
use tokio::sync::watch;

use self::claims::Claims;
pub use self::hub_link::keep_online;
pub(crate) use self::socket::Listener;
pub use self::socket::{Exchange, Report, Request, send};
use self::state::State;
use super::instance::Instance;
use super::names::Assignment;
use super::sessions::{self, IfTaken, LocalSession};
use crate::harness::{Harness, Role};
use crate::sys::process::{self, Process};
use crate::sys::{detach, signals};
use crate::variables;

/// What a holder is started for.
#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    /// The agent to keep online.
    pub name: Name,
    /// What peers can find the agent by.
    pub tags: Vec<Name>,
    /// What the session belongs to.
    pub anchor: Anchor,
    /// The process whose hooks it answers. It ends with this one.
    pub harness: Anchor,
    /// The agent's working directory.
    pub dir: String,
    /// Whether to take the session from the process that has it.
    pub take_over: bool,
}

/// The line that a holder prints once it has claimed the name.
#[derive(Serialize, Deserialize)]
pub struct Started {
    socket: PathBuf,
}

/// The socket of the holder for `instance`, which is started if there is none.
pub fn ensure(assignment: Assignment, instance: &Instance) -> Result<PathBuf> {
    let harness = &instance.process.anchor;
    for session in &assignment.live {
        let Some(socket) = session.socket_for(harness) else {
            continue;
        };
        if session.name == assignment.name {
            return Ok(socket.to_owned());
        }
        // The harness has resumed a session that had another name.
        if instance.role != Role::Server {
            process::terminate(&session.holder)?;
        }
    }

    let order = Order {
        name: assignment.name.clone(),
        tags: assignment.tags.clone(),
        anchor: assignment.anchor.clone(),
        harness: harness.clone(),
        dir: instance.dir.to_string_lossy().into_owned(),
        take_over: false,
    };
    start(&assignment.hub, &order)
}

/// Whether the holder of this socket was killed. One that ends in good order removes its socket.
pub fn was_killed(socket: &Path) -> bool {
    let connected = std::os::unix::net::UnixStream::connect(socket);
    connected.is_err_and(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
}

/// Starts a holder in the background, and returns its socket.
pub fn start(hub: &Membership, order: &Order) -> Result<PathBuf> {
    let log = sessions::log_file(hub, &order.name);
    let json =
        serde_json::to_string(order).map_err(|error| Code::Other.error(error.to_string()))?;

    let mut command = detach::background(order.harness.pid, &log)?;
    command
        .args(["hold", &json])
        .env(variables::HUB, hub.profile.label.as_str());
    command
        .env_remove(variables::AGENT)
        .env_remove(variables::TIMEOUT);
    for name in Harness::session_variables() {
        command.env_remove(name);
    }
    Ok(detach::start::<Started>(&mut command, &log)?.socket)
}

/// Holds the session until its harness ends, or it is told to stop.
///
/// `on_start` is given the line that [`start`] waits for.
pub async fn run(
    home: &Path,
    hub: Membership,
    order: Order,
    on_start: impl FnOnce(Started),
) -> Result<()> {
    // The project's folder must stay free to be deleted or unmounted.
    let _ = std::env::set_current_dir("/");
    let mut stop = signals::Stop::new()?;
    let listener = Listener::bind(home)?;

    let local = LocalSession {
        name: order.name.clone(),
        anchor: order.anchor.clone(),
        holder: Process::anchor_of(std::process::id())?,
        cwd: order.dir.clone(),
        hooked: true,
        owns_cwd: order.anchor == order.harness,
        harness: Some(order.harness.clone()),
        socket: Some(listener.path().to_owned()),
    };
    let if_taken = if order.take_over {
        IfTaken::TakeOver
    } else {
        IfTaken::Refuse
    };
    let (claim, replaced) = local.record(&hub, if_taken)?;

    let mut state = State::new(hub.address(Some(&order.name)), Instant::now());
    state.runs_for_worker = variables::get(variables::JOB).is_some();
    state.claims = Claims::around(Path::new(&order.dir));
    state.waits.scanner = hub.scanner();
    let shared: Shared = Arc::new(watch::Sender::new(state));
    let dir = PathBuf::from(&order.dir);
    let profile = Register {
        projects: crate::code::projects::around(order.dir.as_ref()),
        take_over: order.take_over,
        shares: order.anchor != order.harness,
        tags: order.tags,
        ..Register::new(order.anchor, order.dir)
    };

    let announce = async {
        // The old holders go only once this one has the session, so that it is never offline.
        if order.take_over {
            until(&shared, |state| state.has_tried_hub).await;
            sessions::evict(replaced);
        }
        on_start(Started {
            socket: listener.path().to_owned(),
        });
        until(&shared, State::is_over).await;
    };
    let ended = async {
        tokio::select! {
                    () = announce => {}
                    () = stop.requested() => {}
                    () = process::ended(&order.harness) => {}
                    () = claim.removed() => {}
                    never = server::serve(&listener, &shared) => match never {},
                    never = waker::run(&shared) => match never {},
        never = follow_branch(&dir, &shared) => match never {},
                }
        drop(claim);

        // A headless run ends right after its last hook, and senders must still get receipts.
        let reported = until(&shared, |state| !state.has_receipts_to_report());
        let _ = tokio::time::timeout(LAST_REPORT, reported).await;
    };
    tokio::select! {
        () = ended => Ok(()),
        never = hub_link::run(&hub, &order.name, profile, &shared) => match never {},
    }
}

/// Looks up the branch whenever a turn starts or ends.
async fn follow_branch(dir: &Path, shared: &Shared) -> std::convert::Infallible {
    loop {
        let activity = shared.borrow().activity;
        let dir = dir.to_owned();
        let branch = tokio::task::spawn_blocking(move || crate::sys::git::current_branch(&dir))
            .await
            .ok()
            .flatten();
        update(shared, |state| {
            state.needs_check_in |= state.branch != branch;
            state.branch = branch;
        });
        until(shared, |state| state.activity != activity).await;
    }
}

/// Marks mail as read once it has been written out. The command has done its job even if this fails.
pub async fn mark_read(client: &Client, messages: impl IntoIterator<Item = &Message>) {
    let shown: Vec<_> = messages.into_iter().collect();
    let ids: Vec<_> = shown.iter().map(|message| message.id).collect();
    let shown: Vec<_> = shown.into_iter().map(Shown::in_passing).collect();
    client.shown().note(shown).await;

    if let Err(error) = client
        .with_timeout(Timeout::default())
        .mail()
        .mark(&ids, Stage::Read)
        .await
    {
        tracing::warn!("this mail may show as unread again: {error}");
    }
    note_seen(client, &ids).await;
}

/// Tells the agent's holders that it has seen this mail, so that no hook announces it as new.
pub async fn note_seen(client: &Client, ids: &[MessageId]) {
    if ids.is_empty() {
        return;
    }

    let agent = client.identity().address.agent.as_ref();
    let request = Request::Seen { ids: ids.to_vec() };
    for session in sessions::live(client.membership()).unwrap_or_default() {
        if let Some(socket) = session.socket.filter(|_| Some(&session.name) == agent) {
            let told = async { send(&socket, &request).await?.notice().await };
            // At worst the agent gets one notice too many.
            let _ = tokio::time::timeout(HOLDER_TIMEOUT, told).await;
        }
    }
}

/// The holder's state, which each of its tasks changes and waits on.
type Shared = Arc<watch::Sender<State>>;

async fn until(shared: &Shared, holds: impl FnMut(&State) -> bool) {
    let _ = shared.subscribe().wait_for(holds).await;
}

/// Changes the state, and returns what the change does.
fn update<T>(shared: &Shared, change: impl FnOnce(&mut State) -> T) -> T {
    let mut result = None;
    shared.send_modify(|state| result = Some(change(state)));
    result.expect("the change has run")
}

/// How long a holder that is ending waits for the hub to take its last receipts.
const LAST_REPORT: Duration = Duration::from_secs(2);
/// How long a command waits for a holder, which may be suspended along with its harness.
const HOLDER_TIMEOUT: Duration = Duration::from_millis(500);
