//! Asking for approval in the middle of a job's turn, and answering.

use std::path::PathBuf;
use std::time::Duration;

use termlink_protocol::api::{Stage, StepJob};
use termlink_protocol::job::approval::{self, Answer, Choice, Request, RequestId};
use termlink_protocol::job::{Job, JobId};
use termlink_protocol::{Address, Code, Detail, Error, Message, Millis, PublicKey, Result, span};
use tokio::time::{Instant, sleep, timeout_at};

use super::Turn;
use crate::{Client, Internal, Timeout, is_transient};

impl Client {
    /// Asks for approval in the middle of a job's turn, and answers such requests.
    pub fn approvals(&self) -> Approvals<'_> {
        Approvals { client: self }
    }
}

/// The handle from [`Client::approvals`].
#[derive(Clone, Copy, Debug)]
pub struct Approvals<'a> {
    client: &'a Client,
}

impl Approvals<'_> {
    /// The request for approval that `job` waits on, if it does.
    pub async fn pending(self, job: &Job) -> Result<Option<Approval>> {
        match self.client.jobs().open_request(job).await? {
            Some(message) => Approval::asked_in(message),
            None => Ok(None),
        }
    }

    /// Allows what a job's program has asked, with the option of that id or kind, or else once.
    ///
    /// `Ok` means that the program has the answer. After [`Code::OutcomeUnknown`] the job's owner
    /// has not said so in time, and the answer may still reach it until the request expires.
    ///
    /// It fails with [`Code::Conflict`] if the answer came too late. If the future is dropped, the
    /// answer may or may not be stored.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, job::JobId};
    /// # async fn example(client: Client, id: JobId) -> Result<()> {
    /// if let Some(approval) = client.approvals().pending(&client.jobs().get(id).await?).await? {
    ///     println!("{}\n{}", approval.request.title, approval.request.details);
    ///     client.approvals().approve(id, &approval, None).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn approve(
        self,
        id: JobId,
        approval: &Approval,
        option: Option<&str>,
    ) -> Result<Job> {
        let job = self
            .client
            .internal()
            .send_approval(id, approval, option)
            .await?;

        let deadline = self.client.timeout.deadline();
        let deadline = deadline.unwrap_or_else(|| Instant::now() + LONGEST_WAIT);
        let closing = self.watch_turns(id, |turns| closing_of(turns, approval));
        match timeout_at(deadline, closing).await {
            Ok(Ok(closing)) if closing.msg_type == approval::RECEIPT => Ok(job),
            Ok(Ok(withdrawal)) => Err(Code::Conflict
                .error(format!("your answer came too late: {}", withdrawal.text()))
                .hint("Nothing was approved.")),
            _ => Err(self.unconfirmed(approval)),
        }
    }

    /// Refuses what a job's program has asked. The program goes on without it.
    pub async fn deny(self, id: JobId, approval: &Approval, option: Option<&str>) -> Result<Job> {
        let option = option
            .map(|name| approval.option(name, |choice| !choice.allows()))
            .transpose()?;
        self.answer(id, approval, option).await
    }

    /// Makes the job wait for one of those with the keys `approvers`, and attaches `files` for them.
    ///
    /// Whatever comes of it, end with [`confirm`](Self::confirm) or [`withdraw`](Self::withdraw).
    pub async fn request(
        self,
        id: JobId,
        request: &Request,
        approvers: &[PublicKey],
        files: &[PathBuf],
    ) -> Result<Job> {
        let mut draft = request.draft();
        for key in approvers {
            draft = draft.mention(key.fingerprint());
        }
        if !files.is_empty() {
            draft = self.client.attachments().attach(draft, files, &()).await?;
        }
        self.client
            .jobs()
            .send_to_job(id, draft, StepJob::default())
            .await
    }

    /// Waits, without a limit, for the first answer to a request of this job's owner.
    ///
    /// Only an answer that one of `approvers` has signed for exactly this request counts, whatever
    /// the hub says.
    pub async fn wait_for_decision(
        self,
        id: JobId,
        request: &Request,
        approvers: &[PublicKey],
    ) -> Result<Decision> {
        self.watch_turns(id, |turns| decision_in(turns, request, approvers))
            .await
    }

    /// Tells the approver that the job's program has the answer to `request`.
    pub async fn confirm(self, id: JobId, request: RequestId) -> Result<Job> {
        self.client
            .jobs()
            .send_to_job(id, request.receipt(), StepJob::default())
            .await
    }

    /// Stops the job's wait for `request`, and tells its approvers that no answer was taken.
    pub async fn withdraw(self, id: JobId, request: RequestId, reason: &str) -> Result<Job> {
        let draft = request.withdrawal(reason);
        self.client
            .jobs()
            .send_to_job(id, draft, StepJob::default())
            .await
    }

    /// Waits until `find` finds something in the job's conversation. It outlasts an outage.
    async fn watch_turns<T>(self, id: JobId, find: impl Fn(&[Turn]) -> Option<T>) -> Result<T> {
        let client = self.client.with_timeout(Timeout::default());
        loop {
            let attempt = async {
                let updated = client.jobs().get(id).await?.updated;
                if let Some(found) = find(&client.jobs().turns(id).await?) {
                    return Ok(Some(found));
                }
                client
                    .jobs()
                    .wait_until(id, |job| job.updated > updated)
                    .await?;
                Ok(None)
            };
            match attempt.await {
                Ok(Some(found)) => return Ok(found),
                Ok(None) => {}
                Err(error) if is_transient(&error) => sleep(RETRY).await,
                Err(error) => return Err(error),
            }
        }
    }

    fn unconfirmed(self, approval: &Approval) -> Error {
        let worker = &approval.message.sender;
        let time_left = span(approval.expires().saturating_sub(self.client.hub_time()));
        Code::OutcomeUnknown
            .error(format!(
                "your answer is stored, but {worker} has not confirmed it, and may be cut off or \
                 stopped. Unless it gets the answer within {time_left}, the request is denied"
            ))
            .hint("Do not answer again. The job shows what becomes of it, and can be canceled.")
    }

    async fn answer(self, id: JobId, approval: &Approval, option: Option<&Choice>) -> Result<Job> {
        let text = match option {
            // Only the owner's receipt says that it has taken effect.
            Some(option) if option.allows() => format!("Yes ({}).", option.kind),
            _ => "Denied.".to_owned(),
        };
        let draft = approval.request.answer(option).draft(&text);
        let job = self
            .client
            .jobs()
            .send_to_job(id, draft, StepJob::default())
            .await?;

        // If this fails, the request only shows once more in the inbox.
        let _ = self
            .client
            .mail()
            .mark(&[approval.message.id], Stage::Read)
            .await;
        Ok(job)
    }
}

