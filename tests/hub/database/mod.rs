//! How a hub connects to PostgreSQL, and what it does when that fails.

mod libpq;

use std::net::TcpListener;

use tokio_tungstenite::tungstenite::Message;

use crate::support::{Background, Host, Postgres, Team, assert_has, each, eventually, socket};

/// Lets commits skip the standby until the topic `log` has a record. The first commit that waits
/// is then the post's, and not a heartbeat's.
const WAIT_FROM_THE_FIRST_POST: &str = "
    CREATE FUNCTION skip_standby() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF NOT EXISTS (SELECT FROM termlink_records WHERE topic = 'log') THEN
            SET LOCAL synchronous_commit = local;
        END IF;
        RETURN NULL;
    END $$;
    CREATE CONSTRAINT TRIGGER skip_standby AFTER UPDATE ON termlink_schema
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION skip_standby()";

/// Cancels every wait for the standby until `command` ends, and returns its exit status.
fn cancel_waits_during(database: &Postgres, command: &mut Background) -> i32 {
    eventually("the command ends", || {
        database.sql(
            "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'",
        );
        command.child.try_wait().unwrap().is_some()
    });
    command.status()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_whose_wait_for_the_standby_is_canceled_is_not_acknowledged() {
    let database = Postgres::start();
    let team = Team::on(Some(database.url()));
    team.desk.json("channel create log");
    database.sql(WAIT_FROM_THE_FIRST_POST);
    database.set("synchronous_standby_names", "absent");
    let post = "channel post log --payload once --client-msg-id one";
    let stored = || database.sql("SELECT count(*) FROM termlink_records WHERE topic = 'log'");

    for attempt in ["the post", "its retry"] {
        let mut command = team.desk.spawn(&format!("{post} --json --timeout 8"));
        assert_ne!(cancel_waits_during(&database, &mut command), 0, "{attempt}");
        assert!(command.next()["delivered"].is_null());
        assert_eq!(stored(), "1");
    }
    assert_has(&team.hub.stderr(), "standby was canceled");
    team.desk
        .fails("channel subscribe log", 4, "hub_unreachable");

    database.set("synchronous_standby_names", "");
    eventually("it is delivered", || team.desk.run(post).status == 0);
    assert_eq!(stored(), "1");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_migration_whose_wait_for_the_standby_is_canceled_fails() {
    let database = Postgres::start();
    let mut team = Team::embedded();
    team.hub.kill();
    database.set("synchronous_standby_names", "absent");

    let line = format!("hub migrate --store {}", database.url());
    let mut migration = team.desk.spawn(&line);
    assert_ne!(cancel_waits_during(&database, &mut migration), 0);
    assert_has(&migration.stderr(), "standby was canceled");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_that_accepts_and_hangs_is_passed_over() {
    let database = Postgres::start();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = silent.local_addr().unwrap();

    // Three of them take longer than any one limit of the hub.
    let url = format!(
        "postgres://termlink@{silent},{silent},{silent},{}/postgres",
        database.address
    );
    let team = Team::on(Some(url));
    team.desk.json("channel post agent-chat-arc --payload hi");

    let start = format!(
        "hub start --listen 127.0.0.1:0 --store postgres://{silent}/postgres?connect_timeout=1"
    );
    let stderr = Host::new().fails(&start, 4, "hub_unreachable");
    assert_has(&stderr, "no answer within 1 s");
}

/// Ends the connection that first writes a chunk of an attachment, in the middle of its query.
const END_THE_FIRST_UPLOAD: &str = "
    CREATE SEQUENCE uploads;
    CREATE FUNCTION end_first() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF nextval('uploads') = 1 THEN
            PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60);
        END IF;
        RETURN NEW;
    END $$;
    CREATE TRIGGER end_first BEFORE INSERT ON termlink_blobs
    FOR EACH ROW EXECUTE FUNCTION end_first()";

#[test]
#[ignore = "needs PostgreSQL"]
fn a_failed_query_fails_only_its_own_request() {
    let database = Postgres::start();
    let team = Team::on(Some(database.url()));
    team.desk.json("channel create log");
    team.desk.json("channel post log --payload one");
    let terms = || database.sql("SELECT key FROM termlink_values WHERE key LIKE '%node%'");
    let before = terms();
    assert_ne!(before, "");

    // Only the query that reads messages names this column.
    database.sql("ALTER TABLE termlink_records RENAME first TO other");
    team.desk.fails("channel subscribe log", 1, "io");
    team.desk.json("channel post log --payload two");
    database.sql("ALTER TABLE termlink_records RENAME other TO first");
    let messages = team.desk.stream("channel subscribe log");
    assert_eq!(
        each(&messages, "payload"),
        serde_json::json!(["one", "two"])
    );

    database.sql(END_THE_FIRST_UPLOAD);
    team.desk.write("file", "attached");
    team.desk
        .json("agent contact @desk -m three --attach file --as alice");
    assert_eq!(database.sql("SELECT last_value FROM uploads"), "2");

    assert!(!team.hub.stderr().contains("unready"));
    assert_eq!(terms(), before);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_command_that_follows_or_waits_outlasts_failed_queries() {
    let database = Postgres::start();
    let team = Team::on(Some(database.url()));
    let desk = &team.desk;
    desk.json("channel post log --ensure-topic -m one");
    desk.id("alice");
    let tails = ["channel subscribe log", "log"].map(|command| {
        let tail = desk.spawn(&format!("{command} --follow --json"));
        while tail.next()["payload"] != "one" {}
        tail
    });
    let inbox = desk.spawn("inbox --wait --json --as alice");

    database.sql("ALTER TABLE termlink_records RENAME first TO other");
    desk.json("channel post log -m two --mention alice");
    for command in tails.iter().chain([&inbox]) {
        eventually("its query has failed", || !command.stderr().is_empty());
    }
    database.sql("ALTER TABLE termlink_records RENAME other TO first");

    for tail in tails {
        assert_eq!(tail.next()["payload"], "two");
    }
    assert_eq!(inbox.next()["messages"][0]["payload"], "two");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_websocket_tail_is_told_to_connect_again_after_a_failed_query() {
    let database = Postgres::start();
    let team = Team::on(Some(database.url()));
    let mut tail = socket::tail(&team.desk.json("channel url agent-chat-arc")).unwrap();

    database.sql("ALTER TABLE termlink_records RENAME first TO other");
    team.desk.json("channel post agent-chat-arc -m one");

    let code = loop {
        if let Message::Close(frame) = tail.read().unwrap() {
            break frame.unwrap().code;
        }
    };
    assert_eq!(u16::from(code), 1013);
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn a_pooler_is_refused_in_transaction_mode_and_works_in_session_mode() {
    let database = Postgres::start();
    let mut embedded = Team::embedded();
    embedded.hub.kill();

    for settings in [
        "pool_mode = transaction",
        "pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 2",
        "pool_mode = statement",
    ] {
        let (_pooler, url) = database.pooler(settings);
        let start = format!("hub start --listen 127.0.0.1:0 --store {url}");
        assert_has(&Host::new().fails(&start, 2, "invalid"), "PgBouncer");

        let migrate = format!("hub migrate --store {url}");
        assert_has(&embedded.desk.fails(&migrate, 2, "invalid"), "PgBouncer");
    }

    let (_pooler, url) = database.pooler("pool_mode = session");
    let team = Team::on(Some(url));
    team.desk.json("channel post agent-chat-arc --payload hi");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_sweep_visits_all_floors_at_first_and_then_only_those_that_rose() {
    let database = Postgres::start();
    let mut team = Team::on(Some(database.url()));
    let stored = || database.sql("SELECT count(*) FROM termlink_records WHERE topic = 'log'");
    team.desk.json("channel create log --retention latest");
    team.desk.json("channel post log --payload expired");

    // A hub has died between raising a floor and freeing its record, behind many other floors.
    team.hub.kill();
    database.sql(
        r#"INSERT INTO termlink_values
        SELECT name, convert_to('{"offset": 1, "base": ' || convert_from(value, 'UTF8') || '}', 'UTF8')
        FROM termlink_values, (
            SELECT 'floor/a' || generate_series(1, 2500) UNION SELECT 'floor/log'
        ) AS floors (name) WHERE key = 'head/log'"#,
    );
    team.restart();
    eventually("the record goes", || stored() == "0");

    // A sweep that visited this floor would fail before it came to the topic.
    database.sql("UPDATE termlink_values SET value = 'damaged' WHERE key = 'floor/a1'");
    team.desk.json("channel post log --payload expires");
    team.desk.json("channel post log --payload stays");
    eventually("the next record goes", || stored() == "1");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_large_original_is_told_from_its_retry_and_from_a_small_message_with_its_id() {
    let database = Postgres::start();
    let team = Team::on(Some(database.url()));
    let post = "channel post agent-chat-arc --client-msg-id one --payload";
    let large = format!("{post} {}", "x".repeat(100_000));

    let first = team.desk.json(&large);
    assert_eq!(team.desk.json(&large)["delivered"], first["delivered"]);
    team.desk.fails(&format!("{post} small"), 7, "conflict");
}
