//! A job's states, as plain functions: who may take which step, and where it leads.

mod approval;
mod message;
mod order;
mod restore;
#[cfg(test)]
mod tests;
pub(crate) mod text;
mod usage;
mod wait;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use termlink_protocol::job::{Job, OnLimit, Report, State, Step, Usage, meta};
use termlink_protocol::limits::REPORT_BYTES;
use termlink_protocol::{Code, Detail, Error, Fingerprint, Identity, Millis, Result, span};

use self::approval::OpenRequest;
pub(crate) use self::message::{StepMessage, Terms};
pub(crate) use self::wait::{Wait, time_waited};

/// What the hub stores about a job. It holds no member's text, so a redaction leaves no copy here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JobRecord {
    /// Its task is empty, and it has a report only if the hub wrote that report.
    pub(crate) job: Job,
    pub(crate) terms: Terms,
    /// Those who may accept it in this round.
    pub(crate) offered: BTreeSet<Fingerprint>,
    /// Those who have rejected it in this round.
    pub(crate) declined: BTreeSet<Fingerprint>,
    /// All who have owned it.
    pub(crate) owners: BTreeSet<Fingerprint>,
    /// When it came into its present state.
    pub(crate) since: Millis,
    /// The report or the rejection that brought it into its present state.
    #[serde(default)]
    pub(crate) outcome: Option<Outcome>,
    /// The busy workers that will accept it once they have room.
    #[serde(default)]
    pub(crate) holders: BTreeSet<Fingerprint>,
    /// The offset of the input that restarted it after a cancellation or a lapse, until a report counts.
    #[serde(default)]
    pub(crate) restart: Option<u64>,
    /// Whether a message was redacted. The program's output may repeat it, so the job has no log.
    #[serde(default)]
    pub(crate) has_redaction: bool,
    /// The request for approval that it waits on, in the middle of a turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<OpenRequest>,
    /// All who have been asked to approve something in it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    approvers: BTreeSet<Fingerprint>,
    /// The jobs that start after it. Whoever has one of those may read it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) successors: Vec<termlink_protocol::job::JobId>,
    /// Whether an owner has passed it on, so that work is lost if it lapses.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    was_passed: bool,
    /// What each of its owners has used.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    usage: BTreeMap<Fingerprint, Usage>,
    /// When the absence of its owner began that its requester was last told of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    told_of_absence: Option<Millis>,
    /// The fence under which its owner worked, if it has lapsed and nothing has happened since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lapsed_fence: Option<u32>,
    /// The lists that it is in.
    #[serde(default)]
    pub(crate) filing: Filing,
}

impl JobRecord {
    /// A job that has just been submitted, and that those in `offered` may accept.
    pub(crate) fn new(job: Job, terms: Terms, offered: BTreeSet<Fingerprint>) -> Self {
        Self {
            since: job.created,
            job,
            terms,
            offered,
            declined: BTreeSet::new(),
            owners: BTreeSet::new(),
            outcome: None,
            holders: BTreeSet::new(),
            restart: None,
            has_redaction: false,
            approval: None,
            approvers: BTreeSet::new(),
            successors: Vec::new(),
            was_passed: false,
            usage: BTreeMap::new(),
            told_of_absence: None,
            lapsed_fence: None,
            filing: Filing::default(),
        }
    }

    /// Takes a member's step. After an error, the record must be thrown away.
    pub(crate) fn apply(&mut self, message: &StepMessage<'_>, now: Millis) -> Result<()> {
        if !message.acts_for_requester {
            self.require_role(message.step, message.by)?;
        }

        let state = self.job.state;
        let has_owner = self.job.owner.is_some();
        let from_an_owner = self.owners.contains(&message.by.fingerprint());
        let next = match (message.step, state) {
            (Step::Accept, State::Submitted) => self.accept(message.by),
            (Step::Reject, State::Submitted) => self.reject(message),
            (Step::Report, _) if from_an_owner => self.report(message)?,
            // The follow-up runs after the turn that waits for approval.
            (Step::Send, _) if self.approval.is_some() => {
                self.job.turn += 1;
                state
            }
            (Step::Respond, _) if self.approval.is_some() => {
                return Err(self.job.id.waits_for_approval());
            }
            (Step::Send, State::Submitted) => self.next_turn(message),
            (Step::Send, _) if has_owner => self.next_turn(message),
            (Step::Respond, State::InputRequired) if has_owner => self.respond(message)?,
            (Step::Cancel, _) if state.is_active() => self.cancel(),
            _ => return Err(self.out_of_turn(message.step)),
        };

        self.enter(next, now);
        Ok(())
    }

