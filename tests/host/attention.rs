//! Sessions that wait for their person, and what that person sees and does.

use serde_json::{Value, json};

use crate::support::hooks::context;
use crate::support::jobs::{DONE, script, start, wait, worker};
use crate::support::{
    Harness, Host, Proxy, Run, Team, Webhook, assert_has, each, eventually, text,
};

/// A stand-in for Claude Code on `laptop`, which `desk` owns. Its agent is `work`.
struct Scene {
    agent: Harness,
    laptop: Host,
    team: Team,
}

impl Scene {
    fn new() -> Self {
        let team = Team::new();
        let laptop = team.join_owned("laptop");
        Self::on(team, laptop)
    }

    fn on(team: Team, laptop: Host) -> Self {
        laptop.clone_project("work");
        let mut agent = Harness::start(&laptop, "claude", "work", "s1");
        agent.event("SessionStart", json!({}));
        agent.event("UserPromptSubmit", json!({"prompt": "go"}));
        Self {
            agent,
            laptop,
            team,
        }
    }

    /// Writes what Claude Code keeps on disk about its screen.
    fn set_status(&self, status: &str) {
        let file = format!(
            "../home/.claude/sessions/{}.json",
            self.agent.process.child.id()
        );
        self.laptop.write(
            &file,
            json!({"status": status, "statusUpdatedAt": termlink_client::now()}).to_string(),
        );
    }

    fn start_hook(&mut self, tool: &str, input: &Value) {
        self.set_status("waiting");
        let line = self.agent.hook_line(
            "PermissionRequest",
            0,
            json!({"tool_name": tool, "tool_input": input}),
        );
        self.agent.process.type_line(&line);
    }

    /// Opens a dialog, and returns its request's id.
    fn ask(&mut self, tool: &str, input: &Value) -> String {
        self.start_hook(tool, input);
        self.await_wait(true);
        text(&self.seen_by(&self.team.desk)["waiting_for"]["request"])
    }

    fn ask_to_clean(&mut self) -> String {
        self.ask("Bash", &json!({"command": "rm -r build\nmake"}))
    }

    #[track_caller]
    fn await_wait(&self, waits: bool) {
        eventually("the wait shows or ends", || {
            self.seen_by(&self.team.desk)["waiting"] == waits
        });
    }

    /// What the dialog's hook has printed.
    fn decision(&self) -> Value {
        let printed: Value = serde_json::from_str(&self.agent.outcome().0).unwrap_or_default();
        printed["hookSpecificOutput"]["decision"].clone()
    }

    fn seen_by(&self, host: &Host) -> Value {
        host.json("discover --name work")["sessions"][0].clone()
    }
}

#[test]
fn any_host_of_the_person_approves_exactly_what_it_names() {
    let mut scene = Scene::new();
    let phone = scene.team.join_owned("phone");
    let request = scene.ask_to_clean();

    for _ in 0..2 {
        let blind = phone.run("agent approve work");
        assert_eq!(blind.status, 7);
        assert_has(&blind.stderr, "command: rm -r build");
    }
    phone.fails(
        "agent approve work --request 0000000000000000",
        7,
        "conflict",
    );
    phone.fails(
        &format!("agent answer work yes --request {request}"),
        7,
        "conflict",
    );

    assert_has(
        &phone
            .run(&format!("agent approve work --request {request}"))
            .ok(),
        "approved: Bash: rm -r build",
    );
    assert_eq!(scene.decision(), json!({"behavior": "allow"}));
    scene.await_wait(false);
    assert_eq!(scene.team.desk.json("inbox")["messages"], json!([]));
}

#[test]
fn a_denial_and_an_answer_carry_their_words() {
    let mut scene = Scene::new();
    let request = scene.ask_to_clean();
    scene.team.desk.json(&format!(
        "agent deny work --reason 'Keep it.' --request {request}"
    ));
    assert_has(&text(&scene.decision()["message"]), "Keep it.");
    scene.await_wait(false);

    let questions = json!([{"question": "Which colour?", "options": [{"label": "Teal"}]}, {"question": "Which size?"}]);
    let request = scene.ask("AskUserQuestion", &json!({"questions": questions}));
    scene.team.desk.fails(
        &format!("agent approve work --request {request}"),
        7,
        "conflict",
    );
    let for_one = format!("agent answer work Teal --request {request}");
    assert_has(&scene.team.desk.fails(&for_one, 7, "conflict"), "2 lines");
    assert_has(&scene.team.desk.run("status").ok(), "2 questions");

    scene
        .team
        .desk
        .pipe(
            &format!("agent answer work --request {request}"),
            "Teal\nLarge\n",
        )
        .ok();
    assert_eq!(
        scene.decision()["updatedInput"]["answers"],
        json!({"Which colour?": "Teal", "Which size?": "Large"})
    );
}

