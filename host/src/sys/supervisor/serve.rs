//! The supervisor's own process.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

use super::tree::Tree;
use super::{Event, receive, send};
use crate::sys::process::Process;

/// Runs a program for the starter at the other end of stdin, and leaves no process of it behind.
pub async fn serve(program: &OsString, arguments: &[OsString]) -> io::Result<()> {
    let mut child_signals = signal(SignalKind::child())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;

    let mut socket = BufReader::new(stdin_socket()?);
    let whole_input: Option<String> = receive(&mut socket).await?;
    let mut children = match Children::start(program, arguments) {
        Ok(children) => children,
        Err(error) => return send(socket.get_mut(), &Event::Failed(error.to_string())).await,
    };

    // If the starter has gone, the closed socket shows that below.
    let process = Process::find(children.program.as_raw_pid().unsigned_abs());
    let started = Event::Started(process.map(|process| process.anchor));
    let _ = send(socket.get_mut(), &started).await;

    if whole_input.is_some() {
        children.pass_on(whole_input);
        children.pass_on(None);
    }

    let mut lines = socket.lines();
    while children.status.is_none() {
        tokio::select! {
            _ = child_signals.recv() => children.reap(),
            line = lines.next_line() => match line.ok().flatten().map(|line| serde_json::from_str(&line)) {
                Some(Ok(piece)) => children.pass_on(piece),
                _ => break,
            },
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => break,
        }
    }
    children.end_all().await;

    let outcome = match children.status {
        Some(status) => Event::Ended(status),
        None => Event::Failed("it could not be killed".to_owned()),
    };
    send(lines.get_mut().get_mut(), &outcome).await
}

fn stdin_socket() -> io::Result<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}

/// The program, and the orphans among its descendants that this process has adopted.
struct Children {
    program: Pid,
    /// Leads to the program's stdin, until that is closed.
    stdin: Option<mpsc::Sender<String>>,
    /// The program's raw exit status, once it has ended.
    status: Option<i32>,
    adopts_orphans: bool,
    /// Whether the system has said that this process has no child left.
    are_gone: bool,
}

impl Children {
    fn start(program: &OsString, arguments: &[OsString]) -> io::Result<Self> {
        let adopts_orphans = adopt_orphans();

        let mut child = Command::new(program)
            .args(arguments)
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()?;
        let (sender, pieces) = mpsc::channel::<String>();
        if let Some(mut stdin) = child.stdin.take() {
            // A program is free to read its input late, or never.
            std::thread::spawn(move || {
                pieces
                    .iter()
                    .try_for_each(|piece| stdin.write_all(piece.as_bytes()))
            });
        }

        Ok(Self {
            program: Pid::from_child(&child),
            stdin: Some(sender),
            status: None,
            adopts_orphans,
            are_gone: false,
        })
    }

    /// Writes a piece to the program's stdin, or with `None` closes that.
    fn pass_on(&mut self, piece: Option<String>) {
        match (&self.stdin, piece) {
            (Some(stdin), Some(piece)) => drop(stdin.send(piece)),
            _ => self.stdin = None,
        }
    }

    /// Collects every child that has ended, so that none stays a zombie.
    fn reap(&mut self) {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.program => {
                    self.status = Some(status.as_raw());
                }
                Ok(Some(_orphan)) => {}
                Ok(None) => return,
                Err(error) => {
                    self.are_gone = error == rustix::io::Errno::CHILD;
                    return;
                }
            }
        }
    }

    /// Asks all processes to end, and then kills those that are left.
    async fn end_all(&mut self) {
        let mut tree = Tree::new(self.program, Process::find(std::process::id()));
        if self.have_all_ended(&mut tree) {
            return;
        }
        tree.signal(Signal::TERM);

        // A process may start another as it is killed, so the killing repeats.
        let asked = Instant::now();
        while !self.have_all_ended(&mut tree) && asked.elapsed() < GRACE + KILL_LIMIT {
            if asked.elapsed() > GRACE {
                tree.signal(Signal::KILL);
            }
            sleep(POLL).await;
        }
    }

    fn have_all_ended(&mut self, tree: &mut Tree) -> bool {
        self.reap();

        // A process that adopts orphans has a child for as long as it has any descendant.
        self.are_gone && (self.adopts_orphans || tree.is_empty())
    }
}

/// Makes this process the parent of each descendant that loses its own, and says if that worked.
#[cfg(target_os = "linux")]
fn adopt_orphans() -> bool {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn adopt_orphans() -> bool {
    false
}

/// How long a process has between being asked to end and being killed.
const GRACE: Duration = Duration::from_secs(2);
/// How long killing goes on. A process of another user cannot be killed at all.
const KILL_LIMIT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(10);
