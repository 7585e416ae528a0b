//! Passing on what a program prints while it runs, for `termlink job logs`.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use termlink_client::Client;
use termlink_client::api::{JobLog, PutJobLog};
use termlink_client::job::JobId;
use termlink_client::protocol::limits::JOB_LOG_BYTES;
use termlink_client::secrets::Scanner;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::harness::Harness;
use crate::harness::headless::event_in;
use crate::harness::usage::Spent;

/// The end of one run's output.
pub(super) struct Progress {
    /// The output as it was printed. It is masked each time that it is sent, since a credential
    /// may come in pieces.
    log: watch::Sender<JobLog>,
    /// How far the output has been sent. Readers go by positions, so none of it is taken back.
    sent_until: AtomicU64,
    pub(super) scanner: Scanner,
    /// What the program has said that it used.
    pub(super) spent: watch::Sender<Spent>,
    /// The harness whose events are on stdout, if the program is one.
    harness: Option<Harness>,
}

impl Progress {
    pub(super) fn new(harness: Option<Harness>, scanner: Scanner) -> Self {
        let mut log = JobLog::default();
        log.run = rand::random();
        Self {
            log: watch::Sender::new(log),
            sent_until: AtomicU64::new(0),
            spent: watch::Sender::default(),
            scanner,
            harness,
        }
    }

    /// Counts what one event of the program says that it has used. This becomes the job's usage.
    pub(super) fn count(&self, later: Spent) {
        self.spent.send_modify(|spent| spent.add(later));
    }

    /// The end of the output so far, masked.
    pub(super) fn text(&self) -> String {
        self.masked().text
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
            let mut log = self.masked();
            self.hold_back_last_word(&mut log);
            send(client, job, log).await;
            sleep(SEND_INTERVAL).await;
            let _ = changes.changed().await;
        }
    }

    /// Sends the log up to its end, once the program has ended.
    pub(super) async fn send_rest(&self, client: &Client, job: JobId) {
        send(client, job, self.masked()).await;
    }

    fn masked(&self) -> JobLog {
        let mut log = self.log.borrow().clone();
        self.scanner.mask_in_place(&mut log.text);
        keep_last(&mut log, JOB_LOG_BYTES);
        log
    }

    /// Leaves out a long word at the end, which may be a credential that is not whole yet.
    fn hold_back_last_word(&self, log: &mut JobLog) {
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || "-_+/=.".contains(c);
        let word_start = log.text.trim_end_matches(is_in_word).len();
        if log.text.len() - word_start > HARMLESS_BYTES {
            let sent = self
                .sent_until
                .load(Ordering::Relaxed)
                .saturating_sub(log.start);
            log.text.truncate(word_start.max(sent as usize));
        }

        let (_run, end) = log.position();
        self.sent_until.store(end, Ordering::Relaxed);
    }

    /// Adds text on a line of its own.
    pub(super) fn append_line(&self, line: &str) {
        self.end_line();
        self.append(&format!("{line}\n"));
    }

    /// Makes the next text start a line.
    pub(super) fn end_line(&self) {
        let is_mid_line = self.log.borrow().text.ends_with(|last| last != '\n');
        if is_mid_line {
            self.append("\n");
        }
    }

    /// Adds text without its colours and control characters, and drops the oldest that is too much.
    pub(super) fn append(&self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let text = anstream::adapter::strip_str(&text).to_string();

        self.log.send_modify(|log| {
            log.text.extend(text.chars().filter(|&c| JobLog::allows(c)));
            keep_last(log, JOB_LOG_BYTES + KEY_BYTES);
        });
    }
}

/// Sends the log once. A failure only leaves it out of date, and must not hold up the job.
async fn send(client: &Client, job: JobId, log: JobLog) {
    let _ = timeout(SEND_TIMEOUT, client.call(PutJobLog::new(job, log))).await;
}

fn keep_last(log: &mut JobLog, bytes: usize) {
    let excess = log.text.len().saturating_sub(bytes);
    let cut = log.text.ceil_char_boundary(excess);
    log.text.drain(..cut);
    log.start += cut as u64;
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

        // An event's text may be cut short for the log, and half a token is no longer known as one.
        let text = self.progress.scanner.mask(&text);
        for event in text.lines().filter_map(event_in) {
            if let Some(spent) = harness.adapter().spent(&event) {
                self.progress.count(spent);
            }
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
/// So little of a word gives no credential away.
const HARMLESS_BYTES: usize = 12;
/// How much is kept in front of what is sent, so that a private key's lines still have their header.
const KEY_BYTES: usize = 16 << 10;
/// The longest line that is waited for.
const LINE_BYTES: usize = 1 << 20;
