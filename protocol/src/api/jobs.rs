//! Requests about jobs, and about the files that messages carry.

use serde::{Deserialize, Serialize};

use crate::job::JobId;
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
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListJobs {
    /// Whether to list only the jobs that have not ended.
    pub active: bool,
    /// The jobs that the caller knows, each with the time of its last update. If set, the hub
    /// replies only once a listed job has an update that is not among these.
    pub known: Option<Vec<(JobId, Millis)>>,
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

/// To be defined.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PageJobs {}

/// To be defined.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobPage {}

/// To be defined.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WatchJobs {}

/// To be defined.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobChanges {}

/// To be defined.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HoldJob {}

/// To be defined.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeleteJob {}