impl Internal<'_> {
    /// Like [`Approvals::approve`], but `Ok` means only that the hub has stored the answer.
    pub async fn send_approval(
        self,
        id: JobId,
        approval: &Approval,
        option: Option<&str>,
    ) -> Result<Job> {
        if approval.message.payload.0.is_none() {
            return Err(Code::Conflict
                .error("the request was redacted, so no one can see what it asks")
                .hint("Deny it."));
        }

        let option = approval.option(option.unwrap_or(Choice::ALLOW_ONCE), Choice::allows)?;
        self.client
            .approvals()
            .answer(id, approval, Some(option))
            .await
    }
}

/// A request for approval that is open.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Approval {
    /// What is asked.
    pub request: Request,
    /// The signed message that asks it. It mentions those who may answer.
    pub message: Message,
}

impl Approval {
    /// The request that `message` makes, if it is one for approval.
    pub fn asked_in(message: Message) -> Result<Option<Self>> {
        if message.msg_type != approval::REQUEST {
            return Ok(None);
        }

        let text = match message.payload.0 {
            Some(_) => message.text(),
            None => "(redacted)".into(),
        };
        let request = Request::parse(&text, &message.metadata)?;
        Ok(Some(Self { request, message }))
    }

    /// When it is denied if no one has answered, by the hub's clock.
    pub fn expires(&self) -> Millis {
        self.message.ts.saturating_add(self.request.timeout)
    }

