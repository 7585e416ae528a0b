//! Waking programs that have no hooks.

use serde_json::Value;

use crate::support::{Team, Tmux, assert_has, eventually, text};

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