#[test]
fn others_learn_only_that_it_waits() {
    let mut scene = Scene::new();
    let other = scene.team.join("other");
    let request = scene.ask_to_clean();

    let seen = scene.seen_by(&other);
    assert_eq!(
        json!([seen["waiting"], seen["waiting_for"], seen["branch"]]),
        json!([true, null, null])
    );
    assert_eq!(other.json("status")["agents"], json!([]));
    let sent = other.run("send work hello");
    assert_has(&sent.stderr, "waiting for its person");

    other.fails(
        &format!("agent approve work --request {request}"),
        5,
        "forbidden",
    );
    let topic = format!(
        "dialogs:{}",
        text(&seen["metadata"]["identity_fingerprint"])
    );
    other.fails(&format!("channel subscribe {topic}"), 5, "forbidden");
    other.fails(&format!("channel post {topic} -m yes"), 5, "forbidden");
    scene.laptop.fails(
        &format!("agent approve work --request {request} --as helper"),
        5,
        "forbidden",
    );
}

#[test]
fn an_answer_at_the_screen_withdraws_the_request() {
    let mut scene = Scene::new();
    let request = scene.ask_to_clean();
    scene.set_status("busy");

    assert_eq!(scene.decision(), Value::Null);
    scene.await_wait(false);
    scene.team.desk.fails(
        &format!("agent approve work --request {request}"),
        7,
        "conflict",
    );
}

#[test]
fn a_dialog_that_no_hook_announces_shows_too() {
    let scene = Scene::new();
    scene.set_status("waiting");
    scene.await_wait(true);
    scene.set_status("busy");
    scene.await_wait(false);
}

#[test]
fn a_dialog_whose_end_cannot_be_seen_takes_no_answer() {
    let mut scene = Scene::new();
    scene.agent.event(
        "PermissionRequest",
        json!({"tool_name": "Bash", "tool_input": {"command": "make"}}),
    );
    scene.await_wait(true);
    assert_has(
        &scene.team.desk.fails("agent approve work", 7, "conflict"),
        "cannot be answered from here",
    );
}

#[test]
fn a_dialog_that_opens_while_the_hub_is_away_shows_when_it_returns() {
    let team = Team::new();
    let link = Proxy::to(&team.address);
    let laptop = team.join_at("laptop", &link.address);
    crate::support::link(&team.desk, &laptop);
    let mut scene = Scene::on(team, laptop);

    link.cut();
    scene.start_hook("Bash", &json!({"command": "make"}));
    link.restore();
    scene.await_wait(true);
    scene.team.restart();
    scene.await_wait(true);

    let request = text(&scene.team.desk.json("status")["needs_you"][0]["request"]);
    scene
        .team
        .desk
        .json(&format!("agent approve work --request {request}"));
    assert_eq!(scene.decision()["behavior"], "allow");
}

#[test]
fn what_an_unattended_agent_is_taught_opens_no_dialog() {
    let mut scene = Scene::new();
    scene.team.desk.write("log.txt", "lines");
    scene.team.desk.json("send work look --attach log.txt");
    let path = scene.laptop.json("inbox --as work")["messages"][0]["attachments"][0]["path"].take();

    for (tool, input) in [
        (
            "mcp__termlink__job",
            json!({"action": "accept", "id": "0123456789ab"}),
        ),
        (
            "mcp__termlink__contact",
            json!({"target": "@desk", "message": "Done."}),
        ),
        ("Read", json!({"file_path": path})),
    ] {
        scene.start_hook(tool, &input);
        assert_eq!(scene.decision(), json!({"behavior": "allow"}), "{tool}");
    }

    for (tool, input) in [
        (
            "mcp__termlink__job",
            json!({"action": "retry", "id": "0123456789ab"}),
        ),
        (
            "mcp__termlink__job",
            json!({"action": "accept", "attach": [".env"]}),
        ),
        (
            "mcp__termlink__contact",
            json!({"target": "@stranger", "message": "Done."}),
        ),
        (
            "Read",
            json!({"file_path": format!("{}/../../../../key", text(&path))}),
        ),
    ] {
        scene.ask(tool, &input);
        scene.set_status("busy");
        assert_eq!(scene.decision(), Value::Null);
        scene.await_wait(false);
    }
}

#[test]
fn a_wake_up_that_fails_shows_and_is_tried_again() {
    let mut scene = Scene::new();
    scene.team.desk.json("send work hello");
    eventually("the agent is told", || {
        !scene.agent.event("PostToolUse", json!({})).is_null()
    });
    scene.agent.event(
        "StopFailure",
        json!({"error": "rate_limit", "last_assistant_message": "API Error"}),
    );
    scene.await_wait(true);
    assert_eq!(
        scene.seen_by(&scene.team.desk)["waiting_for"]["kind"],
        "limit"
    );
    assert_has(
        &scene.team.desk.fails("agent approve work", 7, "conflict"),
        "cannot be answered from here",
    );

    let waiter = scene.agent.hook_line("Stop", 1, json!({}));
    scene.agent.process.type_line(&waiter);
    assert_eq!(scene.agent.outcome().1, 2, "it is woken again");
    scene.agent.event("PostToolUse", json!({}));
    scene.await_wait(false);
}

