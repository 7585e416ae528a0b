//! Servers in scratch directories on loopback. Each ends when it is dropped.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use termlink_client::{Home, Membership, Patience};

use crate::Result;

pub(crate) struct Server {
    pub(crate) child: Child,
    pub(crate) port: u16,
    pub(crate) dir: TempDir,
}

impl Server {
    pub(crate) fn redis() -> Result<Self> {
        Self::start(
            "redis-server",
            "--bind 127.0.0.1 --port PORT --dir DIR --appendonly yes --appendfsync always --auto-aof-rewrite-percentage 0 --save ",
        )
    }

    pub(crate) fn nats() -> Result<Self> {
        Self::start(
            "nats-server",
            "--addr 127.0.0.1 --port PORT --jetstream --store_dir DIR",
        )
    }

    /// A hub as shipped, but for the rate: all the load comes from one host.
    pub(crate) fn termlink(flags: &[&str]) -> Result<Self> {
        let (dir, port) = (scratch()?, free_port()?);
        Ok(Self {
            child: start_hub(dir.path(), port, flags)?,
            port,
            dir,
        })
    }

    /// Kills a hub, and says how long it then takes to serve again.
    pub(crate) fn restart(&mut self) -> Result<Duration> {
        let _ = self.child.kill();
        self.child.wait()?;
        let start = Instant::now();
        self.child = start_hub(self.dir.path(), self.port, &[])?;
        Ok(start.elapsed())
    }

    /// `termlink` in a hub's own home, with these words.
    pub(crate) fn command(&self, line: &str) -> Result<Command> {
        let mut command = termlink(self.dir.path())?;
        command.args(line.split(' '));
        Ok(command)
    }

    pub(crate) fn membership(&self) -> Result<Membership> {
        Ok(Home::at(self.dir.path())?
            .with_patience(Patience::Each(Duration::from_secs(120)))
            .hub(None)?)
    }

    fn start(program: &str, flags: &str) -> Result<Self> {
        let (dir, port) = (scratch()?, free_port()?);
        let word = |word: &str| {
            word.replace("PORT", &port.to_string())
                .replace("DIR", &dir.path().to_string_lossy())
        };
        let mut command = Command::new(program);
        command
            .args(flags.split(' ').map(word))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let child = command
            .spawn()
            .map_err(|error| format!("cannot run {program}: {error}"))?;
        let mut server = Self { child, port, dir };
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            server
                .child
                .try_wait()?
                .map_or(Ok(()), |status| Err(format!("{program}: {status}")))?;
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// The median time of a whole process that must succeed, in milliseconds.
pub(crate) fn time(command: &mut Command, runs: usize) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..runs {
        let start = Instant::now();
        let ended = command.output()?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
        if !ended.status.success() || !ended.stderr.is_empty() {
            return Err(format!("{command:?}: {}", String::from_utf8_lossy(&ended.stderr)).into());
        }
    }
    Ok(crate::median(times).ok_or("no runs")?.0)
}

fn start_hub(home: &Path, port: u16, flags: &[&str]) -> Result<Child> {
    let mut command = termlink(home)?;
    command
        .args([
            "hub",
            "start",
            "--json",
            "--name",
            "desk",
            "--max-rate",
            "1000000",
        ])
        .args(flags);
    let mut child = command
        .arg(format!("--listen=127.0.0.1:{port}"))
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    match BufReader::new(child.stdout.take().ok_or("no pipe")?)
        .lines()
        .next()
        .transpose()?
    {
        Some(line) if line.contains(r#""ok":true"#) => Ok(child),
        other => Err(format!("the hub did not start: {other:?}").into()),
    }
}

fn termlink(home: &Path) -> Result<Command> {
    let mut command = Command::new(beside_this("termlink")?);
    command
        .env_clear()
        .env("HOME", home)
        .env("TERMLINK_HOME", home)
        .current_dir(home);
    Ok(command)
}

/// In the build directory, since the temporary one may be in memory, where a sync costs nothing.
fn scratch() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(beside_this("")?)?)
}

fn beside_this(name: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}
