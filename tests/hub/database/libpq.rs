//! The hub and `psql` are given the same URLs, variables and files.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Background, Host, Postgres, Run, assert_has};

const PASSWORD: &str = "s3cret";

/// A server, and a host from which both programs connect to it.
struct Lab {
    database: Postgres,
    host: Host,
}

impl Lab {
    fn new(rules: &str) -> Self {
        let database = Postgres::start();
        database.sql(&format!(
            r#"CREATE ROLE "me@srv" SUPERUSER LOGIN PASSWORD '{PASSWORD}'"#
        ));
        database.write("pg_hba.conf", &format!("local all all trust\n{rules}\n"));

        let mut lab = Self {
            database,
            host: Host::new(),
        };
        lab.restart();
        lab
    }

    fn restart(&mut self) {
        self.database.crash();
        self.database.resume();
    }

    fn shell(&self, script: &str) -> String {
        Run::of(self.host.program("sh").args(["-ec", script]), b"").ok()
    }

    /// Makes NAME.crt and NAME.key as PostgreSQL's manual does: self-signed, and an authority.
    fn self_signed(&self, name: &str, common_name: &str) {
        self.shell(&format!(
            "openssl req -new -x509 -nodes -text -out {name}.crt -keyout {name}.key -subj /CN={common_name}"
        ));
    }

    /// Has root.crt sign a certificate. Without extensions, OpenSSL 3.0 makes one of version 1.
    fn issue(&self, name: &str, common_name: &str, options: &str) {
        self.shell(&format!(
            "openssl req -new -nodes -keyout {name}.key -subj /CN={common_name} |
             openssl x509 -req -CA root.crt -CAkey root.key -out {name}.crt {options}"
        ));
    }

    fn serve_with(&mut self, name: &str) {
        for kind in ["crt", "key"] {
            let content = self.shell(&format!("cat {name}.{kind}"));
            self.database.write(&format!("server.{kind}"), &content);
        }
        self.database.sql("ALTER SYSTEM SET ssl = on");
        self.restart();
    }

