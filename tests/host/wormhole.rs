//! The wormhole, in a real tmux, with a small script as the agent.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{Host, Team, Tmux, assert_has, each, eventually, text};

/// Logs each line that it is given, runs those that start with `!`, and ends on `/quit`.
const AGENT: &str = r#"
[ "$2" = ask ] && { echo 'Do you trust this folder?'; read -r answer; echo "$answer" >> $1.log; }
while printf 'ready> '; read -r line; do
  case $line in !*) eval "${line#!}" ;; *) echo "$line" >> $1.log ;; esac
  [ "$line" = /quit ] && exit
done"#;

struct Scene<'a> {
    host: &'a Host,
    tmux: Tmux<'a>,
}

impl<'a> Scene<'a> {
    /// The origin runs in pane `%0`, as the online agent `bob`, while another window is active.
    fn new(host: &'a Host) -> Self {
        host.write("agent", AGENT);
        host.write("note.md", "## Focus\nthe parser");
        let scene = Self {
            host,
            tmux: Tmux::start(
                host,
                "termlink register --name bob --tag kept -- sh agent old; exec cat > after",
            ),
        };

        scene.tmux.run(&["new-session", "-d", "-s", "other", "cat"]);
        scene.tmux.run(&["new-window", "-t", "$0:", "cat"]);
        eventually("the origin is ready", || {
            scene.tmux.screen().contains("ready>")
        });
        scene
    }

    fn tell(&self, pane: &str, line: &str) {
        self.tmux.run(&["send-keys", "-t", pane, "-l", line]);
        self.tmux.run(&["send-keys", "-t", pane, "Enter"]);
    }

    fn type_draft(&self, pane: &str, draft: &str) {
        self.tmux.run(&["send-keys", "-t", pane, "-l", draft]);
        eventually("the draft shows", || {
            self.tmux.screen_of(pane).contains(draft)
        });
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.host.dir("work").join(file)).unwrap_or_default()
    }

    fn result(&self, file: &str) -> Value {
        eventually(&format!("{file} is written"), || {
            self.read(file).ends_with('\n')
        });
        serde_json::from_str(&self.read(file)).unwrap()
    }

    /// The new agent is in pane `%3`.
    fn begin_jump(&self, rest: &str) {
        self.tell("%0", &format!("!termlink wormhole jump --handoff note.md --json --ready 'ready> $' {rest} > jumped 2> said"));
    }

    fn jump(&self) -> Value {
        self.begin_jump("-- sh agent new");
        self.result("jumped")["data"].clone()
    }

    fn done(&self) -> Value {
        self.tell("%3", "!termlink wormhole done --json > done");
        self.result("done")["data"].clone()
    }

    fn online(&self, field: &str) -> Value {
        each(&self.host.json("discover --as @desk")["sessions"], field)
    }
}

#[test]
#[ignore = "needs tmux"]
fn the_new_agent_takes_over_and_the_old_one_is_retired_once() {
    let team = Team::new();
    let scene = Scene::new(&team.desk);

    let jump = scene.jump();
    assert_eq!(
        scene
            .tmux
            .run(&["display-message", "-p", "-t", "$0", "#W"])
            .trim(),
        text(&jump["window"])
    );
    eventually("it is instructed", || {
        scene.read("new.log").ends_with(" and follow it.\n")
    });

    let bootstrap = scene.read(scene.read("new.log").split(' ').nth(1).unwrap());
    let note = text(&jump["note"]);
    for part in [&note, "no new work", "termlink wormhole done"] {
        assert_has(&bootstrap, part);
    }
    assert!(scene.read(&note).starts_with("## Focus\nthe parser"));
    assert!(scene.read(&note).contains("continue the conversation"));
    assert_eq!(
        std::fs::metadata(&note).unwrap().permissions().mode() & 0o777,
        0o600
    );

    team.desk
        .json("agent contact bob -m 'in between' --as @desk");
    scene.tell("%3", "!termlink agent inbox --json > mail");
    assert_eq!(scene.result("mail")["messages"][0]["payload"], "in between");
    assert_eq!(scene.read("old.log"), "");

    scene.tell("%3", "!termlink wormhole done --json > a & termlink wormhole done --outcome gate --json > b; wait");
    let mut calls = ["a", "b"].map(|file| scene.result(file)["data"].clone());
    calls.sort_by_key(|call| call["acted"] == true);
    assert_eq!(calls[0]["acted"], false);
    assert_eq!(calls[1]["origin"], "exited");
    assert_eq!(calls[1]["session_moved"], true);
    assert_eq!(
        scene.read("old.log"),
        format!("[PONG worm] jump complete; report: {note}\n/quit\n")
    );
    eventually("the old holder has gone", || {
        team.desk.dir("work").join("after").exists()
    });
    assert_eq!(scene.online("tags"), json!([["kept"]]));
    assert_eq!(scene.read("after"), "");

    scene.tell("%3", "/quit");
    eventually("the session ends with the new agent", || {
        scene.online("host") == json!([])
    });
}

