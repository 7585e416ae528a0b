//! The keys of jobs. No durable one holds a member's text, or anything from which that could be guessed.

use termlink_protocol::Fingerprint;
use termlink_protocol::api::JobLog;
use termlink_protocol::job::JobId;

use super::{Folder, Key, LIVE};
use crate::model::job::{JobRecord, Wait};

/// By id: every job.
pub(crate) fn jobs() -> Folder<JobRecord> {
    Folder::new("job/".to_owned())
}

pub(crate) fn job(id: JobId) -> Key<JobRecord> {
    jobs().at(id)
}

/// By id: the jobs that have yet to end.
pub(crate) fn active_jobs() -> Folder<JobId> {
    Folder::new("active/".to_owned())
}

/// By id: the waits that can run out.
pub(crate) fn job_waits() -> Folder<Wait> {
    Folder::new("job-wait/".to_owned())
}

/// By the time of their end: the jobs that have ended.
pub(crate) fn ended_jobs() -> Folder<JobId> {
    Folder::new("job-ended/".to_owned())
}

/// By the time of their start: the jobs that someone, or an agent of theirs, may read.
pub(crate) fn jobs_of(who: Fingerprint) -> Folder<JobId> {
    Folder::new(format!("jobs/{who}/"))
}

/// Those of [`jobs_of`] that have yet to end, under the same names.
pub(crate) fn active_jobs_of(who: Fingerprint) -> Folder<JobId> {
    Folder::new(format!("job-active/{who}/"))
}

/// The job that someone started last. Two starts at once both write it, so one is checked again.
pub(crate) fn last_job_of(requester: Fingerprint) -> Key<JobId> {
    Key::new(format!("job-last/{requester}"))
}

/// By the hash of their brief: the jobs of termlink 0.1.0. A migration empties this folder.
pub(crate) fn old_briefs() -> Folder<JobId> {
    Folder::new("brief/".to_owned())
}

/// The end of the output of a job's program.
pub(crate) fn job_log(id: JobId) -> Key<JobLog> {
    Key::new(format!("{LIVE}job-log/{id}"))
}

/// The jobs that have a log, oldest first.
pub(crate) fn logged_jobs() -> Key<Vec<JobId>> {
    Key::new(format!("{LIVE}job-logs"))
}
