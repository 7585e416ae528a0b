//! Real sessions that wait for their person, who is at another host.

use serde_json::{Value, json};

use super::lab::{API_ERROR, Lab, NOTICE, call};
use super::programs::{CLAUDE, CODEX, COPILOT, GEMINI, OPENCODE, PI, Program};
use crate::support::jobs::{start, wait, worker};
use crate::support::{Ntfy, Run, assert_has, link, text};

macro_rules! scenarios {
    ($($module:ident: $program:ident [$($scenario:ident),*])*) => {
        $(mod $module {
            $(#[test]
            #[ignore = "needs the real harness, tmux, and root for a network namespace"]
            fn $scenario() {
                super::$scenario(&super::lab_of_one_person(&super::$program));
            })*
        })*
    };
}

scenarios! {
    claude: CLAUDE [a_dialog_is_answered_from_afar_or_at_the_screen, a_question_is_answered_from_afar, a_failed_wake_up_shows_and_is_tried_again, it_takes_a_job_unattended, a_worker_opens_it]
    codex: CODEX [a_dialog_is_answered_from_afar_or_at_the_screen, a_patch_is_shown_whole, a_failed_wake_up_shows_and_is_tried_again, it_takes_a_job_unattended, a_worker_opens_it]
    opencode: OPENCODE [a_dialog_is_answered_from_afar_or_at_the_screen, a_question_is_answered_from_afar, a_failed_wake_up_shows_and_is_tried_again, it_takes_a_job_unattended, a_worker_opens_it]
    gemini: GEMINI [a_dialog_shows_and_is_answered_at_the_screen, it_takes_a_job_unattended, a_worker_opens_it]
        copilot: COPILOT [a_dialog_shows_and_is_answered_at_the_screen, a_failed_wake_up_shows_and_is_tried_again, it_takes_a_job_unattended, a_worker_opens_it]
pi: PI [a_failed_wake_up_shows_and_is_tried_again, it_takes_a_job_unattended, a_worker_opens_it]
}

fn lab_of_one_person(program: &'static Program) -> Lab {
    let lab = Lab::new(program);
    link(&lab.team.desk, &lab.laptop);
    lab
}

/// Has the harness ask before any shell command.
fn ask_before_commands(lab: &Lab) {
    lab.approve_by_hand();
    if lab.program.name == "opencode" {
        lab.laptop.write(
            "opencode.json",
            json!({"permission": {"bash": "ask"}}).to_string(),
        );
    }
}

/// Waits until the agent waits for `kind`, and returns that as `status` shows it.
#[track_caller]
fn need(lab: &Lab, kind: &str) -> Value {
    lab.await_agent("coder", |agent| agent["waiting_for"]["kind"] == kind);
    lab.team.desk.json("status")["needs_you"][0].take()
}

#[track_caller]
fn answer(lab: &Lab, need: &Value, how: &str) {
    lab.team
        .desk
        .json(&format!("agent {how} --request {}", text(&need["request"])));
}

fn a_dialog_is_answered_from_afar_or_at_the_screen(lab: &Lab) {
    ask_before_commands(lab);
    let terminal = lab.terminal();
    let window = terminal.open("");
    let touch = |request, file: &str| {
        call(request, (lab.program.shell)(&format!("touch {file}")));
        let asked = need(lab, "approval");
        assert_has(&text(&asked["details"]), &format!("touch {file}"));
        asked
    };

    window.enter("please work");
    answer(
        lab,
        &touch(lab.harness.request_with("please work"), "approved"),
        "approve coder",
    );
    answer(
        lab,
        &touch(lab.harness.request(), "denied"),
        "deny coder --reason 'Not that one.'",
    );
    let request = lab.harness.request();
    assert_eq!(
        request.news().contains("Not that one."),
        lab.program.name != "codex"
    );

    touch(request, "local");
    window.approve(if lab.program.shell_approval.is_empty() {
        lab.program.tool_approval
    } else {
        lab.program.shell_approval
    });
    let request = lab.harness.request();
    lab.await_agent("coder", |agent| agent["waiting"] == false);
    request.say("All is touched.");
    lab.await_agent("coder", |agent| {
        agent["last_said"] == "All is touched." && agent["branch"] == "main"
    });

    let made =
        ["approved", "denied", "local"].map(|file| lab.laptop.dir("work").join(file).exists());
    assert_eq!(made, [true, false, true]);
}

