//! Several hubs on one PostgreSQL database act as one.

use serde_json::json;

use crate::support::{
    Background, Host, Postgres, Run, Team, assert_has, each, eventually, free_port, link,
    start_hub, text,
};

/// Starts a second hub. Returns its process, a host that knows only it, and the host it runs on.
fn second_hub(team: &Team) -> (Background, Host, Host) {
    let mut node = Host::new();
    node.store.clone_from(&team.desk.store);
    let address = format!("127.0.0.1:{}", free_port());

    let hub = start_hub(&node, &address, "");
    let far = team.join_at("far", &address);
    (hub, far, node)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn mail_sessions_and_revocation_cross_between_hubs() {
    let database = Postgres::start();
    let team = Team::on(Some(database.url()));
    let (mut hub, far, _node) = second_hub(&team);
    let mut bob = far.register("bob");
    let online = || each(&team.desk.json("discover")["sessions"], "display_name");

    team.desk.write("file", "attached");
    team.desk.json("agent contact bob -m across --attach file");
    assert_eq!(bob.next()["payload"], "across");

    let mail = far.json("agent inbox --as bob");
    let path = text(&mail["messages"][0]["attachments"][0]["path"]);
    assert_eq!(std::fs::read(path).unwrap(), b"attached");

    far.json(&format!("hub set-url {}", team.address));
    far.fails("register --name bob", 7, "conflict");

    team.desk.json("hub revoke bob@far");
    assert_eq!(bob.status(), 5);

    let address = text(&team.desk.json("hub status")["endpoints"][1]);
    far.json(&format!("hub set-url {address}"));
    let _carol = far.register("carol");
    eventually("only carol is online", || online() == json!(["carol"]));

    hub.kill();
    eventually("the dead hub's sessions are dropped", || {
        online() == json!([])
    });
    assert_eq!(
        team.desk.json("hub status")["endpoints"],
        json!([team.address])
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_job_has_one_owner_and_retention_frees_the_tables() {
    let database = Postgres::start();
    let team = Team::on(Some(database.url()));
    let (_hub, far, _node) = second_hub(&team);
    link(&team.desk, &far);
    let near = team.join_owned("near");
    let agents = [&near, &far].map(|host| host.spawn("register --name coder --tag rust --json"));
    for agent in &agents {
        agent.next();
    }

    for round in 0..5 {
        let id = text(
            &team
                .desk
                .json(&format!("job start tag:rust --task {round}"))["job"]["id"],
        );
        let accept = |host: &Host| host.spawn(&format!("job accept {id} --as coder"));
        let racing = [&near, &far].map(accept);
        let statuses = racing.map(|mut command| command.status());

        let winners = statuses.iter().filter(|&&status| status == 0).count();
        assert_eq!(winners, 1);
    }

    near.json("channel create brief --retention messages:2");
    for (n, host) in [&near, &far].into_iter().cycle().take(6).enumerate() {
        host.json(&format!("channel post brief --payload {n}"));
    }
    eventually("the rows go", || {
        database.sql("SELECT count(*) FROM termlink_records WHERE topic = 'brief'") == "2"
    });
    assert_eq!(far.json("channel info brief --verify")["first_offset"], 4);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_migration_keeps_offsets_signatures_and_pins_or_does_nothing() {
    let database = Postgres::start();
    let mut team = Team::embedded();
    let laptop = team.join("laptop");
    let migrate = format!("hub migrate --store {}", database.url());

    laptop.write("file", "attached");
    laptop.json("agent contact @desk -m '[T-1] before' --attach file");
    laptop.json("channel create log");
    let first = laptop.json("channel post log --payload expires --client-msg-id one");
    laptop.json("channel post log --payload stays");
    laptop.json("channel set log --retention latest");
    let kept = laptop.stream("channel subscribe log");

    team.desk.fails(&migrate, 7, "conflict");

    team.hub.kill();
    let obstacle = team.desk.dir("termlink/hub/blobs/not-a-file");
    team.desk.fails(&migrate, 1, "io");
    assert_eq!(
        database.sql("SELECT count(*) FROM pg_tables WHERE tablename LIKE 'termlink%'"),
        "0"
    );

    std::fs::remove_dir(obstacle).unwrap();
    assert_has(&team.desk.run(&migrate).stderr, "copied");
    team.desk.fails(&migrate, 7, "conflict");
    let stderr = team
        .desk
        .fails("hub start --listen 127.0.0.1:0", 7, "conflict");
    assert_has(&stderr, "--store");

    team.desk.fails(
        &format!(
            "hub start --listen 127.0.0.1:0 --store {}&schema=typo",
            database.url()
        ),
        7,
        "conflict",
    );

    team.restart_with(&format!("--store {}", database.url()));
    assert_eq!(laptop.stream("channel subscribe log"), kept);
    assert_eq!(
        laptop.json("channel post log --payload expires --client-msg-id one")["delivered"],
        first["delivered"]
    );
    assert_eq!(
        laptop.json("channel post log --payload next")["delivered"]["offset"],
        2
    );

    laptop.json("channel info log --verify");
    let mail = team.desk.json("agent inbox");
    let path = text(&mail["messages"][0]["attachments"][0]["path"]);
    assert_eq!(std::fs::read(path).unwrap(), b"attached");
    assert_eq!(
        each(&laptop.json("agent thread T-1")["messages"], "payload"),
        json!(["[T-1] before"])
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn settings_that_lose_commits_a_database_that_has_and_a_newer_schema_are_refused() {
    let database = Postgres::start();
    let team = Team::on(Some(database.url()));
    let start = format!("hub start --listen 127.0.0.1:0 --store {}", database.url());

    let ca = team.ca();
    for setting in ["fsync", "synchronous_commit"] {
        database.set(setting, "off");
        assert_has(&Host::new().fails(&start, 2, "invalid"), setting);
        eventually("a running hub stops serving", || {
            team.desk.run("discover").status == 4
        });
        assert_eq!(
            ["/healthz", "/readyz"].map(|route| team.get(route, &ca, &[]).0),
            [200, 503]
        );

        database.set(setting, "on");
        eventually("it serves again", || team.desk.run("discover").status == 0);
    }

    database.sql("UPDATE termlink_schema SET commits = -1000; SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'termlink'");
    eventually("it misses its commits", || {
        team.hub.stderr().contains("has lost commits")
    });
    team.desk.fails("discover", 4, "hub_unreachable");

    database.sql("UPDATE termlink_schema SET version = 99");
    assert_has(&Host::new().fails(&start, 7, "conflict"), "version 99");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_is_checked_and_a_password_is_never_shown() {
    let database = Postgres::start();
    let host = Host::new();
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    database.write("server.crt", &issued.cert.pem());
    database.write("server.key", &issued.signing_key.serialize_pem());
    database.set("ssl", "on");
    database.sql(
        "CREATE ROLE guarded LOGIN PASSWORD 's3cret'; CREATE SCHEMA own AUTHORIZATION guarded",
    );
    host.write("ca.pem", issued.cert.pem());
    host.write("password", "\u{feff}s3cret\r\n");

    let start = |user: &str, query: &str| {
        format!(
            "hub start --json --listen 127.0.0.1:0 --store postgres://{user}@{}/postgres?schema=own&{query}",
            database.address
        )
    };
    let stderr = host
        .run(&start("guarded:s3cret", "sslmode=require"))
        .failed(4, "hub_unreachable");
    assert_has(&stderr, "certificate");
    for (user, query) in [
        ("guarded:wrong-s3cret", "sslrootcert=ca.pem"),
        ("guarded:s3cret", "nonsense=1"),
        ("guarded:x@s3cret", ""),
    ] {
        let Run {
            status,
            stdout,
            stderr,
        } = host.run(&start(user, query));
        assert!(status != 0, "{stderr}");
        assert!(!(stdout + &stderr).contains("s3cret"), "{stderr}");
    }

    let line = start("guarded", "sslrootcert=ca.pem");
    assert_eq!(
        Background::of(host.command(&line).env("PGPASSWORD", "s3cret")).next()["ok"],
        true
    );

    let hub = host.spawn(&format!("{line} --store-password-file password"));
    assert_eq!(hub.next()["ok"], true);
    assert_eq!(database.sql("SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'guarded'"), "t");
}
