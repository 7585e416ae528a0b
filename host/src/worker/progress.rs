//! Passing on what a program prints while it runs, for `termlink job logs`.

use std::convert::Infallible;
use std::time::Duration;

use termlink_client::Client;
use termlink_client::api::{JobLog, PutJobLog};
use termlink_client::job::JobId;
use termlink_client::protocol::json;
use termlink_client::protocol::limits::JOB_LOG_BYTES;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::harness::Harness;

/// The end of one run's output.
pub(super) struct Progress {
    log: watch::Sender<JobLog>,
    /// The harness whose events are on stdout, if the program is one.
    harness: Option<Harness>,
}

impl Progress {
    pub(super) fn new(harness: Option<Harness>) -> Self {
        let mut log = JobLog::default();
        log.run = rand::random();
        Self {
            log: watch::Sender::new(log),
            harness,
        }
    }

    pub(super) fn stdout(&self) -> Lines<'_> {
        Lines::new(self, self.harness)
    }

    pub(super) fn stderr(&self) -> Lines<'_> {
        Lines::new(self, None)
    }

    /// Sends the log to the hub whenever it has grown, with a pause in between.
    pub(super) async fn keep_sending(&self, client: &Client, job: JobId) -> Infallible {
        let mut changes = self.log.subscribe();
        loop {
            changes.mark_unchanged();
            self.send(client, job).await;
            sleep(SEND_INTERVAL).await;
            let _ = changes.changed().await;
        }
    }

    /// Sends the log once. A failure only leaves it out of date, and must not hold up the job.
    pub(super) async fn send(&self, client: &Client, job: JobId) {
        let request = PutJobLog::new(job, self.log.borrow().clone());
        let _ = timeout(SEND_TIMEOUT, client.call(request)).await;
    }

    /// Adds text on a line of its own.
    pub(super) fn append_line(&self, line: &str) {
        let is_mid_line = self.log.borrow().text.ends_with(|last| last != '\n');
        self.append(&format!("{}{line}\n", if is_mid_line { "\n" } else { "" }));
    }

    /// Adds text without its colours and control characters, and drops the oldest that is too much.
    pub(super) fn append(&self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let text = anstream::adapter::strip_str(&text).to_string();

        self.log.send_modify(|log| {
            log.text.extend(text.chars().filter(|&c| JobLog::allows(c)));
            let excess = log.text.len().saturating_sub(JOB_LOG_BYTES);
            let cut = log.text.ceil_char_boundary(excess);
            log.text.drain(..cut);
            log.start += cut as u64;
        });
    }
}

/// Takes one stream's bytes, and adds each whole line to the log. The rest follows when it is dropped.
pub(super) struct Lines<'a> {
    progress: &'a Progress,
    /// If set, each line is one of this harness's events.
    harness: Option<Harness>,
    unfinished: Vec<u8>,
}

impl<'a> Lines<'a> {
    fn new(progress: &'a Progress, harness: Option<Harness>) -> Self {
        Self {
            progress,
            harness,
            unfinished: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let end = bytes.iter().rposition(|byte| b"\n\r".contains(byte));
        let (whole, rest) = bytes.split_at(end.map_or(0, |end| end + 1));

        self.unfinished.extend(whole);
        if !whole.is_empty() || self.unfinished.len() > LINE_BYTES {
            self.flush();
        }
        self.unfinished.extend(rest);
    }

    fn flush(&mut self) {
        let bytes = std::mem::take(&mut self.unfinished);
        let text = String::from_utf8_lossy(&bytes);
        let Some(harness) = self.harness else {
            return self.progress.append(&text);
        };

        for event in text
            .lines()
            .map(str::as_bytes)
            .filter_map(json::parse_folded)
        {
            if let Some(said) = harness.adapter().progress(&event) {
                self.progress.append(&said);
            }
        }
    }
}

impl Drop for Lines<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}

const SEND_INTERVAL: Duration = Duration::from_millis(500);
const SEND_TIMEOUT: Duration = Duration::from_secs(2);
/// The longest line that is waited for.
const LINE_BYTES: usize = 1 << 20;
