//! Starting jobs and workers, and waiting for their outcomes.

use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, test_kill_process};
use serde_json::Value;

use super::{Background, Host, eventually, text};

pub(crate) fn start(host: &Host, rest: &str) -> String {
    text(&host.json(&format!("job start {rest}"))["job"]["id"])
}

pub(crate) fn wait(host: &Host, id: &str) -> Value {
    host.json(&format!("job wait {id} --timeout 60"))["job"].clone()
}

pub(crate) const DONE: &str = "echo Status: completed; echo Summary:";

pub(crate) fn worker(host: &Host, flags: &str) -> Background {
    let path = format!("{}:{}", host.dir("work/bin").display(), host.path());
    let worker = Background::of(
        host.command(&format!("worker --json {flags}"))
            .env("PATH", path),
    );
    assert_eq!(worker.next()["ok"], true, "{}", worker.stderr());
    worker
}

pub(crate) fn script(host: &Host, name: &str, content: &str) {
    std::fs::set_permissions(
        host.write(name, format!("#!/bin/sh\n{content}\n")),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
}

/// Waits for a job, and returns its state and all that its report says.
pub(crate) fn outcome(host: &Host, id: &str) -> String {
    let job = wait(host, id);
    format!("{} {}", text(&job["state"]), job["report"])
}

/// Waits for a command to write a process's id to `pid`, and returns a test of whether that process
/// still runs.
pub(crate) fn running(host: &Host) -> impl Fn() -> bool + use<> {
    let path = host.dir("work").join("pid");
    let read = || std::fs::read_to_string(&path).ok()?.trim().parse().ok();
    eventually("the command runs", || read().is_some());

    let id: i32 = read().unwrap();
    std::fs::remove_file(&path).unwrap();
    let zombie = move || {
        std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| stat.contains(") Z"))
    };
    move || test_kill_process(Pid::from_raw(id).unwrap()).is_ok() && !zombie()
}
