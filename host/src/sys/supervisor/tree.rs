//! Finding and signalling all the processes that come from one program.

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use termlink_client::api::Anchor;

use crate::sys::process::{self, Process};

/// Kills a program that has no supervisor any more, if its first process still runs.
pub(crate) fn kill_tree(program: &Anchor) {
    if let Some(group) = process::pid(program.pid)
        && process::is_alive(program)
    {
        Tree::new(group, None).signal(Signal::KILL);
    }
}

/// A program's process group, and all that descends from that group or from its supervisor.
pub(super) struct Tree {
    group: Pid,
    supervisor: Option<Process>,
    /// The members at the last look. One that has since lost its parent is known only from here.
    members: Vec<Process>,
}

impl Tree {
    pub(super) fn new(group: Pid, supervisor: Option<Process>) -> Self {
        Self {
            group,
            supervisor,
            members: Vec::new(),
        }
    }

    pub(super) fn is_empty(&mut self) -> bool {
        self.refresh();
        self.members.is_empty()
    }

    /// Sends a signal to each member once. It is no error if one has ended meanwhile.
    pub(super) fn signal(&mut self, signal: Signal) {
        self.refresh();

        // The group gets it even where a sandbox hides the list of processes.
        let _ = kill_process_group(self.group, signal);
        for member in &self.members {
            if let Some(pid) = process::pid(member.anchor.pid)
                && !self.is_in_group(member)
            {
                let _ = kill_process(pid, signal);
            }
        }
    }

    fn refresh(&mut self) {
        let (mut members, mut others): (Vec<_>, Vec<_>) = Process::all()
            .into_iter()
            .partition(|process| self.is_root(process));

        let mut next = 0;
        while let Some(parent) = members.get(next) {
            let children: Vec<_> = others
                .extract_if(.., |other| other.is_child_of(parent))
                .collect();
            members.extend(children);
            next += 1;
        }
        self.members = members;
    }

    /// Whether a process is a member whatever else is.
    fn is_root(&self, process: &Process) -> bool {
        let was_member = self.members.iter().any(|old| old.anchor == process.anchor);
        let is_supervised = self
            .supervisor
            .as_ref()
            .is_some_and(|supervisor| process.is_child_of(supervisor));
        was_member || is_supervised || self.is_in_group(process)
    }

    fn is_in_group(&self, process: &Process) -> bool {
        process.group() == Some(self.group)
    }
}
