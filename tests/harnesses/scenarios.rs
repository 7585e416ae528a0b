//! What must hold in every harness.

use serde_json::{Value, json};

use super::lab::{API_ERROR, Lab, NOTICE, call};
use super::programs::PIXEL;
use crate::support::{Background, assert_has, each, eventually, text};

pub(super) fn after_setup_it_comes_online_and_a_headless_run_answers(lab: &Lab) {
    lab.trust_project();
    let checks = lab.laptop.json("doctor")["checks"].clone();
    assert!(
        each(&checks, "status")
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it == "ok"),
        "{checks}"
    );

    let id = lab.contact("coder", "what is the codeword?");
    let mut run = start_headless(lab, &[]);
    let request = lab.harness.request_with(NOTICE);
    assert_has(&request.input(), "reach this session as coder@laptop");
    let request = lab.read_and_reply(request, "coder", &id);

    // The report tool is approved too: the error here is the hub's, and not a denial.
    let report = json!({"id": "0123456789ab", "status": "completed", "summary": "Done."});
    lab.harness.call_termlink(request, "job_report", report);
    lab.harness.request_with("there is no job").say("Replied.");

    assert_eq!(run.status(), 0, "{}", run.stderr());
    lab.await_agent("coder", |agent| agent["state"] == "offline");
}

pub(super) fn mail_reaches_the_model_at_every_moment(lab: &Lab) {
    lab.turn_tool_search_on();
    lab.laptop.id("coder");
    let at_start = lab.contact("coder", "sent before the start");
    let terminal = lab.terminal();
    let window = terminal.launch("");
    let request = window.first_request();
    let screen = window.screen();
    assert!(!screen.contains("Policy file warning"), "{screen}");
    assert_has(&request.input(), NOTICE);
    lab.read_and_reply(request, "coder", &at_start)
        .say("Replied.");
    lab.await_idle("coder");

    window.enter("please work");
    let request = lab.harness.request_with("please work");
    lab.await_agent("coder", |agent| agent["activity"] == "busy");
    let between_tools = lab.contact("coder", "sent between tools");
    lab.harness.call_termlink(request, "discover", json!({}));
    let request = lab.read_and_reply(lab.harness.request_with(NOTICE), "coder", &between_tools);

    let at_end = lab.contact("coder", "sent as the turn ends");
    request.say("I am done.");
    lab.read_and_reply(lab.harness.request_with(NOTICE), "coder", &at_end)
        .say("Now I am done.");
    lab.await_idle("coder");

    assert_eq!(lab.agent("coder")["wakeable"], true);
    lab.assert_wakes("coder", "sent while it is idle");
    lab.assert_wakes("coder", "sent while it is idle again");

    let screen = window.screen().to_lowercase();
    assert!(
        !screen.contains("problem") && !screen.contains("hook error"),
        "{screen}"
    );
}

pub(super) fn waking_outlasts_esc_and_an_api_error(lab: &Lab) {
    let terminal = lab.terminal();
    let window = terminal.open("");
    window.enter("please work");
    lab.harness.request_with("please work").say("Done.");
    lab.await_idle("coder");

    // In turns that mail has started, so that the waiter of the turn before is used up.
    lab.contact("coder", "the first");
    lab.harness
        .call_termlink(lab.harness.request_with(NOTICE), "inbox", json!({}));
    let unanswered = lab.harness.request_with("the first");
    lab.await_agent("coder", |agent| agent["activity"] == "busy");
    window.press(lab.program.interrupt);
    lab.await_idle("coder");
    drop(unanswered);

    lab.contact("coder", "sent after Esc");
    lab.harness
        .call_termlink(lab.harness.request_with(NOTICE), "inbox", json!({}));
    lab.fail_requests(|| lab.agent("coder")["activity"] == "idle");
    lab.assert_wakes("coder", "sent after an API error");
}

pub(super) fn after_a_new_conversation_a_woken_turn_shows(lab: &Lab) {
    let terminal = lab.terminal();
    let window = terminal.open("");
    window.enter("please work");
    lab.harness
        .request_with("please work")
        .say("The first answer.");
    window.await_text("The first answer.", &[]);

    window.enter(lab.program.new_session);
    window.await_text("", lab.program.first_run);
    eventually("the conversation is gone", || {
        !window.screen().contains("The first answer.")
    });
    lab.assert_wakes("coder", "sent after a new start");
    window.await_text("Replied.", &[]);
}

