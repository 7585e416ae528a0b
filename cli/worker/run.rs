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
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::sys::process::{self, Process};

/// Of a stream's start, where a harness names its session.
const HEAD_BYTES: usize = 64 << 10;
/// Of its end, where the report is.
const TAIL_BYTES: usize = 4 << 20;
/// Of the output that a failure quotes.
const QUOTED_BYTES: usize = 2000;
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
    pub(super) ending: String,
    pub(super) stdout: String,
    pub(super) stderr: String,
}

pub(super) async fn run(
    mut command: Command,
    stdin: &str,
    limits: &Limits,
    started: impl FnOnce(Anchor),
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
    let meter = Meter { total: AtomicU64::new(0), limit: limits.output, passed: Notify::new() };
    let (mut stdout, mut stderr, pipes) =
        (Vec::new(), Vec::new(), (child.stdin.take(), child.stdout.take(), child.stderr.take()));
    let feed = async {
        if let Some(mut pipe) = pipes.0 {
            let _ = pipe.write_all(stdin.as_bytes()).await;
        }
    };
    let flooded = || format!("{name} printed more than the limit of {} bytes", limits.output);
    let supervise = async {
        let cut_short = tokio::select! {
            _ = child.wait() => None,
            () = sleep(limits.time) => Some(format!("{name} ran longer than the limit of {}", span(millis(limits.time)))),
            () = meter.passed.notified() => Some(flooded()),
            reason = interrupted => Some(reason.to_owned()),
        };
        signal_group(group, Signal::TERM);
        let _ = timeout(GRACE, child.wait()).await;
        signal_group(group, Signal::KILL);
        (cut_short, child.wait().await)
    };
    let (cut_short, status) = {
        let mut streams = std::pin::pin!(async {
            tokio::join!(feed, meter.keep(pipes.1, &mut stdout), meter.keep(pipes.2, &mut stderr))
        });
        let mut supervise = std::pin::pin!(supervise);
        tokio::select! {
            _ = &mut streams => supervise.await,
            // A process that left the group may hold the pipes open for ever.
            ended = &mut supervise => (timeout(GRACE, streams).await, ended).1,
        }
    };
    Ran {
        cut_short: cut_short
            .or_else(|| (meter.total.load(Ordering::Relaxed) > limits.output).then(flooded)),
        succeeded: status.as_ref().is_ok_and(|status| status.success()),
        ending: status.map_or_else(
            |error| format!("{name} was lost ({error})"),
            |status| format!("{name} ended with {status}"),
        ),
        stdout: String::from_utf8_lossy(&stdout).into_owned(),
        stderr: String::from_utf8_lossy(&stderr).into_owned(),
    }
}

pub(super) fn signal_group(group: u32, signal: Signal) {
    // It is no error if all of them have ended.
    let _ = process::pid(group).map(|group| kill_process_group(group, signal));
}

pub(super) fn end_of(text: &str) -> &str {
    text[text.ceil_char_boundary(text.len().saturating_sub(QUOTED_BYTES))..].trim()
}

/// Counts the output of both streams.
struct Meter {
    total: AtomicU64,
    limit: u64,
    passed: Notify,
}

impl Meter {
    /// Reads a stream to its end, and keeps its start and its end.
    async fn keep(&self, pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
        let (Some(mut pipe), mut buffer) = (pipe, vec![0; 64 << 10]) else { return };
        while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
            kept.extend(&buffer[..count]);
            if kept.len() > HEAD_BYTES + 2 * TAIL_BYTES {
                kept.splice(HEAD_BYTES..kept.len() - TAIL_BYTES, *b"\n");
            }
            if self.total.fetch_add(count as u64, Ordering::Relaxed) + count as u64 > self.limit {
                self.passed.notify_one();
            }
        }
    }
}
