//! Running one program within limits, and ending every process that it started.

use std::io;
use std::pin::pin;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use termlink_client::api::Anchor;
use termlink_client::millis;
use termlink_client::protocol::span;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::clock::Clock;
use super::program::Invocation;
use super::progress::{Lines, Progress};
use crate::sys::supervisor::Supervised;

/// What a worker's programs may use.
pub struct Limits {
    /// How many jobs may run at once.
    pub jobs: usize,
    /// Whether several jobs that run in place may do so in one directory at once.
    pub shares_directories: bool,
    /// How long one turn may run.
    pub time: Duration,
    /// How much one turn may print, on both streams together.
    pub output_bytes: u64,
}

/// What came of running a program.
#[derive(Default)]
pub(super) struct Run {
    /// Why the program did not run to its own end.
    pub(super) cut_short: Option<String>,
    pub(super) succeeded: bool,
    pub(super) exit_code: Option<i32>,
    /// How the program ended, as the start of a sentence.
    pub(super) ending: String,
    pub(super) stdout: String,
    pub(super) stderr: String,
}

impl Run {
    pub(super) fn not_launched(name: &str, error: &io::Error) -> Self {
        Self {
            cut_short: Some(format!("cannot launch {name}: {error}")),
            ..Self::default()
        }
    }
}

/// Runs a program until it exits, passes a limit or is `interrupted`.
///
/// `has_reported` is given the stdout so far. A program that has reported and then stays silent is
/// ended too, and counts as a success.
pub(super) async fn run(
    invocation: Invocation,
    limits: &Limits,
    clock: &Clock,
    progress: &Progress,
    on_start: impl FnOnce(Anchor),
    has_reported: impl Fn(&str) -> bool,
    interrupted: impl Future<Output = &'static str>,
) -> Run {
    let command = invocation.command.as_std();
    let name = command.get_program().display().to_string();
    let mut child = match Supervised::start(command, &invocation.stdin).await {
        Ok(child) => child,
        Err(error) => return Run::not_launched(&name, &error),
    };
    if let Some(process) = child.process.clone() {
        on_start(process);
    }

    let capture = Capture::new(limits.output_bytes);
    let read_stdout = capture.read(child.stdout.take(), &capture.stdout, progress.stdout());
    let read_stderr = capture.read_stderr(child.stderr.take(), progress);
    let mut streams = pin!(async { tokio::join!(read_stdout, read_stderr) });

    let mut supervise = pin!(async {
        let cause = tokio::select! {
            () = child.exited() => Cause::Exited,
            () = capture.silence_after_report(has_reported) => Cause::Finished,
            () = clock.reached(limits.time) => Cause::TimeLimit,
            () = capture.passed_limit() => Cause::OutputLimit,
            reason = interrupted => Cause::Interrupted(reason),
        };
        (cause, child.end().await)
    });
    let (cause, status) = tokio::select! {
        _ = &mut streams => supervise.await,
        ended = &mut supervise => {
            // A process that could not be killed may hold the pipes open for ever.
            let _ = timeout(LAST_OUTPUT, streams).await;
            ended
        }
    };

    capture.outcome(&name, limits, &cause, status)
}

/// Why a run came to its end.
pub(super) enum Cause {
    Exited,
    /// The program has said all that it will, but has not exited.
    Finished,
    TimeLimit,
    OutputLimit,
    Interrupted(&'static str),
}

impl Cause {
    /// Why the program did not run to its own end, in words for the requester.
    fn cut_short(&self, name: &str, limits: &Limits, printed_bytes: u64) -> Option<String> {
        match self {
            Self::Interrupted(reason) => Some((*reason).to_owned()),
            Self::TimeLimit => {
                let limit = span(millis(limits.time));
                Some(format!("{name} ran longer than the limit of {limit}"))
            }
            // A program may also pass the limit and exit before it can be stopped.
            _ if printed_bytes > limits.output_bytes => {
                let limit = limits.output_bytes;
                Some(format!(
                    "{name} printed more than the limit of {limit} bytes"
                ))
            }
            _ => None,
        }
    }
}

/// What a program has printed so far.
pub(super) struct Capture {
    stdout: Buffer,
    stderr: Buffer,
    total_bytes: AtomicU64,
    limit_bytes: u64,
    over_limit: Notify,
}

impl Capture {
    pub(super) fn new(limit_bytes: u64) -> Self {
        Self {
            stdout: Buffer::default(),
            stderr: Buffer::default(),
            total_bytes: AtomicU64::new(0),
            limit_bytes,
            over_limit: Notify::new(),
        }
    }

