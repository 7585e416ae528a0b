//! Machines as network namespaces on a bridge of their own, which this machine's network never sees.

use std::os::fd::AsFd;
use std::process::Command;

use rustix::process::{Pid, Signal, getpid, kill_process};
use rustix::thread::move_into_link_name_space;

use super::Run;

/// A private network. The calling thread is on it as 10.0.0.1, with all that it starts.
pub(crate) struct Network {
    name: String,
    machines: Vec<u8>,
}

impl Network {
    /// Moves the calling thread, with all that it starts, to where there is only loopback.
    pub(crate) fn loopback_only() -> Self {
        let name = format!("termlink-{:08x}", rand::random::<u32>());
        ip(&format!("netns add {name}"));

        let space = std::fs::File::open(format!("/run/netns/{name}")).unwrap();
        move_into_link_name_space(space.as_fd(), None).unwrap();
        ip("link set dev lo up");
        Self {
            name,
            machines: Vec::new(),
        }
    }

    pub(crate) fn enter(machines: &[u8]) -> Self {
        let mut network = Self::loopback_only();
        network.machines = machines.to_vec();
        let name = &network.name;

        ip("link add name lan type bridge");
        ip("address add 10.0.0.1/24 dev lan");
        ip("link set dev lan up");

        for machine in machines {
            let space = format!("{name}-{machine}");
            ip(&format!("netns add {space}"));
            ip(&format!(
                "link add name port{machine} type veth peer name eth netns {space}"
            ));
            ip(&format!("link set dev port{machine} master lan up"));
            for line in [
                "link set dev lo up",
                &format!("address add 10.0.0.{machine}/24 dev eth"),
                "link set dev eth up",
            ] {
                ip(&format!("-n {space} {line}"));
            }
        }
        network
    }

    /// The command prefix that runs a program on a machine.
    pub(crate) fn on(&self, machine: u8) -> Vec<String> {
        ["ip", "netns", "exec", &format!("{}-{machine}", self.name)]
            .map(String::from)
            .into()
    }

    /// Cuts a machine off the network silently, as a pulled cable does.
    pub(crate) fn unplug(&self, machine: u8) {
        ip(&format!("link set dev port{machine} nomaster"));
    }

    /// With `cut`, all that machine `from` sends to machine `to` vanishes.
    pub(crate) fn sever(&self, from: u8, to: u8, cut: bool) {
        let action = if cut { "add" } else { "delete" };
        let space = format!("{}-{from}", self.name);
        ip(&format!("-n {space} route {action} blackhole 10.0.0.{to}"));
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        let spaces = self
            .machines
            .iter()
            .map(|machine| format!("{}-{machine}", self.name));
        for space in spaces.chain([self.name.clone()]) {
            end_processes(&space);
            let _ = Command::new("ip")
                .args(["netns", "delete", &space])
                .output();
        }
    }
}

/// Kills what the test has started in a namespace, such as a harness's background server.
fn end_processes(space: &str) {
    let listed = Command::new("ip")
        .args(["netns", "pids", space])
        .output()
        .unwrap();
    let ids = String::from_utf8_lossy(&listed.stdout).into_owned();

    for pid in ids.lines().filter_map(|id| Pid::from_raw(id.parse().ok()?)) {
        if pid != getpid() {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}

fn ip(line: &str) {
    Run::of(Command::new("ip").args(line.split(' ')), b"").ok();
}