    /// Checks that both programs connect, or that both refuse. A case is `[NAME=VALUE]… URL`.
    #[track_caller]
    fn both(&self, connect: bool, cases: &[&str]) {
        for case in cases {
            let case = case.replace("PORT_NUMBER", &self.database.port().to_string());
            let (variables, url) = case.rsplit_once(' ').unwrap_or(("", &case));
            let url = format!("postgres://{url}");
            let with_variables = || {
                let mut command = self.host.program("env");
                command.args(variables.split_whitespace());
                command
            };

            let psql = Run::of(with_variables().args(["psql", "-Xwc", "", &url]), b"");
            assert_eq!(psql.status == 0, connect, "psql, {case}: {}", psql.stderr);

            let start = ["hub", "start", "--json", "--listen=127.0.0.1:0", "--store"];
            let hub = Background::of(with_variables().arg("termlink").args(start).arg(&url));
            let answer = hub.next();
            let output = format!("{answer} {}", hub.stderr());
            assert_eq!(answer["ok"], connect, "{case}: {output}");
            assert!(!output.contains(PASSWORD), "{case}: {output}");
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn urls_variables_and_the_password_file_are_read_as_psql_reads_them() {
    let lab = Lab::new("host all all all scram-sha-256");
    let passwords = "# a comment\n*:1:*:*:wrong\n127.0.0.1:*:postgres:me@srv:s3\\cret\n";
    for (name, mode) in [("private", 0o600), ("public", 0o644)] {
        let path = lab.host.write(name, passwords);
        std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    }
    let socket = lab.database.socket_directory();

    lab.both(
        true,
        &[
            "127.0.0.1:PORT_NUMBER/postgres?user=me@srv&password=s3cret",
            "me%40srv:s3cret@:PORT_NUMBER/postgres?hostaddr=127.0.0.1",
            "wrong:wrong@127.0.0.1:PORT_NUMBER/wrong?user=me@srv&password=s3cret&dbname=postgres",
            "PGUSER=me@srv PGPASSWORD=s3cret PGHOST=127.0.0.1 PGPORT=PORT_NUMBER PGDATABASE=postgres ",
            "PGUSER=wrong PGPASSWORD=wrong me%40srv:s3cret@127.0.0.1:PORT_NUMBER/postgres",
            "PGPASSFILE=private me%40srv@127.0.0.1:PORT_NUMBER/postgres",
            &format!("termlink@/postgres?host={socket}&port=PORT_NUMBER&sslmode=require"),
        ],
    );
    lab.both(
        false,
        &[
            "127.0.0.1:PORT_NUMBER/postgres?user=you@srv&password=s3cret",
            "PGPASSFILE=public me%40srv@127.0.0.1:PORT_NUMBER/postgres",
            "PGSSLMODE=require me%40srv:s3cret@127.0.0.1:PORT_NUMBER/postgres",
            "me%40srv:s3cret@127.0.0.1:PORT_NUMBER/postgres?nonsense=1",
        ],
    );
}

#[test]
#[ignore = "needs PostgreSQL, OpenSSL and faketime"]
fn the_servers_certificate_is_checked_as_psql_checks_it() {
    let mut lab = Lab::new("hostssl all all all trust");
    lab.host.write("names", "subjectAltName = DNS:db.test");
    lab.self_signed("root", "root");
    lab.self_signed("impostor", "root");
    lab.self_signed("own", "db.test");
    lab.issue("plain", "db.test", "");
    lab.issue("named", "other.test", "-extfile names");
    lab.shell(
        "openssl req -new -nodes -keyout expired.key -subj /CN=db.test |
         faketime '1 year ago' openssl x509 -req -CA root.crt -CAkey root.key -out expired.crt",
    );

    // With `hostaddr`, the name is only compared with the certificate, and never looked up.
    let right = "termlink@db.test:PORT_NUMBER/postgres?hostaddr=127.0.0.1";
    let wrong = "termlink@other.test:PORT_NUMBER/postgres?hostaddr=127.0.0.1";

    for (server, root) in [("own", "own"), ("plain", "root"), ("named", "root")] {
        lab.serve_with(server);
        lab.both(
            true,
            &[
                &format!("{right}&sslmode=verify-full&sslrootcert={root}.crt"),
                &format!("{wrong}&sslmode=verify-ca&sslrootcert={root}.crt"),
                &format!("PGSSLMODE=verify-ca PGSSLROOTCERT={root}.crt {wrong}"),
            ],
        );
        lab.both(
            false,
            &[
                &format!("{wrong}&sslmode=verify-full&sslrootcert={root}.crt"),
                &format!("{right}&sslmode=verify-ca&sslrootcert=impostor.crt"),
                &format!("{right}&sslmode=verify-ca"),
                &format!("PGSSLMODE=disable PGSSLROOTCERT={root}.crt {right}"),
            ],
        );
    }

    lab.shell("mkdir ~/.postgresql; cp root.crt ~/.postgresql");
    lab.both(true, &[&format!("{right}&sslmode=verify-full")]);
    lab.serve_with("expired");
    lab.both(false, &[&format!("{right}&sslmode=verify-ca")]);
}

#[test]
#[ignore = "needs PostgreSQL and OpenSSL"]
fn a_client_certificate_logs_in_as_it_does_with_psql() {
    let mut lab = Lab::new("hostssl all all all cert");
    lab.self_signed("root", "root");
    lab.issue("server", "127.0.0.1", "");
    lab.issue("client", "termlink", "");
    lab.shell("cp client.key public.key; chmod 644 public.key");
    lab.database.write("root.crt", &lab.shell("cat root.crt"));
    lab.database
        .sql("ALTER SYSTEM SET ssl_ca_file = 'root.crt'");
    lab.serve_with("server");

    let url = "termlink@127.0.0.1:PORT_NUMBER/postgres?sslrootcert=root.crt";
    lab.both(
        true,
        &[
            &format!("{url}&sslcert=client.crt&sslkey=client.key"),
            &format!("PGSSLMODE=verify-full PGSSLCERT=client.crt PGSSLKEY=client.key {url}"),
        ],
    );
    lab.both(
        false,
        &[
            url,
            &format!("{url}&sslcert=client.crt&sslkey=server.key"),
            &format!("{url}&sslcert=client.crt&sslkey=public.key"),
        ],
    );
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs PostgreSQL, and root for network namespaces"]
fn a_hostaddr_on_another_machine_is_not_used_without_tls() {
    let network = crate::support::network::Network::enter(&[21]);
    let database = Postgres::start_at(network.on(21), "10.0.0.21", None);
    let start = format!(
        "hub start --listen 127.0.0.1:0 --store postgres://termlink@localhost:{}/postgres?hostaddr=10.0.0.21",
        database.port()
    );

    let host = Host::new();
    assert_has(&host.fails(&start, 4, "hub_unreachable"), "TLS");
    let hub = host.spawn(&format!("{start}&sslmode=disable --json"));
    assert_eq!(hub.next()["ok"], true);
}
