//! What the system says about processes: who is above this one, and whether one still lives.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
mod portable;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use termlink_client::api::Anchor;
use termlink_client::{Code, Result};

#[cfg(target_os = "linux")]
use self::linux as system;
#[cfg(not(target_os = "linux"))]
use self::portable as system;

/// A running process, as it was when it was looked at.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    /// Tells this process from a later one that has the same id.
    pub anchor: Anchor,
    parent: u32,
    /// Its command line, beginning with the program.
    words: Vec<String>,
}

/// The facts about a process that are too costly to read for every one.
#[derive(Debug, Default)]
pub(crate) struct Details {
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) environment: BTreeMap<String, String>,
    pub(crate) started: Option<SystemTime>,
    /// When its terminal last had input, to within several seconds.
    pub(crate) last_input: Option<SystemTime>,
}

impl Details {
    /// Whether its terminal may have had input at `time` or later.
    pub(crate) fn had_input_since(&self, time: SystemTime) -> bool {
        self.last_input
            .is_some_and(|input| input + INPUT_TIME_ERROR > time)
    }
}

impl Process {
    /// The process with this id, unless it has ended.
    pub fn find(pid: u32) -> Option<Self> {
        system::find(pid)
    }

    /// The process that `anchor` names, unless it has ended.
    pub fn at(anchor: &Anchor) -> Option<Self> {
        Self::find(anchor.pid).filter(|process| process.anchor == *anchor)
    }

    /// Every process that this one can see.
    pub(crate) fn all() -> Vec<Self> {
        system::all()
    }

    /// The anchor of the process with this id. It fails if none runs.
    pub fn anchor_of(pid: u32) -> Result<Anchor> {
        match Self::find(pid) {
            Some(process) => Ok(process.anchor),
            None => Err(Code::Other
                .error(format!("cannot look at process {pid}"))
                .hint("Check that it is running.")),
        }
    }

    /// The processes above this one, nearest first.
    pub(crate) fn ancestors() -> impl Iterator<Item = Self> {
        let parent = Self::find(std::os::unix::process::parent_id());
        std::iter::successors(parent, Self::parent)
    }

    /// The program that started this one, apart from wrappers and a `sh -c` between the two.
    pub fn starter() -> Result<Self> {
        Self::ancestors()
            .find(|process| !process.is_wrapper() && !process.is_shell_line())
            .ok_or_else(|| Code::Other.error("there is no harness above this process"))
    }

    /// The process itself and those above it, nearest first.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    /// The shell that this one is a subshell of, or else the process itself.
    pub(crate) fn outside_subshells(self) -> Self {
        let copies = self.lineage().take_while(|above| above.words == self.words);
        copies.last().unwrap_or(self)
    }

    pub(crate) fn is_child_of(&self, other: &Self) -> bool {
        self.parent == other.anchor.pid
    }

    /// The process group that it is in now.
    pub(crate) fn group(&self) -> Option<Pid> {
        system::group(self.anchor.pid)
    }

    pub(crate) fn details(&self) -> Details {
        system::details(self.anchor.pid)
    }

    /// Whether keys typed at its terminal reach this same program. They do not after Ctrl-Z, while
    /// a shell of its own runs, or once it has become another program.
    pub fn has_terminal(&self) -> bool {
        let unchanged = Self::at(&self.anchor).is_some_and(|now| now.words == self.words);
        unchanged && system::is_foreground(self.anchor.pid)
    }

    /// The name of what it runs; for an interpreter, the name of the script.
    pub(crate) fn program(&self) -> &str {
        self.words
            .get(self.program_position())
            .map_or("", |word| base_name(word))
    }

    /// The words of its command line that follow the [program](Self::program).
    pub(crate) fn arguments(&self) -> &[String] {
        self.words
            .get(self.program_position() + 1..)
            .unwrap_or_default()
    }

    pub(crate) fn has_argument(&self, any_of: &[&str]) -> bool {
        self.arguments()
            .iter()
            .any(|word| any_of.contains(&word.as_str()))
    }

    /// Whether it only runs another command, as `timeout` does.
    pub(crate) fn is_wrapper(&self) -> bool {
        WRAPPERS.contains(&self.program())
    }

    fn is_shell_line(&self) -> bool {
        let has_flag = self
            .arguments()
            .first()
            .is_some_and(|word| word.starts_with('-'));
        SHELLS.contains(&self.program()) && has_flag
    }

    fn program_position(&self) -> usize {
        let Some((first, rest)) = self.words.split_first() else {
            return 0;
        };
        if !INTERPRETERS.contains(&base_name(first)) {
            return 0;
        }

        // An option such as `--max-old-space-size=N` may come first, but `-c` means no script.
        match rest.iter().position(|word| !word.starts_with("--")) {
            Some(script) if !rest[script].starts_with('-') => script + 1,
            _ => 0,
        }
    }

    fn parent(&self) -> Option<Self> {
        Self::find(self.parent)
    }

