//! Running git for work that can take long, and so must be possible to stop.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use termlink_client::job::code::CommitId;
use termlink_client::{Code, Error, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdout};

use crate::sys::supervisor::Supervised;

/// Runs git in one directory. Dropping a call's future ends git.
#[derive(Clone, Debug)]
pub struct Git {
    dir: PathBuf,
    /// Whether git has no terminal, and its hooks and filters must end with it.
    is_supervised: bool,
    variables: Vec<(&'static str, std::ffi::OsString)>,
}

impl Git {
    /// For a command that a person or an agent waits for.
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        Self {
            dir: dir.into(),
            is_supervised: false,
            variables: Vec::new(),
        }
    }

    /// For a worker.
    pub(crate) fn supervised(dir: impl Into<PathBuf>) -> Self {
        Self {
            is_supervised: true,
            ..Self::at(dir)
        }
        .with("GIT_TERMINAL_PROMPT", "0")
    }

    /// The same way of running git, in another directory.
    pub(crate) fn in_dir(&self, dir: impl Into<PathBuf>) -> Self {
        Self {
            dir: dir.into(),
            ..self.clone()
        }
    }

    pub(crate) fn with(mut self, variable: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((variable, value.as_ref().to_owned()));
        self
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    /// What git prints, without the final line break.
    pub(crate) async fn text(&self, arguments: &[&str]) -> Result<String> {
        let output = self.bytes(arguments, "").await?;
        Ok(String::from_utf8_lossy(&output)
            .trim_end_matches('\n')
            .to_owned())
    }

    pub(crate) async fn succeeds(&self, arguments: &[&str]) -> bool {
        self.text(arguments).await.is_ok()
    }

    /// The commit that `name` means.
    pub(crate) async fn commit(&self, name: &str) -> Result<CommitId> {
        let commit = format!("{name}^{{commit}}");
        self.text(&["rev-parse", "--verify", "--end-of-options", &commit])
            .await?
            .parse()
    }

    pub(crate) async fn bytes(&self, arguments: &[&str], input: &str) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        self.each_line(arguments, input, &mut |line| output.extend(line))
            .await?;
        Ok(output)
    }

    /// Hands on each line of the output as it comes, with its line break.
    pub(crate) async fn each_line(
        &self,
        arguments: &[&str],
        input: &str,
        on_line: &mut (dyn FnMut(&[u8]) + Send),
    ) -> Result<()> {
        let mut command = super::command(&self.dir);
        command.args(arguments).envs(self.variables.iter().cloned());

        let running = Box::pin(self.run(command, input, on_line));
        let (status, stderr) = running
            .await
            .map_err(|error| Code::Other.error(format!("cannot run git: {error}")))?;
        if status.success() {
            return Ok(());
        }
        Err(failure(&stderr, status))
    }

    async fn run(
        &self,
        command: std::process::Command,
        input: &str,
        on_line: &mut (dyn FnMut(&[u8]) + Send),
    ) -> std::io::Result<(ExitStatus, Vec<u8>)> {
        if self.is_supervised {
            let mut child = Supervised::start(&command, input).await?;
            let stderr = read(child.stdout.take(), child.stderr.take(), on_line).await?;
            child.exited().await;
            return Ok((child.end().await?, stderr));
        }

        let mut child = tokio::process::Command::from(command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let mut stdin = child.stdin.take().expect("stdin is a pipe");
        // If git stops reading, its own words say why.
        let write = async move { drop(stdin.write_all(input.as_bytes()).await) };
        let ((), stderr) = tokio::join!(
            write,
            read(child.stdout.take(), child.stderr.take(), on_line)
        );
        Ok((child.wait().await?, stderr?))
    }
}

/// A path as git reads it from a line of its input, whatever bytes it holds.
pub(crate) fn quoted(path: &Path) -> String {
    let mut text = String::from('"');
    for &byte in path.as_os_str().as_bytes() {
        if byte.is_ascii_graphic() && !b"\"\\".contains(&byte) {
            text.push(byte.into());
        } else {
            text += &format!("\\{byte:03o}");
        }
    }
    text + "\""
}

/// The input for a command that reads a path from each line.
pub(crate) fn path_lines<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    paths.into_iter().map(|path| quoted(path) + "\n").collect()
}

/// The paths in output that `-z` has asked for.
pub(crate) fn paths_in(output: &[u8]) -> Vec<PathBuf> {
    let names = output
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty());
    names.map(|name| OsStr::from_bytes(name).into()).collect()
}

/// Reads both streams to their end, and returns stderr.
async fn read(
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
    on_line: &mut (dyn FnMut(&[u8]) + Send),
) -> std::io::Result<Vec<u8>> {
    let mut stdout = BufReader::new(stdout.expect("stdout is a pipe"));
    let mut stderr = stderr.expect("stderr is a pipe");

    let lines = async {
        let mut line = Vec::new();
        while stdout.read_until(b'\n', &mut line).await? > 0 {
            on_line(&line);
            line.clear();
        }
        Ok(())
    };
    let errors = async {
        let mut start = Vec::new();
        (&mut stderr)
            .take(STDERR_BYTES)
            .read_to_end(&mut start)
            .await?;
        tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await?;
        Ok::<_, std::io::Error>(start)
    };
    Ok(tokio::try_join!(lines, errors)?.1)
}

fn failure(stderr: &[u8], status: ExitStatus) -> Error {
    let reason = super::reason(stderr);
    let reason = if reason.is_empty() {
        status.to_string()
    } else {
        reason
    };
    Code::Other
        .error(format!("git says: {reason}"))
        .hint("Mend that in the repository, and try again.")
}

/// How much of git's complaint is kept.
const STDERR_BYTES: u64 = 2000;