    /// The option with this id, or else of this kind, among those that `fits` accepts.
    fn option(&self, name: &str, fits: fn(&Choice) -> bool) -> Result<&Choice> {
        let options = self.request.options.iter();
        let fitting: Vec<_> = options.filter(|option| fits(option)).collect();
        let by_id = fitting.iter().find(|option| option.id == name);
        if let Some(option) = by_id.or(fitting.iter().find(|option| option.kind == name)) {
            return Ok(option);
        }

        Err(Code::Invalid
            .error(format!(
                "the request has no option {name:?} for that answer"
            ))
            .detail(Detail::NoSuchOption {
                offered: fitting.iter().map(|option| option.id.clone()).collect(),
            }))
    }
}

/// An approver's answer to a request.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision {
    /// The approver.
    pub by: Address,
    /// The option that was picked. An answer with none denies.
    pub option: Option<Choice>,
}

/// The receipt or the withdrawal with which the asker has closed `approval`.
fn closing_of(turns: &[Turn], approval: &Approval) -> Option<Message> {
    let mut messages = turns.iter().map(|turn| &turn.message);
    let closing = messages.find(|message| {
        [approval::RECEIPT, approval::WITHDRAWAL].contains(&message.msg_type.as_str())
            && message.sender_id == approval.message.sender_id
            && RequestId::of(&message.metadata) == Ok(approval.request.id)
    });
    closing.cloned()
}

/// The first answer to `request` that one of `approvers` has signed.
fn decision_in(turns: &[Turn], request: &Request, approvers: &[PublicKey]) -> Option<Decision> {
    turns.iter().find_map(
        |Turn {
             message, author, ..
         }| {
            if message.msg_type != approval::ANSWER || !approvers.contains(&author.key) {
                return None;
            }

            let answer = Answer::parse(&message.metadata).ok()?;
            let mut options = request.options.iter();
            let option = options.find(|option| Some(&option.id) == answer.option.as_ref());
            // The approver of a request that was redacted has not seen its text, and can only deny.
            let is_denial = answer.request == request.id && !option.is_some_and(Choice::allows);
            (is_denial || answer == request.answer(option)).then(|| Decision {
                by: author.address.clone(),
                option: option.cloned(),
            })
        },
    )
}

/// How long to wait for a receipt if the client's timeout has no end.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
const RETRY: Duration = Duration::from_secs(1);

#[cfg(test)]
mod tests {
    use serde_json::json;
    use termlink_protocol::{BatchId, Identity, SecretKey};

    use super::*;

    #[test]
    fn only_an_approvers_answer_to_exactly_this_request_allows() {
        let request = request();
        let approvers = [person(1).key];
        let decide = |author, seen: &Request| {
            decision_in(&[approval_of(seen, author)], &request, &approvers)
        };
        assert!(decide(person(1), &request).is_some());
        assert_eq!(
            decide(person(2), &request),
            None,
            "another key under the same name"
        );

        let changes: [fn(&mut Request); 5] = [
            |seen| seen.id = RequestId([9; 8]),
            |seen| seen.fence += 1,
            |seen| seen.turn += 1,
            |seen| seen.details = "ls".to_owned(),
            |seen| seen.options[0].name = "Look".to_owned(),
        ];
        for change in changes {
            let mut seen = request.clone();
            change(&mut seen);
            assert_eq!(decide(person(1), &seen), None, "{seen:?}");
        }
    }

    fn request() -> Request {
        let mut request = Request::new(RequestId([1; 8]), "Run a command", 1000);
        request.details = "rm -r build".to_owned();
        let options = json!([{ "id": "yes", "name": "Allow", "kind": "allow_once" }]);
        request.options = serde_json::from_value(options).unwrap();
        request
    }

    fn person(seed: u8) -> Identity {
        let key = SecretKey::from_seed(&[seed; 32]).public();
        serde_json::from_value(json!({ "key": key, "address": "@desk", "admin": false })).unwrap()
    }

    fn approval_of(seen: &Request, author: Identity) -> Turn {
        let draft = seen.answer(seen.options.first()).draft("Approved.");
        let message = json!({
            "id": "000000000000-3", "topic": "job:000000000000", "offset": 3, "ts": 0,
            "sender_id": author.fingerprint(), "sender": author.address,
            "msg_type": draft.msg_type, "metadata": draft.metadata, "payload": "Approved.",
        });
        Turn {
            message: serde_json::from_value(message).unwrap(),
            author,
            batch: BatchId([0; 16]),
        }
    }
}
