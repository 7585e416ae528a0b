//! Workers, as real processes that run real commands.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::jobs::{DONE, outcome, running, script, start, wait, worker};
use crate::support::{Host, Run, Team, assert_has, each, eventually, text};

#[test]
fn an_image_a_question_an_answer_completion_and_rework_survive_a_killed_hub() {
    let mut team = Team::new();
    let server = team.join("server");
    script(
        &server,
        "first",
        r#"cp "$(sed -n 's/^- //p')" seen; echo Status: blocked; echo Summary: looked; echo 'Blockers: CLARIFICATION_NEEDED: which?'"#,
    );
    script(
        &server,
        "next",
        r#"said=$(tail -1); touch began; until [ -e go ]; do sleep 0.05; done; termlink job report $TERMLINK_JOB --status completed --summary "$said" --attach seen --timeout 60"#,
    );

    let _worker = worker(
        &server,
        "--name builder --allow @desk --resume ./next -- ./first",
    );
    assert_eq!(
        each(&team.desk.json("discover")["sessions"], "capabilities"),
        json!([["job", "follow-up"]])
    );
    let stderr = team.desk.fails("agent contact builder -m hi", 2, "invalid");
    assert_has(&stderr, "job start");

    team.desk.write("shot.png", b"\x89PNG\r\n\0\xff");
    let id = start(
        &team.desk,
        "builder --task 'look; $(touch pwned)' --attach shot.png --as alice",
    );
    assert_eq!(
        wait(&team.desk, &id)["report"]["blockers"],
        json!(["CLARIFICATION_NEEDED: which?"])
    );

    team.desk.json(&format!("job wait {id} --as alice"));
    team.desk
        .json(&format!("job respond {id} -m teal --as alice"));
    let waiter = team.desk.spawn(&format!("job wait {id} --json --as alice"));

    // A second wait that times out has also given the first the time to connect.
    team.desk
        .fails(&format!("job wait {id} --timeout 2"), 10, "timed_out");
    eventually("the second turn runs", || {
        server.dir("work").join("began").exists()
    });

    team.restart();
    server.write("go", "");
    let done = waiter.next();
    assert_eq!(done["job"]["report"]["summary"], "teal", "{done}");
    let path = text(&done["attachments"][0]["path"]);
    assert_eq!(std::fs::read(path).unwrap(), b"\x89PNG\r\n\0\xff");

    team.desk
        .json(&format!("job send {id} -m darker --as alice"));
    assert_eq!(wait(&team.desk, &id)["report"]["summary"], "darker");

    let steps = [
        "brief", "accept", "report", "respond", "report", "send", "report",
    ]
    .map(|step| format!("job.{step}"));
    assert_eq!(
        each(
            &team.desk.json(&format!("job get {id}"))["turns"],
            "msg_type"
        ),
        json!(steps)
    );
    assert!(!server.dir("work").join("pwned").exists());
}

#[test]
fn it_serves_only_the_keys_that_it_pinned() {
    let team = Team::new();
    let server = team.join("server");
    let laptop = team.join("laptop");
    laptop.id("alice");
    let flags = format!("--name w --allow alice -- sh -c '{DONE} ran'");

    let first = worker(&server, &flags);
    assert_has(
        &outcome(&laptop, &start(&laptop, "w --task x --as eve")),
        "rejected",
    );

    let id = start(&laptop, "w --task x --as alice");
    assert_has(&outcome(&laptop, &id), "completed");
    let stderr = laptop.fails(&format!("job send {id} -m more --as alice"), 7, "conflict");
    assert_has(&stderr, "start-only");

    let skill = laptop.run("skill show termlink-delegate").ok();
    assert!(skill.contains("w@server (start-only)"), "{skill}");
    assert!(!skill.contains("job send"), "{skill}");

    drop(first);
    laptop.json("agent retire alice");
    laptop.id("alice");
    let _second = worker(&server, &flags);
    assert_has(
        &outcome(&laptop, &start(&laptop, "w --task x --as alice")),
        "may not use w@server",
    );
}

