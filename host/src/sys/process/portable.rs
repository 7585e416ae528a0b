//! Processes on systems that have no `/proc`, such as macOS.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};
use termlink_client::api::Anchor;

use super::{Details, Process};

pub(super) fn find(pid: u32) -> Option<Process> {
    let pid = Pid::from_u32(pid);
    describe(load(ProcessesToUpdate::Some(&[pid]), command_line())?.process(pid)?)
}

pub(super) fn all() -> Vec<Process> {
    let Some(system) = load(ProcessesToUpdate::All, command_line()) else {
        return Vec::new();
    };
    system.processes().values().filter_map(describe).collect()
}

pub(super) fn details(pid: u32) -> Details {
    let pid = Pid::from_u32(pid);
    let wanted = command_line()
        .with_cwd(UpdateKind::Always)
        .with_environ(UpdateKind::Always);
    let system = load(ProcessesToUpdate::Some(&[pid]), wanted);
    let Some(entry) = system.as_ref().and_then(|system| system.process(pid)) else {
        return Details::default();
    };

    let pairs = entry
        .environ()
        .iter()
        .filter_map(|pair| pair.to_str()?.split_once('='));
    Details {
        cwd: entry.cwd().map(Into::into),
        environment: pairs
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect(),
        started: Some(UNIX_EPOCH + Duration::from_secs(entry.start_time())),
        last_input: last_input(pid.as_u32()),
    }
}

pub(super) fn group(pid: u32) -> Option<rustix::process::Pid> {
    rustix::process::getpgid(Some(super::pid(pid)?)).ok()
}

/// The library does not know a terminal's foreground group. Only typing into tmux needs it.
pub(super) fn is_foreground(pid: u32) -> bool {
    ask_ps(pid, "stat").is_some_and(|state| state.contains('+') && !state.contains('T'))
}

/// When its terminal was last read from, which is also how `w` knows who is idle.
fn last_input(pid: u32) -> Option<SystemTime> {
    // For a process with no terminal this is `??`, which is no device.
    let terminal = Path::new("/dev").join(ask_ps(pid, "tty")?);
    terminal.metadata().ok()?.accessed().ok()
}

/// One column of what `ps` says about a process.
fn ask_ps(pid: u32, column: &str) -> Option<String> {
    let output = Command::new("ps")
        .args(["-o", &format!("{column}="), "-p", &pid.to_string()])
        .output()
        .ok()?;
    let value = String::from_utf8(output.stdout).ok()?.trim().to_owned();
    (!value.is_empty()).then_some(value)
}

fn command_line() -> ProcessRefreshKind {
    ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always)
}

fn load(which: ProcessesToUpdate<'_>, wanted: ProcessRefreshKind) -> Option<System> {
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(which, true, wanted);
    Some(system)
}

fn describe(entry: &sysinfo::Process) -> Option<Process> {
    if matches!(entry.status(), ProcessStatus::Zombie | ProcessStatus::Dead) {
        return None;
    }

    Some(Process {
        anchor: Anchor {
            pid: entry.pid().as_u32(),
            started: entry.start_time().to_string(),
        },
        parent: entry.parent().map_or(0, Pid::as_u32),
        words: entry
            .cmd()
            .iter()
            .map(|word| word.to_string_lossy().into_owned())
            .collect(),
    })
}