    pub(super) async fn read_stderr(
        &self,
        pipe: Option<impl AsyncRead + Unpin>,
        progress: &Progress,
    ) {
        self.read(pipe, &self.stderr, progress.stderr()).await;
    }

    /// Counts bytes towards the limit.
    pub(super) fn count(&self, bytes: usize) {
        self.total_bytes.fetch_add(bytes as u64, Ordering::Relaxed);
        if self.total() > self.limit_bytes {
            self.over_limit.notify_one();
        }
    }

    pub(super) async fn passed_limit(&self) {
        self.over_limit.notified().await;
    }

    pub(super) fn outcome(
        &self,
        name: &str,
        limits: &Limits,
        cause: &Cause,
        status: io::Result<ExitStatus>,
    ) -> Run {
        let exit_code = status.as_ref().ok().and_then(ExitStatus::code);
        Run {
            cut_short: cause.cut_short(name, limits, self.total()),
            succeeded: exit_code == Some(0) || matches!(cause, Cause::Finished),
            exit_code,
            ending: match status {
                Ok(status) => format!("{name} ended with {status}"),
                Err(error) => format!("{name} was lost ({error})"),
            },
            stdout: text(&self.stdout),
            stderr: text(&self.stderr),
        }
    }

    /// Reads a stream until it closes, and keeps its start and its end in `buffer`.
    async fn read(
        &self,
        pipe: Option<impl AsyncRead + Unpin>,
        buffer: &Buffer,
        mut lines: Lines<'_>,
    ) {
        let Some(mut pipe) = pipe else {
            return;
        };

        let mut chunk = vec![0; READ_BYTES];
        while let Ok(count @ 1..) = pipe.read(&mut chunk).await {
            lines.push(&chunk[..count]);
            buffer.send_modify(|kept| {
                kept.extend(&chunk[..count]);
                // Waiting for twice the tail makes this copy rare.
                if kept.len() > HEAD_BYTES + 2 * TAIL_BYTES {
                    kept.splice(HEAD_BYTES..kept.len() - TAIL_BYTES, *b"\n");
                }
            });

            self.count(count);
        }
    }

    /// Returns once the program has printed its report, and has been silent for a while since.
    async fn silence_after_report(&self, has_reported: impl Fn(&str) -> bool) {
        let mut changes = self.stdout.subscribe();
        loop {
            let before = self.total();
            sleep(LINGER).await;
            if self.total() > before {
                continue;
            }

            changes.mark_unchanged();
            if has_reported(&text(&self.stdout)) {
                return;
            }
            let _ = changes.changed().await;
        }
    }

    fn total(&self) -> u64 {
        self.total_bytes.load(Ordering::Relaxed)
    }
}

/// The start and the end of what one stream has carried so far.
type Buffer = watch::Sender<Vec<u8>>;

fn text(buffer: &Buffer) -> String {
    String::from_utf8_lossy(&buffer.borrow()).into_owned()
}

/// How much of a stream's start is kept. A harness names its session there.
const HEAD_BYTES: usize = 64 << 10;
/// How much of a stream's end is kept. The report is there.
const TAIL_BYTES: usize = 4 << 20;
/// How much is read at once, which is what a pipe usually holds.
const READ_BYTES: usize = 64 << 10;
/// How long a program that has printed its report may be silent before it is ended.
const LINGER: Duration = Duration::from_secs(5);
/// How long output is still read after the program has ended.
pub(super) const LAST_OUTPUT: Duration = Duration::from_secs(2);