fn a_dialog_shows_and_is_answered_at_the_screen(lab: &Lab) {
    let terminal = lab.terminal();
    let window = terminal.open("");
    window.enter("please work");
    call(
        lab.harness.request_with("please work"),
        (lab.program.shell)("touch local"),
    );
    assert_has(&text(&need(lab, "approval")["title"]), "touch local");

    window.approve(lab.program.shell_approval);
    lab.harness.request().say("All is touched.");
    lab.await_agent("coder", |agent| {
        agent["waiting"] == false && agent["last_said"] == "All is touched."
    });
}

fn a_patch_is_shown_whole(lab: &Lab) {
    let terminal = lab.terminal();
    let window = terminal.open("");
    let outside = tempfile::tempdir_in("/var/tmp").unwrap();
    let file = outside.path().join("new.txt");
    window.enter("please write");
    call(
        lab.harness.request_with("please write"),
        (lab.program.write_file)(file.to_str().unwrap()),
    );

    let asked = need(lab, "approval");
    assert_has(&text(&asked["details"]), "\n    new");
    answer(lab, &asked, "approve coder");
    lab.harness.request().say("Written.");
    assert!(file.exists());
}

fn a_question_is_answered_from_afar(lab: &Lab) {
    let terminal = lab.terminal();
    let window = terminal.open("");
    let options =
        json!([{"label": "Red", "description": "warm"}, {"label": "Blue", "description": "cold"}]);
    let mut question = json!({"question": "Which colour?", "header": "Colour", "options": options});
    let mut tool = "question";
    if lab.program.name == "claude" {
        (tool, question["multiSelect"]) = ("AskUserQuestion", json!(false));
    }

    window.enter("please ask");
    lab.harness
        .request_with("please ask")
        .call(tool, json!({"questions": [question]}));
    answer(lab, &need(lab, "question"), "answer coder Tangerine");
    lab.harness.request_with("Tangerine");
}

fn a_failed_wake_up_shows_and_is_tried_again(lab: &Lab) {
    let terminal = lab.terminal();
    let _window = terminal.open("");
    let id = lab.contact("coder", "Which fruit?");
    lab.fail_requests(|| lab.agent("coder")["waiting"] == true);
    assert_has(&text(&need(lab, "error")["title"]), API_ERROR);

    // The model reads the question, and answers it only on its own screen.
    lab.harness
        .call_termlink(lab.harness.request_with(NOTICE), "inbox", json!({}));
    let request = lab.harness.request_with("Which fruit?");
    lab.await_agent("coder", |agent| agent["waiting"] == false);
    request.say("Tangerine.");
    lab.harness.request_with(&format!("{id} has had no reply"));
}

fn it_takes_a_job_unattended(lab: &Lab) {
    let desk = &lab.team.desk;
    let is_gemini = lab.program.name == "gemini";
    let terminal = lab.terminal();
    let _window = terminal.open("");
    desk.write("colours.txt", "tangerine");
    let id = start(desk, "coder --task 'Name the colour' --attach colours.txt");

    let harness = &lab.harness;
    harness.call_termlink(harness.request_with(NOTICE), "inbox", json!({}));
    harness.call_termlink(
        harness.request_with(&id),
        "job",
        json!({"action": "get", "id": id}),
    );
    harness.call_termlink(
        harness.request_with("Name the colour"),
        "job",
        json!({"action": "accept", "id": id}),
    );
    let mut request = harness.request_with("working");

    if !is_gemini {
        // Copilot asks before it reads outside its project, and no hook can approve that.
        if lab.program.name != "copilot" {
            let mut files = lab.laptop.files().into_iter();
            let file = files.find(|file| file.ends_with("colours.txt")).unwrap();
            call(request, (lab.program.read_file)(file.to_str().unwrap()));
            request = harness.request_with("tangerine");
        }
        harness.call_termlink(
            request,
            "contact",
            json!({"target": "@desk", "message": "On it."}),
        );
        request = harness.request_with("delivered");
    }
    harness.call_termlink(
        request,
        "job_report",
        json!({"id": id, "status": "completed", "summary": "Named."}),
    );
    assert_eq!(wait(desk, &id)["state"], "completed");
}

