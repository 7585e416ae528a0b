//! Runs the same command again in the background, and waits until it is ready.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use termlink_client::files::{self, IoContext};
use termlink_client::{Code, Error, Result};

use crate::ui::output::warn;

/// Starts this command's background half, and returns its first result.
pub(crate) fn again<T: DeserializeOwned>(owner: u32, log: &Path) -> Result<T> {
    start(
        background(owner, log)?.args(std::env::args_os().skip(1)),
        log,
    )
}

/// `termlink` as it runs for process `owner`, with its stderr in `log`.
pub(crate) fn background(owner: u32, log: &Path) -> Result<Command> {
    log.parent().map_or(Ok(()), files::make_dir)?;
    let stderr = File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(log)
        .at(log)?;
    let mut command = Command::new(this_program()?);
    command
        .arg(format!("--detached-for={owner}"))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(stderr);
    Ok(command)
}

pub(crate) fn this_program() -> Result<PathBuf> {
    std::env::current_exe().at(Path::new("this program"))
}

/// Starts a [`background`] command, and returns its first result.
pub(crate) fn start<T: DeserializeOwned>(command: &mut Command, log: &Path) -> Result<T> {
    #[derive(Deserialize)]
    struct Failure {
        error: Error,
    }
    let logged = log.metadata().at(log)?.len();
    let child = command
        .stdout(Stdio::piped())
        .spawn()
        .at(Path::new("this program"))?;
    let line = child
        .stdout
        .and_then(|pipe| BufReader::new(pipe).lines().next()?.ok())
        .unwrap_or_default();

    // What it warned of while starting must not hide in its log.
    let mut news = BufReader::new(File::open(log).at(log)?);
    news.seek(SeekFrom::Start(logged)).at(log)?;
    for line in news.lines().map_while(Result::ok) {
        line.split_once("WARN ")
            .or(line.split_once("warning: "))
            .into_iter()
            .for_each(|(_, warning)| warn(warning));
    }
    match serde_json::from_str(&line) {
        Ok(Failure { error }) => Err(error),
        Err(_) => serde_json::from_str(&line).map_err(|_| {
            Code::Other
                .error("the background process ended early")
                .hint(format!("See {}.", log.display()))
        }),
    }
}

/// In the background half: leaves the terminal, so that its hang-up and Ctrl-C do not reach us.
pub(crate) fn leave_terminal() {
    let _ = rustix::process::setsid();
}
