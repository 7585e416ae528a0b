//! A scratch home, and the commands that run in it.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::{PATIENCE, eventually};

const BINARY: &str = env!("CARGO_BIN_EXE_termlink");

#[derive(Clone)]
pub(crate) struct Host {
    _scratch: Arc<TempDir>,
    root: PathBuf,
    /// The `termlink` that it has installed. `TERMLINK_TEST_BINARY` names another build, to show
    /// that a new test fails without its fix.
    pub(crate) binary: PathBuf,
    /// The database that its hub uses.
    pub(crate) store: Option<String>,
    /// What its user has in the environment besides.
    pub(crate) environment: Vec<(&'static str, String)>,
}

impl Host {
    pub(crate) fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        Self {
            root,
            _scratch: Arc::new(scratch),
            binary: std::env::var_os("TERMLINK_TEST_BINARY").map_or(BINARY.into(), PathBuf::from),
            store: None,
            environment: Vec::new(),
        }
    }

    /// Its `TERMLINK_HOME`.
    pub(crate) fn home(&self) -> PathBuf {
        self.root.join("termlink")
    }

    /// A directory of the host, made if need be. Commands run in `work`.
    pub(crate) fn dir(&self, name: &str) -> PathBuf {
        std::fs::create_dir_all(self.root.join(name)).unwrap();
        self.root.join(name)
    }

    /// Writes a file in `work`.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir("work").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn path(&self) -> String {
        format!(
            "{}:{}",
            self.binary.parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        )
    }

    /// Any program, with nothing of this machine's environment but `PATH`, and termlink on that.
    pub(crate) fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .env("PATH", self.path())
            .env("HOME", self.dir("home"))
            .env("TERMLINK_HOME", self.home());
        command
            .envs(self.store.iter().map(|url| ("TERMLINK_STORE", url)))
            .envs(self.environment.clone())
            .current_dir(self.dir("work"));
        command
    }

    /// `termlink` with arguments that are split as a shell would.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.program(&self.binary);
        command.args(shlex::split(line).unwrap());
        command
    }

    pub(crate) fn run(&self, line: &str) -> Run {
        Run::of(&mut self.command(line), b"")
    }

    pub(crate) fn pipe(&self, line: &str, stdin: impl AsRef<[u8]>) -> Run {
        Run::of(&mut self.command(line), stdin.as_ref())
    }

    /// The document of a command that must succeed.
    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        self.run(&format!("--json {line}")).json()
    }

    /// The lines of a stream that must succeed, as a JSON list.
    #[track_caller]
    pub(crate) fn stream(&self, line: &str) -> Value {
        let stdout = self.run(&format!("--json {line}")).ok();
        stdout
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .collect()
    }

    /// The stderr of a command that must fail in this way.
    #[track_caller]
    pub(crate) fn fails(&self, line: &str, status: i32, code: &str) -> String {
        self.run(&format!("--json {line}")).failed(status, code)
    }

    pub(crate) fn spawn(&self, line: &str) -> Background {
        Background::of(&mut self.command(line))
    }

    /// An agent that is online, in a directory of its own.
    #[track_caller]
    pub(crate) fn register(&self, name: &str) -> Background {
        self.register_in(name, &format!("agents/{name}"))
    }

    #[track_caller]
    pub(crate) fn register_tagged(&self, name: &str, tag: &str) -> Background {
        self.register_in(&format!("{name} --tag {tag}"), &format!("agents/{name}"))
    }

    #[track_caller]
    pub(crate) fn register_in(&self, name: &str, dir: &str) -> Background {
        let session = Background::of(
            self.command(&format!("register --name {name} --json"))
                .current_dir(self.dir(dir)),
        );
        assert_eq!(session.next()["ok"], true, "{}", session.stderr());
        session
    }

    /// The fingerprint of an agent or `@host`, which is enrolled if it was not.
    pub(crate) fn id(&self, who: &str) -> String {
        // The topic exists, so this changes nothing else.
        self.json(&format!("channel create agent-chat-arc --as {who}"));
        super::text(&self.json(&format!("whoami --as {who}"))["sender_id"])
    }

    /// Runs git in a directory of the host, and returns what it prints.
    #[track_caller]
    pub(crate) fn git(&self, dir: &str, line: &str) -> String {
        let mut git = self.program("git");
        git.args(shlex::split(line).unwrap())
            .current_dir(self.dir(dir));
        Run::of(&mut git, b"").ok().trim().to_owned()
    }

    /// Makes a directory of the host a clone of the one repository that all hosts share.
    pub(crate) fn clone_project(&self, dir: &str) {
        for line in [
            "init -q -b main",
            "remote add origin https://example.org/team/app.git",
            "config user.name test",
            "config user.email test@example.org",
            "commit -q --allow-empty -m start",
        ] {
            self.git(dir, line);
        }
    }

    /// Every file in the home.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let mut files = super::files_in(&self.home());
        files.retain(|path| path.is_file());
        files
    }
}

/// A command that has ended.
#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Run {
    pub(crate) fn of(command: &mut Command, stdin: &[u8]) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut pipe = child.stdin.take().unwrap();
        let stdin = stdin.to_vec();
        std::thread::spawn(move || pipe.write_all(&stdin));
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.status, 0, "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        let document: Value = serde_json::from_str(&self.ok()).unwrap();
        assert_eq!(document["ok"], true);
        document
    }

    /// Checks the exit status and the error document, and returns stderr.
    #[track_caller]
    pub(crate) fn failed(self, status: i32, code: &str) -> String {
        let document: Value =
            serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:#?}"));
        let error = &document["error"];
        assert_eq!(
            (self.status, error["code"].as_str()),
            (status, Some(code)),
            "{self:#?}"
        );
        assert!(
            document["ok"] == false && error["hint"] != "" && document["delivered"].is_null(),
            "{self:#?}"
        );
        self.stderr
    }
}

/// A command that goes on running. It is killed when this is dropped.
pub(crate) struct Background {
    pub(crate) child: Child,
    lines: mpsc::Receiver<String>,
    stderr: NamedTempFile,
}

impl Background {
    pub(crate) fn of(command: &mut Command) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            stdout
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self {
            child,
            lines,
            stderr,
        }
    }

    #[track_caller]
    pub(crate) fn line(&self) -> String {
        match self.lines.recv_timeout(PATIENCE) {
            Ok(line) => line,
            Err(error) => panic!("no line came ({error}); stderr:\n{}", self.stderr()),
        }
    }

    #[track_caller]
    pub(crate) fn next(&self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    pub(crate) fn type_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub(crate) fn stderr(&self) -> String {
        std::fs::read_to_string(self.stderr.path()).unwrap()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn kill(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }

    /// Waits for it to end, and returns its exit status.
    #[track_caller]
    pub(crate) fn status(&mut self) -> i32 {
        eventually("the process ends", || {
            self.child.try_wait().unwrap().is_some()
        });
        self.child.wait().unwrap().code().unwrap_or(-1)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.kill();
    }
}

/// `termlink` on a disk with no room for a file of more than 512 KiB. `line` goes to a shell.
pub(crate) fn with_small_files(host: &Host, line: &str) -> Command {
    let mut shell = host.program("sh");
    shell.arg("-c");
    shell.arg(format!("trap '' XFSZ; ulimit -f 512; exec termlink {line}"));
    shell
}
