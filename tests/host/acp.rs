//! A worker follows the Agent Client Protocol, with an agent that the test plays.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{AcpAgent, AcpWorker, Host, Team, assert_has, each, text};

const DONE: &str = "Status: completed\nSummary: It builds.\nBlockers: none";

/// `@desk` has started a job on the server's worker.
struct Scene {
    worker: AcpWorker,
    team: Team,
    id: String,
    _server: Host,
}

impl Scene {
    fn new(worker_flags: &str) -> Self {
        Self::with(worker_flags, &[], &[])
    }

    /// The worker has `variables` set, and the brief has `files` attached.
    fn with(worker_flags: &str, variables: &[&'static str], files: &[(&str, &[u8])]) -> Self {
        let team = Team::new();
        let mut server = team.join("server");
        server
            .environment
            .extend(variables.iter().map(|name| (*name, "made-up".to_owned())));
        let worker = AcpWorker::start(&server, worker_flags);

        let mut start = "job start builder -m 'Fix it'".to_owned();
        for (name, content) in files {
            team.desk.write(name, content);
            start += &format!(" --attach {name}");
        }
        let id = text(&team.desk.json(&start)["job"]["id"]);
        Self {
            worker,
            team,
            id,
            _server: server,
        }
    }

    fn job(&self, verb: &str) -> Value {
        self.team.desk.json(&format!("job {verb} {}", self.id))
    }

    fn wait(&self) -> Value {
        self.job("wait --timeout 60")["job"].take()
    }

    /// The agent of a later run, once that has its prompt.
    fn resumed_agent(&self) -> AcpAgent {
        let mut agent = self
            .worker
            .agent(json!({ "sessionCapabilities": { "resume": {} } }));
        let request = agent.expect("session/resume");
        agent.respond(&request, json!({}));
        agent.prompt = agent.expect("session/prompt");
        agent
    }

    /// An agent that offers `methods`, and has refused to make a session until it is logged in.
    fn logged_out_agent(&self, methods: Value) -> AcpAgent {
        let mut agent = self
            .worker
            .agent_with(json!({ "protocolVersion": 1, "authMethods": methods }));
        let request = agent.expect("session/new");
        let error = json!({ "code": -32000, "message": "Authentication required" });
        agent.send(json!({ "id": request["id"], "error": error }));
        agent
    }
}

fn say_in(agent: &mut AcpAgent, message: &str, words: &str) {
    let content = json!({ "type": "text", "text": words });
    agent.update(
        json!({ "sessionUpdate": "agent_message_chunk", "messageId": message, "content": content }),
    );
}

/// Completes a turn that has read 1,100 tokens and written 10. The session has then cost `amount`.
fn finish_at_cost(mut agent: AcpAgent, amount: f64, currency: &str) {
    for amount in [amount / 2.0, amount] {
        let cost = json!({ "amount": amount, "currency": currency });
        agent
            .update(json!({ "sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": cost }));
    }
    agent.say(DONE);
    let usage = json!({ "inputTokens": 100, "cachedReadTokens": 1000, "outputTokens": 10, "totalTokens": 1110 });
    agent.finish_with(json!({ "stopReason": "end_turn", "usage": usage }));
}

/// Ends the prompt, and stays running.
fn stop(agent: &mut AcpAgent, stop_reason: &str) {
    let prompt = agent.prompt.take();
    agent.respond(&prompt, json!({ "stopReason": stop_reason }));
}

#[test]
fn messages_with_different_ids_stay_apart() {
    let scene = Scene::new("");
    let mut agent = scene.worker.prompted_agent();
    say_in(&mut agent, "1", "Here is my report.");
    say_in(&mut agent, "2", "Status: comp");
    say_in(
        &mut agent,
        "2",
        "leted\nSummary: It builds.\nBlockers: none",
    );
    say_in(&mut agent, "3", "Goodbye.");
    agent.finish("", "end_turn");

    assert_eq!(scene.wait()["state"], "completed");
    assert_eq!(
        scene.job("logs")["text"],
        format!("Here is my report.\n{DONE}\nGoodbye.\n")
    );
}

#[test]
fn what_another_session_says_is_not_the_report() {
    let scene = Scene::new("");
    let mut agent = scene.worker.prompted_agent();
    agent.say(DONE);
    let content = json!({ "type": "text", "text": "\n\nStatus: blocked\nSummary: A subagent." });
    let update = json!({ "sessionUpdate": "agent_message_chunk", "content": content });
    agent.send(
        json!({ "method": "session/update", "params": { "sessionId": "other", "update": update } }),
    );
    agent.finish("", "end_turn");

    assert_eq!(scene.wait()["report"]["summary"], "It builds.");
}

#[test]
fn an_agent_that_stops_at_a_denial_is_told_to_go_on() {
    for stop_reason in ["end_turn", "cancelled"] {
        let scene = Scene::new("");
        let mut agent = scene.worker.prompted_agent();
        agent.ask("make");
        assert_eq!(agent.picked(), "no");
        stop(&mut agent, stop_reason);

        agent.prompt = agent.expect("session/prompt");
        assert_has(&agent.prompt.to_string(), "Go on");
        agent.finish(DONE, "end_turn");

        let job = scene.wait();
        assert_eq!(job["state"], "completed");
        assert_has(&text(&job["report"]["details"]), "Run a command (denied");
        assert_has(&text(&scene.job("logs")["text"]), "denied");
    }
}

#[test]
fn an_agent_that_only_repeats_a_denied_call_fails_its_job() {
    let scene = Scene::new("");
    let mut agent = scene.worker.prompted_agent();
    for attempt in 0..=10 {
        if attempt > 0 {
            agent.prompt = agent.expect("session/prompt");
        }
        agent.ask("make");
        assert_eq!(agent.picked(), "no");
        stop(&mut agent, "cancelled");
    }

    let job = scene.wait();
    assert_eq!(job["state"], "failed");
    assert_has(&job["report"].to_string(), "denied");
}

#[test]
fn a_report_that_was_asked_for_lists_the_denials_of_the_run_before() {
    let scene = Scene::new("");
    let mut agent = scene.worker.prompted_agent();
    agent.ask("make");
    assert_eq!(agent.picked(), "no");
    agent.finish("I give up.", "end_turn");
    scene.resumed_agent().finish(DONE, "end_turn");

    assert_has(
        &text(&scene.wait()["report"]["details"]),
        "Run a command (denied",
    );
}

#[test]
fn tokens_add_up_and_the_cost_of_a_session_counts_once() {
    let scene = Scene::new("");
    finish_at_cost(scene.worker.prompted_agent(), 0.25, "USD");
    scene.wait();
    scene.job("send -m More");
    finish_at_cost(scene.resumed_agent(), 0.75, "USD");

    let usage = json!({ "input_tokens": 2200, "output_tokens": 20, "cost_usd": 0.75 });
    assert_eq!(scene.wait()["usage"], usage);
}

#[test]
fn a_cost_of_nothing_or_in_another_currency_is_unknown() {
    for (amount, currency) in [(0.0, "USD"), (2.0, "EUR")] {
        let scene = Scene::new("");
        finish_at_cost(scene.worker.prompted_agent(), amount, currency);

        let usage = json!({ "input_tokens": 1100, "output_tokens": 10, "cost_usd": null });
        assert_eq!(scene.wait()["usage"], usage);
    }
}

#[test]
fn a_request_for_permission_that_cannot_be_read_gets_an_error() {
    let scene = Scene::new("--approver @desk");
    let mut agent = scene.worker.prompted_agent();
    agent.send(
        json!({ "id": 7, "method": "session/request_permission", "params": { "options": 1 } }),
    );

    assert_eq!(agent.next()["error"]["code"], -32602);
}

#[test]
fn an_agent_that_takes_more_directories_gets_the_folder_of_attachments() {
    let scene = Scene::with("", &[], &[("notes.txt", b"plums")]);
    let mut agent = scene
        .worker
        .agent(json!({ "sessionCapabilities": { "additionalDirectories": {} } }));
    let request = agent.expect("session/new");
    agent.respond(&request, json!({ "sessionId": "session-1" }));

    let folder = text(&request["params"]["additionalDirectories"][0]);
    let blocks = agent.expect("session/prompt")["params"]["prompt"].take();
    assert_eq!(each(&blocks, "type"), json!(["text"]));
    assert_has(&text(&blocks[0]["text"]), &format!("{folder}/"));
}

#[test]
fn another_agent_gets_texts_and_documents_in_its_prompt_and_links_to_the_rest() {
    let long = "line\n".repeat(100_000);
    let files: [(&str, &[u8]); 4] = [
        ("notes.txt", b"plums"),
        ("paper.pdf", b"%PDF"),
        ("data.bin", b"\xff\0"),
        ("long.log", long.as_bytes()),
    ];
    let scene = Scene::with("", &[], &files);
    let mut agent = scene
        .worker
        .agent(json!({ "promptCapabilities": { "embeddedContext": true } }));
    let request = agent.expect("session/new");
    assert!(request["params"].get("additionalDirectories").is_none());
    agent.respond(&request, json!({ "sessionId": "session-1" }));

    let blocks = agent.expect("session/prompt")["params"]["prompt"].take();
    assert_eq!(
        each(&blocks, "type"),
        json!([
            "text",
            "resource",
            "resource",
            "resource_link",
            "resource_link"
        ])
    );
    assert_eq!(blocks[1]["resource"]["text"], "plums");
    assert_eq!(blocks[2]["resource"]["blob"], "JVBERg==");
    assert_eq!(blocks[2]["resource"]["mimeType"], "application/pdf");
    assert!(text(&blocks[3]["uri"]).starts_with("file:///"));
}

#[test]
fn an_agent_is_logged_in_by_the_method_whose_key_is_set() {
    let scene = Scene::with("", &["SECOND_KEY"], &[]);
    let mut agent = scene.logged_out_agent(json!([
        { "id": "browser", "name": "Open a browser" },
        { "id": "first", "type": "env_var", "vars": [{ "name": "FIRST_KEY" }] },
        { "id": "second", "type": "env_var", "vars": [{ "name": "SECOND_KEY" }] },
    ]));

    let request = agent.expect("authenticate");
    assert_eq!(request["params"], json!({ "methodId": "second" }));
    agent.respond(&request, json!({}));
    agent.expect("session/new");
}

#[test]
fn no_login_is_tried_that_needs_a_person_or_a_missing_key() {
    let scene = Scene::new("");
    let _agent = scene.logged_out_agent(json!([
        { "id": "browser", "name": "Open a browser" },
        { "id": "terminal", "type": "terminal", "args": ["--login"] },
        { "id": "key", "_meta": { "api-key": { "provider": "openai" } } },
    ]));

    let job = scene.wait();
    assert_eq!(job["state"], "failed");
    assert_has(&job["report"].to_string(), "Log in to that agent");
}

#[test]
fn a_request_that_is_too_long_for_a_message_reaches_its_approver_as_a_file() {
    let scene = Scene::new("--approver @desk");
    let mut agent = scene.worker.prompted_agent();
    let content = "a line of the file\n".repeat(32_000) + "the last line\n";
    let diff = json!({ "type": "diff", "path": "/big.txt", "newText": content });
    agent.update(json!({ "sessionUpdate": "tool_call", "toolCallId": "write", "content": [diff] }));
    agent.ask_about(json!({ "toolCallId": "write", "rawInput": { "content": content } }));

    assert_has(&text(&scene.wait()["approval"]["details"]), "request.txt");
    let shown = scene.team.desk.run(&format!("job get {}", scene.id)).ok();
    let path = shown
        .split_whitespace()
        .find(|word| word.starts_with('/') && word.ends_with("request.txt"));
    assert_has(
        &std::fs::read_to_string(path.unwrap()).unwrap(),
        "+the last line",
    );

    scene.job("approve");
    assert_eq!(agent.picked(), "yes");
}

#[test]
fn the_wait_for_an_approval_does_not_count_towards_the_time_limit() {
    let scene = Scene::new("--approver @desk --max-time 4s --approval-timeout 5s");
    let mut agent = scene.worker.prompted_agent();
    agent.ask("make");
    assert_eq!(agent.picked(), "no");
    agent.finish(DONE, "end_turn");

    assert_eq!(scene.wait()["state"], "completed");
}

#[test]
fn the_time_limit_holds_again_after_an_approval() {
    let scene = Scene::new("--approver @desk --max-time 3s");
    let mut agent = scene.worker.prompted_agent();
    agent.ask("make");
    scene.wait();
    scene.job("approve");
    assert_eq!(agent.picked(), "yes");

    agent.expect("session/cancel");
    assert_has(&scene.wait()["report"].to_string(), "longer than the limit");
}

#[test]
fn a_flood_of_updates_to_a_large_tool_call_does_not_outlast_the_time_limit() {
    let scene = Scene::new("--max-time 2s");
    let mut agent = scene.worker.prompted_agent();
    let started = Instant::now();
    let large = "word ".repeat(200_000);
    agent.update(json!({ "sessionUpdate": "tool_call", "toolCallId": "1", "title": large, "rawInput": large }));
    let update = json!({ "update": { "sessionUpdate": "tool_call", "toolCallId": "1" } });
    let flood = agent.repeat(json!({ "method": "session/update", "params": update }));

    assert_has(&scene.wait()["report"].to_string(), "longer than the limit");
    assert!(started.elapsed() < Duration::from_secs(15));
    flood.join().unwrap();
}