#[test]
fn an_agent_that_has_read_a_question_is_reminded_once_to_reply() {
    let mut scene = Scene::new();
    let id = text(&scene.team.desk.json("send work 'Which schema?'")["id"]);
    scene.agent.shell("termlink agent inbox");

    let mut notice = Value::Null;
    eventually("it is reminded", || {
        notice = scene.agent.event("Stop", json!({}));
        !notice.is_null()
    });
    assert_has(&context(&notice), &format!("{id} has had no reply"));
    assert_eq!(scene.agent.event("Stop", json!({})), Value::Null);
}

#[test]
fn the_mornings_summary_of_fifty_jobs_fits_a_screen() {
    let mut scene = Scene::new();
    scene.agent.event(
        "Stop",
        json!({"last_assistant_message": "The parser\nis \u{1b}[31mdone."}),
    );
    let desk = &scene.team.desk;
    let _worker = worker(
        desk,
        &format!("--name w --max-jobs 4 -- sh -c 'grep -q 7 || {{ {DONE} ran; }}'"),
    );
    let ids =
        Vec::from_iter((0..50).map(|number| start(desk, &format!("w --task 'Task {number}'"))));
    for id in &ids {
        wait(desk, id);
    }

    let screen = desk.run("status --since yesterday").ok();
    for part in [
        "45 completed, 5 failed",
        "work@laptop",
        "main",
        "The parser is",
        "termlink job get",
    ] {
        assert_has(&screen, part);
    }
    assert!(
        screen.lines().count() <= 30 && !screen.contains('\u{1b}'),
        "{screen}"
    );
    assert_eq!(desk.json("status")["jobs"], json!([]));
    assert_eq!(
        each(&desk.json("status --since 1h")["jobs"], "id")
            .as_array()
            .unwrap()
            .len(),
        50
    );
}

#[test]
fn only_a_dialog_that_stays_open_is_pushed() {
    let mut scene = Scene::new();
    let service = Webhook::start();
    let notifier = scene.team.desk.spawn(&format!(
        "notify --json --only approval --webhook {}",
        service.url
    ));
    notifier.next();
    scene.team.desk.json("send @desk hello --as coder");

    scene.ask_to_clean();
    scene.set_status("busy");
    scene.decision();
    scene.await_wait(false);
    let request = scene.ask_to_clean();

    let pushed = service.accept();
    assert_eq!(
        json!([pushed["kind"], pushed["request"]]),
        json!(["approval", request])
    );
    assert!(!pushed.to_string().contains("build"), "{pushed}");
}

#[test]
fn only_a_worker_with_a_harness_opens_an_agent_for_those_whom_it_allows() {
    let team = Team::new();
    let other = team.join("other");
    let _worker = worker(&team.desk, "--name w -- true");
    assert_has(
        &team.desk.fails("agent start w hello", 1, "other"),
        "runs no harness",
    );
    assert_has(
        &other.fails("agent start w hello", 1, "other"),
        "may not use",
    );
}

#[test]
#[ignore = "needs tmux"]
fn the_text_for_a_new_agent_is_kept_once_and_only_if_it_has_a_window() {
    let team = Team::new();
    let mut server = team.join_owned("server");
    let tmux_dir = server.dir("tmp").display().to_string();
    server.environment.push(("TMUX_TMPDIR", tmux_dir));
    let harness = "test -e ready || exit 1; echo 'Do you trust this folder?'; read answer";
    script(&server, "bin/claude", harness);
    let _worker = worker(&server, "--name w --harness claude");
    let start = || {
        team.desk
            .fails("agent start w hello --name parser", 1, "other")
    };

    assert_has(&start(), "start it again");
    server.write("ready", "");
    let refusal = start();
    assert_has(&start(), "is taken");
    Run::of(server.program("tmux").arg("kill-server"), b"").ok();

    assert_has(&refusal, "shows a dialog");
    assert_has(&refusal, "waits in the inbox of parser@server");
    let mail = server.json("inbox --as parser");
    assert_eq!(each(&mail["messages"], "payload"), json!(["hello"]));
}

#[test]
fn a_job_of_another_person_that_was_rejected_needs_no_one() {
    let team = Team::new();
    let (desk, other) = (&team.desk, team.join("other"));
    let _worker = worker(desk, "--name w -- true");

    let id = start(&other, "w --task x");
    assert_eq!(wait(&other, &id)["state"], "rejected");

    let status = desk.json("status --since 1h");
    assert_eq!(
        json!([status["needs_you"], status["jobs"]]),
        json!([[], []])
    );
    assert_eq!(status["agents"][0]["unread"], 0);
    assert_eq!(each(&other.json("status")["needs_you"], "job"), json!([id]));
}

#[test]
fn a_failure_that_was_retried_needs_no_one() {
    let team = Team::new();
    let desk = &team.desk;
    let _worker = worker(
        desk,
        &format!("--name w -- sh -c 'test -e go && {{ {DONE} ran; }}'"),
    );
    let id = start(desk, "w --task x");
    assert_eq!(wait(desk, &id)["state"], "failed");

    desk.write("go", "");
    desk.json(&format!("job retry {id} --wait --check"));
    assert_eq!(desk.json("status")["needs_you"], json!([]));
}
