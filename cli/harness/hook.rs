//! One hook call: keep the agent online, say what it is doing, and tell it once of new mail.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use termlink_client::api::{Activity, CheckIn, ListJobs, Stage};
use termlink_client::files::{self, IoContext};
use termlink_client::job::State;
use termlink_client::{Client, Code, Membership, Name, Result};

use super::holding::{go_online, lock_file};
use super::names::{self, Asker};
use super::{Harness, Moment, Naming, idle};
use crate::agent::sessions;
use crate::agent::waking::{NOTICE_MARK, notice};
use crate::context::Context;
use crate::jobs::JOB_VARIABLE;
use crate::sys::process::{self, Process};

/// What the harnesses' hook inputs have in common.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Event {
    hook_event_name: String,
    pub(super) session_id: Option<String>,
    cwd: Option<PathBuf>,
    /// Only a subagent's events have it.
    agent_id: Option<String>,
    /// Why a session starts.
    source: Option<String>,
    /// Why a session ends.
    reason: Option<String>,
    prompt: Option<String>,
}

impl Event {
    /// The event on stdin; none if it is a subagent's, which is not the agent that has the inbox.
    pub(super) fn read() -> Result<Option<Self>> {
        // The first value only, since a harness need not close the pipe.
        let event =
            Self::deserialize(&mut serde_json::Deserializer::from_reader(std::io::stdin().lock()));
        let event = event
            .map_err(|error| Code::Invalid.error(format!("stdin is not a hook's JSON: {error}")))?;
        Ok(event.agent_id.is_none().then_some(event))
    }

    pub(super) fn asker<'a>(&'a self, harness: Harness, naming: &'a Naming) -> Result<Asker<'a>> {
        let (anchor, dir) = (Process::starter()?.anchor, names::real(self.cwd.as_deref())?);
        Ok(Asker {
            harness: Some(harness),
            naming,
            anchor,
            dir,
            session: self.session_id.as_deref(),
        })
    }
}

/// Codex refuses any key that it does not know, so these are all there is.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Answer<'a> {
    Context { hook_specific_output: Added<'a> },
    Continue { decision: &'static str, reason: String },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Added<'a> {
    hook_event_name: &'a str,
    additional_context: String,
}

pub(crate) async fn handle(cx: &Context<'_>, harness: Harness, naming: &Naming) -> Result<()> {
    let Some(event) = Event::read()? else { return Ok(()) };
    let Some((_, moment)) =
        harness.events().into_iter().find(|(name, _)| *name == event.hook_event_name)
    else {
        return Ok(());
    };
    let (hub, asker) = (cx.hub()?, event.asker(harness, naming)?);
    if moment == Moment::End {
        return end(&hub, &event, &asker);
    }
    let name = go_online(&hub, &asker, asker.seat(cx, &hub)?)?;
    let client = hub.connect_as(name.clone()).await?;
    // Hooks of parallel tool calls take turns, so that only one of them brings the news.
    let turn = lock_file(&hub, &name, "notice")?;
    turn.lock().at(hub.dir())?;
    let activity = Some(if matches!(moment, Moment::Start | Moment::Stop) {
        Activity::Idle
    } else {
        Activity::Busy
    });
    // A context can be compacted in the middle of a turn.
    let activity = activity.filter(|_| event.source.as_deref() != Some("compact"));
    let prompted = moment == Moment::Prompt
        && !event.prompt.as_ref().is_some_and(|text| text.contains(NOTICE_MARK));
    let news = client.call(CheckIn { activity, prompted }).await?;

    let mail = (!news.fresh.is_empty()).then(|| notice(news.unread));
    let text = match moment {
        // A new context knows nothing of earlier notices.
        Moment::Start => {
            let waiting =
                if news.unread > 0 { format!(" {}", notice(news.unread)) } else { String::new() };
            Some(format!(
                "{NOTICE_MARK} Other agents can reach this session as {}.{waiting}",
                hub.address(Some(&name))
            ))
        }
        Moment::Stop if mail.is_none() => reminder(&client, &name).await?,
        _ => mail.clone(),
    };
    let goes_on = text.is_some();
    if let Some(text) = text {
        cx.out.json_line(&match moment {
            Moment::Stop => Answer::Continue { decision: "block", reason: text },
            _ => Answer::Context {
                hook_specific_output: Added {
                    hook_event_name: &event.hook_event_name,
                    additional_context: text,
                },
            },
        })?;
    }
    if mail.is_some() {
        client.mark(&news.fresh, Stage::Notified).await?;
    }
    match (moment, goes_on) {
        (Moment::Stop, true) => {
            client.call(CheckIn { activity: Some(Activity::Busy), prompted: false }).await.map(drop)
        }
        (Moment::Stop, false) if harness == Harness::Codex => {
            idle::watch_for_codex(&hub, &name, &event)
        }
        _ => Ok(()),
    }
}

/// Reminds the agent, once for each turn of a job, that it has not reported. In a worker's
/// command, its last message can be the report.
async fn reminder(client: &Client, name: &Name) -> Result<Option<String>> {
    let mut owed = client.call(ListJobs { active: true, known: None }).await?;
    let path = client.membership().dir().join(format!("locks/{name}.reminded"));
    owed.retain(|job| {
        job.state == State::Working && job.owner.as_ref() == Some(&client.identity().address)
    });
    let turns: Vec<_> = owed.iter().map(|job| (job.id, job.turn)).collect();
    let reminded: Vec<_> = files::read_json(&path)?.unwrap_or_default();
    if turns.iter().all(|turn| reminded.contains(turn)) || std::env::var_os(JOB_VARIABLE).is_some()
    {
        return Ok(None);
    }
    files::write_json(&path, &turns)?;
    Ok(Some(format!(
        "{NOTICE_MARK} A requester is still waiting for the report on job {}. It can be given with the termlink job_report tool, or the command: termlink job report",
        crate::ui::render::joined(owed.iter().map(|job| job.id))
    )))
}

fn end(hub: &Membership, event: &Event, asker: &Asker<'_>) -> Result<()> {
    // After `/clear` the same agent goes on.
    if event.reason.as_deref() == Some("clear") {
        return Ok(());
    }
    for session in sessions::live(hub)? {
        // An unmarked subagent, or another project in the same process, has another session id.
        if session.hooked
            && session.anchor == asker.anchor
            && names::is_latest(hub, &session.name, asker.session)?
        {
            process::terminate(&session.holder)?;
        }
    }
    Ok(())
}
