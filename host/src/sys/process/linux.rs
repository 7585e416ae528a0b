//! Processes on Linux, from `/proc`.

use std::time::{Duration, UNIX_EPOCH};

use rustix::process::Pid;
use termlink_client::api::Anchor;

use super::{Details, Process};

pub(super) fn find(pid: u32) -> Option<Process> {
    describe(&open(pid)?)
}

pub(super) fn all() -> Vec<Process> {
    let Ok(entries) = procfs::process::all_processes() else {
        return Vec::new();
    };
    entries
        .flatten()
        .filter_map(|entry| describe(&entry))
        .collect()
}

pub(super) fn details(pid: u32) -> Details {
    let Some(entry) = open(pid) else {
        return Details::default();
    };

    let variables = entry.environ().unwrap_or_default().into_iter();
    let environment = variables
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect();
    let stdin = std::fs::metadata(format!("/proc/{pid}/fd/0"));

    Details {
        cwd: entry.cwd().ok(),
        environment,
        started: since_epoch(&entry).map(|elapsed| UNIX_EPOCH + elapsed),
        last_input: stdin.and_then(|terminal| terminal.accessed()).ok(),
    }
}

/// A kernel thread is in group 0, which `rustix::process::getpgid` cannot return.
pub(super) fn group(pid: u32) -> Option<Pid> {
    let group = open(pid)?.stat().ok()?.pgrp;
    super::pid(group.try_into().ok()?)
}

pub(super) fn is_foreground(pid: u32) -> bool {
    let stat = open(pid).and_then(|entry| entry.stat().ok());
    stat.is_some_and(|stat| stat.pgrp == stat.tpgid && stat.state != 'T')
}

fn open(pid: u32) -> Option<procfs::process::Process> {
    procfs::process::Process::new(pid.try_into().ok()?).ok()
}

fn describe(entry: &procfs::process::Process) -> Option<Process> {
    let stat = entry.stat().ok()?;
    let has_ended = matches!(stat.state, 'Z' | 'X');
    if has_ended {
        return None;
    }

    Some(Process {
        anchor: Anchor {
            pid: stat.pid.try_into().ok()?,
            started: stat.starttime.to_string(),
        },
        parent: stat.ppid.try_into().ok()?,
        words: entry.cmdline().unwrap_or_default(),
    })
}

/// When a process started. The boot time is in whole seconds, so this may be a second early.
fn since_epoch(entry: &procfs::process::Process) -> Option<Duration> {
    let boot = Duration::from_secs(procfs::boot_time_secs().ok()?);
    let ticks = entry.stat().ok()?.starttime;
    Some(boot + Duration::from_millis(ticks * 1000 / procfs::ticks_per_second()))
}
