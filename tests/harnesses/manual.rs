//! The tutorial, and the guides that need a real harness, work as they are written.

use regex_lite::Regex;
use serde_json::json;

use super::installed::Installed;
use super::lab::{NOTICE, call};
use super::model::Request;
use super::programs::{CLAUDE, CODEX, OPENCODE, Program};
use crate::support::network::Network;
use crate::support::{Host, Page, Webhook, assert_has, eventually, text};

#[test]
#[ignore = "needs Claude Code, Codex, tmux, and root for a network namespace"]
fn the_tutorial_ends_with_the_code_of_a_job() {
    let mut page = Page::open("tutorial.md");
    let _network = Network::loopback_only();
    let claude = install(&mut page, "desk", &CLAUDE, "api");
    let codex = install(&mut page, "laptop", &CODEX, "web");
    page.host("laptop").clone_project("home/api");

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

    page.run_until("termlink job start");
    std::thread::scope(|scope| {
        scope.spawn(|| finish_the_health_check(&claude));
        page.run_until("termlink job diff");
    });
    assert!(!desk.dir("home/api").join("health.py").exists());
    page.run_to_the_end();
}

/// Plays the model of the tutorial's worker, which edits a file that only the laptop had.
fn finish_the_health_check(claude: &Installed) {
    let request = claude.request_with("Make health()");
    call(request, (CLAUDE.read_file)("health.py"));
    let edit = json!({"file_path": "health.py", "old_string": "pass", "new_string": "return 'ok'"});
    claude.request_with("def health(): pass").call("Edit", edit);
    claude.request().say(&report("health() now returns 'ok'."));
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
#[ignore = "needs Claude Code, Codex, and root for a network namespace"]
fn hand_over_a_half_finished_change() {
    let mut page = Page::open("guides/hand-over-a-change.md");
    let _network = Network::loopback_only();
    let claude = Installed::on(page.host("server"), &CLAUDE, "home/app");
    let codex = Installed::on(page.host("server"), &CODEX, "home/app");
    page.given_a_hub(&["laptop", "server"]);
    given_a_half_finished_parser(&mut page);

    // Neither model answers before the review is ordered, so that has to wait for them.
    page.run_until("termlink job wait");
    finish_the_parser_as_claude(&claude);
    finish_the_parser_as_codex(&codex);
    review_both(&claude, claude.request_with("Compare the two solutions"));
    page.run_to_the_end();

    page.given(&[
        "laptop$ cat parser.py test_parser.py",
        "if not line.strip():",
        "assert parse('') == []",
        "server$ test -z \"$(git status --short)\" && test ! -e parser.py",
    ]);
}

/// Gives both hosts a clone in `~/app`. The laptop's has work that the remote lacks.
fn given_a_half_finished_parser(page: &mut Page) {
    let remote = page.host("desk").dir("app.git").display().to_string();
    page.given(&[
        &format!("desk$ git init --bare -b main {remote}"),
        &format!("laptop$ git clone {remote} app"),
        "laptop$ cd app",
        "laptop$ git config user.name test && git config user.email test@example.org",
        "laptop$ git commit --allow-empty -m Start && git push origin HEAD:main",
        &format!("server$ git clone {remote} app"),
        "laptop$ git switch -c parser --track origin/main",
        "laptop$ echo 'def parse(line):' > parser.py",
        "laptop$ git add . && git commit -m 'Begin the parser'",
        r"laptop$ printf '    # TODO: empty lines\n    return line.split(chr(44))\n' >> parser.py",
        r#"laptop$ echo "assert parse('') == []" > test_parser.py"#,
    ]);
}

fn finish_the_parser_as_claude(claude: &Installed) {
    let request = claude.request_with("Finish the parser");
    call(request, (CLAUDE.read_file)("parser.py"));
    let edit = json!({
        "file_path": "parser.py",
        "old_string": "# TODO: empty lines",
        "new_string": "if line == '':\n        return []",
    });
    claude.request_with("TODO: empty lines").call("Edit", edit);
    claude
        .request()
        .say(&report("An empty line has no fields."));
}

fn finish_the_parser_as_codex(codex: &Installed) {
    let request = codex.request_with("Finish the parser");
    call(request, (CODEX.read_file)("test_parser.py"));
    let patch = "*** Begin Patch\n*** Update File: parser.py\n@@\n-    # TODO: empty lines\n\
                 +    if not line.strip():\n+        return []\n*** End Patch";
    let edit = json!({"cmd": format!("apply_patch <<'EOF'\n{patch}\nEOF")});
    codex
        .request_with("assert parse")
        .call("exec_command", edit);
    codex.request().say(&report("A blank line has no fields."));
}

/// Plays a reviewer that compares the two branches which its prompt names, and picks the second.
fn review_both(claude: &Installed, request: Request) {
    let prompt = request.news();
    assert_has(&prompt, "An empty line has no fields.");
    assert_has(&prompt, "A blank line has no fields.");
    let branch = Regex::new("local branch termlink-([0-9a-f]+)").unwrap();
    let jobs: Vec<_> = branch
        .captures_iter(&prompt)
        .map(|it| it[1].to_owned())
        .collect();

    let compare = format!("git diff termlink-{} termlink-{}", jobs[0], jobs[1]);
    call(request, (CLAUDE.shell)(&compare));
    let request = claude.request_with("+    if not line.strip():");
    assert_has(&request.news(), "-    if line == '':");
    request.say(&report(&format!(
        "Take {}. The other one fails on a line with only spaces.",
        jobs[1]
    )));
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

    let (pushed, push) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            assert!(ntfy.answer("200 OK").1.contains("A test"));
            let request = opencode.request_with("Build the project");
            call(request, (OPENCODE.shell)("make"));
            assert!(ntfy.answer("200 OK").1.contains("needs approval"));
            pushed.send(()).unwrap();
            opencode
                .request()
                .say("Status: completed\nSummary: It builds.\nBlockers: none");
        });
        // A request that has its answer is not pushed.
        page.run_until("termlink job approve");
        push.recv().unwrap();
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

fn report(summary: &str) -> String {
    format!("Status: completed\nSummary: {summary}\nBlockers: none")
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
