//! What the hub reads from the signed messages of a job.

use serde::{Deserialize, Serialize};
use termlink_protocol::job::code::JobCode;
use termlink_protocol::job::{Assignee, OnLimit, Report, State, Step, meta};
use termlink_protocol::{Code, Identity, Metadata, Millis, Reference, Result};

use super::Outcome;

/// What the brief's metadata asks of the hub.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) assignee: Assignee,
    /// For how long the owner may be offline.
    pub(crate) lease: Millis,
    /// The shorter lease of an owner whose session has ended.
    #[serde(default)]
    pub(super) lease_once_ended: Option<Millis>,
    #[serde(default)]
    pub(super) on_limit: OnLimit,
    /// For how long the job waits to be accepted.
    pub(crate) accept_within: Millis,
    /// Whether the job is offered again, instead of failing, when its owner's lease runs out.
    pub(super) reoffer: bool,
    /// Whether a job for a tag is offered to other people's agents too.
    #[serde(default)]
    pub(crate) everyone: bool,
    /// The project that an agent must have in order to be offered the job, since it has code.
    #[serde(default)]
    pub(crate) project: Option<String>,
}

impl Terms {
    pub(crate) fn of(metadata: &Metadata) -> Result<Self> {
        let target = metadata.get(meta::TARGET).map_or("", String::as_str);
        Ok(Self {
            assignee: target.parse()?,
            lease: duration(metadata, meta::LEASE)?,
            lease_once_ended: number(metadata, meta::LEASE_ONCE_ENDED)?,
            on_limit: OnLimit::of(metadata)?,
            accept_within: duration(metadata, meta::ACCEPT_WITHIN)?,
            reoffer: flag(metadata, meta::REOFFER),
            everyone: flag(metadata, meta::EVERYONE),
            project: JobCode::of(metadata)?.map(|code| code.project),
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
    /// Whether its author has read the input that [restarted](super::JobRecord::restart) the job.
    pub(crate) has_read_restart: bool,
    /// Whether its author is a person who may take this step in the requester's place.
    pub(crate) acts_for_requester: bool,
}

impl StepMessage<'_> {
    /// The state in which a report leaves its job.
    pub(super) fn reported_state(&self) -> Result<State> {
        Report::state_in(self.metadata, self.text)
    }

    /// The offset of the message that its author was shown, if it names one.
    pub(super) fn shown_offset(&self) -> Result<Option<u64>> {
        match self.metadata.get(termlink_protocol::meta::SHOWN) {
            Some(text) => Ok(Some(text.parse::<Reference>()?.offset)),
            None => Ok(None),
        }
    }

    pub(super) fn is_pass(&self) -> bool {
        flag(self.metadata, meta::PASSED)
    }

    pub(super) fn is_interruption(&self) -> bool {
        flag(self.metadata, meta::INTERRUPTED)
    }

    pub(super) fn number(&self, key: &str) -> Result<Option<u64>> {
        number(self.metadata, key)
    }

    pub(super) fn as_outcome(&self) -> Outcome {
        Outcome::new(self.offset, self.text.len())
    }
}

fn flag(metadata: &Metadata, key: &str) -> bool {
    metadata.get(key).is_some_and(|value| value == "true")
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
