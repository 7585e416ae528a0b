//! Being online, and who a command acts as.

mod readers;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Background, Harness, Host, Run, Team, Tmux, assert_has, each, eventually};

fn online(host: &Host) -> Value {
    each(
        &host.json("discover --as @desk")["sessions"],
        "display_name",
    )
}

fn whoami_in(host: &Host, dir: &str) -> Value {
    Run::of(
        host.command("whoami --json").current_dir(host.dir(dir)),
        b"",
    )
    .json()
}

#[test]
fn discovery_follows_a_sessions_life() {
    let mut team = Team::new();
    let mut bob = team.desk.spawn("register --name Bob --tag rust --json");
    let id = bob.next()["sender_id"].clone();
    let _other = team.desk.register("other");

    let found = team.desk.json("agent list --tag RUST")["sessions"].clone();
    assert_eq!(
        each(&found, "metadata"),
        json!([{"cwd": team.desk.dir("work"), "identity_fingerprint": id}])
    );
    let stderr = team.desk.fails("register --name bob", 7, "conflict");
    assert_has(&stderr, "already online");

    team.restart();
    eventually("both register again", || {
        online(&team.desk) == json!(["bob", "other"])
    });

    bob.kill();
    eventually("bob is offline", || online(&team.desk) == json!(["other"]));
    assert_eq!(
        each(&team.desk.json("discover --all")["sessions"], "state"),
        json!(["offline", "online"])
    );
    assert_eq!(
        team.desk.spawn("register --name bob --json").next()["sender_id"],
        id
    );
}

#[test]
fn a_silent_session_lapses_and_returns() {
    let team = Team::new();
    let bob = team.desk.register("bob");
    let _idle = team.desk.register("idle");

    bob.signal(Signal::STOP);
    eventually("only bob lapses", || online(&team.desk) == json!(["idle"]));

    bob.signal(Signal::CONT);
    eventually("bob returns", || {
        online(&team.desk) == json!(["bob", "idle"])
    });
}

#[test]
fn two_agents_in_one_directory_keep_their_identities() {
    let team = Team::new();
    let script = "unset TERMLINK_AGENT_ID; read go; termlink whoami --json; exit 42";
    let mut agents = ["one", "two"].map(|name| {
        team.desk.spawn(&format!(
            "register --name {name} --json -- sh -c '{script}'"
        ))
    });

    let ids = agents
        .each_ref()
        .map(|agent| agent.next()["sender_id"].clone());
    assert_ne!(ids[0], ids[1]);

    let outside = team.desk.run("whoami --json");
    assert_has(&outside.stderr, "TERMLINK_AGENT_ID");

    let outside = outside.json();
    assert_eq!(outside["display_name"], "@desk");
    assert_eq!(each(&outside["candidates"], "sender_id"), json!(ids));

    let named = Run::of(
        team.desk
            .command("whoami --json")
            .env("TERMLINK_AGENT_ID", "two"),
        b"",
    )
    .json();
    assert_eq!(named["sender_id"], ids[1]);

    for (agent, id) in agents.iter_mut().zip(ids) {
        agent.type_line("go");
        assert_eq!(agent.next()["sender_id"], id);
        assert_eq!(agent.status(), 42);
    }
    eventually("both are offline", || online(&team.desk) == json!([]));
}

#[test]
fn the_deepest_directory_decides_even_with_the_hub_down() {
    let mut team = Team::new();
    let _sessions = [
        team.desk.register_in("outer", "repo"),
        team.desk.register_in("inner", "repo/lib"),
    ];

    team.hub.kill();
    for (dir, name) in [
        ("repo/lib/src", "inner"),
        ("repo/library", "outer"),
        ("elsewhere", "@desk"),
    ] {
        assert_eq!(whoami_in(&team.desk, dir)["display_name"], name);
    }
}

#[test]
fn a_script_in_a_harnesss_directory_is_the_person_and_takes_none_of_its_mail() {
    let team = Team::new();
    let mut agent = Harness::start(&team.desk, "claude", "work", "s1");
    agent.event("SessionStart", json!({}));
    team.desk.json("send work hello --allow-offline --as @desk");

    assert_eq!(whoami_in(&team.desk, "work")["display_name"], "@desk");
    assert_eq!(team.desk.json("inbox")["messages"], json!([]));
    assert_has(&agent.shell("termlink inbox"), "hello");
}

#[test]
fn a_script_in_an_mcp_clients_directory_is_the_person() {
    let team = Team::new();
    let script = team
        .desk
        .write("editor", "termlink mcp --name editor; exit");
    let _editor = Background::of(team.desk.program("sh").arg(script));
    eventually("it is online", || online(&team.desk) == json!(["editor"]));

    assert_eq!(whoami_in(&team.desk, "work")["display_name"], "@desk");
}

#[test]
#[ignore = "needs tmux"]
fn a_pipe_never_changes_who_a_command_is() {
    let team = Team::new();
    let mut agent = Harness::start(&team.desk, "claude", "harness", "s1");
    agent.event("SessionStart", json!({}));
    let _bot = team.desk.register_in("bot", "registered");

    let line = "for dir in harness registered; do cd ../$dir; \
                termlink whoami --json >typed; echo | termlink whoami --json >piped; \
                done; echo finished; read end";
    let tmux = Tmux::start(&team.desk, line);
    eventually("all have run", || tmux.screen().contains("finished"));

    for (dir, name) in [("harness", "@desk"), ("registered", "bot")] {
        for how in ["typed", "piped"] {
            let printed = std::fs::read(team.desk.dir(dir).join(how)).unwrap();
            let me: Value = serde_json::from_slice(&printed).unwrap();
            assert_eq!(me["display_name"], name, "{how} in {dir}");
        }
    }
}

#[test]
fn a_detached_session_lasts_as_long_as_its_harness() {
    let team = Team::new();
    let script =
        "termlink register --name bob --detach --json; cd /; termlink whoami --json; read end";
    team.desk.write("claude", script);

    let mut harness = Background::of(team.desk.program("sh").arg("claude"));
    assert_eq!(harness.next()["anchor_pid"], harness.child.id());
    assert_eq!(harness.next()["display_name"], "bob");
    assert_eq!(online(&team.desk), json!(["bob"]));

    harness.kill();
    eventually("bob is offline", || online(&team.desk) == json!([]));
}

#[test]
fn unregister_ends_a_session() {
    let team = Team::new();
    let mut bob = team.desk.register("bob");
    assert_eq!(team.desk.json("unregister bob")["ended"], true);
    assert_eq!(bob.status(), 0);
}
