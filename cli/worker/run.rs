//! Running one program within limits, in a process group that ends with it.

use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::process::{Signal, kill_process_group};
use termlink_client::api::Anchor;
use termlink_client::millis;
use termlink_client::protocol::span;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use crate::sys::process::{self, Process};

/// Of a stream's start, where a harness names its session.
const HEAD_BYTES: usize = 64 << 10;
/// Of its end, where the report is.
const TAIL_BYTES: usize = 4 << 20;
/// How long a program that has printed its report may be silent before it is ended.
const LINGER: Duration = Duration::from_secs(5);
/// Between asking a program to end and killing it.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Limits {
    pub(crate) jobs: usize,
    pub(crate) time: Duration,
    pub(crate) output: u64,
}

#[derive(Default)]
pub(super) struct Ran {
    /// Why it did not run to its own end.
    pub(super) cut_short: Option<String>,
    pub(super) succeeded: bool,
    pub(super) exit_code: Option<i32>,
    pub(super) ending: String,
    pub(super) stdout: String,
    pub(super) stderr: String,
}

pub(super) async fn run(
    mut command: Command,
    stdin: &str,
    limits: &Limits,
    started: impl FnOnce(Anchor),
    has_reported: impl Fn(&str) -> bool,
    interrupted: impl Future<Output = &'static str>,
) -> Ran {
    let name = command.as_std().get_program().display().to_string();
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .kill_on_drop(true);
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            return Ran {
                cut_short: Some(format!("cannot launch {name}: {error}")),
                ..Ran::default()
            };
        }
    };
    let group = child.id().unwrap_or(0);
    if let Some(process) = Process::find(group) {
        started(process.anchor);
    }

    let meter = Meter {
        total: AtomicU64::new(0),
        limit: limits.output,
        passed: Notify::new(),
    };
    let stdout = Captured::default();
    let stderr = Captured::default();
    let stdin_pipe = child.stdin.take();
    let feed = async {
        if let Some(mut pipe) = stdin_pipe {
            let _ = pipe.write_all(stdin.as_bytes()).await;
        }
    };
    let keep_stdout = meter.keep(child.stdout.take(), &stdout);
    let keep_stderr = meter.keep(child.stderr.take(), &stderr);
    let streams = async { tokio::join!(feed, keep_stdout, keep_stderr) };

    let flooded = || {
        format!(
            "{name} printed more than the limit of {} bytes",
            limits.output
        )
    };
    let too_slow = || {
        format!(
            "{name} ran longer than the limit of {}",
            span(millis(limits.time))
        )
    };
    let supervise = async {
        let ending = tokio::select! {
            _ = child.wait() => Ending::Exited,
            () = lingers(&stdout, &meter, has_reported) => Ending::Lingered,
            () = sleep(limits.time) => Ending::CutShort(too_slow()),
            () = meter.passed.notified() => Ending::CutShort(flooded()),
            reason = interrupted => Ending::CutShort(reason.to_owned()),
        };
        signal_group(group, Signal::TERM);
        let _ = timeout(GRACE, child.wait()).await;
        signal_group(group, Signal::KILL);
        (ending, child.wait().await)
    };

    let mut streams = std::pin::pin!(streams);
    let mut supervise = std::pin::pin!(supervise);
    let (ending, status) = tokio::select! {
        _ = &mut streams => supervise.await,
        ended = &mut supervise => {
            // A process that left the group may hold the pipes open for ever.
            let _ = timeout(GRACE, streams).await;
            ended
        }
    };

    let exited_well = status.as_ref().is_ok_and(|status| status.success());
    Ran {
        succeeded: exited_well || matches!(ending, Ending::Lingered),
        cut_short: match ending {
            Ending::CutShort(reason) => Some(reason),
            _ => (meter.total.load(Ordering::Relaxed) > limits.output).then(flooded),
        },
        exit_code: status.as_ref().ok().and_then(|status| status.code()),
        ending: match status {
            Ok(status) => format!("{name} ended with {status}"),
            Err(error) => format!("{name} was lost ({error})"),
        },
        stdout: text(&stdout),
        stderr: text(&stderr),
    }
}

enum Ending {
    Exited,
    /// It printed its report, and then neither printed more nor exited.
    Lingered,
    CutShort(String),
}

/// The start and the end of what a stream has carried so far.
type Captured = watch::Sender<Vec<u8>>;

fn text(captured: &Captured) -> String {
    String::from_utf8_lossy(&captured.borrow()).into_owned()
}

/// Returns once the program has printed its report, and has been silent since for a while.
async fn lingers(stdout: &Captured, meter: &Meter, has_reported: impl Fn(&str) -> bool) {
    let mut changes = stdout.subscribe();
    loop {
        let printed = meter.total.load(Ordering::Relaxed);
        sleep(LINGER).await;
        if meter.total.load(Ordering::Relaxed) > printed {
            continue;
        }

        changes.mark_unchanged();
        if has_reported(&text(stdout)) {
            return;
        }
        let _ = changes.changed().await;
    }
}

pub(super) fn signal_group(group: u32, signal: Signal) {
    // It is no error if all of them have ended.
    let _ = process::pid(group).map(|group| kill_process_group(group, signal));
}

/// Counts the output of both streams.
struct Meter {
    total: AtomicU64,
    limit: u64,
    passed: Notify,
}

impl Meter {
    /// Reads a stream to its end, and keeps its start and its end.
    async fn keep(&self, pipe: Option<impl AsyncRead + Unpin>, kept: &Captured) {
        let (Some(mut pipe), mut buffer) = (pipe, vec![0; 64 << 10]) else {
            return;
        };
        while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
            kept.send_modify(|kept| {
                kept.extend(&buffer[..count]);
                if kept.len() > HEAD_BYTES + 2 * TAIL_BYTES {
                    kept.splice(HEAD_BYTES..kept.len() - TAIL_BYTES, *b"\n");
                }
            });
            if self.total.fetch_add(count as u64, Ordering::Relaxed) + count as u64 > self.limit {
                self.passed.notify_one();
            }
        }
    }
}
