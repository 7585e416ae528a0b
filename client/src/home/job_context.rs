//! The job for which a worker has started a program.

use termlink_protocol::Draft;
use termlink_protocol::job::{JobId, meta};

/// What a worker has told its program about the job that it runs for. The default is no job.
///
/// Give it to [`Home::with_job_context`](crate::Home::with_job_context). The client then adds the
/// depth to every job that it starts, the fence and the turn to every report on that job, and the
/// job to every claim.
#[derive(Clone, Debug, Default)]
pub struct JobContext {
    /// The job's id.
    pub job: Option<JobId>,
    /// The job's [fence](crate::job::Job::fence) when the program was started, as it is signed.
    pub fence: Option<String>,
    /// The [turn](crate::job::Job::turn) that the program answers, as it is signed.
    pub turn: Option<String>,
    /// How many workers are in the chain of delegation, which must not grow without end.
    pub depth: u32,
}

impl JobContext {
    /// Adds the fence and the turn to a report on this context's job.
    ///
    /// The hub then does not count the report if the job was canceled or offered again meanwhile. A
    /// report without them applies to the job's current turn, once its author has read any input
    /// that restarted the job.
    pub(crate) fn stamp_report(&self, id: JobId, mut report: Draft) -> Draft {
        if self.job != Some(id) {
            return report;
        }

        for (key, value) in [(meta::FENCE, &self.fence), (meta::TURN, &self.turn)] {
            if let Some(value) = value.clone() {
                report.metadata.entry(key.to_owned()).or_insert(value);
            }
        }
        report
    }
}
