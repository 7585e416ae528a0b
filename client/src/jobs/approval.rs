//! Asking for approval in the middle of a job's turn, and answering.

use std::time::Duration;

use termlink_protocol::api::{Stage, StepJob};
use termlink_protocol::job::approval::{self, Answer, ApprovalId, Choice, Request};
use termlink_protocol::job::{Job, JobId, State, Step};
use termlink_protocol::{Address, Code, Draft, Message, PublicKey, Result};
use tokio::time::{Instant, sleep, timeout_at};

use super::Turn;
use crate::{Client, Patience, is_transient};

impl Client {
    /// Whether the hub is new enough for a job to wait for approval.
    pub fn hub_takes_approvals(&self) -> bool {
        self.require_feature(approval::FEATURE).is_ok()
    }

    /// The request for approval that `job` waits on, if it does.
    pub async fn approval(&self, job: &Job) -> Result<Option<Approval>> {
        if job.state != State::InputRequired {
            return Ok(None);
        }

        // Only follow-ups, redactions and late reports can come after a request while it is open.
        let turns = self.turns(job.id).await?;
        let mut latest = turns.into_iter().map(|turn| turn.message).rev();
        let last = latest.find(|message| {
            Step::of(&message.msg_type) != Some(Step::Send)
                && message.msg_type != Draft::REDACTION
                && !job.late.contains(&message.offset)
        });
        last.filter(|message| message.msg_type == approval::REQUEST)
            .map(Approval::new)
            .transpose()
    }

    /// Allows what a job's program has asked, with the option of that id or kind, or else once.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, job::JobId};
    /// # async fn example(client: Client, id: JobId) -> Result<()> {
    /// if let Some(approval) = client.approval(&client.job(id).await?).await? {
    ///     println!("{}\n{}", approval.request.title, approval.request.details);
    ///     client.approve(id, &approval, None).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn approve(
        &self,
        id: JobId,
        approval: &Approval,
        option: Option<&str>,
    ) -> Result<Job> {
        if approval.message.payload.0.is_none() {
            return Err(Code::Conflict
                .error("the request was redacted, so no one can see what it asks")
                .hint("Deny it."));
        }

        let option = approval.option(option.unwrap_or(Choice::ALLOW_ONCE), true)?;
        self.answer(id, approval, Some(option)).await
    }

    /// Refuses what a job's program has asked. The program goes on without it.
    pub async fn deny(&self, id: JobId, approval: &Approval, option: Option<&str>) -> Result<Job> {
        let option = option
            .map(|name| approval.option(name, false))
            .transpose()?;
        self.answer(id, approval, option).await
    }

    /// Asks those with the keys `approvers`, and waits for the first answer or the request's timeout.
    ///
    /// Only an answer that one of those keys has signed for exactly this request counts, whatever
    /// the hub says.
    pub async fn ask_approval(
        &self,
        id: JobId,
        request: &Request,
        approvers: &[PublicKey],
    ) -> Result<Decision> {
        self.require_feature(approval::FEATURE)?;
        let deadline = Instant::now() + Duration::from_millis(request.timeout);

        let mut draft = request.draft();
        for key in approvers {
            draft = draft.mention(key.fingerprint());
        }
        let patient = self.with_patience(Patience::Until(deadline));
        patient.send_to_job(id, draft, StepJob::default()).await?;

        if let Ok(decision) = timeout_at(deadline, self.next_decision(id, request, approvers)).await
        {
            return decision;
        }

        // An answer that the hub has confirmed just now must count, so the hub settles the race.
        let brief = self.with_patience(Patience::Until(Instant::now() + LAST_LOOK));
        if brief
            .withdraw_approval(id, request.id, NO_ANSWER)
            .await
            .is_err()
            && let Ok(turns) = brief.turns(id).await
            && let Some(decision) = decision_in(&turns, request, approvers)
        {
            return Ok(decision);
        }
        Ok(Decision::TimedOut)
    }

    /// Stops the job's wait for a request of its owner's.
    pub async fn withdraw_approval(
        &self,
        id: JobId,
        request: ApprovalId,
        reason: &str,
    ) -> Result<Job> {
        let draft = request.withdrawal(reason);
        self.send_to_job(id, draft, StepJob::default()).await
    }

    async fn next_decision(
        &self,
        id: JobId,
        request: &Request,
        approvers: &[PublicKey],
    ) -> Result<Decision> {
        loop {
            let attempt = async {
                let updated = self.job(id).await?.updated;
                if let Some(decision) = decision_in(&self.turns(id).await?, request, approvers) {
                    return Ok(Some(decision));
                }
                self.wait_for_job(id, |job| job.updated > updated).await?;
                Ok(None)
            };
            match attempt.await {
                Ok(Some(decision)) => return Ok(decision),
                Ok(None) => {}
                Err(error) if is_transient(&error) => sleep(RETRY).await,
                Err(error) => return Err(error),
            }
        }
    }

    async fn answer(&self, id: JobId, approval: &Approval, option: Option<&Choice>) -> Result<Job> {
        let text = match option {
            Some(option) if option.allows() => format!("Approved ({}).", option.kind),
            _ => "Denied.".to_owned(),
        };
        let draft = approval.request.answer(option).draft(&text);
        let job = self.send_to_job(id, draft, StepJob::default()).await?;

        // If this fails, the request only shows once more in the inbox.
        let _ = self.mark(&[approval.message.id], Stage::Read).await;
        Ok(job)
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
    fn new(message: Message) -> Result<Self> {
        let text = match message.payload.0 {
            Some(_) => message.text(),
            None => "(redacted)".into(),
        };
        let request = Request::parse(&text, &message.metadata)?;
        Ok(Self { request, message })
    }

    /// The option with this id, or else of this kind, among those that allow or those that do not.
    fn option(&self, name: &str, allows: bool) -> Result<&Choice> {
        let options = self.request.options.iter();
        let fitting: Vec<_> = options.filter(|option| option.allows() == allows).collect();
        let by_id = fitting.iter().find(|option| option.id == name);
        if let Some(option) = by_id.or(fitting.iter().find(|option| option.kind == name)) {
            return Ok(option);
        }

        let ids: Vec<_> = fitting.iter().map(|option| option.id.as_str()).collect();
        Err(Code::Invalid
            .error(format!(
                "the request has no option {name:?} for that answer"
            ))
            .hint(format!(
                "Nothing was answered. For `--option`, it offers: {}.",
                ids.join(", ")
            )))
    }
}

/// What became of a request for approval.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// An approver has answered.
    #[non_exhaustive]
    Answered {
        /// The approver.
        by: Address,
        /// The option that was picked. An answer with none denies.
        option: Option<Choice>,
    },
    /// No one answered in time, which means no.
    TimedOut,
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
            (is_denial || answer == request.answer(option)).then(|| Decision::Answered {
                by: author.address.clone(),
                option: option.cloned(),
            })
        },
    )
}

const NO_ANSWER: &str = "Denied, since no answer reached the worker in time.";
/// How long the hub gets to say whether an answer came just before the timeout.
const LAST_LOOK: Duration = Duration::from_secs(2);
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
            |seen| seen.id = ApprovalId([9; 8]),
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
        let mut request = Request::new(ApprovalId([1; 8]), "Run a command", 1000);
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
