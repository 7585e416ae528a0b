//! A job's states, as plain functions: who may take which step, and where it leads.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use termlink_protocol::job::{Assignee, Job, Report, State, Status, Step, meta};
use termlink_protocol::limits::RETURN_GRACE;
use termlink_protocol::{Code, Error, Fingerprint, Identity, Metadata, Millis, Result, span};

/// What the hub stores about a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JobRecord {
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
        }
    }

    /// Takes a member's step. After an error, the record must be thrown away.
    pub(crate) fn apply(&mut self, message: &StepMessage<'_>, now: Millis) -> Result<()> {
        self.require_role(message)?;

        let state = self.job.state;
        let has_owner = self.job.owner.is_some();
        let from_an_owner = self.owners.contains(&message.by.fingerprint());
        let next = match (message.step, state) {
            (Step::Accept, State::Submitted) => self.accept(message.by),
            (Step::Reject, State::Submitted) => self.reject(message),
            (Step::Report, _) if from_an_owner => self.report(message)?,
            (Step::Send, State::Submitted) => self.next_turn(State::Submitted),
            (Step::Send, _) if has_owner => self.next_turn(State::Working),
            (Step::Respond, State::InputRequired) if has_owner => self.next_turn(State::Working),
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

    /// For how long the job counts as having been in its present state.
    ///
    /// Time counts only while the hub runs, and agents get time to reconnect to it. A restart
    /// alone therefore fails no job.
    pub(crate) fn waited(&self, now: Millis, hub_uptime: Duration) -> Duration {
        let in_state = Duration::from_millis(now.saturating_sub(self.since));
        if in_state > hub_uptime {
            hub_uptime.saturating_sub(RETURN_GRACE)
        } else {
            in_state
        }
    }

    /// Ends a wait that has run out: the job fails, or is offered again. Returns the announcement.
    pub(crate) fn lapse(&mut self, now: Millis) -> String {
        let reason = match &self.job.owner {
            Some(owner) => format!(
                "its owner {owner} was gone for longer than the lease of {}",
                span(self.terms.lease)
            ),
            None => format!(
                "no one accepted it within {}",
                span(self.terms.accept_within)
            ),
        };
        self.job.fence += 1;

        if self.job.owner.is_some() && self.terms.reoffer {
            self.job.owner = None;
            self.job.owner_id = None;
            self.offered.clear();
            self.declined.clear();
            self.enter(State::Submitted, now);
            return format!("Job {} is offered again: {reason}.", self.job.id);
        }

        self.job.report = Some(Report::failure("The job lapsed", &reason));
        self.enter(State::Failed, now);
        format!("Job {} has failed: {reason}.", self.job.id)
    }

    /// Those who may read the job. Once it is taken, the others who were offered it may not.
    pub(crate) fn readers(&self) -> BTreeSet<Fingerprint> {
        let mut readers = self.owners.clone();
        readers.insert(self.job.requester_id);
        if self.job.owner.is_none() {
            readers.extend(&self.offered);
        }
        readers
    }

    fn require_role(&self, message: &StepMessage<'_>) -> Result<()> {
        let author = message.by.fingerprint();
        let allowed = match message.step {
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
            "{} may not take the step {} in job {}",
            message.by.address, message.step, self.job.id
        )))
    }

    fn accept(&mut self, owner: &Identity) -> State {
        self.job.owner = Some(owner.address.clone());
        self.job.owner_id = Some(owner.fingerprint());
        self.job.fence += 1;
        self.owners.insert(owner.fingerprint());
        State::Working
    }

    /// The job is rejected only when all who were offered it have said no.
    fn reject(&mut self, message: &StepMessage<'_>) -> State {
        self.declined.insert(message.by.fingerprint());
        if !self.offered.is_subset(&self.declined) {
            return State::Submitted;
        }

        let summary = format!("{} rejected the job", message.by.address);
        self.job.report = Some(Report::failure(summary, message.text));
        State::Rejected
    }

    fn report(&mut self, message: &StepMessage<'_>) -> Result<State> {
        let report: Report = message.text.parse()?;
        let job = &mut self.job;

        // A report from before a cancellation or a change of owner is kept, but changes nothing.
        let fence = number(message.metadata, meta::FENCE)?;
        let is_late = fence.is_some_and(|fence| fence != u64::from(job.fence))
            || job.state != State::Working
            || job.owner_id != Some(message.by.fingerprint());
        if is_late {
            job.late.push(message.offset);
            return Ok(job.state);
        }

        // Another agent would do the finished turns again.
        self.terms.reoffer = false;

        // If more was asked meanwhile the work goes on, but nothing may hide a blocker.
        let turn = number(message.metadata, meta::TURN)?;
        let is_behind = turn.is_some_and(|turn| turn < u64::from(job.turn));
        if is_behind && report.status != Status::Blocked {
            return Ok(job.state);
        }

        let state = report.state();
        job.report = Some(report);
        Ok(state)
    }

    fn next_turn(&mut self, state: State) -> State {
        self.job.turn += 1;
        self.job.report = None;
        state
    }

    fn cancel(&mut self) -> State {
        self.job.fence += 1;
        self.job.report = None;
        State::Canceled
    }

    fn enter(&mut self, state: State, now: Millis) {
        if self.job.state != state {
            self.job.state = state;
            self.since = now;
        }

        // Clients wait for `updated` to rise, so it must rise even within one millisecond.
        self.job.updated = now.max(self.job.updated + 1);
    }

    fn out_of_turn(&self, step: Step) -> Error {
        let job = &self.job;
        let owner = match &job.owner {
            Some(owner) => format!("the owner {owner}"),
            None => "no owner".to_owned(),
        };
        let hint = match step {
            Step::Respond => "It has asked nothing. Use `termlink job send` to add to it.",
            Step::Send => "Start a new job.",
            Step::Report if job.state == State::Submitted => {
                "First take it with `termlink job accept`."
            }
            _ => "There is nothing for you to do in it.",
        };

        Code::Conflict
            .error(format!("job {} is {}, with {owner}", job.id, job.state))
            .hint(hint)
    }
}

