//! What the system says about processes: who is above this one, and whether one still lives.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use termlink_client::api::Anchor;
use termlink_client::{Code, Result};

/// How often a process that is not our child is checked on.
const POLL: Duration = Duration::from_millis(100);
const WRAPPERS: [&str; 7] = ["timeout", "env", "nohup", "time", "sudo", "doas", "cargo"];
const HAS_PROC: bool = cfg!(target_os = "linux");

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Process {
    pub(crate) anchor: Anchor,
    parent: u32,
    /// Whether keys typed at its terminal reach it: not after Ctrl-Z, or while a shell of its own runs.
    foreground: bool,
    /// The base names of its first two arguments, since a script's name is the second.
    words: Vec<String>,
}

impl Process {
    /// The process with this id, unless it has ended.
    pub(crate) fn find(pid: u32) -> Option<Self> {
        if HAS_PROC { Self::from_proc(pid) } else { Self::from_ps(pid) }
    }

    pub(crate) fn anchor_of(pid: u32) -> Result<Anchor> {
        let found = Self::find(pid).map(|process| process.anchor);
        found.ok_or_else(|| {
            Code::Other
                .error(format!("cannot look at process {pid}"))
                .hint("Check that it is running.")
        })
    }

    /// The processes above this one, nearest first.
    pub(crate) fn ancestors() -> impl Iterator<Item = Self> {
        let parent = Self::find(std::os::unix::process::parent_id());
        std::iter::successors(parent, |process| Self::find(process.parent))
    }

    /// What a detached session belongs to: the nearest harness, or else the calling shell.
    pub(crate) fn owner(ancestors: &[Self]) -> Option<&Self> {
        let shell = || ancestors.iter().find(|process| !WRAPPERS.contains(&process.program()));
        ancestors.iter().find(|process| process.is_harness()).or_else(shell)
    }

    /// The program that started this one, apart from wrappers and a `sh -c` between the two.
    pub(crate) fn starter() -> Result<Self> {
        let is_shell_line = |process: &Self| matches!(process.words.as_slice(), [shell, flag] if ["sh", "bash", "zsh", "dash", "fish"].contains(&shell.as_str()) && flag.starts_with('-'));
        let found = Self::ancestors()
            .find(|process| !WRAPPERS.contains(&process.program()) && !is_shell_line(process));
        found.ok_or_else(|| Code::Other.error("there is no harness above this process"))
    }

    /// The agent that runs this command: the nearest harness in its pane, or else its starter,
    /// apart from subshells of that.
    pub(crate) fn agent() -> Result<Self> {
        let mut in_pane =
            Self::ancestors().take_while(|process| !process.program().starts_with("tmux"));
        let starter = in_pane.find(Self::is_harness).map_or_else(Self::starter, Ok)?;
        let forked_from = |process: &Self| {
            Self::find(process.parent)
                .filter(|parent| parent.words == process.words && !process.is_harness())
        };
        Ok(std::iter::successors(Some(starter.clone()), forked_from).last().unwrap_or(starter))
    }

    /// Whether it still has its terminal, and has not become another program.
    pub(crate) fn is_still_running(&self) -> bool {
        Self::find(self.anchor.pid).is_some_and(|now| {
            now.anchor == self.anchor && now.words == self.words && now.foreground
        })
    }

    /// Whether its first argument is `word`.
    pub(crate) fn runs(&self, word: &str) -> bool {
        self.words.get(1).is_some_and(|first| first == word)
    }

    pub(crate) fn is_harness(&self) -> bool {
        ["claude", "codex", "gemini", "pi"].contains(&self.program())
    }

    /// The name of what it runs; for an interpreter, of the script.
    pub(crate) fn program(&self) -> &str {
        let interpreters = ["node", "bun", "deno", "sh", "bash", "python", "python3"];
        match self.words.as_slice() {
            [first, script]
                if interpreters.contains(&first.as_str()) && !script.starts_with('-') =>
            {
                script
            }
            words => words.first().map_or("", String::as_str),
        }
    }

