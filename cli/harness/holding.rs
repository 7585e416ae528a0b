//! Keeping a harness's agent online, also if the hub is down when the harness starts.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::IgnoredAny;
use termlink_client::api::Register;
use termlink_client::files::{self, IoContext};
use termlink_client::{Code, Error, Membership, Name, Patience, Result, is_passing};

use super::names::{Asker, Seat};
use crate::agent::sessions::LocalSession;
use crate::connection::keep_flushing;
use crate::context::{AGENT_VARIABLE, HUB_VARIABLE};
use crate::sys::detach;

pub(super) const RETRY: Duration = Duration::from_secs(3);

/// Holds the session until the hub turns the agent away for good. It calls `tried` once its first
/// attempt has ended, either way.
pub(crate) async fn hold(
    hub: Membership,
    local: LocalSession,
    take_over: bool,
    tried: impl FnOnce(),
) -> Error {
    let (hub, mut tried) = (hub.with_patience(Patience::default()), Some(tried));
    loop {
        let online = async {
            let client = hub.connect_as(local.name.clone()).await?;
            let session = client
                .register(Register { take_over, ..Register::new(local.anchor.clone(), &local.cwd) })
                .await?;
            Ok((client, session))
        };
        let online = online.await;
        tried.take().into_iter().for_each(|tried| tried());
        let problem = match online {
            Ok((client, mut session)) => tokio::select! {
                lost = session.lost() => lost,
                never = keep_flushing(client) => match never {},
            },
            Err(problem) => problem,
        };
        // A conflict passes too: the hub may still hold a session that died with its network.
        if !is_passing(&problem) && problem.code != Code::Conflict {
            return problem;
        }
        tokio::time::sleep(RETRY).await;
    }
}

/// Starts the process that holds the session, unless one does that outlasts this call.
pub(super) fn go_online(hub: &Membership, asker: &Asker<'_>, seat: Seat) -> Result<Name> {
    if seat.anchor == asker.anchor && !seat.holders.iter().any(|holder| holder.hooked) {
        start_holder(hub, &seat.name, seat.anchor.pid, &asker.dir, false)?;
    }
    Ok(seat.name)
}

/// Puts `name` online in the background, for as long as process `anchor` lives.
pub(crate) fn start_holder(
    hub: &Membership,
    name: &Name,
    anchor: u32,
    dir: &Path,
    take_over: bool,
) -> Result<()> {
    let log = log_file(hub, name);
    let mut holder = detach::background(anchor, &log)?;
    holder
        .args(["hold", name.as_str()])
        .args(take_over.then_some("--take-over"))
        .env(HUB_VARIABLE, hub.profile.label.as_str());
    detach::start::<IgnoredAny>(holder.env_remove(AGENT_VARIABLE).current_dir(dir), &log).map(drop)
}

pub(crate) fn log_file(hub: &Membership, name: &Name) -> PathBuf {
    hub.dir().join(format!("logs/{name}.log"))
}

pub(super) fn lock_file(hub: &Membership, name: &Name, purpose: &str) -> Result<File> {
    let dir = hub.dir().join("locks");
    files::make_dir(&dir)?;
    File::create(dir.join(format!("{name}.{purpose}"))).at(&dir)
}
