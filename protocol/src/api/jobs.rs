//! Requests about jobs, and about the files that messages carry.

use serde::{Deserialize, Serialize};

use crate::job::JobId;
use crate::{Attachment, Hash, MessageId, Millis};

/// Stores the attached batch of one [step](crate::job::Step), and moves the job on with it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepJob {
    /// For a brief: start it even if the same one is active.
    pub force: bool,
    /// For a brief: start it even if no one who could take it is online.
    pub allow_offline: bool,
}

/// Asks for a job.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetJob {
    /// Its id.
    pub job: JobId,
    /// Answer only once it has been updated after this.
    #[serde(default)]
    pub after: Option<Millis>,
}

/// Lists the jobs that the caller may read, newest first.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListJobs {
    /// Only those that have yet to end.
    pub active: bool,
    /// Wait until one of them has no update in this list.
    pub known: Option<Vec<(JobId, Millis)>>,
}

/// Stores the attached chunk of a file that the caller means to attach.
#[derive(Debug, Serialize, Deserialize)]
pub struct PutChunk {
    /// The hash of the whole file.
    pub sha256: Hash,
    /// Which chunk it is, from 0.
    pub index: u64,
}

/// Says whether the hub has the caller's whole file. Once it has, the file can be attached.
#[derive(Debug, Serialize, Deserialize)]
pub struct SealFile {
    /// The file.
    pub file: Attachment,
}

/// Asks for a chunk of a message's attachment, which comes attached to the reply.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetChunk {
    /// The message, whose readers may have the file.
    pub message: MessageId,
    /// The hash of the whole file.
    pub sha256: Hash,
    /// Which chunk, from 0.
    pub index: u64,
}
