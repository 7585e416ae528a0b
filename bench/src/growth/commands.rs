//! Running and timing whole `termlink` commands against a filled hub.

use std::fs::File;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{middle, milliseconds_since};
use crate::Result;
use crate::servers::{Server, output};

/// A command that prints JSON, and cannot wait for ever.
pub(super) fn command(server: &Server, line: &str) -> Result<Command> {
    server.command(&format!("--json --timeout {} {line}", PATIENCE.as_secs()))
}

/// A command's median time, with the document that it printed last.
pub(super) struct Timed {
    pub(super) milliseconds: f64,
    pub(super) document: Value,
}

impl Timed {
    pub(super) fn run(server: &Server, line: &str) -> Result<Self> {
        let mut printed = String::new();
        let milliseconds = median_time(|| {
            printed = output(&mut command(server, line)?)?;
            Ok(())
        })?;

        Ok(Self {
            milliseconds,
            document: serde_json::from_str(&printed)?,
        })
    }

    /// The time, if the list at `pointer` has `count` items. A short result would be cheaper.
    pub(super) fn listing(&self, pointer: &str, count: usize) -> Result<f64> {
        let list = self.document.pointer(pointer).and_then(Value::as_array);
        let found = list.map_or(0, Vec::len);
        if found != count {
            return Err(format!("{pointer} has {found} items, and not {count}").into());
        }
        Ok(self.milliseconds)
    }
}

/// A session of Claude Code as the agent bob, played by this process. It ends when it is dropped.
pub(super) struct Hooks<'a>(pub(super) &'a Server);

impl Hooks<'_> {
    /// Runs hooks until one has a notice from the hub, and returns the milliseconds that took.
    pub(super) fn time_first_notice(&self) -> Result<f64> {
        let start = Instant::now();
        while self.run("PostToolUse")?.is_empty() {
            if start.elapsed() > PATIENCE {
                return Err("no hook gave a notice".into());
            }
        }
        Ok(milliseconds_since(start))
    }

    /// The median time of the hook for `event`, in milliseconds.
    pub(super) fn time(&self, event: &str) -> Result<f64> {
        median_time(|| self.run(event).map(drop))
    }

    fn run(&self, event: &str) -> Result<String> {
        let path = self.0.dir.path().join("event.json");
        let input = json!({"hook_event_name": event, "session_id": "bench"});
        std::fs::write(&path, input.to_string())?;

        let mut hook = self.0.command("hook claude --as bob")?;
        let ended = hook.stdin(File::open(&path)?).output()?;

        // A hook exits with 0 even if it fails.
        if !ended.stderr.is_empty() {
            return Err(String::from_utf8_lossy(&ended.stderr).into());
        }
        Ok(String::from_utf8(ended.stdout)?)
    }
}

impl Drop for Hooks<'_> {
    fn drop(&mut self) {
        // If this fails, the session's holder ends with this process.
        let _ = self.run("SessionEnd");
    }
}

/// The median time of `action` in milliseconds. A slow one is run fewer times.
fn median_time(mut action: impl FnMut() -> Result<()>) -> Result<f64> {
    let first_start = Instant::now();
    let mut times = Vec::new();
    while times.len() < RUNS && first_start.elapsed() < ENOUGH {
        let start = Instant::now();
        action()?;
        times.push(milliseconds_since(start));
    }
    middle(times)
}

/// The most runs of one command.
const RUNS: usize = 11;
/// After this long, no further run of a command starts.
const ENOUGH: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(120);
