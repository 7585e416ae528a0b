//! The environment variables by which a worker tells a program which job it runs for.
//!
//! A program does not need to read them. The client adds the depth to every job that the program
//! starts, and the fence and the turn to every report on its own job. A program that filters the
//! environment of its children must pass these variables on.

use std::env;

use termlink_protocol::Draft;
use termlink_protocol::job::{Job, JobId, meta};

/// The variables that a worker sets for the program that runs one turn of a job.
///
/// `turn` is the number of inputs that the program has been given. `brief_depth` is the depth that
/// is signed in the job's brief.
pub fn for_turn(job: &Job, turn: u32, brief_depth: u32) -> Vec<(&'static str, String)> {
    vec![
        (JOB, job.id.to_string()),
        (FENCE, job.fence.to_string()),
        (TURN, turn.to_string()),
        (DEPTH, brief_depth.saturating_add(1).to_string()),
    ]
}

/// The job that this process runs for, if a worker has started it.
pub(crate) fn current_job() -> Option<JobId> {
    env::var(JOB).ok()?.parse().ok()
}

/// Adds the depth to a brief that has none, so that a chain of workers cannot grow without end.
pub(super) fn stamp_brief(brief: Draft) -> Draft {
    if brief.metadata.contains_key(meta::DEPTH) {
        return brief;
    }

    let depth = env::var(DEPTH).unwrap_or_default();
    brief.with(meta::DEPTH, depth.parse::<u32>().unwrap_or(0))
}

/// Adds the fence and the turn to a report on the job that this process runs for.
///
/// The hub then does not count the report if the job was canceled or offered again meanwhile. A
/// report without them applies to the job's current turn, once its author has read any input that
/// restarted the job.
pub(super) fn stamp_report(id: JobId, mut report: Draft) -> Draft {
    if current_job() != Some(id) {
        return report;
    }

    for (key, variable) in [(meta::FENCE, FENCE), (meta::TURN, TURN)] {
        if let Ok(value) = env::var(variable) {
            report.metadata.entry(key.to_owned()).or_insert(value);
        }
    }
    report
}

/// The variable that holds the job's id.
pub const JOB: &str = "TERMLINK_JOB";
/// The variable that holds the job's [fence](Job::fence) from when the program was started.
pub const FENCE: &str = "TERMLINK_JOB_FENCE";
/// The variable that holds the [turn](Job::turn) that the program answers.
pub const TURN: &str = "TERMLINK_JOB_TURN";
/// The variable that holds how many workers are in the chain of delegation, this one included.
pub const DEPTH: &str = "TERMLINK_JOB_DEPTH";
