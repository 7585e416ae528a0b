//! The real image and compose file, with a hub and two agents in containers of their own.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Host, Run, assert_has, each, eventually, free_port, text};

struct Project {
    name: String,
    profile: &'static str,
    /// Where the hubs are published.
    ports: [u16; 2],
}

impl Project {
    /// Makes a compose project. The first call also builds the image.
    fn new(profile: &'static str) -> Self {
        static BUILT: std::sync::Once = std::sync::Once::new();
        let project = Self {
            name: format!("termlink-{profile}-{}", std::process::id()),
            profile,
            ports: [free_port(), free_port()],
        };

        BUILT.call_once(|| drop(project.compose("build hub").ok()));
        project
    }

    fn address(&self, hub: usize) -> String {
        format!("127.0.0.1:{}", self.ports[hub])
    }

    fn compose(&self, line: &str) -> Run {
        let version = Command::new("docker").args(["compose", "version"]).output();
        let has_plugin = version.unwrap().status.success();
        let mut command = Command::new(if has_plugin {
            "docker"
        } else {
            "docker-compose"
        });
        if has_plugin {
            command.arg("compose");
        }

        command
            .args(["--project-name", &self.name, "--profile", self.profile])
            .args(shlex::split(line).unwrap())
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .env("TERMLINK_PUBLISH", self.address(0))
            .env("POSTGRES_PASSWORD", &self.name)
            .env("TERMLINK_IMAGE", "termlink-test");
        for hub in 0..2 {
            command.env(format!("TERMLINK_PUBLISH_{}", hub + 1), self.address(hub));
            command.env(format!("TERMLINK_ADVERTISE_{}", hub + 1), self.address(hub));
        }

        Run::of(&mut command, b"")
    }

    fn container(&self, service: &str) -> String {
        self.compose(&format!("ps -q {service}"))
            .ok()
            .trim()
            .to_owned()
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        self.compose("down --volumes --timeout 1");
    }
}

fn docker(line: &str) -> Run {
    Run::of(
        Command::new("docker").args(shlex::split(line).unwrap()),
        b"",
    )
}

fn termlink(container: &str, line: &str) -> Run {
    docker(&format!("exec {container} termlink --json {line}"))
}

#[test]
#[ignore = "needs Docker, and base images: pulled, or named by BUILD_IMAGE and RUNTIME_IMAGE"]
fn containers_talk_through_a_cut_and_a_restart() {
    let project = Project::new("demo");
    assert_eq!(
        docker("run --rm termlink-test find /data /invite -mindepth 1").ok(),
        "",
        "nothing is baked in"
    );

    docker("run --rm termlink-test test -s /etc/ssl/certs/ca-certificates.crt").ok();

    project.compose("up --detach").ok();
    let [hub, desk, laptop] = ["hub", "desk", "laptop"].map(|service| project.container(service));
    let health = docker(&format!(
        "inspect --format {{{{.State.Health.Status}}}} {hub}"
    ));
    assert_eq!(health.ok().trim(), "healthy");
    assert_ne!(docker(&format!("exec {hub} id -u")).ok().trim(), "0");

    let printed = || docker(&format!("logs {desk}")).ok();
    eventually("the demo's contact arrives", || {
        printed().contains("the parser is yours")
    });

    let online = || {
        each(
            &termlink(&hub, "discover").json()["sessions"],
            "display_name",
        )
    };
    eventually("both are online", || {
        online() == json!(["framework-agent", "planner"])
    });

    let contact = |body: &str| {
        termlink(
            &laptop,
            &format!("agent contact framework-agent -m {body} --as planner --queue --timeout 5"),
        )
        .json()
    };
    let topic = text(&contact("one")["topic"]);
    let network = format!("{}_default", project.name);
    docker(&format!("network disconnect {network} {laptop}")).ok();
    assert!(contact("two")["queued"].is_object());
    assert!(contact("three")["queued"].is_object());
    eventually("the hub misses the laptop", || {
        online() == json!(["framework-agent"])
    });

    docker(&format!("network connect {network} {laptop}")).ok();
    eventually("its session sends the outbox", || {
        printed().contains("│ three")
    });

    docker(&format!("kill {hub}")).ok();
    assert!(contact("four")["queued"].is_object());

    docker(&format!("start {hub}")).ok();
    eventually("the last one arrives", || printed().contains("│ four"));

    let stored = termlink(&desk, &format!("channel subscribe {topic}")).ok();
    let stored: Value = stored
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .collect();
    assert_eq!(
        each(&stored, "payload"),
        json!([
            "[T-1429] the parser is yours",
            "one",
            "two",
            "three",
            "four"
        ])
    );
    assert_eq!(printed().matches('│').count(), 5, "each was printed once");

    termlink(&desk, &format!("channel info {topic} --verify")).json();

    let outside = Host::new();
    let invite = text(&termlink(&hub, "hub invite").json()["invite"]);
    outside.json(&format!("join {invite} --url {}", project.address(0)));
    assert_has(&outside.run("discover --all").ok(), "planner@laptop");
}

#[test]
#[ignore = "needs Docker, and images: pulled, or named by BUILD_IMAGE, RUNTIME_IMAGE and POSTGRES_IMAGE"]
fn the_cluster_profile_outlives_one_of_its_hubs() {
    let project = Project::new("cluster");
    project.compose("up --detach hub1 hub2").ok();
    let hubs = ["hub1", "hub2"].map(|service| project.container(service));

    let outside = Host::new();
    eventually("both serve", || {
        hubs.iter()
            .all(|hub| termlink(hub, "hub status").status == 0)
    });

    outside.json(&format!(
        "join {}",
        text(&termlink(&hubs[0], "hub invite").json()["invite"])
    ));
    outside.json("channel post agent-chat-arc --payload before");
    docker(&format!("kill {}", hubs[0])).ok();
    outside.json("channel post agent-chat-arc --payload after");
    let messages = outside.stream("channel subscribe agent-chat-arc");
    assert_eq!(each(&messages, "payload"), json!(["before", "after"]));
}
