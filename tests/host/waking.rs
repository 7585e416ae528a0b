//! Waking programs that have no hooks.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Background, Host, Team, Tmux, assert_has, each, eventually, text, with_small_files,
};

/// The messages that a command has appended to the file `got` so far.
fn got(host: &Host) -> Value {
    let lines = fs::read_to_string(host.dir("work").join("got")).unwrap_or_default();
    lines
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .collect()
}

/// Waits until a command has been given `last`, and returns all the bodies that it was given.
fn bodies_through(host: &Host, last: &str) -> Value {
    eventually("the last message is handled", || {
        let bodies = each(&got(host), "payload");
        bodies.as_array().unwrap().contains(&json!(last))
    });
    each(&got(host), "payload")
}

/// Sends mail to bob, who need not be online, and returns the last id.
fn send_to_bob(host: &Host, bodies: &[&str]) -> String {
    host.id("bob");
    let mut id = String::new();
    for body in bodies {
        let sent = host.json(&format!(
            "agent contact bob -m {body} --allow-offline --as alice"
        ));
        id = text(&sent["id"]);
    }
    id
}

#[test]
fn a_command_gets_each_message_on_stdin_and_it_stays_unread() {
    let team = Team::new();
    team.desk.id("bob");
    team.desk
        .json("agent contact bob -m 'while away' --allow-offline");
    let bob = team
        .desk
        .spawn("register --name bob --json --on-message 'cat >> got; exit 3'");
    bob.next();

    let id = text(
        &team
            .desk
            .json("agent contact bob -m '$(touch pwned); `touch pwned`' --as alice")["id"],
    );
    eventually("both were handled", || {
        bob.stderr().matches("stays in the inbox").count() == 2
    });

    let got = std::fs::read_to_string(team.desk.dir("work").join("got")).unwrap();
    let payloads: Vec<_> = got
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["payload"].clone())
        .collect();
    assert_eq!(payloads, ["while away", "$(touch pwned); `touch pwned`"]);
    assert!(!team.desk.dir("work").join("pwned").exists());
    assert_eq!(
        team.desk.json(&format!("agent status {id}"))["state"],
        "notified"
    );
}

#[test]
fn a_failing_command_is_retried_as_often_as_asked_and_in_order() {
    let team = Team::new();
    send_to_bob(&team.desk, &["never", "flaky", "fine"]);
    let script = r#"
        case $(tee -a got) in
            *never*) exit 1 ;;
            *flaky*) mkdir tried && exit 1 ;;
        esac
        exit 0"#;
    team.desk.write("handle", script);

    let bob = team
        .desk
        .spawn("register --name bob --on-message 'sh handle' --retries 2");
    assert_eq!(
        bodies_through(&team.desk, "fine"),
        json!(["never", "never", "never", "flaky", "flaky", "fine"])
    );
    assert_eq!(bob.stderr().matches("stays in the inbox").count(), 1);
    assert_eq!(team.desk.run("register --name eve --retries 2").status, 2);
}

#[test]
fn mail_that_is_read_or_deleted_during_a_backlog_is_skipped() {
    let team = Team::new();
    let desk = &team.desk;
    let read = send_to_bob(desk, &["first", "read"]);
    desk.json("channel post brief --ensure-topic --payload deleted --mention bob");
    send_to_bob(desk, &["last"]);

    let command = "cat >> got; until [ -e go ]; do sleep 0.05; done";
    let _bob = desk.spawn(&format!("register --name bob --on-message '{command}'"));
    bodies_through(desk, "first");
    desk.json(&format!("agent inbox --id {read} --as bob"));
    desk.json("channel delete brief --as @desk");
    desk.write("go", "");

    assert_eq!(bodies_through(desk, "last"), json!(["first", "last"]));
}

#[test]
fn a_command_that_cannot_start_for_a_moment_misses_no_mail() {
    let team = Team::new();
    send_to_bob(&team.desk, &["one", "two"]);
    let bin = team.desk.dir("bin");

    let mut register = team
        .desk
        .command("register --name bob --on-message '/bin/cat >> got'");
    let bob = Background::of(register.env("PATH", &bin));
    eventually("it has failed", || bob.stderr().contains("cannot run"));
    std::os::unix::fs::symlink("/bin/sh", bin.join("sh")).unwrap();

    assert_eq!(bodies_through(&team.desk, "two"), json!(["one", "two"]));
}

