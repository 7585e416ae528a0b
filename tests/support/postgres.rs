//! A scratch PostgreSQL server, from Debian's package. As root, it runs as `postgres`.

use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use super::{Background, Run, eventually, free_port};

pub(crate) struct Postgres {
    server: Option<Background>,
    dir: TempDir,
    /// The command prefix that runs a program on the server's machine.
    place: Vec<String>,
    port: u16,
    pub(crate) address: String,
}

impl Postgres {
    pub(crate) fn start() -> Self {
        Self::start_at(Vec::new(), "127.0.0.1", None)
    }

    /// Starts a new server, or a standby of `primary` if that is given.
    pub(crate) fn start_at(place: Vec<String>, ip: &str, primary: Option<&Self>) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let port = free_port();
        std::fs::set_permissions(dir.path(), PermissionsExt::from_mode(0o777)).unwrap();
        let mut new = Self {
            server: None,
            dir,
            place,
            port,
            address: format!("{ip}:{port}"),
        };

        match primary {
            Some(primary) => new.run(
                "pg_basebackup",
                &["-D", "data", "-R", "-N", "-c", "fast", "-d", &primary.url()],
            ),
            None => new.run(
                "initdb",
                &["-D", "data", "-U", "termlink", "-N", "-A", "trust"],
            ),
        };
        new.write("pg_hba.conf", "host all guarded all scram-sha-256\nhost all,replication all all trust\nlocal all all trust");
        new.resume();
        new
    }

    /// The directory of its Unix socket.
    pub(crate) fn socket_directory(&self) -> &str {
        self.dir.path().to_str().unwrap()
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    /// Starts a PgBouncer in front of this server. Returns it with the URL that leads through it.
    pub(crate) fn pooler(&self, settings: &str) -> (Background, String) {
        let port = free_port();
        let file = format!("pgbouncer-{port}.ini");
        let config = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=termlink\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = any\n{settings}\n",
            self.port
        );
        self.write(&file, &config);

        let mut command = self.command("/usr/sbin/pgbouncer");
        let pooler = Background::of(command.arg(format!("data/{file}")));
        eventually("PgBouncer listens", || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        let url = format!("postgres://termlink@127.0.0.1:{port}/postgres");
        (pooler, url)
    }

    pub(crate) fn url(&self) -> String {
        format!(
            "postgres://termlink@{}/postgres?sslmode=disable",
            self.address
        )
    }

    pub(crate) fn sql(&self, sql: &str) -> String {
        self.try_sql(sql).ok().trim().to_owned()
    }

    /// Changes a setting, and waits until it holds.
    pub(crate) fn set(&self, name: &str, value: &str) {
        self.sql(&format!("ALTER SYSTEM SET {name} = '{value}'"));
        self.sql("SELECT pg_reload_conf()");
        eventually("the setting holds", || {
            self.sql(&format!("SHOW {name}")) == value
        });
    }

    /// Writes a file in the data directory that only the server can read.
    pub(crate) fn write(&self, name: &str, content: &str) {
        let script = format!("umask 077; cat > data/{name}");
        Run::of(
            self.command("/bin/sh").args(["-c", &script]),
            content.as_bytes(),
        )
        .ok();
    }

    /// Ends the server as a crash would, with no checkpoint.
    pub(crate) fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.signal(Signal::QUIT);
            server.status();
        }
    }

    pub(crate) fn resume(&mut self) {
        let (ip, port) = self.address.split_once(':').unwrap();
        let mut server = self.command("postgres");
        server
            .args(["-D", "data", "-h", ip, "-p", port, "-k"])
            .arg(self.dir.path());

        self.server = Some(Background::of(&mut server));
        eventually("PostgreSQL serves", || self.try_sql("SELECT 1").status == 0);
    }

    fn try_sql(&self, sql: &str) -> Run {
        let dir = self.socket_directory();
        let port = self.port.to_string();
        self.attempt(
            "psql",
            &[
                "-XAt", "-h", dir, "-p", &port, "-U", "termlink", "postgres", "-c", sql,
            ],
        )
    }

    fn run(&self, program: &str, arguments: &[&str]) {
        self.attempt(program, arguments).ok();
    }

    fn attempt(&self, program: &str, arguments: &[&str]) -> Run {
        Run::of(self.command(program).args(arguments), b"")
    }

    fn command(&self, program: &str) -> Command {
        let versions =
            std::fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL is not installed");
        let bin: PathBuf = versions
            .map(|version| version.unwrap().path().join("bin"))
            .max()
            .unwrap();
        let mut command = Command::new("env");
        command.args(&self.place).current_dir(self.dir.path());

        if rustix::process::geteuid().is_root() {
            command.args([
                "setpriv",
                "--reuid=postgres",
                "--regid=postgres",
                "--clear-groups",
            ]);
        }
        command.args(["env", "-i"]).arg(bin.join(program));
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
