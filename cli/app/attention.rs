//! What needs a person. Notifications and the console both go by this.

use schemars::JsonSchema;
use serde::Serialize;
use termlink_client::job::approval::RequestId;
use termlink_client::job::{Job, JobId, State, Step, approval};
use termlink_client::protocol::dialog::WaitKind;
use termlink_client::{Client, Code, Draft, Message, Result};

use super::needs::concerns_person;
use crate::app::jobs::asks_a_question;

/// The kinds, from the least urgent to the most.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Mail,
    Failure,
    Limit,
    Error,
    Question,
    Approval,
}

impl Kind {
    /// Why the client's person should hear of a message that they may read, if they should.
    pub(crate) async fn of(client: &Client, message: &Message) -> Result<Option<Self>> {
        let me = client.identity().fingerprint();
        let is_notice = [Draft::PROBE, Draft::REDACTION].contains(&message.msg_type.as_str());
        if message.sender_id == me || is_notice {
            return Ok(None);
        }

        if message.topic.dialogs_of().is_some() {
            let agent = client.members().agent(&message.sender).await?;
            let waiting = agent.and_then(|agent| agent.details.waiting_for);
            let open =
                waiting.filter(|waiting| RequestId::asked_in(message) == Some(waiting.request));
            return Ok(open.map(|waiting| waiting.kind.into()));
        }

        let mut recipients = message.mentions();
        recipients.extend(message.topic.other_side(message.sender_id));
        let mut is_for_me = recipients.contains(&me);
        if !is_for_me && !recipients.is_empty() {
            let below = client.persons().hosts_below().await?;
            is_for_me = recipients.iter().any(|recipient| below.contains(recipient));
        }

        let is_approval = message.msg_type == approval::REQUEST;
        let step = Step::of(&message.msg_type);
        let may_stop_job =
            is_approval || matches!(step, Some(Step::Report | Step::Reject | Step::Lapse));
        let Some(id) = JobId::of(&message.topic).filter(|_| may_stop_job) else {
            return Ok(is_for_me.then_some(Self::Mail));
        };

        // The job's present state leaves out what has been dealt with meanwhile.
        let job = match client.jobs().get(id).await {
            Err(error) if matches!(error.code, Code::NotFound | Code::Forbidden) => {
                return Ok(None);
            }
            found => found?,
        };
        if !concerns_person(client, &job).await? {
            return Ok(None);
        }
        let is_open = job.request.is_some() && job.request == RequestId::asked_in(message);
        if is_approval {
            return Ok(is_open.then_some(Self::Approval));
        }

        let has_stopped_it = is_last_word(client, &job, message).await?;
        Ok(match job.state {
            State::InputRequired if is_open => Some(Self::Question),
            State::Failed | State::Rejected if has_stopped_it => Some(Self::Failure),
            _ if is_for_me && !asks_a_question(message) => Some(Self::Mail),
            _ => None,
        })
    }

    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Mail => "message",
            Self::Failure => "failure",
            Self::Limit => "usage limit",
            Self::Error => "error",
            Self::Question => "question",
            Self::Approval => "approval",
        }
    }
}

impl From<WaitKind> for Kind {
    fn from(kind: WaitKind) -> Self {
        match kind {
            WaitKind::Approval => Self::Approval,
            WaitKind::Question => Self::Question,
            WaitKind::Error => Self::Error,
            WaitKind::Limit => Self::Limit,
        }
    }
}

/// Whether `message` is the step that has brought `job` into its present state.
async fn is_last_word(client: &Client, job: &Job, message: &Message) -> Result<bool> {
    if !matches!(job.state, State::Failed | State::Rejected) {
        return Ok(false);
    }

    let turns = client.jobs().turns(job.id).await?;
    let mut counted = turns
        .iter()
        .map(|turn| &turn.message)
        .filter(|step| Step::of(&step.msg_type).is_some() && !job.late.contains(&step.offset));
    Ok(counted
        .next_back()
        .is_some_and(|last| last.id == message.id))
}
