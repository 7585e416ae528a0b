//! How a service tells `service install` whether it has come up.
//!
//! A manager knows only that a process exists. So `install` makes an empty file, and names it in
//! the service's environment. The service adds a line for each `Event`, for as long as the file is
//! there. The programs that it starts inherit the variable, so the file's name also says which
//! command line it is meant for.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use termlink_client::api::Anchor;
use termlink_client::files::{self, IoContext};
use termlink_client::protocol::Hash;
use termlink_client::{Error, Result, is_transient};
use tokio::time::{Instant, sleep};

use crate::sys::process::{self, Process};

/// Names the file that a service reports to.
pub const VARIABLE: &str = "TERMLINK_SERVICE_REPORT";

/// Whether a service manager has started this very process.
pub fn is_service() -> bool {
    report_file().is_some()
}

/// In a service: says that it now does its work.
pub fn report_serving() {
    if is_service()
        && let Some(this) = Process::find(std::process::id())
    {
        report(&Event::Serving(this.anchor));
    }
}

/// In a service: says why it ends.
pub fn report_end(result: &Result<()>) {
    match result {
        Ok(()) => report(&Event::Ended),
        Err(error) => report(&Event::Failed(error.clone())),
    }
}

/// The installer's side. Once this is dropped, the service reports no more.
pub struct Watch(NamedTempFile);

impl Watch {
    /// Watches for a service that runs termlink with `arguments`.
    pub fn new(dir: &Path, arguments: &[String]) -> Result<Self> {
        files::make_dir(dir)?;
        let file = NamedTempFile::with_prefix_in(file_prefix(arguments), dir).at(dir)?;
        Ok(Self(file))
    }

    /// The value that the service needs in [`VARIABLE`].
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Waits until the service serves, or has ended in a way that no restart mends.
    pub async fn outcome(&self, limit: Duration) -> Result<Outcome> {
        let deadline = Instant::now() + limit;
        loop {
            let event = self.last_event()?;
            if let Some(Event::Serving(service)) = &event {
                sleep(SETTLING_TIME).await;
                let is_alive = process::is_alive(service);
                if self.last_event()? == event {
                    return Ok(if is_alive {
                        Outcome::Serving
                    } else {
                        Outcome::Ended
                    });
                }
                continue;
            }

            let passing_failure = match event {
                Some(Event::Ended) => return Ok(Outcome::Ended),
                Some(Event::Failed(error)) if is_transient(&error) => Some(error),
                Some(Event::Failed(error)) => return Ok(Outcome::Failed(error)),
                Some(Event::Serving(_)) | None => None,
            };
            if Instant::now() >= deadline {
                return Ok(Outcome::NotYet(passing_failure));
            }
            sleep(POLL).await;
        }
    }

    /// Whether the service has run at all.
    pub fn has_heard(&self) -> bool {
        matches!(self.last_event(), Ok(Some(_)))
    }

    fn last_event(&self) -> Result<Option<Event>> {
        let content = files::read(self.0.path())?.unwrap_or_default();
        // The very last line may be half written.
        let mut lines = content.rsplit(|&byte| byte == b'\n');
        Ok(lines.find_map(|line| serde_json::from_slice(line).ok()))
    }
}

/// How a service's start has gone.
pub enum Outcome {
    /// Its command is up.
    Serving,
    /// It still waits, or is being restarted after this failure.
    NotYet(Option<Error>),
    /// Its command has failed, and is not started again.
    Failed(Error),
    /// Its command has run to its end.
    Ended,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum Event {
    Serving(Anchor),
    Failed(Error),
    Ended,
}

fn report(event: &Event) {
    if let Some(path) = report_file()
        && let Ok(mut file) = File::options().append(true).open(path)
        && let Ok(line) = serde_json::to_string(event)
    {
        let _ = file.write_all(format!("{line}\n").as_bytes());
    }
}

fn report_file() -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os(VARIABLE)?);
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let name = path.file_name()?.to_str()?;
    name.starts_with(&file_prefix(&arguments)).then_some(path)
}

fn file_prefix(arguments: &[impl AsRef<OsStr>]) -> String {
    let words = arguments
        .iter()
        .map(|word| word.as_ref().as_encoded_bytes());
    let line = words.collect::<Vec<_>>().join(&0);
    format!(".start-{:.16}-", Hash::of(&[&line]))
}

/// A tail counts as serving once it has connected, and the hub may yet refuse its first request.
const SETTLING_TIME: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(50);
