//! Requests about workers, and the output of the programs that they run.

use serde::{Deserialize, Serialize};

use super::Anchor;
use crate::job::{JobId, Usage};
use crate::{Fingerprint, Millis};

/// Says what the calling worker offers. It holds for the sessions that have this anchor.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DescribeWorker {
    /// The anchor with which the worker registers.
    pub anchor: Anchor,
    /// The directories under which it runs jobs.
    pub roots: Vec<String>,
    /// How many jobs it runs at once.
    pub max_jobs: u64,
}

impl DescribeWorker {
    /// Describes the worker whose session has `anchor`.
    pub fn new(anchor: Anchor, roots: Vec<String>, max_jobs: u64) -> Self {
        Self {
            anchor,
            roots,
            max_jobs,
        }
    }
}

/// Asks what these agents offer as workers. The reply leaves out those that are none.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct GetWorkers {
    /// At most [`LIST_ITEMS`](crate::limits::LIST_ITEMS) agents.
    pub agents: Vec<Fingerprint>,
}

/// What a worker offers, and how busy it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct WorkerStatus {
    /// The directories under which it runs jobs.
    pub roots: Vec<String>,
    /// How many jobs it runs at once.
    pub max_jobs: u64,
    /// How many jobs it is working on.
    pub running: u64,
}

/// Replaces a job's log. Only the job's owner may do this, while it works on the job.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PutJobLog {
    /// The job.
    pub job: JobId,
    /// The end of its program's output.
    pub log: JobLog,
}

impl PutJobLog {
    /// A request to replace the log of `job`.
    pub fn new(job: JobId, log: JobLog) -> Self {
        Self { job, log }
    }
}

/// Says what an owner has used for a job, and whether it waits at a usage limit.
#[derive(Debug, Serialize, Deserialize)]
pub struct PutJobUsage {
    /// The job.
    pub job: JobId,
    /// All that this owner has used for it, so that a repeat counts nothing twice.
    pub usage: Usage,
    /// When the owner will try again, if it waits.
    pub paused_until: Option<Millis>,
}

/// The end of what one run of a job's program has printed. It is not signed, and is no one's mail.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobLog {
    /// A random number that tells this run from the job's others.
    pub run: u32,
    /// How many bytes came before `text`, and are not kept.
    pub start: u64,
    /// At most [`JOB_LOG_BYTES`](crate::limits::JOB_LOG_BYTES) bytes, in which the only control
    /// characters are line feeds and tabs.
    pub text: String,
}

impl JobLog {
    /// The run, and how many bytes it has printed in all.
    pub fn position(&self) -> (u32, u64) {
        (self.run, self.start.saturating_add(self.text.len() as u64))
    }

    /// Whether a log may hold this character.
    pub fn allows(character: char) -> bool {
        !character.is_control() || ['\n', '\t'].contains(&character)
    }
}

/// Asks for a job's log.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GetJobLog {
    /// The job.
    pub job: JobId,
    /// If set, the hub replies only once the log has another [position](JobLog::position), or the
    /// job is at a stop point.
    #[serde(default)]
    pub known: Option<(u32, u64)>,
}

impl GetJobLog {
    /// A request for the log of `job`, once it has moved on from `known`.
    pub fn new(job: JobId, known: Option<(u32, u64)>) -> Self {
        Self { job, known }
    }
}

/// A job's log, in reply to [`GetJobLog`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobLogReply {
    /// The log, which is empty if the hub has none.
    pub log: JobLog,
    /// Whether the job is at a stop point, so that no more output comes for now.
    pub is_over: bool,
}
