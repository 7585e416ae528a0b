//! Finding what a job waits on, for someone who is about to answer it.
//!
//! An answer goes only to a request that its author has named by its id, or has been shown. The
//! refusal itself does not count as showing it, so a script that retries answers nothing blindly.

use serde::Serialize;
use termlink_client::job::approval::RequestId;
use termlink_client::job::{Job, JobId};
use termlink_client::protocol::Detail;
use termlink_client::{Approval, Client, Code, Error, Message, Result};

use crate::app::jobs::view::JobView;
use crate::app::render::preview;

/// What a job waits on.
pub(crate) enum Open<T> {
    /// Its answerer has named it, or has been shown it.
    Known(T),
    /// Its answerer may have another in mind.
    Unseen(T, Box<Unseen>),
}

/// A request that was not answered, as the fields of the failure's document.
#[derive(Serialize)]
pub(crate) struct Unseen {
    pub(crate) job: JobView,
    #[serde(skip)]
    pub(crate) request: RequestId,
    #[serde(skip)]
    reason: String,
}

impl Unseen {
    /// The refusal. `next_step` says how this front end's reader names the request.
    pub(crate) fn error(&self, next_step: &str) -> Error {
        let hint = format!("Nothing was answered. If your answer fits this too, {next_step}.");
        Code::Conflict.error(&self.reason).hint(hint)
    }
}

/// The request for approval that a job waits on.
pub(crate) async fn approval(
    client: &Client,
    id: JobId,
    named: Option<RequestId>,
) -> Result<Open<Approval>> {
    let job = client.jobs().get(id).await?;
    let Some(approval) = client.approvals().pending(&job).await? else {
        let problem = format!("job {id} waits for no approval: it is {}", job.state);
        return Err(Code::Conflict
            .error(problem)
            .detail(Detail::RequestClosed { job: id }));
    };

    let me = client.identity();
    if !approval.message.mentions().contains(&me.fingerprint()) {
        return Err(Code::Forbidden
            .error(format!("{} may not answer this request", me.address))
            .detail(Detail::NotAnApprover));
    }

    Ok(match unseen(client, job, &approval.message, named).await? {
        Some(unseen) => Open::Unseen(approval, unseen),
        None => Open::Known(approval),
    })
}

/// The message with the question that a job waits on.
pub(crate) async fn question(
    client: &Client,
    id: JobId,
    named: Option<RequestId>,
) -> Result<Open<Message>> {
    let job = client.jobs().get(id).await?;
    let me = client.identity();
    if me.address.agent.is_some() && me.fingerprint() != job.requester_id {
        return Err(Code::Forbidden
            .error(format!("{} may not answer in job {id}", me.address))
            .hint(format!(
                "Have {} answer, or a person at either side's host.",
                job.requester
            )));
    }

    let Some(question) = client.jobs().open_request(&job).await? else {
        return Err(Code::Conflict
            .error(format!("job {id} waits for no answer: it is {}", job.state))
            .detail(Detail::NothingAsked { job: id }));
    };
    if Approval::asked_in(question.clone())?.is_some() {
        return Err(id.waits_for_approval());
    }

    Ok(match unseen(client, job, &question, named).await? {
        Some(unseen) => Open::Unseen(question, unseen),
        None => Open::Known(question),
    })
}

/// Why `open` must not be answered yet; none if it may be.
async fn unseen(
    client: &Client,
    job: Job,
    open: &Message,
    named: Option<RequestId>,
) -> Result<Option<Box<Unseen>>> {
    let problem = match named {
        Some(_) if named == job.request => return Ok(None),
        Some(_) => "now asks something other than what you have named",
        None if client.shown().contains(open).await? => return Ok(None),
        None => "asks something that you have not been shown",
    };

    let Some(request) = job.request else {
        return Err(Code::Damaged.error("the hub has named no request"));
    };
    let text = preview(&open.text(), QUOTED_CHARS);
    Ok(Some(Box::new(Unseen {
        reason: format!("job {} {problem}: {text}", job.id),
        request,
        job: JobView::new(client, job).await?,
    })))
}

/// How much of a request its refusal's message holds. The job beside it has all of it.
const QUOTED_CHARS: usize = 500;
