//! Waking an agent that waits for a prompt, in the way that its harness has.

use std::io::Write;
use std::process::Stdio;

use termlink_client::api::{Activity, Stage};
use termlink_client::files::IoContext;
use termlink_client::protocol::Hash;
use termlink_client::{Membership, Name, Result};

use super::holding::{go_online, lock_file, log_file};
use super::hook::Event;
use super::{Harness, Naming};
use crate::agent::sessions;
use crate::agent::waking::{Tidings, notice};
use crate::context::{Context, acting_as};
use crate::sys::detach;
use crate::sys::process::{self, Process};
use crate::ui::output::note;

/// The exit status by which a background hook asks for a turn.
const WAKE: i32 = 2;

/// Waits for mail, and wakes the agent once. The end of that turn starts the next wait.
pub(crate) async fn wake(cx: &Context<'_>, harness: Harness, naming: &Naming) -> Result<()> {
    // `claude -p` does not exit while a background hook runs.
    if std::env::var("CLAUDE_CODE_SESSION_ATTENDED").as_deref() == Ok("0") {
        return Ok(());
    }
    let Some(event) = Event::read()? else { return Ok(()) };
    let hub = cx.hub()?.with_patience(Default::default());
    let (name, anchor) =
        match (cx.options.detached_for, cx.named(&hub)?.and_then(|address| address.agent)) {
            (Some(pid), Some(name)) => {
                detach::leave_terminal();
                (name, Process::anchor_of(pid)?)
            }
            _ => {
                let asker = event.asker(harness, naming)?;
                (go_online(&hub, &asker, asker.seat(cx, &hub)?)?, asker.anchor)
            }
        };
    // Every turn's end starts one of these, and one is enough.
    let thread =
        event.session_id.as_deref().filter(|_| harness == Harness::Codex).unwrap_or_default();
    let only = lock_file(
        &hub,
        &name,
        &format!("wake-{}-{:.8}", anchor.pid, Hash::of(&[thread.as_bytes()])),
    )?;
    if only.try_lock().is_err() {
        return Ok(());
    }
    tokio::select! {
        () = process::ended(&anchor) => Ok(()),
        woken = wait(&hub, &name, harness, &event) => woken,
    }
}

async fn wait(hub: &Membership, name: &Name, harness: Harness, event: &Event) -> Result<()> {
    let client = loop {
        match hub.connect_as(name.clone()).await {
            Err(error) if termlink_client::is_passing(&error) => {
                tokio::time::sleep(super::holding::RETRY).await
            }
            other => break other?,
        }
    };
    let mut tidings = Tidings::new(&client).await?;
    tidings.next().await?;
    // The hook that ends the turn runs beside this one, and may be bringing the same news.
    let turn = lock_file(hub, name, "notice")?;
    let news = loop {
        turn.lock().at(hub.dir())?;
        let news = client.call(termlink_client::api::CheckIn::default()).await?;
        if !news.fresh.is_empty() {
            break news;
        }
        turn.unlock().at(hub.dir())?;
        tidings.next().await?;
    };
    if !sessions::live(hub)?.iter().any(|session| session.name == *name) {
        return Ok(());
    }
    if harness != Harness::Codex {
        note(notice(news.unread));
        let _ = client.mark(&news.fresh, Stage::Notified).await;
        std::process::exit(WAKE);
    }
    drop(turn);
    let current = super::names::is_latest(hub, name, event.session_id.as_deref())?;
    // Codex may drop what is queued, so the mail counts as notified only when the prompt's hook runs.
    if let (Some(thread), false) = (&event.session_id, news.activity == Activity::Busy || !current)
    {
        let mut queue = tokio::process::Command::new("codex");
        queue.args([
            "queue".to_owned(),
            format!("--thread={thread}"),
            format!("--message={}", notice(news.unread)),
        ]);
        queue.status().await.at("codex".as_ref())?;
    }
    Ok(())
}

/// Codex has no background hooks, so its hook leaves a process behind to do the waiting.
pub(super) fn watch_for_codex(hub: &Membership, name: &Name, event: &Event) -> Result<()> {
    let codex = Process::starter()?;
    // A headless run ends with its turn.
    if codex.runs("exec") {
        return Ok(());
    }
    let mut waiter = detach::background(codex.anchor.pid, &log_file(hub, name))?;
    waiter.args(["hook", "codex", "--wake"]).stdin(Stdio::piped());
    waiter.envs(acting_as(hub, name));
    let input = serde_json::json!({ "session_id": event.session_id });
    let stdin = waiter.spawn().at(hub.dir())?.stdin;
    stdin.map_or(Ok(()), |mut stdin| writeln!(stdin, "{input}")).at(hub.dir())
}