#[test]
#[ignore = "needs tmux"]
fn a_draft_is_kept_and_not_submitted_and_the_old_agent_quits() {
    let team = Team::new();
    let scene = Scene::new(&team.desk);
    let note = text(&scene.jump()["note"]);
    scene.type_draft("%0", "delete the database");

    let done = scene.done();
    assert_eq!(done["origin"], "exited");
    assert_eq!(
        scene.read("old.log"),
        format!("[PONG worm] jump complete; report: {note}\n/quit\n")
    );
    assert_has(&scene.read(&text(&done["draft"])), "delete the database");
}

#[test]
#[ignore = "needs tmux"]
fn a_draft_is_erased_on_both_sides_of_a_line_editors_cursor() {
    let team = Team::new();
    let scene = Scene::new(&team.desk);
    let editor = AGENT.replace("printf 'ready> '; read -r", "read -e -p 'edit> ' -r");
    team.desk.write("editor", editor);
    scene.tell("%0", "!exec bash editor old");
    eventually("it is ready", || scene.tmux.screen().contains("edit>"));
    scene.jump();

    scene.type_draft("%0", "delete the database");
    scene
        .tmux
        .run(&["send-keys", "-t", "%0", "-N", "8", "Left"]);

    assert_eq!(scene.done()["origin"], "exited");
    assert!(scene.read("old.log").starts_with("[PONG worm]"));
    assert!(scene.read("old.log").ends_with("note.md\n/quit\n"));
}

#[test]
#[ignore = "needs tmux"]
fn a_draft_in_the_new_window_is_not_submitted() {
    let team = Team::new();
    let scene = Scene::new(&team.desk);
    scene.tell("%0", "!termlink wormhole jump --handoff note.md --json --ready 'ready> .' -- sh agent new > jumped");
    eventually("the new window is open", || {
        scene.tmux.run(&["list-panes", "-a"]).contains("%3")
    });
    eventually("it takes input", || {
        scene.tmux.screen_of("%3").contains("ready>")
    });
    scene.tmux.run(&["send-keys", "-t", "%3", "-l", "draft"]);

    scene.result("jumped");
    eventually("it is instructed", || !scene.read("new.log").is_empty());
    assert!(scene.read("new.log").starts_with("Read "));
}

#[test]
#[ignore = "needs tmux"]
fn the_old_agent_quits_if_done_comes_before_jump_has_ended() {
    let team = Team::new();
    let scene = Scene::new(&team.desk);
    team.desk.write(
        "quick",
        "printf 'ready> '; read -r line; termlink wormhole done --json > done; cat",
    );

    scene.tell(
        "%0",
        "!termlink wormhole jump --handoff note.md --ready 'ready> $' -- sh quick",
    );

    let done = &scene.result("done")["data"];
    assert_eq!(done["origin"], "exited");
    assert_eq!(done["draft"], Value::Null);
    assert!(scene.read("old.log").starts_with("[PONG worm]"));
}

#[test]
#[ignore = "needs tmux"]
fn a_dialog_gets_no_key_at_either_end() {
    let team = Team::new();
    let scene = Scene::new(&team.desk);

    scene.begin_jump("-- sh agent new ask");
    eventually("the user is told", || scene.read("said").contains("dialog"));

    scene.tell("%3", "the user's answer");
    assert_eq!(scene.result("jumped")["ok"], true);
    eventually("it is instructed", || {
        scene
            .read("new.log")
            .starts_with("the user's answer\nRead ")
    });

    scene.tell("%0", r"!printf 'Do you want to proceed?\n 1. Yes\n 2. No\n'; read -r answer; echo $answer >> old.log");
    eventually("the dialog shows", || {
        scene.tmux.screen().contains("\n 2. No")
    });
    assert_eq!(scene.done()["origin"], "dialog");

    scene.tell("%0", "mine");
    eventually("only the user has typed", || {
        scene.read("old.log") == "mine\n"
    });
}

