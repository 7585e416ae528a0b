//! The tutorial, and the guides that need a real harness, work as they are written.

use serde_json::json;

use super::installed::Installed;
use super::lab::{NOTICE, call};
use super::programs::{CLAUDE, CODEX, OPENCODE, Program};
use crate::support::network::Network;
use crate::support::{Host, Page, Webhook, eventually, text};

#[test]
#[ignore = "needs Claude Code, Codex, tmux, and root for a network namespace"]
fn the_tutorial_ends_with_two_agents_that_talk() {
    let mut page = Page::open("tutorial.md");
    let _network = Network::loopback_only();
    let claude = install(&mut page, "desk", &CLAUDE, "api");
    let codex = install(&mut page, "laptop", &CODEX, "web");

    page.run_until("claude");
    page.take_command();
    let desk = page.host("desk").clone();
    let desk_terminal = claude.terminal(&desk);
    desk_terminal.open("cd ~/api;");
    await_online(&desk, "api");

    page.run_until("termlink send");
    std::thread::scope(|scope| {
        scope.spawn(|| answer(&claude, &desk, "Port 8080."));
        page.run_until("codex");
    });

    page.take_command();
    let laptop = page.host("laptop").clone();
    let laptop_terminal = codex.terminal(&laptop);
    laptop_terminal
        .open("cd ~/web;")
        .enter("Ask api which route returns the user list.");

    let question = json!({
        "target": "api", "message": "Which route returns the user list?", "wait": "answer",
    });
    codex.call_termlink(codex.request_with("Ask api"), "contact", question);
    answer(&claude, &desk, "GET /v2/users.");
    codex.request_with("GET /v2/users.").say("It is /v2/users.");

    page.run_to_the_end();
}

#[test]
#[ignore = "needs Claude Code, and root for a network namespace"]
fn fan_out_a_review() {
    let mut page = Page::open("guides/fan-out-a-review.md");
    let _network = Network::loopback_only();
    let on_laptop = install(&mut page, "laptop", &CLAUDE, "app");
    let on_server = install(&mut page, "server", &CODEX, "app");
    page.given_a_hub(&["laptop", "server"]);
    page.given(&["desk$ echo 'A change' > change.diff"]);

    std::thread::scope(|scope| {
        scope.spawn(|| {
            let report = |summary| format!("Status: completed\nSummary: {summary}\nBlockers: none");
            let first = on_laptop.request_with("Review the attached change");
            first.say(&report(
                "The retry loop never ends if the token has expired.",
            ));
            let second = on_server.request_with("Review the attached change");
            second.say(&report("I found no bug. Two branches have no test."));
            let follow_up = on_laptop.request_with("Suggest a fix");
            follow_up.say(&report("Stop retrying on status 401."));
        });
        page.run_to_the_end();
    });
}

#[test]
#[ignore = "needs OpenCode, make, and root for a network namespace"]
fn alerts_and_approvals_on_a_phone() {
    let mut page = Page::open("guides/phone.md");
    let _network = Network::loopback_only();
    let opencode = install(&mut page, "server", &OPENCODE, "app");
    let ntfy = Webhook::start();
    page.replace("https://ntfy.sh/YOUR-TOPIC", &ntfy.url);
    page.given_a_hub(&["server"]);
    page.given(&["server$ echo 'all: ; touch built' > ~/app/Makefile"]);

    std::thread::scope(|scope| {
        scope.spawn(move || {
            assert!(ntfy.answer("200 OK").1.contains("A test"));
            let request = opencode.request_with("Build the project");
            call(request, (OPENCODE.shell)("make"));
            assert!(ntfy.answer("200 OK").1.contains("needs approval"));
            opencode
                .request()
                .say("Status: completed\nSummary: It builds.\nBlockers: none");
        });
        page.run_to_the_end();
    });
    assert!(page.host("server").dir("home/app").join("built").exists());
}

/// Gives a host of the page a harness, and a repository in `~/PROJECT`.
fn install(page: &mut Page, host: &str, program: &'static Program, project: &str) -> Installed {
    let project = format!("home/{project}");
    let host = page.host(host);
    host.clone_project(&project);
    Installed::on(host, program, &project)
}

fn await_online(host: &Host, agent: &str) {
    eventually("the agent can be woken", || {
        host.json(&format!("discover --name {agent}"))["sessions"][0]["wakeable"] == true
    });
}

/// Plays the model of `api`, which is woken by mail, reads it and replies.
fn answer(harness: &Installed, desk: &Host, words: &str) {
    let request = harness.request_with(NOTICE);
    let id = text(&desk.json("inbox --as api --peek")["messages"][0]["id"]);
    harness.call_termlink(request, "inbox", json!({}));

    let reply = json!({ "id": id, "message": words });
    harness.call_termlink(harness.request_with(&id), "reply", reply);
    harness.request_with("delivered").say("I have replied.");
}
