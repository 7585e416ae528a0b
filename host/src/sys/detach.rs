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

/// Starts this command's background half, and returns its first result.
pub fn again<T: DeserializeOwned>(anchor_pid: u32, log: &Path) -> Result<T> {
    start(
        background(anchor_pid, log)?.args(std::env::args_os().skip(1)),
        log,
    )
}

/// `termlink` as it runs for process `anchor_pid`, with its stderr in `log`.
pub fn background(anchor_pid: u32, log: &Path) -> Result<Command> {
    if let Some(dir) = log.parent() {
        files::make_dir(dir)?;
    }
    let stderr = File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(log)
        .at(log)?;

    // The shell ends at once, so the program is no descendant of ours. Copilot CLI ends all the
    // descendants of an MCP server that it replaces.
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", r#""$0" "$@" &"#])
        .arg(this_program()?)
        .arg(format!("--detached-for={anchor_pid}"))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(stderr);
    Ok(command)
}

/// The path of the running binary, for starting it again.
pub fn this_program() -> Result<PathBuf> {
    std::env::current_exe().at(Path::new("this program"))
}

/// The path of this program for a file that must outlive an upgrade.
///
/// A package manager may keep each version in a directory of its own, and move a symbolic link. So
/// this is the link by which the program was started, or one on `PATH`, if there is one.
pub fn lasting_program() -> Result<PathBuf> {
    let this = this_program()?;
    let real = this.canonicalize().at(&this)?;

    let started_as = std::env::args_os()
        .next()
        .and_then(|word| which::which(word).ok());
    let on_path = which::which_all("termlink").into_iter().flatten();
    let link = started_as
        .into_iter()
        .chain(on_path)
        .filter_map(|path| std::path::absolute(path).ok())
        .find(|path| *path != real && path.canonicalize().is_ok_and(|target| target == real));
    Ok(link.unwrap_or(real))
}

/// Starts a [`background`] command, and returns its first result.
pub fn start<T: DeserializeOwned>(command: &mut Command, log: &Path) -> Result<T> {
    #[derive(Deserialize)]
    struct Failure {
        error: Error,
    }

    let log_length = log.metadata().at(log)?.len();
    let mut shell = command
        .stdout(Stdio::piped())
        .spawn()
        .at(Path::new("/bin/sh"))?;
    shell.wait().at(Path::new("/bin/sh"))?;
    let mut line = String::new();
    if let Some(stdout) = shell.stdout {
        // A process that ends early leaves the line empty, which is reported below.
        let _ = BufReader::new(stdout).read_line(&mut line);
    }
    repeat_warnings(log, log_length)?;

    match serde_json::from_str(&line) {
        Ok(Failure { error }) => Err(error),
        Err(_) => serde_json::from_str(&line).map_err(|_| {
            Code::Other
                .error("the background process ended early")
                .hint(format!("See {}.", log.display()))
        }),
    }
}

/// Repeats what the background process has warned of while starting, which would hide in its log.
fn repeat_warnings(log: &Path, from: u64) -> Result<()> {
    let mut reader = BufReader::new(File::open(log).at(log)?);
    reader.seek(SeekFrom::Start(from)).at(log)?;

    for line in reader.lines().map_while(Result::ok) {
        if let Some((_, warning)) = line.split_once("WARN ").or(line.split_once("warning: ")) {
            tracing::warn!("{warning}");
        }
    }
    Ok(())
}

/// In the background half: leaves the terminal, so that its hang-up and Ctrl-C do not reach us.
pub fn leave_terminal() {
    let _ = rustix::process::setsid();
}
