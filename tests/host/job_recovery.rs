//! Jobs when something is repeated, paused, stopped or restarted.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::jobs::{DONE, outcome, running, script, start, wait, worker};
use crate::support::{Host, Team, assert_has, each, eventually};

/// A shell command that runs until the file `go` exists.
const UNTIL_GO: &str = "echo $$ > pid; until [ -e go ]; do sleep 0.05; done";

#[test]
fn a_second_cancel_changes_nothing() {
    let team = Team::new();
    team.desk.id("bob");
    let id = start(&team.desk, "bob --task x --allow-offline");

    let first = team.desk.json(&format!("job cancel {id}"));
    assert_eq!(team.desk.json(&format!("job cancel {id}")), first);
    assert_eq!(steps(&team.desk, &id), json!(["job.brief", "job.cancel"]));
    team.desk
        .fails(&format!("job cancel {id} --as bob"), 5, "forbidden");
}

#[test]
fn a_report_by_hand_on_a_canceled_task_does_not_complete_the_next() {
    let team = Team::new();
    let laptop = team.join_owned("laptop");
    laptop.id("bob");
    let id = start(&team.desk, "bob --task A --allow-offline");
    laptop.json(&format!("job accept {id} --as bob"));
    team.desk.json(&format!("job cancel {id}"));
    team.desk.json(&format!("job send {id} -m B"));

    let report = format!("job report {id} --status completed --as bob --summary");
    let stderr = laptop.fails(&format!("{report} did-A"), 7, "conflict");
    assert_has(&stderr, "has a new task");
    assert_eq!(state(&team.desk, &id), "working");

    laptop.json(&format!("job get {id} --as bob"));
    laptop.json(&format!("{report} did-B"));
    assert_eq!(wait(&team.desk, &id)["report"]["summary"], "did-B");
}

#[test]
fn a_paused_hub_fails_no_job() {
    let team = Team::new();
    let bob = team.desk.register("bob");
    let leased = start(&team.desk, "bob --task leased --lease 5s");
    team.desk.json(&format!("job accept {leased} --as bob"));
    let offered = start(&team.desk, "bob --task offered --accept-within 5s");
    drop(bob);

    team.hub.signal(Signal::STOP);
    let paused = Instant::now();
    eventually("both limits have passed", || {
        paused.elapsed() > Duration::from_secs(6)
    });
    team.hub.signal(Signal::CONT);

    // On PostgreSQL, a hub that was paused may first have to connect to its database again.
    eventually("the hub takes posts", || {
        team.desk
            .run("channel post awake -m yes --ensure-topic")
            .status
            == 0
    });

    // The hub has looked at its jobs since the pause once a later one has lapsed.
    let_a_job_lapse(&team.desk, "bob");
    assert_eq!(state(&team.desk, &offered), "submitted");
    assert_eq!(state(&team.desk, &leased), "working");

    assert_has(&outcome(&team.desk, &offered), "no one accepted");
    assert_has(&outcome(&team.desk, &leased), "was gone");
}

#[test]
fn waiting_for_a_busy_worker_fails_no_job_while_it_is_online() {
    let team = Team::new();
    team.desk.id("absent");
    let flags = format!("--allow @desk --max-jobs 1 -- sh -c '{UNTIL_GO}; {DONE} ran'");
    let server = team.join("server");
    let _worker = worker(&server, &format!("--name w {flags}"));
    let doomed_server = team.join("doomed");
    let doomed = worker(&doomed_server, &format!("--name d {flags}"));

    let [waiting, abandoned] = [("w", &server), ("d", &doomed_server)].map(|(name, host)| {
        start(&team.desk, &format!("{name} --task first"));
        drop(running(host));
        start(
            &team.desk,
            &format!("{name} --task next --accept-within 3s"),
        )
    });
    let later = start(
        &team.desk,
        "absent --task x --allow-offline --accept-within 4s",
    );
    assert_has(&outcome(&team.desk, &later), "no one accepted");
    assert_eq!(state(&team.desk, &abandoned), "submitted");

    doomed.signal(Signal::TERM);
    server.write("go", "");
    assert_has(&outcome(&team.desk, &waiting), "completed");
    assert_has(&outcome(&team.desk, &abandoned), "no one accepted");
}

