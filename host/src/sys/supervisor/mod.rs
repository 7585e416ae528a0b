//! Runs a program so that none of its processes outlives it, or outlives whoever started it.
//!
//! A small process, the supervisor, stands between the starter and the program. Its stdin is a
//! socket to the starter, which carries lines of JSON:
//!
//! 1. The starter sends the program's input. Until that has come whole, nothing runs. If it sends
//!    null, the input follows in pieces while the program runs, and another null ends it.
//! 2. The supervisor starts the program, and sends an `Event` that says so.
//! 3. The program exits, or the socket closes. The system closes it however the starter ends.
//! 4. The supervisor ends every process that is left, and sends the program's exit status.
//!
//! This file is the starter's side, and `serve` is the supervisor's.

mod serve;
mod tree;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};

use serde::{Deserialize, Serialize};
use termlink_client::api::Anchor;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr, ChildStdout, Command};

pub use self::serve::serve;
pub(crate) use self::tree::kill_tree;

/// A program that runs under a supervisor. Dropping this ends all of its processes.
pub(crate) struct Supervised {
    supervisor: Child,
    socket: BufReader<UnixStream>,
    /// The program's first process, unless that ended at once.
    pub(crate) process: Option<Anchor>,
    pub(crate) stdout: Option<ChildStdout>,
    pub(crate) stderr: Option<ChildStderr>,
}

impl Supervised {
    /// Starts `program` with its arguments, variables and directory, and with `input` on its stdin.
    pub(crate) async fn start(program: &std::process::Command, input: &str) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        Self::launch(program, Some(input), ours, theirs).await
    }

    /// Like [`start`](Self::start), for a program that is given its input while it runs.
    pub(crate) async fn start_dialogue(
        program: &std::process::Command,
    ) -> io::Result<(Self, Input)> {
        let (ours, theirs) = UnixStream::pair()?;
        let ours = ours.into_std()?;
        let input = Input(UnixStream::from_std(ours.try_clone()?)?);

        let child = Self::launch(program, None, UnixStream::from_std(ours)?, theirs).await?;
        Ok((child, input))
    }

    async fn launch(
        program: &std::process::Command,
        input: Option<&str>,
        ours: UnixStream,
        theirs: UnixStream,
    ) -> io::Result<Self> {
        let mut supervisor = supervisor_for(program)?
            .stdin(OwnedFd::from(theirs.into_std()?))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;

        let mut socket = BufReader::new(ours);
        send(socket.get_mut(), &input).await?;
        let process = match receive(&mut socket).await? {
            Event::Started(process) => process,
            Event::Failed(reason) => return Err(io::Error::other(reason)),
            Event::Ended(_) => return Err(io::ErrorKind::InvalidData.into()),
        };

        Ok(Self {
            stdout: supervisor.stdout.take(),
            stderr: supervisor.stderr.take(),
            supervisor,
            socket,
            process,
        })
    }

    /// Returns once the program has exited by itself. It is safe to cancel.
    pub(crate) async fn exited(&mut self) {
        // `end` reports a failure.
        let _ = self.supervisor.wait().await;
    }

    /// Ends the processes that still run, and returns the program's exit status.
    pub(crate) async fn end(mut self) -> io::Result<ExitStatus> {
        // This fails only if the supervisor has closed its side already.
        let _ = self.socket.shutdown().await;
        let last_event = receive(&mut self.socket).await;
        self.supervisor.wait().await?;

        match last_event {
            Ok(Event::Ended(status)) => Ok(ExitStatus::from_raw(status)),
            Ok(Event::Failed(reason)) => Err(io::Error::other(reason)),
            _ => {
                if let Some(process) = &self.process {
                    kill_tree(process);
                }
                Err(io::Error::other("its supervisor was killed"))
            }
        }
    }
}

/// The stdin of a program that is running.
pub(crate) struct Input(UnixStream);

impl Input {
    pub(crate) async fn write(&mut self, text: &str) -> io::Result<()> {
        send(&mut self.0, &text).await
    }

    pub(crate) async fn close(mut self) -> io::Result<()> {
        send(&mut self.0, &None::<&str>).await
    }
}

/// The command for a supervisor. The program inherits its variables and its directory.
fn supervisor_for(program: &std::process::Command) -> io::Result<Command> {
    let mut command = Command::new(running_binary()?);
    command
        .arg0("termlink")
        .args(["supervise", "--"])
        .arg(program.get_program())
        .args(program.get_args());

    for (name, value) in program.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    if let Some(dir) = program.get_current_dir() {
        command.current_dir(dir);
    }

    // A signal to the starter's whole group must not kill the supervisor with it.
    command.process_group(0);
    Ok(command)
}

/// On Linux, this path stays good after an upgrade has replaced the file.
fn running_binary() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        Ok("/proc/self/exe".into())
    } else {
        std::env::current_exe()
    }
}

/// What a supervisor tells its starter.
#[derive(Serialize, Deserialize)]
enum Event {
    /// The program runs as this process, or has ended already.
    Started(Option<Anchor>),
    /// The program could not be started, or could not be ended.
    Failed(String),
    /// The program has ended with this raw status.
    Ended(i32),
}

async fn send(socket: &mut UnixStream, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    socket.write_all(&line).await
}

async fn receive<T: serde::de::DeserializeOwned>(
    socket: &mut BufReader<UnixStream>,
) -> io::Result<T> {
    let mut line = String::new();
    socket.read_line(&mut line).await?;
    if !line.ends_with('\n') {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(serde_json::from_str(&line)?)
}