pub(super) fn a_background_shell_does_not_keep_it_busy(lab: &Lab) {
    let terminal = lab.terminal();
    let window = terminal.open("");
    window.enter("please serve");
    let shell = json!({"command": "sleep 300", "run_in_background": true});
    lab.harness.request_with("please serve").call("Bash", shell);

    let _unanswered = lab.harness.request();
    window.press(lab.program.interrupt);
    lab.await_idle("coder");
    lab.assert_wakes("coder", "sent while a shell runs");
}

pub(super) fn a_draft_is_never_typed_over(lab: &Lab) {
    let terminal = lab.terminal();
    let window = terminal.open("");
    lab.await_agent("coder", |agent| agent["wakeable"] == true);
    window.press(&["draft"]);
    lab.await_agent("coder", |agent| agent["wakeable"] == false);

    let sent = lab.team.desk.json("agent contact coder -m hello");
    assert_eq!(sent["waits_for_prompt"], true);
    window.press(&["C-u"]);
    assert!(!lab.harness.request_with(NOTICE).input().contains("draft["));
}

pub(super) fn sessions_in_one_directory_stay_apart(lab: &Lab) {
    lab.approve_by_hand();
    let terminal = lab.terminal();
    let mut windows = Vec::new();
    for (name, prefix) in [
        ("coder", ""),
        ("coder-2", ""),
        ("named", "TERMLINK_AGENT_ID=named"),
    ] {
        windows.push((name, terminal.open(prefix)));
        lab.await_agent(name, |agent| agent["state"] == "online");
    }

    // Not in the order of starting, so that no window is known by being the newest.
    for (name, window) in [&windows[1], &windows[0], &windows[2]] {
        window.enter("who are you");
        let request = lab.harness.request_with("who are you");
        assert_has(
            &request.input(),
            &format!("reach this session as {name}@laptop"),
        );

        window.run_shell(request, "termlink whoami | tee whoami.txt");
        lab.harness
            .request_with(&format!("{name}@laptop"))
            .say(&format!("I am {name}."));
        lab.await_idle(name);
    }

    let id = lab.contact("coder-2", "for the second only");
    let request = lab.harness.request_with(NOTICE);
    assert_has(&request.input(), "I am coder-2.");
    lab.read_and_reply(request, "coder-2", &id).say("Replied.");

    windows[0].1.enter("/quit");
    lab.await_agent("coder", |agent| agent["state"] == "offline");
    assert_eq!(lab.agent("coder-2")["state"], "online");
    lab.assert_wakes("named", "for the third only");
}

pub(super) fn outside_tmux_discover_tells_whether_it_can_be_woken(lab: &Lab) {
    let terminal = lab.terminal();
    let window = terminal.open("env -u TMUX -u TMUX_PANE");
    let assert_waits_for_prompt = |body: &str| {
        eventually("senders are warned", || {
            let sent = lab.team.desk.run(&format!(
                "agent contact coder -m '{body}' --client-msg-id '{body}'"
            ));
            sent.stderr.contains("next prompt")
        });
        assert_eq!(lab.agent("coder")["wakeable"], false);
    };

    // Codex tells nothing of a session before its first prompt, and two have no way to be woken.
    let needs_tmux = ["gemini", "copilot"].contains(&lab.program.name);
    let needs_prompt = needs_tmux || lab.program.name == "codex";
    if needs_prompt {
        lab.await_agent("coder", |agent| agent["state"] == "online");
        assert_waits_for_prompt("before any prompt");
    }
    window.enter("please work");
    let request = lab.harness.request_with("please work");
    assert_eq!(request.input().contains(NOTICE), needs_prompt);
    lab.harness.call_termlink(request, "inbox", json!({}));
    lab.harness.request().say("Done.");
    lab.await_idle("coder");

    if needs_tmux {
        assert_waits_for_prompt("after a prompt");
    } else {
        lab.await_agent("coder", |agent| agent["wakeable"] == true);
        lab.assert_wakes("coder", "sent outside tmux");
    }
}

