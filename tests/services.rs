//! `termlink service`, under a real systemd.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{Background, Host, Run, Team, assert_has, each, eventually, text};

/// A user's service manager, which stops its services and ends when this is dropped.
struct UserManager(Background);

impl UserManager {
    fn start(host: &Host) -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scripts/user_manager.sh");
        let mut command = host.program("unshare");
        let scratch = host.dir(&format!("manager-{}", rand::random::<u32>()));
        command.args(["--mount", "sh", script]).current_dir(scratch);

        let mut process = Background::of(&mut command);
        eventually("systemd answers", || {
            assert!(
                process.child.try_wait().unwrap().is_none(),
                "{}",
                process.stderr()
            );
            systemctl(host, "is-active default.target").status == 0
        });
        Self(process)
    }
}

impl Drop for UserManager {
    fn drop(&mut self) {
        drop(self.0.child.stdin.take());
        let _ = self.0.child.wait();
    }
}

fn systemctl(host: &Host, line: &str) -> Run {
    Run::of(
        host.program("systemctl")
            .arg("--user")
            .args(line.split(' ')),
        b"",
    )
}

#[test]
#[ignore = "needs root, systemd and control groups"]
fn under_systemd_a_worker_comes_back_after_a_crash_and_after_a_reboot() {
    let mut team = Team::new();
    let mut server = team.join("server");
    let runtime_dir = server.dir("run").display().to_string();
    server.environment.push(("XDG_RUNTIME_DIR", runtime_dir));
    let manager = UserManager::start(&server);

    // Nothing in the command may be expanded on its way through the unit file.
    let script = r#"'printf "Status: completed\nSummary: %s\n" "$0"' '100% $HOME \ "it"'"#;
    server.json(&format!(
        "service install runner -- worker --name runner --allow @desk -- sh -c {script}"
    ));
    let run_job = |team: &Team| {
        let done = team
            .desk
            .json("job start runner -m work --allow-offline --wait");
        assert_eq!(done["job"]["report"]["summary"], r#"100% $HOME \ "it""#);
    };
    let is_online = |team: &Team| team.desk.json("discover")["sessions"] != json!([]);
    eventually("the worker is online", || is_online(&team));
    run_job(&team);
    let listed = server.json("service list");
    assert_eq!(each(&listed["services"], "state"), json!(["running"]));

    let pid = systemctl(&server, "show --value -p MainPID termlink-runner").ok();
    kill_process(
        Pid::from_raw(pid.trim().parse().unwrap()).unwrap(),
        Signal::KILL,
    )
    .unwrap();
    run_job(&team);

    drop(manager);
    team.hub.kill();
    let _manager = UserManager::start(&server);
    team.restart();
    run_job(&team);

    let removed = server.json("service remove runner");
    assert!(!std::fs::exists(text(&removed["path"])).unwrap());
    eventually("the worker is offline", || !is_online(&team));
}

#[test]
fn a_command_that_could_not_run_is_refused_before_anything_is_written() {
    let host = Host::new();
    let refusal = host.fails("service install runner -- worker --nmae x", 2, "invalid");
    assert_has(&refusal, "--nmae");
    host.fails("service install hub -- hub start --detach", 2, "invalid");
    assert_eq!(host.json("service list")["services"], json!([]));
}
