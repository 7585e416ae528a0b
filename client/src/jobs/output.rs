//! Reading what a job's program prints while it runs.

use termlink_protocol::Result;
use termlink_protocol::api::{GetJobLog, JobLog};
use termlink_protocol::job::JobId;

use crate::request::Wait;
use crate::{Client, Jobs};

impl Jobs<'_> {
    /// The end of what a job's program has printed.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, job::JobId};
    /// # async fn example(client: Client, id: JobId) -> Result<()> {
    /// let mut output = client.jobs().output(id).follow();
    /// while let Some(chunk) = output.next().await? {
    ///     print!("{}", chunk.text);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn output(self, id: JobId) -> JobOutput {
        JobOutput {
            client: self.client.clone(),
            id,
            wait: Wait::ForAnswer,
            position: None,
            has_ended: false,
        }
    }
}

/// A place in a job's output, from [`Jobs::output`].
#[derive(Debug)]
pub struct JobOutput {
    client: Client,
    id: JobId,
    wait: Wait,
    /// How far the output has been read.
    position: Option<(u32, u64)>,
    has_ended: bool,
}

impl JobOutput {
    /// Has the rest come as it is printed, until the job asks a question or ends.
    #[must_use]
    pub fn follow(mut self) -> Self {
        self.wait = Wait::ForEvent;
        self
    }

    /// What has been printed since the last call. The text is not signed.
    pub async fn next(&mut self) -> Result<Option<OutputChunk>> {
        while !self.has_ended {
            let request = GetJobLog::new(self.id, self.position);
            let reply = self.client.exchange(request, &[], self.wait).await?.reply;

            let chunk = OutputChunk::after(self.position, &reply.log);
            self.position = Some(reply.log.position());
            self.has_ended = reply.is_over || self.wait == Wait::ForAnswer;
            if !chunk.text.is_empty() {
                return Ok(Some(chunk));
            }
        }
        Ok(None)
    }
}

/// A stretch of a job's output.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct OutputChunk {
    /// How many bytes before the text are no longer kept.
    pub skipped: u64,
    /// The text.
    pub text: String,
}

impl OutputChunk {
    /// The part of `log` that lies past `position`.
    fn after(position: Option<(u32, u64)>, log: &JobLog) -> Self {
        let read = match position {
            Some((run, bytes)) if run == log.run => bytes,
            _ => 0,
        };
        let known = read.saturating_sub(log.start) as usize;

        Self {
            skipped: log.start.saturating_sub(read),
            text: log.text.get(known..).unwrap_or_default().to_owned(),
        }
    }
}