    /// Lets more agents accept the job.
    pub(crate) fn offer(&mut self, agents: &BTreeSet<Fingerprint>, now: Millis) {
        self.offered.extend(agents);
        self.enter(State::Submitted, now);
    }

    /// Notes that `worker` will accept the job once it has room. Returns whether that is news.
    pub(crate) fn hold(&mut self, worker: &Identity) -> Result<bool> {
        self.require_role(Step::Accept, worker)?;
        if self.job.state != State::Submitted {
            return Err(self.out_of_turn(Step::Accept));
        }
        Ok(self.holders.insert(worker.fingerprint()))
    }

    /// Whether the step is a cancellation that has already taken effect.
    pub(crate) fn is_repeated_cancel(&self, message: &StepMessage<'_>) -> bool {
        let may_cancel =
            message.acts_for_requester || self.job.requester_id == message.by.fingerprint();
        message.step == Step::Cancel && self.job.state == State::Canceled && may_cancel
    }

    /// Ends a wait that has run out: the job fails, or is offered again. Returns the announcement.
    pub(crate) fn lapse(&mut self, waited: Millis, now: Millis) -> String {
        let reason = match &self.job.owner {
            Some(owner) => format!(
                "its owner {owner} was gone for longer than the lease of {}",
                span(waited)
            ),
            None => format!("no one accepted it within {}", span(waited)),
        };
        let fence = self.job.fence;
        self.job.fence += 1;
        self.end_approval();

        if self.job.owner.is_some() && self.terms.reoffer {
            let next = self.take_from_owner();
            self.enter(next, now);
            return format!("Job {} is offered again: {reason}.", self.job.id);
        }

        self.lapsed_fence = Some(fence);
        self.job.report = Some(Report::failure("The job lapsed", &reason));
        self.enter(State::Failed, now);
        format!("Job {} has failed: {reason}.", self.job.id)
    }

    /// Notes that its owner has been away `since` then. Returns the announcement, unless that is no news.
    pub(crate) fn note_absence(&mut self, since: Millis, now: Millis) -> Option<String> {
        let owner = self.job.owner.clone()?;
        if self.told_of_absence.replace(since) == Some(since) {
            return None;
        }
        self.enter(self.job.state, now);
        Some(format!(
            "Job {} waits for its owner {owner}, which has been offline for {}. It fails after {}. Cancel it if you do not want to wait.",
            self.job.id,
            span(now.saturating_sub(since)),
            span(self.terms.lease)
        ))
    }

    /// Those who may read the job. Once it is taken, the others who were offered it may not.
    pub(crate) fn readers(&self) -> BTreeSet<Fingerprint> {
        let mut readers = self.owners.clone();
        readers.insert(self.job.requester_id);
        readers.extend(&self.approvers);
        if self.job.owner.is_none() {
            readers.extend(&self.offered);
        }
        readers
    }

    fn require_role(&self, step: Step, by: &Identity) -> Result<()> {
        let author = by.fingerprint();
        let allowed = match step {
            Step::Send | Step::Respond | Step::Cancel => author == self.job.requester_id,
            Step::Accept | Step::Reject | Step::Report => {
                self.offered.contains(&author) || self.owners.contains(&author)
            }
            Step::Brief | Step::Offer | Step::Lapse => false,
        };
        if allowed {
            return Ok(());
        }

        Err(Code::Forbidden.error(format!(
            "{} may not take the step {step} in job {}",
            by.address, self.job.id
        )))
    }

    fn accept(&mut self, owner: &Identity) -> State {
        self.job.owner = Some(owner.address.clone());
        self.job.owner_id = Some(owner.fingerprint());
        self.job.fence += 1;
        self.owners.insert(owner.fingerprint());
        self.holders.remove(&owner.fingerprint());
        State::Working
    }

    /// The job is rejected only when all who were offered it have said no.
    fn reject(&mut self, message: &StepMessage<'_>) -> State {
        self.declined.insert(message.by.fingerprint());
        self.holders.remove(&message.by.fingerprint());
        if !self.offered.is_subset(&self.declined) {
            return State::Submitted;
        }

        self.outcome = Some(message.as_outcome());
        State::Rejected
    }

