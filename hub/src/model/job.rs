//! A job's states, as plain functions: who may take which step, and where it leads.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use termlink_protocol::job::{Assignee, Job, Report, State, Status, Step, meta};
use termlink_protocol::{Code, Error, Fingerprint, Identity, Metadata, Millis, Result, span};

/// What the hub stores about a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JobRecord {
    pub(crate) job: Job,
    pub(crate) terms: Terms,
    /// Those who may accept it in this round.
    pub(crate) offered: BTreeSet<Fingerprint>,
    pub(crate) declined: BTreeSet<Fingerprint>,
    /// All who have owned it.
    pub(crate) owners: BTreeSet<Fingerprint>,
    /// When it came into its present state.
    pub(crate) since: Millis,
}

/// What the brief's metadata asks of the hub.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) assignee: Assignee,
    pub(crate) lease: Millis,
    pub(crate) accept_within: Millis,
    reoffer: bool,
}

impl Terms {
    pub(crate) fn of(metadata: &Metadata) -> Result<Self> {
        let time = |key| {
            number(metadata, key)?
                .filter(|&length| length > 0)
                .ok_or_else(|| Code::Invalid.error(format!("a job's {key} must be above 0")))
        };
        Ok(Self {
            assignee: metadata
                .get(meta::TARGET)
                .map_or("", String::as_str)
                .parse()?,
            lease: time(meta::LEASE)?,
            accept_within: time(meta::ACCEPT_WITHIN)?,
            reoffer: metadata
                .get(meta::REOFFER)
                .is_some_and(|flag| flag == "true"),
        })
    }
}

/// A member's message in a job's topic.
pub(crate) struct Move<'a> {
    pub(crate) step: Step,
    pub(crate) by: &'a Identity,
    pub(crate) metadata: &'a Metadata,
    pub(crate) text: &'a str,
    pub(crate) offset: u64,
}

impl JobRecord {
    /// Takes a step. On an error the record must be thrown away.
    pub(crate) fn apply(&mut self, step: &Move<'_>, now: Millis) -> Result<()> {
        let (who, state) = (step.by.fingerprint(), self.job.state);
        let allowed = match step.step {
            Step::Send | Step::Respond | Step::Cancel => who == self.job.requester_id,
            Step::Accept | Step::Reject | Step::Report => {
                self.offered.contains(&who) || self.owners.contains(&who)
            }
            Step::Brief | Step::Offer | Step::Lapse => false,
        };
        if !allowed {
            let message = format!(
                "{} may not take the step {} in job {}",
                step.by.address, step.step, self.job.id
            );
            return Err(Code::Forbidden.error(message));
        }
        let next = match (step.step, state) {
            (Step::Accept, State::Submitted) => {
                (self.job.owner, self.job.owner_id) = (Some(step.by.address.clone()), Some(who));
                self.job.fence += 1;
                self.owners.insert(who);
                State::Working
            }
            (Step::Reject, State::Submitted) => {
                self.declined.insert(who);
                if !self.offered.is_subset(&self.declined) {
                    self.enter(state, now);
                    return Ok(());
                }
                self.job.report = Some(Report::failure(
                    format!("{} rejected the job", step.by.address),
                    step.text,
                ));
                State::Rejected
            }
            (Step::Report, _) if self.owners.contains(&who) => self.report(step)?,
            (Step::Send, State::Submitted) => self.next_turn(state),
            (Step::Send, _) | (Step::Respond, State::InputRequired) if self.job.owner.is_some() => {
                self.next_turn(State::Working)
            }
            (Step::Cancel, _) if state.is_active() => {
                (self.job.fence, self.job.report) = (self.job.fence + 1, None);
                State::Canceled
            }
            _ => return Err(self.out_of_turn(step.step)),
        };
        self.enter(next, now);
        Ok(())
    }

    /// Ends a wait that has run out, and says why.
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
            (self.job.owner, self.job.owner_id) = (None, None);
            (self.offered, self.declined) = Default::default();
            self.enter(State::Submitted, now);
            return format!("Job {} is offered again: {reason}.", self.job.id);
        }
        self.job.report = Some(Report::failure("The job lapsed", &reason));
        self.enter(State::Failed, now);
        format!("Job {} has failed: {reason}.", self.job.id)
    }

    /// Those who may read the job. An offer's other recipients stop when it is taken.
    pub(crate) fn readers(&self) -> BTreeSet<Fingerprint> {
        let candidates = self.offered.iter().filter(|_| self.job.owner.is_none());
        candidates
            .chain(&self.owners)
            .chain([&self.job.requester_id])
            .copied()
            .collect()
    }

    fn report(&mut self, step: &Move<'_>) -> Result<State> {
        let (report, job) = (step.text.parse::<Report>()?, &mut self.job);
        let fenced =
            number(step.metadata, meta::FENCE)?.is_some_and(|fence| fence != u64::from(job.fence));
        if fenced || job.state != State::Working || job.owner_id != Some(step.by.fingerprint()) {
            job.late.push(step.offset);
            return Ok(job.state);
        }
        // Another agent would do the finished turns again.
        self.terms.reoffer = false;
        // If more was asked meanwhile the work goes on, but nothing may hide a blocker.
        let behind = number(step.metadata, meta::TURN)?.is_some_and(|turn| turn < job.turn.into());
        if !behind || report.status == Status::Blocked {
            return Ok(job.report.insert(report).state());
        }
        Ok(job.state)
    }

    fn next_turn(&mut self, state: State) -> State {
        (self.job.turn, self.job.report) = (self.job.turn + 1, None);
        state
    }

    pub(crate) fn enter(&mut self, state: State, now: Millis) {
        if std::mem::replace(&mut self.job.state, state) != state {
            self.since = now;
        }
        self.job.updated = now.max(self.job.updated + 1);
    }

    fn out_of_turn(&self, step: Step) -> Error {
        let Job {
            id, state, owner, ..
        } = &self.job;
        let owner = owner
            .as_ref()
            .map_or("no owner".to_owned(), |owner| format!("the owner {owner}"));
        Code::Conflict
            .error(format!("job {id} is {state}, with {owner}"))
            .hint(match step {
                Step::Respond => "It has asked nothing. Use `termlink job send` to add to it.",
                Step::Send => "Start a new job.",
                Step::Report if *state == State::Submitted => {
                    "First take it with `termlink job accept`."
                }
                _ => "There is nothing for you to do in it.",
            })
    }
}

fn number(metadata: &Metadata, key: &str) -> Result<Option<u64>> {
    metadata
        .get(key)
        .map(|text| {
            text.parse()
                .map_err(|_| Code::Invalid.error(format!("metadata.{key} is not a number")))
        })
        .transpose()
}