pub(super) fn a_subagent_takes_no_notice(lab: &Lab) {
    lab.approve_by_hand();
    let terminal = lab.terminal();
    let window = terminal.open("");
    let file = lab
        .laptop
        .write("fruit.txt", "a quince")
        .display()
        .to_string();
    window.enter("please delegate");
    call(
        lab.harness.request_with("please delegate"),
        lab.program.subagent.unwrap()("look at the fruit"),
    );

    // Where a subagent runs in the background, the main agent's request waits meanwhile.
    let mut main = None;
    let mut subagent = lab.harness.request();
    if subagent.input().contains("please delegate") {
        main = Some(std::mem::replace(&mut subagent, lab.harness.request()));
    }
    let id = lab.contact("coder", "for the main agent");
    call(subagent, (lab.program.read_file)(&file));

    let mut request = lab.harness.request();
    if request.input().contains("please delegate") {
        main = Some(std::mem::replace(&mut request, lab.harness.request()));
    }
    assert_has(&request.news(), "a quince");
    assert_eq!(lab.status(&id)["state"], "stored");
    if let Some(main) = main {
        lab.harness.call_termlink(main, "discover", json!({}));
    } else {
        // A subagent may be asked again for its result.
        while !request.input().contains("please delegate") {
            assert!(
                !request.input().contains("Unread mail"),
                "{}",
                request.input()
            );
            request.say("It is a quince.");
            request = lab.harness.request();
        }
        return assert_has(&request.news(), NOTICE);
    }

    assert!(
        !request.input().contains("Unread mail"),
        "{}",
        request.input()
    );
    assert_has(&lab.harness.request_with(NOTICE).input(), "please delegate");
}

pub(super) fn a_worker_asks_a_question_and_takes_a_follow_up(lab: &Lab) {
    let desk = &lab.team.desk;
    lab.trust_project();
    lab.laptop.write("secret.txt", "not for the peer");
    let harness = lab.program.name;
    let worker = lab.laptop.spawn(&format!(
        "worker --name builder --allow @desk --harness {harness} --json"
    ));
    worker.next();

    desk.write(
        "shot.png",
        data_encoding::BASE64.decode(PIXEL.as_bytes()).unwrap(),
    );
    let task = "Mail me@example.org about @secret.txt";
    let id = text(
        &desk.json(&format!(
            "job start builder --task '{task}' --attach shot.png"
        ))["job"]["id"],
    );
    let wait = || desk.json(&format!("job wait {id} --timeout 60"))["job"].clone();

    let mut request = lab.harness.request_with(task);
    assert!(!request.input().contains("not for the peer"));
    if ["claude", "gemini"].contains(&harness) {
        // These cannot be given an image, and must be able to read it without a dialog.
        let shot = lab
            .laptop
            .files()
            .into_iter()
            .find(|file| file.ends_with("shot.png"))
            .unwrap();
        call(request, (lab.program.read_file)(shot.to_str().unwrap()));
        request = lab.harness.request();
    }
    assert_has(&request.input(), "image/png");
    request.say("Status: blocked\nSummary: Two designs fit.\nBlockers:\n- CLARIFICATION_NEEDED: which colour?");
    assert_eq!(wait()["state"], "input-required");
    let logs = desk.run(&format!("job logs {id}")).ok();
    assert!(
        logs.lines().any(|line| line == "Summary: Two designs fit."),
        "{logs}"
    );

    desk.json(&format!("job respond {id} -m 'Use teal'"));
    let request = lab.harness.request_with("Use teal");
    assert_has(&request.input(), "Two designs fit");
    request.say("**Status:** completed\n**Summary:** It is teal.\n**Blockers:** none");
    assert_eq!(
        wait()["report"],
        json!({"status": "completed", "summary": "It is teal.", "blockers": []})
    );

    desk.json(&format!("job send {id} -m 'Now make it darker'"));
    let request = lab.harness.request_with("Now make it darker");
    assert_has(&request.input(), "It is teal.");
    if ["claude", "codex"].contains(&harness) {
        request.report_as_data(json!({"status": "completed", "summary": "It is darker.", "blockers": [], "details": ""}));
    } else {
        request.say("Status: completed\nSummary: It is darker.\nBlockers: none");
    }
    assert_eq!(wait()["report"]["summary"], "It is darker.");
    // The scripted model counts one token in and one out for each request.
    // Claude Code asks once more after each report that comes as text.
    let requests = match harness {
        "claude" => 6,
        "gemini" => 4,
        _ => 3,
    };
    assert_eq!(wait()["usage"]["output_tokens"], requests, "{}", wait());

    desk.json(&format!("job send {id} -m 'Once more'"));
    lab.fail_requests(|| desk.json(&format!("job get {id}"))["job"]["state"] == "failed");
    assert_has(
        &desk.json(&format!("job get {id}"))["job"]["report"].to_string(),
        API_ERROR,
    );
}

pub(super) fn an_edit_within_anothers_claim_is_told(lab: &Lab) {
    lab.team.desk.clone_project("work");
    lab.team.desk.json("claim take new.txt --as alice");
    let terminal = lab.terminal();
    let window = terminal.open("");
    let file = lab.laptop.dir("work").join("new.txt");

    window.enter("please write");
    let write = (lab.program.write_file)(file.to_str().unwrap());
    call(lab.harness.request_with("please write"), write);
    window.approve(lab.program.write_approval);

    let request = lab.harness.request_with("alice@desk has claimed new.txt");
    assert!(file.exists());
    lab.harness.call_termlink(
        request,
        "claim",
        json!({"action": "take", "paths": ["other.txt"]}),
    );
    lab.harness.request_with("expires").say("Done.");
}

