//! Jobs, for both the requester and the owner.
//!
//! `start` starts a job, `step` moves it on, and `follow` reads it and waits for it. `find`
//! completes the start of an id, and `output` reads what a job's program prints.
//! `approval` asks a person for consent in the middle of a turn.

mod approval;
mod find;
mod follow;
mod order;
mod output;
mod start;
mod step;
mod terms;

use termlink_protocol::Result;
use termlink_protocol::job::JobId;

pub use self::approval::{Approval, Approvals, Decision};
pub use self::find::JobRef;
pub use self::follow::{JobFilter, JobHistory, JobOutcome, Turn};
pub use self::order::Predecessor;
pub use self::output::{JobOutput, OutputChunk};
pub use self::start::{JobTarget, NewJob};
pub use self::step::JobStep;
pub use self::terms::JobTerms;
use crate::Client;

impl Client {
    /// Starts jobs, moves them on, and waits for them.
    pub fn jobs(&self) -> Jobs<'_> {
        Jobs { client: self }
    }
}

/// The handle from [`Client::jobs`].
#[derive(Clone, Copy, Debug)]
pub struct Jobs<'a> {
    client: &'a Client,
}

/// Parses a job's id, its topic, or a link to it.
///
/// ```
/// use termlink_client::parse_job_id;
///
/// let id = parse_job_id("0123456789ab")?;
/// assert_eq!(parse_job_id("job:0123456789ab")?, id);
/// assert_eq!(parse_job_id("mention://agent-session/0123456789ab")?, id);
/// # Ok::<(), termlink_client::Error>(())
/// ```
pub fn parse_job_id(text: &str) -> Result<JobId> {
    let id = without_link(text);
    id.parse::<JobId>()
        .map_err(|error| error.hint("List the jobs to see their ids."))
}

fn without_link(text: &str) -> &str {
    text.strip_prefix(SESSION_LINK)
        .or(text.strip_prefix("job:"))
        .unwrap_or(text)
}

/// The start of a link to a job. The job's id follows it.
pub const SESSION_LINK: &str = "mention://agent-session/";
