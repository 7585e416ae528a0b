//! Requests about jobs, and about the files that messages carry.

use serde::{Deserialize, Serialize};

use super::Paged;
use crate::job::{Job, JobId};
use crate::{Attachment, Hash, MessageId, Millis};

/// Stores the attached batch, which holds one [step](crate::job::Step), and applies that step to
/// its job.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepJob {
    /// Whether a brief starts a job even if the same job is already active.
    pub force: bool,
    /// Whether a brief starts a job even if no agent that could take it is online.
    pub allow_offline: bool,
}

/// Asks for a job's current state.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetJob {
    /// The id of the job to get.
    pub job: JobId,
    /// If set, the hub replies only once the job has been updated after this time.
    #[serde(default)]
    pub after: Option<Millis>,
}

/// Lists the jobs that the caller may read, newest first.
///
/// If they do not fit in one reply, this fails with `over_limit`; [`PageJobs`] has no such limit.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListJobs {
    /// Whether to list only the jobs that have not ended.
    pub active: bool,
    /// The jobs that the caller knows, each with the time of its last update. If set, the hub
    /// replies only once a listed job has an update that is not among these. Such a reply leaves
    /// out the reports if they do not fit.
    pub known: Option<Vec<(JobId, Millis)>>,
}

/// Asks for one page of the jobs that the caller may read, newest first.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PageJobs {
    /// Whether to list only the jobs that have not ended.
    pub active: bool,
    /// The [`next`](Paged::next) of the page before, or `None` for the first page.
    pub after: Option<String>,
    /// The most jobs to return. The hub may return fewer.
    pub limit: Option<usize>,
}

/// One page of jobs.
pub type JobPage = Paged<Job>;

/// Waits for steps that are addressed to the caller, such as offers and follow-ups.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WatchJobs {
    /// The [`next`](JobChanges::next) of the reply before. Without it, the hub replies at once.
    pub after: Option<String>,
}

/// The jobs in which a step was addressed to the caller.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobChanges {
    /// The jobs, in the order of their steps. `None` means that the hub cannot tell, as in its
    /// first reply and after a restart. The caller then lists its active jobs.
    pub jobs: Option<Vec<JobId>>,
    /// What to give as `after` in the next request.
    pub next: String,
}

impl JobChanges {
    /// The changes to `jobs`, after which the watch goes on from `next`.
    pub fn new(jobs: Option<Vec<JobId>>, next: String) -> Self {
        Self { jobs, next }
    }
}

/// Says that the caller will accept a job once it has room for it.
///
/// While the caller is online, the job does not fail for want of acceptance. Others may still take it.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HoldJob {
    /// The id of the job that is offered to the caller.
    pub job: JobId,
}

impl HoldJob {
    /// A request to hold `job`.
    pub fn new(job: JobId) -> Self {
        Self { job }
    }
}

/// Deletes a job that has ended, with its messages and their files. It is safe to repeat.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeleteJob {
    /// The id of the job to delete.
    pub job: JobId,
}

impl DeleteJob {
    /// A request to delete `job`.
    pub fn new(job: JobId) -> Self {
        Self { job }
    }
}

/// Stores the attached chunk of a file that the caller means to attach.
#[derive(Debug, Serialize, Deserialize)]
pub struct PutChunk {
    /// The hash of the whole file.
    pub sha256: Hash,
    /// The chunk's position in the file, counted from 0.
    pub index: u64,
}

/// Asks whether the hub has all of a file that the caller uploaded. Once it has, the file can be
/// attached.
#[derive(Debug, Serialize, Deserialize)]
pub struct SealFile {
    /// The name, size and hash of the uploaded file.
    pub file: Attachment,
}

/// Asks for a chunk of a message's attachment, which comes attached to the reply.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetChunk {
    /// The message that carries the file. Whoever may read the message may have the file.
    pub message: MessageId,
    /// The hash of the whole file.
    pub sha256: Hash,
    /// The chunk's position in the file, counted from 0.
    pub index: u64,
}

/// Asks which of the jobs that the caller can see have an id that starts with `prefix`. The reply
/// names the first few.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FindJobs {
    /// Hex digits in lower case.
    pub prefix: String,
}