    fn from_proc(pid: u32) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The name before these fields may itself hold spaces and brackets.
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        // As `ps` writes it.
        let state =
            format!("{}{}", fields.first()?, if fields.get(2) == fields.get(5) { "+" } else { "" });
        let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        Self::new(
            pid,
            &state,
            fields.get(1)?,
            fields.get(19)?,
            String::from_utf8_lossy(&line).split('\0'),
        )
    }

    fn from_ps(pid: u32) -> Option<Self> {
        let mut ps = std::process::Command::new("ps");
        ps.args(["-o", "stat=,ppid=,lstart=,args=", "-p", &pid.to_string()])
            .env("LC_ALL", "C")
            .env("TZ", "UTC");
        let text = String::from_utf8_lossy(&ps.output().ok()?.stdout).into_owned();
        let fields: Vec<_> = text.split_whitespace().collect();
        let started = fields.get(2..7)?.join(" ");
        Self::new(pid, fields[0], fields[1], &started, fields[7..].iter().copied())
    }

    fn new<'a>(
        pid: u32,
        state: &str,
        parent: &str,
        started: &str,
        words: impl Iterator<Item = &'a str>,
    ) -> Option<Self> {
        let base =
            |word| Path::new(word).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let anchor = Anchor { pid, started: started.to_owned() };
        let process = Self {
            anchor,
            parent: parent.parse().ok()?,
            foreground: state.contains('+') && !state.starts_with('T'),
            words: words.take(2).map(base).collect(),
        };
        (!state.starts_with(['Z', 'X'])).then_some(process)
    }
}

pub(crate) fn is_alive(anchor: &Anchor) -> bool {
    Process::find(anchor.pid).is_some_and(|process| process.anchor == *anchor)
}

/// Returns once the process has ended.
pub(crate) async fn ended(anchor: &Anchor) {
    // Starting `ps` ten times a second would cost too much.
    let exists = || pid(anchor.pid).is_some_and(|pid| test_kill_process(pid).is_ok());
    while if HAS_PROC { is_alive(anchor) } else { exists() } {
        tokio::time::sleep(POLL).await;
    }
}

/// Asks a process to end, unless its id has passed to another.
pub(crate) fn terminate(anchor: &Anchor) -> Result<()> {
    let Some(pid) = pid(anchor.pid).filter(|_| is_alive(anchor)) else { return Ok(()) };
    kill_process(pid, Signal::TERM).map_err(|error| {
        Code::Forbidden
            .error(format!("cannot end process {}: {error}", anchor.pid))
            .hint("Run this as its user.")
    })
}

/// Asks a process to end, and waits until it has.
pub(crate) async fn stop(anchor: &Anchor, limit: Option<Duration>) -> Result<()> {
    terminate(anchor)?;
    tokio::time::timeout(limit.unwrap_or(Duration::from_secs(15)), ended(anchor)).await.map_err(
        |_| {
            Code::TimedOut
                .error(format!("process {} is still stopping", anchor.pid))
                .hint("Run this again. Even `kill -9` loses nothing that was acknowledged.")
        },
    )
}

pub(crate) fn pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}

/// Where `PATH` finds a program.
pub(crate) fn locate(program: &str) -> Option<PathBuf> {
    // Joining an absolute path gives that path.
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .map(|dir| dir.join(program))
        .find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chain(lines: &[&str]) -> Vec<Process> {
        (1..)
            .zip(lines)
            .map(|(pid, line)| Process::new(pid, "S", "0", "0", line.split(' ')).unwrap())
            .collect()
    }

    #[test]
    fn a_detached_session_belongs_to_the_harness_or_else_the_shell() {
        let owner =
            |lines: &[&str]| Process::owner(&chain(lines)).map(|process| process.anchor.pid);
        assert_eq!(owner(&["bash -c x", "node /opt/bin/gemini.js", "claude", "-zsh"]), Some(2));
        assert_eq!(owner(&["timeout 5", "-zsh", "tmux"]), Some(2));
        assert_eq!(owner(&["bash", "vim claude"]), Some(1));
    }

    #[test]
    #[ignore = "needs ps"]
    fn ps_tells_the_same_as_proc() {
        let (by_ps, found) = (
            Process::from_ps(std::process::id()).unwrap(),
            Process::find(std::process::id()).unwrap(),
        );
        assert_eq!((by_ps.parent, by_ps.program()), (found.parent, found.program()));
    }
}
