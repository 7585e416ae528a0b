//! The real Codex CLI, with a scratch home and a scripted model.

use serde_json::json;

use crate::support::{Background, Host, Model, Team, Tmux, assert_has, each, eventually, text};

fn set_up(team: &Team) -> (Host, Model) {
    let laptop = team.join("laptop");
    let model = Model::for_codex(&laptop);
    laptop.json("setup codex --name coder");
    // What a user does by approving the tools once.
    let config = laptop.dir("work").join(".codex/config.toml");
    std::fs::write(
        &config,
        std::fs::read_to_string(&config).unwrap() + "default_tools_approval_mode = \"approve\"\n",
    )
    .unwrap();
    (laptop, model)
}

fn exec(laptop: &Host, flags: &[&str]) -> Background {
    let mut codex = laptop.program("codex");
    let mut codex = Background::of(
        codex
            .args(["exec", "--skip-git-repo-check"])
            .args(flags)
            .arg("work")
            .env("TERMLINK_TIMEOUT", "4"),
    );
    drop(codex.child.stdin.take());
    codex
}

fn online(team: &Team, field: &str) -> serde_json::Value {
    each(&team.desk.json("discover")["sessions"], field)
}

#[test]
#[ignore = "needs codex"]
fn through_mcp_a_contact_reaches_the_model_and_its_reply_comes_back() {
    let team = Team::new();
    let (laptop, model) = set_up(&team);
    let mut codex = exec(&laptop, &[]);
    let turn = model.turn();
    eventually("it is online", || online(&team, "display_name") == json!(["coder"]));
    let asker = team
        .desk
        .spawn("agent contact coder -m '[T-9] what is the codeword?' --wait answer --json");
    turn.call("inbox", json!({"wait": true}));

    let turn = model.turn();
    assert_has(&turn.input(), "[T-9] what is the codeword?");
    let id = team.desk.json("agent status")["sent"][0]["message"]["id"].clone();
    turn.call("reply", json!({"id": id, "message": "tangerine"}));
    let answer = asker.next()["answer"].clone();
    assert_eq!(
        (&answer["payload"], &answer["sender"]),
        (&json!("tangerine"), &json!("coder@laptop"))
    );
    model.turn().say("done");
    assert_eq!(codex.status(), 0, "{}", codex.stderr());
    eventually("it is offline", || online(&team, "host") == json!([]));
}

#[test]
#[ignore = "needs a codex that has hooks"]
fn through_hooks_the_model_hears_of_mail_after_a_tool_and_before_it_stops() {
    let team = Team::new();
    let (laptop, model) = set_up(&team);
    let mut codex = exec(&laptop, &["--dangerously-bypass-hook-trust"]);
    let turn = model.turn();
    assert_has(&turn.input(), "reach this session as coder@laptop");
    assert_eq!(
        (online(&team, "display_name"), online(&team, "activity")),
        (json!(["coder"]), json!(["busy"]))
    );
    let id = text(&team.desk.json("agent contact coder -m first")["id"]);
    turn.call("discover", json!({}));

    let turn = model.turn();
    assert_has(&turn.input(), "Unread mail from peers: 1 message");
    assert_eq!(team.desk.json(&format!("agent status {id}"))["state"], "notified");
    team.desk.json("agent contact coder -m 'the second'");
    turn.say("I am done");

    let turn = model.turn();
    assert_has(&turn.input(), "Unread mail from peers: 2 messages");
    turn.call("inbox", json!({}));
    let turn = model.turn();
    assert_has(&turn.input(), "the second");
    turn.say("done");
    assert_eq!(codex.status(), 0, "{}", codex.stderr());
}

#[test]
#[ignore = "needs tmux, and a codex that has hooks"]
fn through_hooks_an_idle_codex_is_woken() {
    let team = Team::new();
    let (laptop, model) = set_up(&team);
    let tmux = Tmux::start(
        &laptop,
        "TERMLINK_TIMEOUT=4 codex --dangerously-bypass-hook-trust work; read end",
    );
    // Codex also asks the model for a title, in no fixed order.
    let (asked, inputs) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        while let Some(turn) = model.next() {
            let _ = asked.send(turn.input());
            turn.say("waiting");
        }
    });
    eventually("its first turn is over", || {
        tmux.screen().contains("waiting") && online(&team, "activity") == json!(["idle"])
    });
    let id = text(&team.desk.json("agent contact coder -m hello")["id"]);
    assert!(
        inputs.iter().any(|input| input.contains("Unread mail from peers: 1 message")),
        "{}",
        tmux.screen()
    );
    assert_eq!(team.desk.json(&format!("agent status {id}"))["state"], "notified");
}

#[test]
#[ignore = "needs codex"]
fn the_worker_preset_passes_an_image_and_resumes_its_session() {
    const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    let team = Team::new();
    let laptop = team.join("laptop");
    let model = Model::for_codex(&laptop);
    let worker = laptop.spawn("worker --name coder --allow @desk --harness codex --json");
    worker.next();
    team.desk.write("shot.png", data_encoding::BASE64.decode(PIXEL.as_bytes()).unwrap());
    let id = text(
        &team.desk.json("job start coder --task 'Fix the header' --attach shot.png")["job"]["id"],
    );
    let wait = || team.desk.json(&format!("job wait {id} --timeout 60"))["job"].clone();

    let turn = model.turn();
    ["Fix the header", "data:image/png;base64"]
        .into_iter()
        .for_each(|part| assert_has(&turn.input(), part));
    turn.say("Status: blocked\nSummary: Two designs fit.\nBlockers:\n- CLARIFICATION_NEEDED: which colour?");
    assert_eq!(wait()["state"], "input-required");
    team.desk.json(&format!("job respond {id} -m 'Use teal' --attach shot.png"));
    let turn = model.turn();
    ["Two designs fit", "Use teal"].into_iter().for_each(|part| assert_has(&turn.input(), part));
    assert_eq!(turn.input().matches("data:image/png").count(), 2);
    turn.say("**Status:** completed\n**Summary:** It is teal.\n**Blockers:** none");
    assert_eq!(
        wait()["report"],
        json!({"status": "completed", "summary": "It is teal.", "blockers": []})
    );
}

#[test]
#[ignore = "needs tmux, and a codex that has hooks"]
fn through_hooks_and_a_wormhole_a_new_codex_gets_the_bootstrap_as_the_origins_identity() {
    let team = Team::new();
    let (laptop, model) = set_up(&team);
    laptop.write("note.md", "## Focus\nx");
    let jump = "termlink wormhole jump --handoff note.md --harness codex -- --dangerously-bypass-hook-trust";
    laptop.write(
        "agent",
        format!("termlink register --name old --detach; TERMLINK_TIMEOUT=30 {jump}; read end"),
    );
    let tmux = Tmux::start(&laptop, "sh agent");
    let mut inputs = std::iter::from_fn(|| model.next()).map(|turn| (turn.input(), turn));
    assert!(
        inputs.any(|(input, _)| input.contains("bootstrap.md and follow it")
            && input.contains("as old@laptop")),
        "{}",
        tmux.screen_of("%1")
    );
    assert_eq!(online(&team, "display_name"), json!(["old"]));
}
