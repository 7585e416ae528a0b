//! What waits for the person, and dealing with it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::api::{Discover, Stage};
use termlink_client::job::approval::RequestId;
use termlink_client::job::{JobId, State};
use termlink_client::protocol::dialog;
use termlink_client::{Client, Code, Message, Millis, Result};

use crate::app::attention::Kind;
use crate::app::dialogs::{self, DialogView};
use crate::app::jobs::view::JobView;
use crate::app::needs::{self, About};
use crate::http::gateway::api::views::{Empty, MessageView};
use crate::http::gateway::operation::{Call, Operation, Outcome, Route};
use crate::http::gateway::reply::Reply;

/// All that waits for the person, newest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListNeeds {
    /// How much mail to list.
    count: Option<usize>,
}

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
    #[serde(flatten)]
    about: AboutView,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum AboutView {
    Job(Box<JobView>),
    Dialog(DialogView),
    Message(Box<MessageView>),
}

impl Operation for ListNeeds {
    const ROUTE: Route = Route::GET.at("/console/needs");
    type Output = Needs;

    async fn run(self, call: Call) -> Outcome<Needs> {
        let client = call.client().await?;
        let oldest_failure = client.hub_time().saturating_sub(needs::FAILURES_SHOWN_FOR);
        let (jobs, agents) = tokio::try_join!(
            needs::jobs_since(&client, oldest_failure),
            client.members().discover(Discover::default())
        )?;
        let active_jobs = jobs.iter().filter(|job| job.state.is_active()).count();
        let most_mail = self.count.unwrap_or(needs::LISTED_MAIL);
        let found = needs::Needs::among(&client, jobs, &agents, most_mail).await?;
        mark_if_settled(&client, &found.outdated).await?;

        let items = found.items.into_iter().map(|need| Need {
            kind: need.kind,
            ts: need.ts,
            about: match need.about {
                About::Job(job) => AboutView::Job(job),
                About::Dialog(dialog) => AboutView::Dialog(DialogView::new(&dialog)),
                About::Mail(message) => {
                    AboutView::Message(Box::new(MessageView::new(*message, true)))
                }
            },
        });
        Ok(Reply::Fields(Needs {
            items: items.collect(),
            more: found.more,
            active_jobs,
        }))
    }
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

/// Answer one dialog of an agent's session.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AnswerDialog {
    agent: String,
    request: RequestId,
    /// Without it, the body answers a question.
    allow: Option<bool>,
}

impl Operation for AnswerDialog {
    const ROUTE: Route = Route::POST
        .at("/console/agents/{agent}/dialogs/{request}")
        .body("The answer to a question.");
    type Output = Empty;

    async fn run(self, call: Call) -> Outcome<Empty> {
        let reply = match self.allow {
            Some(true) => dialog::Reply::Allow,
            Some(false) => dialog::Reply::Deny(String::new()),
            None => dialog::Reply::Text(call.text()?),
        };
        let client = call.client().await?;
        let open = dialogs::open_at(&client, self.agent.parse()?).await?;
        if open.request.id != self.request {
            return Err(Code::Conflict
                .error(format!("{} now asks something else", self.agent))
                .hint("Nothing was answered.")
                .into());
        }

        client.dialogs().answer(&open, &reply).await?;
        Ok(Reply::Fields(Empty {}))
    }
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
        needs::dismiss(&call.client().await?, self.id.parse()?).await?;
        Ok(Reply::Fields(Empty {}))
    }
}
