//! Servers in scratch directories on loopback. Each ends when it is dropped.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use termlink_client::{Home, Membership, Timeout};

use crate::Result;

/// The trailing space gives `--save` an empty value, which turns snapshots off.
const REDIS_FLAGS: &str = "--bind 127.0.0.1 --dir DIR --appendonly yes --appendfsync always \
                           --auto-aof-rewrite-percentage 0 --save ";

pub(crate) struct Server {
    pub(crate) child: Child,
    pub(crate) port: u16,
    pub(crate) dir: TempDir,
}

impl Server {
    /// Redis, set to sync every write before it answers.
    pub(crate) fn redis() -> Result<Self> {
        Self::start(
            scratch_dir()?,
            "redis-server",
            &format!("--port PORT {REDIS_FLAGS}"),
        )
    }

    /// The same Redis, with TLS on its only port.
    pub(crate) fn redis_with_tls() -> Result<Self> {
        let dir = scratch_dir()?;
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        std::fs::write(dir.path().join("cert.pem"), made.cert.pem())?;
        std::fs::write(dir.path().join("key.pem"), made.signing_key.serialize_pem())?;

        let flags = format!(
            "--port 0 --tls-port PORT --tls-cert-file DIR/cert.pem --tls-key-file DIR/key.pem \
             --tls-auth-clients no {REDIS_FLAGS}"
        );
        Self::start(dir, "redis-server", &flags)
    }

    /// NATS with file storage. With `syncs`, it syncs every write before it answers.
    pub(crate) fn nats(syncs: bool) -> Result<Self> {
        let dir = scratch_dir()?;
        let sync = if syncs { "sync_interval: always" } else { "" };
        let config = format!("jetstream {{\nstore_dir: {:?}\n{sync}\n}}", dir.path());
        std::fs::write(dir.path().join("nats.conf"), config)?;
        Self::start(
            dir,
            "nats-server",
            "--addr 127.0.0.1 --port PORT -c DIR/nats.conf",
        )
    }

    /// Versions before 2.10 have no setting for that.
    pub(crate) fn nats_can_sync() -> Result<bool> {
        Ok(!output(Command::new("nats-server").arg("-v"))?.contains("v2.9."))
    }

    /// A hub with its defaults and `flags`. Its rate limit is lifted, since all load comes from one host.
    pub(crate) fn termlink(flags: &[&str]) -> Result<Self> {
        let dir = scratch_dir()?;
        let port = free_port()?;
        let child = start_hub(dir.path(), port, flags)?;
        Ok(Self { child, port, dir })
    }

    /// Kills the hub if it runs, starts it without flags, and returns how long it took to serve.
    pub(crate) fn restart(&mut self) -> Result<Duration> {
        let _ = self.child.kill();
        self.child.wait()?;

        let start = Instant::now();
        self.child = start_hub(self.dir.path(), self.port, &[])?;
        Ok(start.elapsed())
    }

    /// Stops the hub cleanly.
    pub(crate) fn stop(&self) -> Result<()> {
        self.command("hub stop")?.output()?;
        Ok(())
    }

    /// A `termlink` command in the hub's own home. `line` is split at spaces.
    pub(crate) fn command(&self, line: &str) -> Result<Command> {
        let mut command = termlink(self.dir.path())?;
        command.args(line.split(' '));
        Ok(command)
    }

    /// Has a second host, `remote`, join by way of `port`.
    pub(crate) fn join_through(&self, port: u16) -> Result<()> {
        let invite = output(&mut self.command("hub invite --json")?)?;
        let invite: serde_json::Value = serde_json::from_str(&invite)?;
        let invite = invite["invite"].as_str().ok_or("no invite")?;
        let join = format!("join {invite} --name remote --url 127.0.0.1:{port}");
        output(&mut self.remote_command(&join)?).map(drop)
    }

    /// A `termlink` command on that second host.
    pub(crate) fn remote_command(&self, line: &str) -> Result<Command> {
        let mut command = self.command(line)?;
        command.env("TERMLINK_HOME", self.dir.path().join("remote"));
        Ok(command)
    }

    pub(crate) fn membership(&self) -> Result<Membership> {
        let patience = Timeout::PerRequest(Duration::from_secs(120));
        let home = Home::at(self.dir.path())?.with_timeout(patience);
        Ok(home.hub(None)?)
    }