    fn report(&mut self, message: &StepMessage<'_>) -> Result<State> {
        let state = message.reported_state()?;
        if self.is_late(message)? {
            self.job.late.push(message.offset);
            return Ok(self.job.state);
        }
        self.restart = None;
        self.lapsed_fence = None;
        self.job.report = None;
        self.end_approval();

        let is_passed = self.terms.on_limit == OnLimit::Pass && message.is_pass();
        self.was_passed |= is_passed;
        if is_passed || (self.terms.reoffer && message.is_interruption()) {
            self.job.fence += 1;
            return Ok(self.take_from_owner());
        }
        // Another agent would do the finished turns again.
        self.terms.reoffer = false;

        // If more was asked meanwhile the work goes on, but nothing may hide a blocker.
        let turn = message.number(meta::TURN)?;
        let is_behind = turn.is_some_and(|turn| turn < u64::from(self.job.turn));
        if is_behind && state == State::Completed {
            return Ok(State::Working);
        }

        self.outcome = Some(message.as_outcome());
        Ok(state)
    }

    /// Whether a report is on work from before a cancellation, a change of owner, or a lapse after
    /// which the job has moved on.
    fn is_late(&self, report: &StepMessage<'_>) -> Result<bool> {
        // Only an outcome is worth more than the lapse.
        let lapsed_fence = self
            .lapsed_fence
            .filter(|_| !report.is_interruption() && !report.is_pass());
        let is_current = match report.number(meta::FENCE)? {
            Some(fence) => fence == u64::from(lapsed_fence.unwrap_or(self.job.fence)),
            // A report by hand names no fence. It cannot be on a task that its author has not read.
            None => self.restart.is_none() || report.has_read_restart,
        };
        let is_from_owner = self.job.owner_id == Some(report.by.fingerprint());
        let is_in_turn =
            self.job.state == State::Working || self.approval.is_some() || lapsed_fence.is_some();

        Ok(!is_current || !is_from_owner || !is_in_turn)
    }

    fn respond(&mut self, answer: &StepMessage<'_>) -> Result<State> {
        let question = self.outcome.map(|outcome| outcome.offset);
        let shown = answer.shown_offset()?;
        if shown.is_some() && shown != question {
            let id = self.job.id;
            return Err(Code::Conflict
                .error(format!("job {id} has asked another question meanwhile"))
                .hint("Your answer did not count. Read the job again."));
        }
        Ok(self.next_turn(answer))
    }

    fn next_turn(&mut self, input: &StepMessage<'_>) -> State {
        let state = self.job.state;
        let has_lapsed = state == State::Failed && self.outcome.is_none();
        if state == State::Canceled || has_lapsed {
            self.restart = Some(input.offset);
        }

        self.job.turn += 1;
        self.job.report = None;
        self.lapsed_fence = None;
        self.outcome = None;
        match self.job.owner {
            Some(_) => State::Working,
            None => State::Submitted,
        }
    }

    fn cancel(&mut self) -> State {
        self.job.fence += 1;
        self.approval = None;
        self.outcome = None;
        State::Canceled
    }

    /// Begins a new round of offers.
    fn take_from_owner(&mut self) -> State {
        self.job.owner = None;
        self.job.owner_id = None;
        self.offered.clear();
        self.declined.clear();
        self.restart = None;
        State::Submitted
    }

    fn enter(&mut self, state: State, now: Millis) {
        if self.job.state != state {
            self.job.state = state;
            self.since = now;
            self.job.paused_until = None;
        }

        // Clients wait for `updated` to rise, so it must rise even within one millisecond.
        self.job.updated = now.max(self.job.updated + 1);
    }

    fn out_of_turn(&self, step: Step) -> Error {
        let job = &self.job;
        let owner = match &job.owner {
            Some(owner) => owner.to_string(),
            None => "none".to_owned(),
        };
        let error =
            Code::Conflict.error(format!("job {} is {} (owner: {owner})", job.id, job.state));
        match step {
            Step::Respond => error.detail(Detail::NothingAsked { job: job.id }),
            Step::Send => error.hint("Start a new job."),
            Step::Report if job.state == State::Submitted => {
                error.detail(Detail::NotAccepted { job: job.id })
            }
            _ => error.hint("There is nothing for you to do in it."),
        }
    }
}

/// Points to the message whose text is a job's report.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) offset: u64,
    /// The size of that text, by which a reply is sized before it is built.
    pub(crate) bytes: usize,
}

impl Outcome {
    pub(crate) fn new(offset: u64, text_bytes: usize) -> Self {
        // A longer text is a program's whole output, of which only the report is shown.
        let bytes = text_bytes.min(REPORT_BYTES);
        Self { offset, bytes }
    }
}

/// The lists that a job was last entered in, so that it can be taken out of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Filing {
    /// The agents and hosts whose lists have it.
    pub(crate) members: BTreeSet<Fingerprint>,
    /// The time under which the list of ended jobs has it.
    pub(crate) ended: Option<Millis>,
}