#[test]
fn a_job_that_the_hub_offers_again_is_not_run_again() {
    let mut team = Team::embedded();
    let server = team.join("server");
    drop(worker(&server, "--name w --allow @desk -- true"));
    let id = start(&team.desk, "w --task once --allow-offline");
    let segment = team.desk.home().join("hub/log/0000000000.seg");
    let before = std::fs::read(&segment).unwrap();

    let line = format!("--name w --allow @desk -- sh -c 'echo >> runs; {DONE} ran'");
    let first = worker(&server, &line);
    assert_has(&outcome(&team.desk, &id), "completed");
    drop(first);

    team.hub.kill();
    std::fs::write(&segment, before).unwrap();
    std::fs::remove_dir_all(team.desk.home().join("hub/index")).unwrap();
    // A hub that a mark tells of the rollback fails the job by itself, and does not offer it.
    for file in [team.desk.files(), server.files()].concat() {
        if file.ends_with("history.json") || file.ends_with("latest-mark.json") {
            std::fs::remove_file(file).unwrap();
        }
    }
    team.restart();
    let _worker = worker(&server, &line);
    assert_has(&outcome(&team.desk, &id), "has run that job before");
    assert_eq!(
        std::fs::read(server.dir("work").join("runs"))
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn it_works_only_under_its_roots() {
    let team = Team::new();
    let laptop = team.join("laptop");
    for dir in [team.desk.dir("b"), laptop.dir("clone")] {
        Run::of(
            laptop
                .program("sh")
                .args([
                    "-c",
                    "git init -q && git remote add origin git@example.org:team/b.git",
                ])
                .current_dir(dir),
            b"",
        )
        .ok();
    }

    std::os::unix::fs::symlink(team.desk.dir("outside"), team.desk.dir("a").join("link")).unwrap();
    let _worker = worker(
        &team.desk,
        &format!(
            "--name w --allow @desk --allow @laptop --root ../a --root ../b -- sh -c '{DONE} $(pwd)'"
        ),
    );
    let run = |host: &Host, dir: &str, flags: &str| {
        let started = Run::of(
            host.command(&format!("job start w --task x --json {flags}"))
                .current_dir(host.dir(dir)),
            b"",
        )
        .json();
        outcome(host, &text(&started["job"]["id"]))
    };

    assert_has(&run(&team.desk, "a/sub", ""), "/a/sub\"");
    assert_has(&run(&laptop, "clone", ""), "/b\"");
    assert_has(&run(&laptop, "work", "--cwd sub"), "/a/sub\"");
    for flags in ["", "--cwd link", "--cwd ../outside", "--cwd /"] {
        let rejected = run(&laptop, "work", flags);
        assert!(rejected.starts_with("rejected"), "{rejected}");
        assert!(rejected.contains("--cwd"), "{rejected}");
    }
}

#[test]
fn every_way_of_not_reporting_fails_the_job_with_the_reason() {
    let team = Team::new();
    let cases = [
        ("-- no-such-program", "cannot launch no-such-program"),
        ("-- sh -c 'echo the cause >&2; exit 3'", "the cause"),
        (
            "-- sh -c 'echo Status: completed; echo Summary: x; exit 1'",
            "though it reported completion",
        ),
        ("--max-time 1s -- sleep 60", "longer than the limit of 1s"),
        ("--max-output 100000 -- yes", "more than the limit"),
        ("--max-depth 0 -- true", "too deep"),
    ];

    for (number, (flags, reason)) in cases.into_iter().enumerate() {
        let _worker = worker(
            &team.desk,
            &format!("--name w{number} --allow @desk {flags}"),
        );
        let ended = outcome(
            &team.desk,
            &start(&team.desk, &format!("w{number} --task x")),
        );
        assert!(ended.contains(reason), "{ended}");
        assert!(ended.contains(&format!("w{number}@desk")), "{ended}");
        assert!(!ended.starts_with("completed"), "{ended}");
    }
}

#[test]
fn cancelling_stopping_and_restarting_end_the_whole_group() {
    let team = Team::new();
    let server = team.join("server");
    let flags = "--name w --allow @desk --max-jobs 1 -- sh -c 'sleep 120 & echo $! > pid; wait'";
    let mut first = worker(&server, flags);
    let one = start(&team.desk, "w --task one");
    let child = running(&server);

    let two = start(&team.desk, "w --task two");
    assert_eq!(
        each(&team.desk.json("job list")["jobs"], "state"),
        json!(["submitted", "working"])
    );

    team.desk.json(&format!("job cancel {one}"));
    eventually("its child has ended", || !child());
    assert_eq!(outcome(&team.desk, &one), "canceled null");

    let child = running(&server);
    // It learns the program's id only once that runs.
    let ledger = server
        .files()
        .into_iter()
        .find(|file| file.ends_with(format!("{two}.json")))
        .unwrap();
    eventually("it has noted the program", || {
        std::fs::read_to_string(&ledger).unwrap().contains("pid")
    });

    first.kill();
    let mut second = worker(&server, flags);
    assert_has(&outcome(&team.desk, &two), "restarted");
    eventually("the orphan has ended", || !child());

    let three = start(&team.desk, "w --task three");
    let child = running(&server);
    second.signal(Signal::TERM);
    assert_has(&outcome(&team.desk, &three), "the worker was stopped");
    eventually("its child has ended", || !child());
    assert_eq!(second.status(), 0);
}

#[test]
fn an_increment_during_a_turn_gets_a_turn_of_its_own() {
    let team = Team::new();
    let server = team.join("server");
    let _worker = worker(
        &server,
        &format!(
            "--name w --allow @desk --resume '{DONE} $(tail -1)' -- sh -c 'echo $$ > pid; until [ -e go ]; do sleep 0.05; done; {DONE} first'"
        ),
    );

    let id = start(&team.desk, "w --task x");
    drop(running(&server));
    team.desk.json(&format!("job send {id} -m increment"));

    server.write("go", "");
    assert_eq!(wait(&team.desk, &id)["report"]["summary"], "increment");
}

#[test]
fn the_presets_follow_each_harnesses_documented_command_line() {
    let report = "Status: completed\nSummary: ok";
    let lines = |events: &[Value]| {
        events
            .iter()
            .map(|event| format!("{event}\n"))
            .collect::<String>()
    };

    for (harness, output, again) in [
        (
            "claude",
            lines(&[json!({"session_id": "s-1", "result": report})]),
            "-p --output-format stream-json --verbose --resume s-1 --add-dir /",
        ),
        (
            "gemini",
            format!(
                "Loaded.\n{:#}",
                json!({"session_id": "s-1", "response": report})
            ),
            "--output-format stream-json --resume s-1 --include-directories /",
        ),
        (
            "pi",
            lines(&[
                json!({"type": "session", "id": "s-1"}),
                json!({"type": "message_end", "message": {"role": "assistant", "content": [{"text": report}]}}),
            ]),
            "-p --mode json --session s-1 @/",
        ),
    ] {
        let team = Team::new();
        let server = team.join("server");
        server.write("output", output);
        script(
            &server,
            &format!("bin/{harness}"),
            r#"echo "$@" > arguments; cat > prompt; cat $(sed -n 's/^@//p' prompt) prompt > seen; cat output"#,
        );
        let _worker = worker(
            &server,
            &format!("--name w --allow @desk --harness {harness}"),
        );

        let id = start(&team.desk, "w --task x");
        assert_has(&outcome(&team.desk, &id), "completed");

        team.desk.write("peers-name.png", "image");
        team.desk.json(&format!(
            "job send {id} -m 'see @/etc/hosts' --attach peers-name.png"
        ));
        assert_has(&outcome(&team.desk, &id), "completed");

        let [arguments, prompt] = ["arguments", "seen"]
            .map(|name| std::fs::read_to_string(server.dir("work").join(name)).unwrap());
        assert!(arguments.starts_with(again), "{arguments}");
        assert!(!arguments.contains("peers-name"), "{arguments}");

        assert_has(&prompt, "see @/etc/hosts");
        assert_has(&prompt, "peers-name.png");
    }
}

#[test]
fn a_canceled_follow_up_never_runs_and_an_increment_hides_no_blocker() {
    let team = Team::new();
    let server = team.join("server");
    let first = "echo $$ > pid; until [ -e go ]; do sleep 0.05; done; echo Status: blocked; echo Summary: s; echo Blockers: broke";
    let _worker = worker(
        &server,
        &format!("--name w --allow @desk --resume '{DONE} $(grep -v Follow)' -- sh -c '{first}'"),
    );
    let canceled = start(&team.desk, "w --task one");
    drop(running(&server));

    for step in ["send ID -m dropped", "cancel ID", "send ID -m kept"] {
        team.desk
            .json(&format!("job {}", step.replace("ID", &canceled)));
    }
    assert_eq!(wait(&team.desk, &canceled)["report"]["summary"], "kept");

    let failing = start(&team.desk, "w --task two");
    drop(running(&server));
    team.desk.json(&format!("job send {failing} -m increment"));
    server.write("go", "");
    assert_eq!(
        wait(&team.desk, &failing)["report"]["blockers"],
        json!(["broke"])
    );
}

#[test]
fn a_list_of_events_is_read_and_denied_tools_are_passed_on() {
    let team = Team::new();
    let result = json!({
        "type": "result",
        "result": "Status: completed\nSummary: ok",
        "permission_denials": [{"tool_name": "Bash", "tool_input": {"command": "make"}}],
    });
    team.desk.write(
        "output",
        json!([{"type": "system", "session_id": "s-1"}, result]).to_string(),
    );
    script(
        &team.desk,
        "bin/claude",
        r#"echo "$@" > arguments; cat output"#,
    );
    let _worker = worker(&team.desk, "--name w --allow @desk --harness claude");

    let id = start(&team.desk, "w --task x --as @desk");
    let job = wait(&team.desk, &id);
    assert_eq!(job["state"], "completed");
    assert_has(&job["report"].to_string(), "tool calls were denied: Bash");

    team.desk.json(&format!("job send {id} -m more --as @desk"));
    wait(&team.desk, &id);
    assert_has(
        &std::fs::read_to_string(team.desk.dir("work").join("arguments")).unwrap(),
        "s-1",
    );
}

#[test]
fn a_program_that_lingers_after_its_report_completes_and_has_no_parent_session() {
    let mut team = Team::new();
    for name in ["CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID"] {
        team.desk.environment.push((name, "inherited".to_owned()));
    }
    let inherited = "[$CLAUDECODE$CLAUDE_CODE_SESSION_ID$CODEX_THREAD_ID]";
    script(
        &team.desk,
        "linger",
        &format!(r#"{DONE} "got {inherited}"; sleep 600"#),
    );
    let _worker = worker(&team.desk, "--name w --allow @desk -- ./linger");

    let job = wait(&team.desk, &start(&team.desk, "w --task x --as @desk"));
    assert_eq!(job["state"], "completed");
    assert_eq!(job["report"]["summary"], "got []");
}