fn a_worker_opens_it(lab: &Lab) {
    let desk = &lab.team.desk;
    lab.trust_project();
    desk.clone_project("work");
    desk.write("half.txt", "unfinished");
    desk.pipe(
        "handoff save parser --file -",
        "# Parser\n\nFinish the tokenizer.",
    )
    .ok();

    let mut server = lab.laptop.clone();
    server
        .environment
        .push(("TMUX_TMPDIR", server.dir("tmp").display().to_string()));
    let _worker = worker(
        &server,
        &format!("--name builder --harness {}", lab.program.name),
    );
    // In a new folder, these two ask their person once more for trust.
    let place = if ["codex", "pi"].contains(&lab.program.name) {
        "--no-code"
    } else {
        ""
    };
    let started = desk.json(&format!(
        "agent start builder 'Be quick.' --name parser --note parser {place}"
    ));
    assert_eq!(started["agent"], "parser@laptop");

    let dir = text(&lab.agent("parser")["metadata"]["cwd"]);
    assert_eq!(
        std::path::Path::new(&dir).join("half.txt").exists(),
        place.is_empty(),
        "{dir}"
    );
    lab.harness
        .call_termlink(lab.harness.request_with("Unread mail"), "inbox", json!({}));
    let request = lab.harness.request_with("Finish the tokenizer.");
    for part in ["Be quick.", "your_user"] {
        assert_has(&request.news(), part);
    }
}

#[test]
#[ignore = "needs Claude Code, tmux, ntfy, Chromium, Python with playwright, and root for a network namespace"]
fn a_push_leads_to_one_tap_on_a_phone_and_claude_code_goes_on() {
    let lab = lab_of_one_person(&CLAUDE);
    let desk = &lab.team.desk;
    ask_before_commands(&lab);
    let ntfy = Ntfy::start(desk);
    let notifier = desk.spawn(&format!(
        "notify --json --ntfy {} --link https://example.org",
        ntfy.topic
    ));
    notifier.next();
    let console = desk.spawn("console");

    let terminal = lab.terminal();
    let window = terminal.open("");
    window.enter("please work");
    call(
        lab.harness.request_with("please work"),
        (CLAUDE.shell)("touch approved"),
    );

    let push = ntfy.first_push();
    assert_eq!(push["title"], "coder@laptop needs your approval");
    let link = text(&push["click"]);
    let mut phone = desk.program("python3");
    phone.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/scripts/approve.py"
    ));
    Run::of(
        phone.args([
            &console.line(),
            link.split_once('#').unwrap().1,
            "touch approved",
        ]),
        b"",
    )
    .ok();

    lab.harness.request().say("Done.");
    assert!(lab.laptop.dir("work").join("approved").exists());
}

#[test]
#[ignore = "needs Claude Code, and root for a network namespace"]
fn a_headless_claude_code_asks_the_workers_approver() {
    let lab = lab_of_one_person(&CLAUDE);
    let desk = &lab.team.desk;
    ask_before_commands(&lab);
    let _worker = worker(
        &lab.laptop,
        "--name builder --harness claude --approver @desk",
    );
    let id = start(desk, "builder --task work");

    for verb in ["approve", "deny"] {
        call(
            lab.harness.request(),
            (CLAUDE.shell)(&format!("touch {verb}")),
        );
        assert_eq!(
            wait(desk, &id)["approval"]["title"],
            format!("Bash: touch {verb}")
        );
        desk.json(&format!("job {verb} {id}"));
    }
    lab.harness
        .request()
        .say("Status: completed\nSummary: One is made.\nBlockers: none");

    assert_has(&text(&wait(desk, &id)["report"]["details"]), "denied");
    let made = ["approve", "deny"].map(|file| lab.laptop.dir("work").join(file).exists());
    assert_eq!(made, [true, false]);
}

#[test]
#[ignore = "needs Claude Code, tmux, Chromium, Python with playwright, and root for a network namespace"]
fn the_console_starts_claude_code_and_leads_to_its_dialog() {
    let lab = lab_of_one_person(&CLAUDE);
    let desk = &lab.team.desk;
    lab.trust_project();
    ask_before_commands(&lab);
    let mut server = lab.laptop.clone();
    server
        .environment
        .push(("TMUX_TMPDIR", server.dir("tmp").display().to_string()));
    let _worker = worker(&server, "--name builder --harness claude");
    let console = desk.spawn("console");
    let link = console.line();
    let browse = |step: &str| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scripts/steer.py");
        Run::of(desk.program("python3").args([script, &link, step]), b"").ok();
    };

    browse("start");
    lab.harness
        .call_termlink(lab.harness.request_with("Unread mail"), "inbox", json!({}));
    call(
        lab.harness.request_with("Be quick."),
        (CLAUDE.shell)("touch approved"),
    );
    browse("approve");

    lab.harness.request().say("Done.");
    let dir = text(&lab.agent("parser")["metadata"]["cwd"]);
    assert!(std::path::Path::new(&dir).join("approved").exists());
}