    #[cfg(test)]
    pub(crate) fn example(pid: u32, command_line: &str) -> Self {
        Self {
            anchor: Anchor {
                pid,
                started: String::new(),
            },
            parent: 0,
            words: command_line.split(' ').map(String::from).collect(),
        }
    }
}

/// Whether this very process still runs.
pub fn is_alive(anchor: &Anchor) -> bool {
    Process::at(anchor).is_some()
}

/// Returns once the process has ended.
pub async fn ended(anchor: &Anchor) {
    while is_alive(anchor) {
        tokio::time::sleep(POLL).await;
    }
}

/// Asks a process to end, unless its id has passed to another.
pub fn terminate(anchor: &Anchor) -> Result<()> {
    let Some(pid) = pid(anchor.pid).filter(|_| is_alive(anchor)) else {
        return Ok(());
    };
    kill_process(pid, Signal::TERM).map_err(|error| {
        Code::Forbidden
            .error(format!("cannot end process {}: {error}", anchor.pid))
            .hint("Run this as its user.")
    })
}

/// Asks a process to end, and waits until it has.
pub async fn stop(anchor: &Anchor, limit: Option<Duration>) -> Result<()> {
    terminate(anchor)?;

    let waited = tokio::time::timeout(limit.unwrap_or(STOP_LIMIT), ended(anchor)).await;
    waited.map_err(|_| {
        Code::TimedOut
            .error(format!("process {} is still stopping", anchor.pid))
            .hint("Run this again. Even `kill -9` loses nothing that was acknowledged.")
    })
}

pub(crate) fn pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}

fn base_name(path: &str) -> &str {
    Path::new(path)
        .file_stem()
        .and_then(|stem| stem.to_str())
        .unwrap_or_default()
}

/// How often a process that is not our child is checked on.
const POLL: Duration = Duration::from_millis(100);
/// Linux notes a terminal's input only every eight seconds.
const INPUT_TIME_ERROR: Duration = Duration::from_secs(12);
const STOP_LIMIT: Duration = Duration::from_secs(15);
const WRAPPERS: [&str; 7] = ["timeout", "env", "nohup", "time", "sudo", "doas", "cargo"];
const SHELLS: [&str; 5] = ["sh", "bash", "zsh", "dash", "fish"];
const INTERPRETERS: [&str; 7] = ["node", "bun", "deno", "sh", "bash", "python", "python3"];

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::{Command, Stdio};

    use rustix::process::{WaitId, WaitIdOptions, waitid};

    use super::*;

    #[test]
    fn a_script_is_named_past_its_interpreters_options() {
        for (line, program) in [
            (
                "/usr/bin/node --max-old-space-size=4096 /opt/bin/gemini.js -p x",
                "gemini",
            ),
            ("/opt/claude.exe --resume", "claude"),
            ("bash -c claude", "bash"),
            ("vim claude", "vim"),
        ] {
            assert_eq!(Process::example(1, line).program(), program);
        }
    }

    #[test]
    fn the_portable_library_agrees_with_this_system() {
        let pid = std::process::id();
        let ours = Process::find(pid).unwrap();
        let theirs = portable::find(pid).unwrap();

        assert_eq!((theirs.parent, &theirs.words), (ours.parent, &ours.words));
        assert_eq!(portable::group(pid), ours.group());
        assert_eq!(portable::details(pid).cwd, ours.details().cwd);
        assert_eq!(
            portable::details(pid).environment["PATH"],
            ours.details().environment["PATH"]
        );
        assert!(
            portable::all()
                .iter()
                .any(|process| process.anchor.pid == pid)
        );
    }

    #[test]
    fn a_word_keeps_its_spaces_and_a_zombie_has_ended() {
        let words = ["sh", "-c", "echo; read line", "/My Programs/claude"];
        let mut child = Command::new(words[0])
            .args(&words[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();

        assert_eq!(Process::find(child.id()).unwrap().words, words);
        assert_eq!(portable::find(child.id()).unwrap().words, words);

        // This wait leaves the child a zombie.
        child.kill().unwrap();
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&child)), options).unwrap();

        assert!(Process::find(child.id()).is_none());
        assert!(portable::find(child.id()).is_none());
        child.wait().unwrap();
    }

    #[test]
    #[cfg(target_os = "linux")]
    #[ignore = "needs ps and script"]
    fn ps_agrees_about_a_terminals_last_input() {
        use std::io::{BufRead, BufReader};

        let mut terminal = Command::new("script")
            .args(["-qc", "echo $$; read line", "/dev/null"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(terminal.stdout.take().unwrap()).lines();
        let pid = output.next().unwrap().unwrap().trim().parse().unwrap();

        let ours = system::details(pid).last_input;
        let theirs = portable::details(pid).last_input;
        terminal.kill().unwrap();
        terminal.wait().unwrap();

        assert!(theirs.is_some());
        assert_eq!(theirs, ours);
    }

    #[test]
    #[ignore = "needs ps"]
    fn ps_agrees_about_the_foreground() {
        let pid = std::process::id();
        assert_eq!(portable::is_foreground(pid), system::is_foreground(pid));
    }
}
