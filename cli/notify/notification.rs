//! What a notification says. Only its `text` ever holds a peer's words.

use std::collections::BTreeMap;

use serde::Serialize;
use termlink_client::job::JobId;
use termlink_client::job::approval::RequestId;
use termlink_client::{Address, Message, MessageId, Result};

use crate::app::attention::Kind;
use crate::app::render::{counted, joined};

#[derive(Clone, Serialize)]
pub(super) struct Notification {
    /// The message's id, by which a receiver knows a repeat. A summary has that of its first.
    pub(super) id: MessageId,
    pub(super) kind: Kind,
    pub(super) from: Address,
    pub(super) title: String,
    pub(super) link: Option<String>,
    /// The job that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<JobId>,
    /// The id by which an answer names the question or the request for approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<RequestId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) text: Option<String>,
    /// How many things a summary stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<usize>,
}

/// What notifications hold besides their titles.
pub(crate) struct Content {
    pub(crate) with_text: bool,
    /// The console's address.
    pub(crate) console: Option<String>,
}

impl Content {
    pub(super) fn notification(&self, kind: Kind, message: &Message) -> Notification {
        let from = &message.sender;
        let job = JobId::of(&message.topic);
        let title = match (kind, job) {
            (Kind::Approval, Some(job)) => format!("{from} needs approval in job {job}"),
            (Kind::Question, Some(job)) => format!("{from} has a question in job {job}"),
            (Kind::Failure, Some(job)) => format!("Job {job} has failed"),
            (_, Some(job)) => format!("{from} has news of job {job}"),
            (Kind::Approval, None) => format!("{from} needs your approval"),
            (Kind::Question, None) => format!("{from} has a question for you"),
            (Kind::Error, None) => format!("{from} has stopped at an error"),
            (Kind::Limit, None) => format!("{from} has reached a usage limit"),
            (_, None) => format!("{from} sent you a message"),
        };
        let place = match job {
            Some(job) => format!("jobs/{job}"),
            // The offset makes the link a new one, so that a tab which is open follows it.
            None if kind > Kind::Mail => format!("needs/{from}/{}", message.offset),
            None => format!("message/{}", message.id),
        };

        Notification {
            id: message.id,
            kind,
            from: from.clone(),
            title,
            link: self.link(&place),
            job,
            request: RequestId::asked_in(message).filter(|_| kind >= Kind::Question),
            text: self.with_text.then(|| message.text().into_owned()),
            count: None,
        }
    }

    /// One notification in place of many. It has the most urgent of their kinds.
    pub(super) fn summary(
        &self,
        first: &Notification,
        counts: &BTreeMap<Kind, usize>,
    ) -> Notification {
        let parts = counts
            .iter()
            .rev()
            .map(|(kind, count)| counted(*count, kind.noun()));
        Notification {
            id: first.id,
            kind: counts.keys().copied().max().unwrap_or(first.kind),
            from: first.from.clone(),
            title: format!("Waiting for you: {}", joined(parts)),
            link: self.link("needs"),
            job: None,
            request: None,
            text: None,
            count: Some(counts.values().sum()),
        }
    }

    pub(super) fn test(&self, from: Address) -> Result<Notification> {
        Ok(Notification {
            id: "000000000000-0".parse()?,
            kind: Kind::Mail,
            title: format!("A test of the notifications for {from}"),
            from,
            link: self.link("needs"),
            job: None,
            request: None,
            text: None,
            count: None,
        })
    }

    fn link(&self, place: &str) -> Option<String> {
        let console = self.console.as_ref()?.trim_end_matches('/');
        Some(format!("{console}/#{place}"))
    }
}