#[test]
fn a_job_is_offered_again_when_its_worker_is_stopped_or_restarted() {
    let team = Team::new();
    let server = team.join("server");
    let flags = format!(
        "--name w --allow @desk --resume false -- sh -c '{UNTIL_GO}; {DONE} $(grep -c -e one -e two)'"
    );
    let mut first = worker(&server, &flags);
    let id = start(&team.desk, "w --task one --reoffer");
    drop(running(&server));
    team.desk.json(&format!("job send {id} -m two"));

    first.signal(Signal::TERM);
    assert_eq!(first.status(), 0);
    assert_eq!(state(&team.desk, &id), "submitted");

    let mut second = worker(&server, &flags);
    drop(running(&server));
    second.kill();

    let _third = worker(&server, &flags);
    drop(running(&server));
    server.write("go", "");
    let job = wait(&team.desk, &id);
    assert_eq!(job["state"], "completed", "{job}");
    assert_eq!(job["report"]["summary"], "2", "both inputs ran");
}

#[test]
fn the_requester_is_told_of_a_follow_up_that_did_not_run() {
    let team = Team::new();
    let server = team.join("server");
    let flags =
        format!("--name w --allow @desk --resume '{DONE} $(grep -c again)' -- sh -c '{UNTIL_GO}'");

    for signal in [Signal::TERM, Signal::KILL] {
        let mut first = worker(&server, &flags);
        let id = start(&team.desk, "w --task x");
        drop(running(&server));
        team.desk.json(&format!("job send {id} -m again"));

        first.signal(signal);
        first.status();
        let _second = worker(&server, &flags);
        let ended = outcome(&team.desk, &id);
        assert!(ended.starts_with("failed"), "{ended}");
        assert_has(&ended, "have not been run: 1");

        team.desk.json(&format!("job send {id} -m again"));
        assert_eq!(wait(&team.desk, &id)["report"]["summary"], "2");
    }
}

#[test]
fn a_backlog_is_worked_off_and_a_tag_reaches_a_worker_that_comes_later() {
    let team = Team::new();
    let server = team.join_owned("server");
    let ids: Vec<_> = (0..20)
        .map(|number| {
            start(
                &team.desk,
                &format!("tag:t --task {number} --allow-offline"),
            )
        })
        .collect();

    let flags = format!("--name w --tag t --allow @desk -- sh -c 'echo >> runs; {DONE} ran'");
    let _worker = worker(&server, &flags);
    for id in &ids {
        assert_has(&outcome(&team.desk, id), "completed");
    }
    let runs = std::fs::read(server.dir("work").join("runs")).unwrap();
    assert_eq!(runs.len(), ids.len());
}

fn let_a_job_lapse(requester: &Host, absent_agent: &str) {
    let flags = "--task lapse --allow-offline --accept-within 1s";
    let id = start(requester, &format!("{absent_agent} {flags}"));
    assert_has(&outcome(requester, &id), "no one accepted");
}

fn state(host: &Host, id: &str) -> Value {
    host.json(&format!("job get {id}"))["job"]["state"].clone()
}

fn steps(host: &Host, id: &str) -> Value {
    each(&host.json(&format!("job get {id}"))["turns"], "msg_type")
}

/// A program with a harness's hooks. It keeps what its first hook says in the file `told`.
const FIRST_HOOK: &str = r#"echo '{"hook_event_name": "SessionStart", "session_id": "s"}' |
    TERMLINK_TIMEOUT=60 termlink hook claude > telling; mv telling told"#;

#[test]
fn a_worker_stays_one_if_its_harness_reconnects_first() {
    let mut team = Team::new();
    let laptop = team.join_owned("laptop");
    script(&laptop, "agent", &format!("{FIRST_HOOK}\n{UNTIL_GO}"));
    let sleeper = worker(&laptop, "--name w -- ./agent");
    start(&team.desk, "w --task x");
    drop(running(&laptop));

    sleeper.signal(Signal::STOP);
    team.restart();
    let kinds = || each(&team.desk.json("discover")["sessions"], "kind");
    eventually("the harness is back", || kinds() != json!([]));
    // The hub stores the profile just after the session.
    eventually("it has checked in", || {
        team.desk.json("discover")["sessions"][0]["activity"] == "idle"
    });

    assert_eq!(kinds(), json!(["worker"]));
    sleeper.signal(Signal::CONT);
}

#[test]
fn a_workers_harness_is_not_told_of_the_follow_up_that_it_will_get() {
    let team = Team::new();
    let desk = &team.desk;
    script(
        desk,
        "agent",
        &format!("{UNTIL_GO}\n{FIRST_HOOK}\n{DONE} ran"),
    );
    let _worker = worker(
        desk,
        &format!("--name w --resume '{DONE} again' -- ./agent"),
    );
    let id = start(desk, "w --task x");
    drop(running(desk));

    desk.json(&format!("job send {id} more"));
    desk.write("go", "");
    assert_eq!(wait(desk, &id)["report"]["summary"], "again");

    let told = std::fs::read_to_string(desk.dir("work").join("told")).unwrap();
    assert_has(&told, "w@desk");
    assert!(!told.contains("Unread"), "{told}");
}
