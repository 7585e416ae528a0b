//! The keys of jobs.

use termlink_protocol::job::JobId;
use termlink_protocol::{Fingerprint, Hash};

use super::{Folder, Key};
use crate::model::job::JobRecord;

pub(crate) fn job(id: JobId) -> Key<JobRecord> {
    Key::new(format!("job/{id}"))
}

/// By id: the jobs that have yet to end.
pub(crate) fn active_jobs() -> Folder<JobId> {
    Folder::new("active/".to_owned())
}

/// By time: the jobs that someone, or an agent of theirs, has had a part in.
pub(crate) fn jobs_of(who: Fingerprint) -> Folder<JobId> {
    Folder::new(format!("jobs/{who}/"))
}

/// The latest job whose requester, target and brief have this hash.
pub(crate) fn brief(content_hash: Hash) -> Key<JobId> {
    Key::new(format!("brief/{content_hash}"))
}