#[test]
fn an_agent_whose_command_does_not_exist_is_no_longer_wakeable() {
    let team = Team::new();
    let bob = team
        .desk
        .spawn("register --name bob --json --on-message ./missing");
    bob.next();
    let is_wakeable = || team.desk.json("discover")["sessions"][0]["wakeable"] == true;
    assert!(is_wakeable());

    send_to_bob(&team.desk, &["hello"]);
    eventually("peers are told", || !is_wakeable());
    assert_has(&bob.stderr(), "mail no longer wakes this agent");
}

#[test]
fn a_full_disk_on_the_host_stops_neither_the_command_nor_later_mail() {
    let team = Team::new();
    let desk = &team.desk;
    desk.write("large", vec![b'x'; 900_000]);

    let register = "register --name bob --json --on-message 'grep -v xxxx >> got; true' > printed";
    let bob = Background::of(&mut with_small_files(desk, register));
    eventually("bob is online", || {
        desk.json("discover")["sessions"][0]["state"] == "online"
    });

    desk.json("agent contact bob --file large --as alice");
    eventually("its output is full", || {
        bob.stderr().contains("cannot write the output")
    });
    desk.json("agent contact bob -m file --attach large --as alice");
    send_to_bob(desk, &["after"]);

    assert_eq!(bodies_through(desk, "after"), json!(["file", "after"]));
    assert_eq!(got(desk)[0]["attachments"][0]["error"]["code"], "io");
}

#[test]
fn a_ring_of_three_stops_keeps_its_mail_and_tells_the_sender() {
    let team = Team::new();
    let ring = [("a", "b"), ("b", "c"), ("c", "a")].map(|(name, next)| {
        let agent = team.desk.spawn(&format!(
            "register --name {name} --json --on-message 'termlink agent contact {next} -m ping'"
        ));
        agent.next();
        agent
    });

    team.desk.json("agent contact a -m ping --as @desk");
    eventually("a sender is told", || {
        ring.iter()
            .any(|agent| agent.stderr().contains("wakes no one"))
    });

    let unread = ["a", "b", "c"]
        .map(|name| team.desk.json(&format!("agent inbox --peek --as {name}"))["unread"].clone());
    assert_eq!(unread, [6, 6, 5]);

    let last = team.desk.json("agent status --as a")["sent"][0].clone();
    assert_eq!(last["state"], "stored");
    assert_eq!(last["receipts"][0]["held"], true);
}

#[test]
#[ignore = "needs tmux"]
fn a_pane_gets_no_key_until_it_shows_its_idle_prompt() {
    let team = Team::new();
    let program = r"printf 'Do you want to proceed?\n> 1. Yes\n  2. No\033[A'; read answer; printf '\033[2J\033[H> '; read notice; echo got:$answer:$notice; read end";

    let tmux = Tmux::start(&team.desk, program);
    eventually("the dialog shows", || tmux.screen().contains("2. No"));

    // Each look that the session takes at the pane leaves a line here.
    tmux.run(&[
        "set-hook",
        "-g",
        "after-display-message",
        "run-shell 'echo >> looks'",
    ]);
    let bob = team.desk.spawn(&format!(
        "register --name bob --json --idle-prompt '>.*' --tmux-pane %0 --tmux-socket {}",
        tmux.socket.display()
    ));
    bob.next();
    let id = text(&team.desk.json("agent contact bob -m secret --as alice")["id"]);
    eventually("it has looked thrice", || {
        std::fs::read(team.desk.dir("work").join("looks")).is_ok_and(|looks| looks.len() > 3)
    });
    assert_eq!(
        team.desk.json(&format!("agent status {id}"))["state"],
        "stored"
    );

    tmux.run(&["send-keys", "-t", "%0", "mine", "Enter"]);
    eventually("the notice is entered", || tmux.screen().contains("got:"));
    assert_has(&tmux.screen(), "got:mine:[termlink] Unread mail");
    assert!(!tmux.screen().contains("secret"));
}
