//! `termlink service`. The tests that start a service have a real systemd.

use std::os::unix::fs::{PermissionsExt, symlink};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{
    Background, Host, Run, Team, Webhook, assert_has, each, eventually, free_port, text,
};

/// A user's service manager, which stops its services and ends when this is dropped.
struct UserManager(Background);

impl UserManager {
    fn start(host: &mut Host) -> Self {
        let runtime_dir = host.dir("run").display().to_string();
        host.environment.push(("XDG_RUNTIME_DIR", runtime_dir));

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
    let manager = UserManager::start(&mut server);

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
    assert!(is_online(&team));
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
    let _manager = UserManager::start(&mut server);
    team.restart();
    run_job(&team);

    let removed = server.json("service remove runner");
    assert!(!std::fs::exists(text(&removed["path"])).unwrap());
    eventually("the worker is offline", || !is_online(&team));
}

#[test]
#[ignore = "needs root, systemd and control groups"]
fn under_systemd_notify_gets_its_target_from_a_variable() {
    let mut team = Team::new();
    let _manager = UserManager::start(&mut team.desk);
    let webhook = Webhook::start();
    let target = ("TERMLINK_WEBHOOK", webhook.url.clone());
    team.desk.environment.push(target);

    team.desk.json("service install push -- notify");
    team.desk.json("send @desk hello --as alice");
    assert_eq!(webhook.accept()["kind"], "mail");
}

#[test]
#[ignore = "needs root, systemd and control groups"]
fn under_systemd_a_hub_serves_once_it_is_installed() {
    let mut desk = Host::new();
    let _manager = UserManager::start(&mut desk);
    let address = format!("127.0.0.1:{}", free_port());
    desk.environment.push(("TERMLINK_LISTEN", address.clone()));
    desk.environment.push(("TERMLINK_DETACH", "1".to_owned()));

    desk.json("service install hub -- hub start --name desk");
    std::net::TcpStream::connect(address).unwrap();
    assert_eq!(states(&desk), json!(["running"]));
}

#[test]
#[ignore = "needs root, systemd and control groups"]
fn under_systemd_a_command_that_does_not_stay_up_is_not_installed() {
    let mut team = Team::new();
    let _manager = UserManager::start(&mut team.desk);

    for (command, status, code) in [
        ("notify --ntfy https://example.org", 2, "invalid"),
        ("worker --name w --allow nobody -- true", 3, "unknown_peer"),
        ("channel subscribe nowhere --follow", 3, "unknown_topic"),
        ("whoami", 2, "invalid"),
    ] {
        let install = format!("service install s -- {command}");
        team.desk.fails(&install, status, code);
        assert_eq!(states(&team.desk), json!([]));
        assert_ne!(systemctl(&team.desk, "is-enabled termlink-s").status, 0);
    }
}

#[test]
#[ignore = "needs root, systemd and control groups"]
fn under_systemd_a_failed_replacement_brings_the_earlier_service_back() {
    let mut team = Team::new();
    let _manager = UserManager::start(&mut team.desk);
    team.desk.json(INSTALL_WORKER);

    let wrong = "service install w -- worker --name w --allow nobody -- true";
    team.desk.fails(wrong, 3, "unknown_peer");
    assert_runs_a_job(&team.desk);
}

#[test]
#[ignore = "needs root, systemd and control groups"]
fn under_systemd_a_service_whose_hub_is_away_is_not_called_started_and_waits() {
    let mut team = Team::new();
    let mut server = team.join("server");
    let _manager = UserManager::start(&mut server);
    team.hub.kill();

    server.fails(&format!("--timeout 2s {INSTALL_WORKER}"), 10, "timed_out");
    team.restart();
    eventually("the worker is online", || {
        team.desk.json("discover")["sessions"] != json!([])
    });
}

#[test]
#[ignore = "needs root, systemd and control groups"]
fn under_systemd_a_tail_counts_as_started_before_it_has_printed_anything() {
    let mut team = Team::new();
    let _manager = UserManager::start(&mut team.desk);

    let install = "service install tail -- channel subscribe agent-chat-arc --follow";
    team.desk.json(install);
    assert_eq!(states(&team.desk), json!(["running"]));
}

#[test]
#[ignore = "needs root, systemd and control groups"]
fn under_systemd_a_service_outlives_an_upgrade_that_moves_a_link() {
    for dir in ["bin", r#"it's "100%" \ $odd [bin]"#] {
        let mut team = Team::new();
        let _manager = UserManager::start(&mut team.desk);
        let mut desk = team.desk.clone();
        let link = desk.dir(dir).join("termlink");
        let old_version = desk.dir("1.0").join("termlink");
        // A program cannot run while a child of another test still has it open for writing.
        Run::of(desk.program("cp").arg(&desk.binary).arg(&old_version), b"").ok();
        symlink(&old_version, &link).unwrap();
        desk.binary = link.clone();
        desk.json(INSTALL_WORKER);

        std::fs::remove_file(&old_version).unwrap();
        std::fs::remove_file(&link).unwrap();
        symlink(&team.desk.binary, &link).unwrap();
        systemctl(&desk, "restart termlink-w").ok();
        assert_runs_a_job(&team.desk);
    }
}

#[test]
#[ignore = "needs root, systemd and control groups"]
fn under_systemd_a_worker_is_not_stopped_when_a_job_is_killed_for_memory() {
    let mut team = Team::new();
    let _manager = UserManager::start(&mut team.desk);
    team.desk.json(INSTALL_WORKER);

    let policy = systemctl(&team.desk, "show --value -p OOMPolicy termlink-w").ok();
    assert_eq!(policy.trim(), "continue");
}

#[test]
fn a_service_keeps_the_variables_that_its_command_reads_and_no_others() {
    let general = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CLAUDE_CONFIG_DIR"];
    let others = [
        "TERMLINK_SLACK",
        "PGPASSWORD",
        "ANTHROPIC_API_KEY",
        "OPENAI_API_KEY",
        "CLAUDE_CODE_SESSION_ID",
        "SSH_AUTH_SOCK",
        "DEPLOY_KEY",
    ];
    let all = [&general[..], &others].concat();

    for (arguments, own) in [
        ("-- notify", "TERMLINK_SLACK"),
        ("-- hub start", "PGPASSWORD"),
        (
            "-- worker --name w --allow @desk --harness claude",
            "ANTHROPIC_API_KEY",
        ),
        ("--env DEPLOY_KEY -- gateway start", "DEPLOY_KEY"),
    ] {
        let mut host = Host::new();
        host.environment = all.iter().map(|&name| (name, "x".to_owned())).collect();
        let unit = std::fs::read_to_string(write_unit(&mut host, arguments)).unwrap();

        let mut kept = all.clone();
        kept.retain(|name| unit.contains(&format!("{name}=x")));
        assert_eq!(kept, [&general[..], &[own]].concat());
    }
}

#[test]
fn only_its_owner_can_read_a_file_with_a_services_secret() {
    let mut host = Host::new();
    let secret = "https://example.org/hunter2";
    host.environment.push(("TERMLINK_NTFY", secret.to_owned()));
    let unit = write_unit(&mut host, "-- notify");

    assert_eq!(unit.metadata().unwrap().permissions().mode() & 0o077, 0);
    let content = std::fs::read_to_string(unit).unwrap();
    let mut with_secret = content.lines().filter(|line| line.contains(secret));
    assert!(with_secret.next().unwrap().starts_with("Environment="));
    assert_eq!(with_secret.next(), None, "`ps` shows a command to everyone");
}

#[test]
fn a_command_that_could_not_run_is_refused_before_anything_is_written() {
    let host = Host::new();
    let refusal = host.fails("service install runner -- worker --nmae x", 2, "invalid");
    assert_has(&refusal, "--nmae");
    host.fails("service install hub -- hub start --detach", 2, "invalid");
    assert_eq!(host.json("service list")["services"], json!([]));
}

/// Installs the service `s` where no manager answers, and returns the unit that is left.
fn write_unit(host: &mut Host, arguments: &str) -> std::path::PathBuf {
    let no_programs = host.dir("empty").display().to_string();
    host.environment.push(("PATH", no_programs));
    host.fails(&format!("service install s {arguments}"), 1, "other");
    text(&host.json("service list")["services"][0]["path"]).into()
}

fn states(host: &Host) -> serde_json::Value {
    each(&host.json("service list")["services"], "state")
}

#[track_caller]
fn assert_runs_a_job(desk: &Host) {
    let done = desk.json("job start w -m work --allow-offline --wait --timeout 60");
    assert_eq!(done["job"]["state"], "completed");
}

const INSTALL_WORKER: &str = "service install w -- worker --name w --allow @desk -- \
                              printf 'Status: completed\\nSummary: done\\n'";
