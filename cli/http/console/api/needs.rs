//! What waits for the person: approvals, questions, failures and mail.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::api::{Inbox, Stage};
use termlink_client::job::{Job, JobId, State, approval};
use termlink_client::{Client, Message, Millis, Result, files};

use crate::app::attention::Kind;
use crate::app::jobs::asks_a_question;
use crate::app::jobs::view::JobView;
use crate::http::gateway::api::views::{Empty, MessageView, PAGE_MESSAGES};
use crate::http::gateway::operation::{Call, Operation, Outcome, Route};
use crate::http::gateway::reply::Reply;

/// All that waits for the person, newest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListNeeds {}

#[derive(Serialize, JsonSchema)]
pub(super) struct Needs {
    items: Vec<Need>,
    /// Whether there is more unread mail than is listed.
    more: bool,
    active_jobs: usize,
}

#[derive(Serialize, JsonSchema)]
struct Need {
    kind: Kind,
    ts: Millis,
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<JobView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<MessageView>,
}

impl Operation for ListNeeds {
    const ROUTE: Route = Route::GET.at("/console/needs");
    type Output = Needs;

    async fn run(self, call: Call) -> Outcome<Needs> {
        let client = call.client().await?;
        let jobs = client.jobs().overview().await?;
        let active_jobs = jobs.iter().filter(|job| job.state.is_active()).count();
        let mut items = needy_jobs(&client, jobs).await?;

        let request = Inbox {
            limit: Some(PAGE_MESSAGES),
            ..Inbox::default()
        };
        let mail = client.mail().page(request).await?;
        let mut outdated = Vec::new();
        for message in mail.messages {
            let job = JobId::of(&message.topic);
            let is_job = |need: &Need| need.job.as_ref().is_some_and(|it| Some(it.job.id) == job);
            if items.iter().any(is_job) {
                continue;
            }

            if job.is_some() && is_a_request(&message) {
                outdated.push(message);
                continue;
            }
            items.push(Need {
                kind: Kind::Mail,
                ts: message.ts,
                job: None,
                message: Some(MessageView::new(message, true)),
            });
        }
        mark_if_settled(&client, &outdated).await?;

        items.sort_by_key(|need| std::cmp::Reverse(need.ts));
        Ok(Reply::Fields(Needs {
            items,
            more: mail.more,
            active_jobs,
        }))
    }
}

async fn needy_jobs(client: &Client, jobs: Vec<Job>) -> Result<Vec<Need>> {
    let dismissed = Dismissed::load(client)?;
    let mut items = Vec::new();
    for job in jobs {
        let has_failed = matches!(job.state, State::Failed | State::Rejected);
        let is_news = is_recent(client, job.updated) && !dismissed.covers(&job);
        if job.state != State::InputRequired && !(has_failed && is_news) {
            continue;
        }

        let view = JobView::new(client, job).await?;
        let kind = match view.approval {
            Some(_) => Kind::Approval,
            None if has_failed => Kind::Failure,
            None => Kind::Question,
        };
        items.push(Need {
            kind,
            ts: view.job.updated,
            job: Some(view),
            message: None,
        });
    }
    Ok(items)
}

fn is_a_request(message: &Message) -> bool {
    message.msg_type == approval::REQUEST || asks_a_question(message)
}

/// A request that was answered elsewhere would otherwise fill the inbox's first page for ever.
async fn mark_if_settled(client: &Client, requests: &[Message]) -> Result<()> {
    for message in requests {
        // The request may be newer than the list of jobs.
        if let Some(id) = JobId::of(&message.topic)
            && client.jobs().get(id).await?.state != State::InputRequired
        {
            client.mail().mark(&[message.id], Stage::Read).await?;
        }
    }
    Ok(())
}

/// Take a job that has failed off the list, and mark its messages as read.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Dismiss {
    id: String,
}

impl Operation for Dismiss {
    const ROUTE: Route = Route::POST.at("/console/jobs/{id}/dismiss");
    type Output = Empty;

    async fn run(self, call: Call) -> Outcome<Empty> {
        dismiss(&call.client().await?, self.id.parse()?).await?;
        Ok(Reply::Fields(Empty {}))
    }
}

pub(super) async fn dismiss(client: &Client, id: JobId) -> Result<()> {
    let history = client.jobs().history(id).await?;
    let ids: Vec<_> = history.turns.iter().map(|turn| turn.message.id).collect();
    client.mail().mark(&ids, Stage::Read).await?;

    let mut dismissed = Dismissed::load(client)?;
    dismissed.0.retain(|_, updated| is_recent(client, *updated));
    dismissed.0.insert(id, history.job.updated);
    files::write_json(&Dismissed::path(client), &dismissed)
}

/// The failures that the person has dealt with, each with the time at which its job failed.
#[derive(Default, Serialize, Deserialize)]
struct Dismissed(BTreeMap<JobId, Millis>);

impl Dismissed {
    fn load(client: &Client) -> Result<Self> {
        Ok(files::read_json(&Self::path(client))?.unwrap_or_default())
    }

    fn covers(&self, job: &Job) -> bool {
        self.0.get(&job.id) == Some(&job.updated)
    }

    fn path(client: &Client) -> PathBuf {
        let me = client.identity().fingerprint();
        let dir = client.membership().dir();
        dir.join(format!("console/dismissed-{me}.json"))
    }
}

fn is_recent(client: &Client, time: Millis) -> bool {
    client.hub_time().saturating_sub(time) < FAILURES_SHOWN_FOR
}

const FAILURES_SHOWN_FOR: Millis = 7 * 86_400_000;