pub(super) fn a_wormhole_moves_the_session(lab: &Lab) {
    lab.approve_by_hand();
    let terminal = lab.terminal();
    // In a second window, since a shared server has the first one's pane in its environment.
    let _bystander = terminal.open("TERMLINK_AGENT_ID=bystander");
    let origin = terminal.open("");
    lab.laptop.write("note.md", "## Focus\nthe quince parser");
    origin.enter("please jump");
    let jump = format!(
        "termlink wormhole jump --handoff note.md --harness {}",
        lab.program.name
    );
    origin.run_shell(lab.harness.request_with("please jump"), &jump);

    let mut requests = [lab.harness.request(), lab.harness.request()];
    requests.sort_by_key(|request| request.input().contains("please jump"));
    let [new, old] = requests;
    assert_has(&old.news(), "the conversation goes on");
    old.say("I have jumped.");
    assert_has(&new.input(), "bootstrap.md and follow it");

    // The files are outside the project, and must be readable without a dialog.
    let file = |name: &str| {
        let mut files = lab.laptop.files().into_iter();
        files
            .find(|file| file.ends_with(name))
            .unwrap()
            .display()
            .to_string()
    };
    call(new, (lab.program.read_file)(&file("bootstrap.md")));
    call(
        lab.harness.request_with("You continue a conversation"),
        (lab.program.read_file)(&file("note.md")),
    );
    let request = lab.harness.request_with("the quince parser");
    origin.await_text("I have jumped.", &[]);
    // A dialog that comes up late may not have kept the instruction from being typed.
    let screen = terminal.window("%3").screen();
    assert!(!screen.contains("Do you trust"), "{screen}");
    origin.press(&["an unsent thought", "C-j", "and its end", "Left", "Up"]);
    terminal
        .window("%3")
        .run_shell(request, "termlink wormhole done");

    let mut request = lab.harness.request();
    while request.input().contains("please jump") {
        assert_has(&request.news(), "[PONG worm]");
        assert!(!request.news().contains("unsent") && !request.news().contains("its en"));
        request.say("Goodbye.");
        request = lab.harness.request();
    }
    assert_has(&request.news(), "the old agent has quit");
    assert_has(&request.news(), "draft.txt");
    request.say("I have arrived.");
    origin.await_text("it has quit", &[]);
    lab.await_idle("coder");

    let id = lab.contact("coder", "for the new agent");
    let request = lab.harness.request_with(NOTICE);
    assert_has(&request.input(), "I have arrived.");
    lab.read_and_reply(request, "coder", &id).say("Replied.");
    assert_eq!(lab.agent("coder-2"), Value::Null);
}

pub(super) fn the_released_hooks_do_not_hang_a_headless_run(lab: &Lab) {
    lab.laptop.write(
        ".claude/settings.json",
        include_str!("../data/setup-0.1/.claude/settings.json"),
    );

    let mut run = start_headless(lab, &[]);
    lab.harness
        .request_with("reach this session as")
        .say("Done.");
    assert_eq!(run.status(), 0, "{}", run.stderr());
}

pub(super) fn notices_outlast_the_working_directory(lab: &Lab) {
    let terminal = lab.terminal();
    let window = terminal.open("");
    window.enter("please work");
    let request = lab.harness.request_with("please work");

    std::fs::remove_dir_all(lab.laptop.dir("work")).unwrap();
    let id = lab.contact("coder", "sent after the deletion");
    lab.harness.call_termlink(request, "discover", json!({}));
    lab.read_and_reply(lab.harness.request_with(NOTICE), "coder", &id);
}

pub(super) fn a_filtered_environment_still_works(lab: &Lab) {
    lab.trust_project();
    let id = lab.contact("coder", "sent to a CI run");

    let mut run = start_headless(lab, &[("GITHUB_SHA", "0123abc")]);
    lab.read_and_reply(lab.harness.request_with(NOTICE), "coder", &id)
        .say("Replied.");
    assert_eq!(run.status(), 0, "{}", run.stderr());
}

pub(super) fn start_headless(lab: &Lab, environment: &[(&str, &str)]) -> Background {
    let mut run = Background::of(lab.headless().envs(environment.iter().copied()));
    run.type_line("please work");
    drop(run.child.stdin.take());
    run
}