#[test]
#[ignore = "needs tmux"]
fn nothing_is_typed_to_what_has_replaced_the_origin() {
    let team = Team::new();
    let scene = Scene::new(&team.desk);
    scene.jump();

    scene.tell("%0", "/quit");
    eventually("another program has the pane", || {
        team.desk.dir("work").join("after").exists()
    });
    assert_eq!(scene.done()["origin"], "gone");

    scene.tell("%0", "mine");
    eventually("only the user has typed", || {
        scene.read("after") == "mine\n"
    });
    assert_eq!(scene.online("display_name"), json!(["bob"]));
}

#[test]
#[ignore = "needs tmux"]
fn the_origin_lives_on_if_the_new_agent_dies_or_never_gets_ready() {
    let team = Team::new();
    let scene = Scene::new(&team.desk);
    for (rest, code) in [
        ("--timeout 1 -- cat", json!("timed_out")),
        ("-- false", json!("other")),
        ("-- no-such-agent", json!("not_found")),
        ("-- sh agent new", json!(null)),
    ] {
        scene.begin_jump(rest);
        let result = scene.result("jumped");
        assert!(result["error"]["code"] == code, "{result}");
        assert!(
            scene
                .read(&text(&result["data"]["note"]))
                .contains("the parser"),
            "{result}"
        );
        std::fs::remove_file(team.desk.dir("work").join("jumped")).unwrap();
    }

    scene.tmux.run(&["kill-window", "-t", "$0:"]);
    scene.tell("%0", "!termlink whoami --json > me");
    assert_eq!(scene.result("me")["display_name"], "bob");
    assert_eq!(scene.online("display_name"), json!(["bob"]));
    assert_eq!(scene.read("old.log"), "");
}

#[test]
fn outside_tmux_it_gives_the_notes_path() {
    let host = Host::new();
    host.write("note.md", "work");
    let said = host.fails(
        "wormhole jump --handoff note.md --harness claude",
        2,
        "invalid",
    );

    let note = host
        .files()
        .into_iter()
        .find(|file| file.ends_with("note.md"))
        .unwrap();
    assert_has(&said, note.to_str().unwrap());
    host.fails("wormhole done", 2, "invalid");
}

#[test]
#[ignore = "needs tmux"]
fn an_abandoned_window_cannot_take_the_session_from_the_successor() {
    let team = Team::new();
    let scene = Scene::new(&team.desk);
    scene.jump();
    std::fs::remove_file(team.desk.dir("work").join("jumped")).unwrap();
    scene.jump();
    team.desk
        .write("wrapper", "termlink wormhole done --json > second; true");

    scene.tell("%4", "!sh wrapper");
    assert_eq!(scene.result("second")["data"]["session_moved"], true);
    assert_eq!(scene.done()["session_moved"], false);

    scene.tmux.run(&["kill-pane", "-t", "%3"]);
    team.desk
        .json("agent contact bob -m 'still there' --as @desk");
}

#[test]
#[ignore = "needs tmux"]
fn enter_is_not_pressed_where_the_typed_text_does_not_show() {
    let team = Team::new();
    let scene = Scene::new(&team.desk);
    scene.jump();

    // A dialog in words that termlink does not know, which swallows what is typed.
    scene.tell(
        "%0",
        "!stty -echo; echo Go ahead; read -r answer; echo \"$answer\" >> old.log",
    );
    eventually("the dialog shows", || {
        scene.tmux.screen().contains("\nGo ahead")
    });
    assert_eq!(scene.done()["origin"], "dialog");

    scene.tell("%0", "mine");
    eventually("only the user has pressed Enter", || {
        scene.read("old.log").ends_with("mine\n")
    });
    assert_eq!(scene.read("old.log").lines().count(), 1);
}

#[test]
#[ignore = "needs tmux"]
fn a_dialog_that_quitting_opens_is_reported_and_a_final_semicolon_arrives() {
    let team = Team::new();
    let scene = Scene::new(&team.desk);
    let quit = "!cat question; read -r answer;";
    team.desk.write(
        "question",
        "Background work is running\n> 1. Exit anyway\n  2. Stay\n",
    );
    scene.begin_jump(&format!("--quit '{quit}' -- sh agent new"));
    scene.result("jumped");

    assert_eq!(scene.done()["origin"], "dialog");
    assert_has(&scene.tmux.screen(), &format!("ready> {quit}\n"));
}
