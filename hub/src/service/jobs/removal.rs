//! Deleting finished jobs, on request or by their age.

use termlink_protocol::api::{DeleteJob, HoldJob, JobChanges, JobPage, PageJobs, WatchJobs};
use termlink_protocol::{Code, Result};

use crate::Hub;
use crate::service::Principal;
use crate::service::retention::Sweep;

impl Principal {
    pub(crate) async fn page_jobs(&self, _: PageJobs) -> Result<JobPage> {
        Err(Code::Other.error("to be built"))
    }

    pub(crate) async fn watch_jobs(&self, _: WatchJobs) -> Result<JobChanges> {
        Err(Code::Other.error("to be built"))
    }

    pub(crate) async fn hold_job(&self, _: HoldJob) -> Result<()> {
        Err(Code::Other.error("to be built"))
    }

    pub(crate) async fn delete_job(&self, _: DeleteJob) -> Result<()> {
        Err(Code::Other.error("to be built"))
    }
}

impl Hub {
    pub(in crate::service) async fn expire_jobs(&self, _: &Sweep) -> Result<bool> {
        Ok(false)
    }
}
