//! Finding a job by the start of its id.

use std::str::FromStr;

use termlink_protocol::api::FindJobs;
use termlink_protocol::job::JobId;
use termlink_protocol::{Code, Error, Result};

use super::{parse_job_id, without_link};
use crate::Jobs;

impl Jobs<'_> {
    /// The one job that `reference` means, among those that this identity can see.
    pub async fn find(self, reference: &JobRef) -> Result<JobId> {
        let JobRef(prefix) = reference;
        if let Ok(id) = prefix.parse() {
            return Ok(id);
        }

        let request = FindJobs {
            prefix: prefix.clone(),
        };
        match self.client.call(request).await?.as_slice() {
            [id] => Ok(*id),
            [] => Err(Code::NotFound
                .error(format!("no job that you can see has an id that starts with {prefix}"))
                .hint("List the jobs to see their ids.")),
            [first, second, ..] => Err(Code::Ambiguous
                .error(format!(
                    "several jobs have an id that starts with {prefix}, such as {first} and {second}"
                ))
                .hint("Give more of the id.")),
        }
    }
}

/// A job's id, or the start of one. It is parsed from that, or from the job's topic or link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobRef(String);

impl FromStr for JobRef {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let start = without_link(text);
        let is_start = (1..ID_DIGITS).contains(&start.len())
            && start.chars().all(|digit| digit.is_ascii_hexdigit());
        if is_start {
            return Ok(Self(start.to_ascii_lowercase()));
        }

        Ok(Self(parse_job_id(text)?.to_string()))
    }
}

const ID_DIGITS: usize = 2 * size_of::<JobId>();