/// What the brief's metadata asks of the hub.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) assignee: Assignee,
    /// For how long the owner may be offline.
    pub(crate) lease: Millis,
    /// For how long the job waits to be accepted.
    pub(crate) accept_within: Millis,
    /// Whether the job is offered again, instead of failing, when its owner's lease runs out.
    reoffer: bool,
}

impl Terms {
    pub(crate) fn of(metadata: &Metadata) -> Result<Self> {
        let target = metadata.get(meta::TARGET).map_or("", String::as_str);
        Ok(Self {
            assignee: target.parse()?,
            lease: duration(metadata, meta::LEASE)?,
            accept_within: duration(metadata, meta::ACCEPT_WITHIN)?,
            reoffer: metadata
                .get(meta::REOFFER)
                .is_some_and(|flag| flag == "true"),
        })
    }
}

/// A member's message in a job's topic.
pub(crate) struct StepMessage<'a> {
    pub(crate) step: Step,
    pub(crate) by: &'a Identity,
    pub(crate) metadata: &'a Metadata,
    pub(crate) text: &'a str,
    /// The offset that the message will get.
    pub(crate) offset: u64,
}

fn duration(metadata: &Metadata, key: &str) -> Result<Millis> {
    match number(metadata, key)? {
        Some(length) if length > 0 => Ok(length),
        _ => Err(Code::Invalid.error(format!("a job's {key} must be above 0"))),
    }
}

fn number(metadata: &Metadata, key: &str) -> Result<Option<u64>> {
    let Some(text) = metadata.get(key) else {
        return Ok(None);
    };
    match text.parse() {
        Ok(number) => Ok(Some(number)),
        Err(_) => Err(Code::Invalid.error(format!("metadata.{key} is not a number"))),
    }
}