    /// Reads a field of the server's `/proc/PID/status`, such as `VmRSS`, in megabytes.
    pub(crate) fn memory_mb(&self, field: &str) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let prefix = format!("{field}:");
        let value = status
            .lines()
            .find_map(|line| line.strip_prefix(&prefix))
            .ok_or("no such field")?;

        let kibibytes: f64 = value.trim_end_matches("kB").trim().parse()?;
        Ok(kibibytes * 1024.0 / 1e6)
    }

    /// The CPU time that the server has used, on all its threads.
    pub(crate) fn cpu_time(&self) -> Result<Duration> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let (_name, fields) = stat.rsplit_once(") ").ok_or("no such field")?;

        // The 12th and 13th fields after the name are the ticks in user and in kernel mode.
        let mut ticks = 0;
        for field in fields.split(' ').skip(11).take(2) {
            ticks += field.parse::<u64>()?;
        }
        let per_second = rustix::param::clock_ticks_per_second();
        Ok(Duration::from_millis(ticks * 1000 / per_second))
    }

    /// How many bytes the server has handed to the system's write calls.
    pub(crate) fn written_bytes(&self) -> Result<u64> {
        let counts = std::fs::read_to_string(format!("/proc/{}/io", self.child.id()))?;
        let count = counts.lines().find_map(|line| line.strip_prefix("wchar: "));
        Ok(count.ok_or("no such field")?.parse()?)
    }

    /// The size of the hub's data directory.
    pub(crate) fn disk_bytes(&self) -> Result<u64> {
        total_size(&self.dir.path().join("hub"))
    }

    /// Starts `program` and waits until it listens. `PORT` and `DIR` in `flags` are filled in.
    fn start(dir: TempDir, program: &str, flags: &str) -> Result<Self> {
        let port = free_port()?;
        let fill_in = |word: &str| {
            word.replace("PORT", &port.to_string())
                .replace("DIR", &dir.path().to_string_lossy())
        };

        let child = Command::new(program)
            .args(flags.split(' ').map(fill_in))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|error| format!("cannot run {program}: {error}"))?;
        let mut server = Self { child, port, dir };

        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            if let Some(status) = server.child.try_wait()? {
                return Err(format!("{program}: {status}").into());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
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

    let (median, _spread) = crate::median(times).ok_or("no runs")?;
    Ok(median)
}

/// The stdout of a command that must succeed.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let ended = command
        .output()
        .map_err(|error| format!("cannot run {}: {error}", command.get_program().display()))?;
    if !ended.status.success() {
        return Err(String::from_utf8_lossy(&ended.stderr).into());
    }
    Ok(String::from_utf8(ended.stdout)?)
}

/// Starts a hub, and returns once it has said that it serves.
fn start_hub(home: &Path, port: u16, flags: &[&str]) -> Result<Child> {
    let mut child = termlink(home)?
        .args(["hub", "start", "--json", "--name", "desk"])
        .args(["--max-rate", "1000000"])
        .args(flags)
        .arg(format!("--listen=127.0.0.1:{port}"))
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;

    let stdout = child.stdout.take().ok_or("no pipe")?;
    let mut first_line = String::new();
    BufReader::new(stdout).read_line(&mut first_line)?;

    let answer: serde_json::Value = serde_json::from_str(&first_line).unwrap_or_default();
    if answer["ok"] != true {
        return Err(format!("the hub did not start: {first_line:?}").into());
    }
    Ok(child)
}

fn termlink(home: &Path) -> Result<Command> {
    let mut command = Command::new(in_build_dir("termlink")?);
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap_or_default())
        .env("HOME", home)
        .env("TERMLINK_HOME", home)
        .current_dir(home);
    Ok(command)
}

/// Makes a directory in the build directory. The system's temporary directory may be in memory,
/// where a sync costs nothing.
fn scratch_dir() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(in_build_dir("")?)?)
}

fn in_build_dir(name: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}

fn total_size(path: &Path) -> Result<u64> {
    if !path.is_dir() {
        return Ok(path.metadata()?.len());
    }

    let mut total = 0;
    for entry in path.read_dir()? {
        total += total_size(&entry?.path())?;
    }
    Ok(total)
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}
