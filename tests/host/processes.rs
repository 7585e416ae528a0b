//! The processes of a job's program end with the job, and with its worker.

#![cfg(target_os = "linux")]

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::jobs::{start, wait};
use crate::support::{Background, Host, Team, assert_has, eventually};

/// Starts a process in a session of its own that has no parent, and ignores SIGTERM.
/// The script goes on once the process has written its id to the file `daemon`.
const START_DAEMON: &str = r#"
    (setsid sh -c 'trap "" TERM; echo $$ > daemon; exec sleep 120' &)
    until [ -s daemon ]; do sleep 0.02; done"#;
const REPORT: &str = "echo Status: completed; echo Summary: done";

/// Starts a worker whose program is `script`, and a job for it.
fn start_job(host: &Host, script: &str) -> (Background, String) {
    host.write("program", script);
    let worker = host.spawn("worker --json --name w --allow @desk -- sh program");
    assert_eq!(worker.next()["ok"], true, "{}", worker.stderr());
    (worker, start(host, "w --task run --as @desk"))
}

/// A process whose id a program has written to a file.
struct Written(i32);

impl Written {
    fn wait_for(host: &Host, file: &str) -> Self {
        let path = host.dir("work").join(file);
        let read = || fs::read_to_string(&path).ok()?.trim().parse().ok();
        eventually("the process has started", || read().is_some());
        Self(read().unwrap())
    }

    fn runs(&self) -> bool {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0));
        stat.is_ok_and(|stat| !stat.contains(") Z"))
    }

    #[track_caller]
    fn wait_until_ended(&self) {
        eventually("the process has ended", || !self.runs());
    }
}

#[test]
fn a_cancel_ends_a_process_that_left_the_session() {
    let team = Team::new();
    let (_worker, id) = start_job(&team.desk, &format!("{START_DAEMON}; sleep 120"));
    let daemon = Written::wait_for(&team.desk, "daemon");
    assert!(daemon.runs());

    team.desk.json(&format!("job cancel {id} --as @desk"));
    daemon.wait_until_ended();
}

#[test]
fn nothing_of_a_program_runs_once_its_report_is_in() {
    let team = Team::new();
    let (_worker, id) = start_job(&team.desk, &format!("{START_DAEMON}; {REPORT}"));

    assert_eq!(wait(&team.desk, &id)["state"], "completed");
    assert!(!Written::wait_for(&team.desk, "daemon").runs());
}

#[test]
fn a_killed_worker_leaves_nothing_behind_even_if_it_never_returns() {
    let team = Team::new();
    let script = format!("{START_DAEMON}; echo $$ > leader; sleep 120");
    let (mut worker, _) = start_job(&team.desk, &script);
    let leader = Written::wait_for(&team.desk, "leader");

    worker.kill();
    leader.wait_until_ended();
    Written::wait_for(&team.desk, "daemon").wait_until_ended();
}

#[test]
fn a_worker_killed_after_the_leader_has_exited_leaves_nothing_behind() {
    let team = Team::new();
    let script = format!("{START_DAEMON}; echo $$ > leader; until [ -e go ]; do sleep 0.02; done");
    let (mut worker, _) = start_job(&team.desk, &script);
    let leader = Written::wait_for(&team.desk, "leader");

    // A stopped worker cannot clean up between the leader's end and its own.
    worker.signal(Signal::STOP);
    team.desk.write("go", "");
    leader.wait_until_ended();
    worker.kill();

    Written::wait_for(&team.desk, "daemon").wait_until_ended();
}

#[test]
fn a_worker_killed_as_its_program_starts_leaves_nothing_behind() {
    let team = Team::new();
    let script = "echo $$ > leader; read worker < worker; kill -9 $worker; exec sleep 120";
    team.desk.write("program", script);
    let mut worker = team
        .desk
        .spawn("worker --json --name w --allow @desk -- sh program");
    worker.next();
    team.desk
        .write("worker", format!("{}\n", worker.child.id()));

    start(&team.desk, "w --task run --as @desk");
    assert_eq!(worker.status(), -1);
    Written::wait_for(&team.desk, "leader").wait_until_ended();
}

#[test]
fn a_killed_supervisor_fails_the_job_and_the_worker_ends_the_program() {
    let team = Team::new();
    // The job's ledger names the program once the worker knows of it.
    let script = r#"
        setsid sleep 120 & echo $! > child
        until grep -rq '"pid"' "$TERMLINK_HOME" --include "$TERMLINK_JOB.json"; do sleep 0.02; done
        echo $PPID > supervisor
        wait"#;
    let (_worker, id) = start_job(&team.desk, script);

    let supervisor = Written::wait_for(&team.desk, "supervisor");
    kill_process(Pid::from_raw(supervisor.0).unwrap(), Signal::KILL).unwrap();

    let job = wait(&team.desk, &id);
    assert_eq!(job["state"], "failed");
    assert_has(&job.to_string(), "its supervisor was killed");
    Written::wait_for(&team.desk, "child").wait_until_ended();
}

#[test]
fn a_worker_runs_programs_after_its_binary_was_replaced() {
    let mut team = Team::new();
    let installed = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let binary = installed.path().join("termlink");
    fs::hard_link(&team.desk.binary, &binary).unwrap();

    let original = std::mem::replace(&mut team.desk.binary, binary.clone());
    let (_worker, first) = start_job(&team.desk, REPORT);
    wait(&team.desk, &first);
    team.desk.binary = original;
    fs::remove_file(binary).unwrap();

    let second = start(&team.desk, "w --task again --as @desk");
    assert_eq!(wait(&team.desk, &second)["state"], "completed");
}
