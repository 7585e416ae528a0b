//! What an operator's tools see.

use serde_json::Value;

use crate::support::{Team, assert_has};

#[test]
fn health_is_open_and_metrics_need_their_token() {
    let mut team = Team::new();
    let ca = team.ca();

    let bearer = ["Authorization: Bearer sesame"];
    assert_eq!(
        ["/healthz", "/readyz", "/metrics"].map(|route| team.get(route, &ca, &bearer).0),
        [200, 200, 403]
    );

    team.desk.write("token", "sesame\r\n");
    team.restart_with("--metrics-token-file token");
    for wrong in [&[][..], &["Authorization: Bearer sesam"]] {
        assert_eq!(team.get("/metrics", &ca, wrong).0, 403);
    }

    let tail = team
        .desk
        .spawn("channel subscribe agent-chat-arc --follow --json");
    team.desk
        .pipe(
            "channel post agent-chat-arc --lines --client-msg-id one",
            "a\nb\nc\n",
        )
        .ok();
    team.desk
        .fails("channel post nowhere --payload x", 3, "unknown_topic");
    tail.next();

    let (_, metrics) = team.get("/metrics", &ca, &bearer);
    let value = |name: &str| -> f64 {
        let line = metrics
            .lines()
            .find_map(|line| line.strip_prefix(&format!("termlink_{name} ")));
        line.unwrap_or_else(|| panic!("{name} is not in {metrics}"))
            .parse()
            .unwrap()
    };

    let exact = [
        "posts_total",
        "messages_total",
        r#"refusals_total{code="unknown_topic"}"#,
        "commit_seconds_count",
        "tail_lag_messages_count",
        "ready",
    ];
    assert_eq!(exact.map(value), [1.0, 3.0, 1.0, 1.0, 1.0, 1.0]);
    assert!(value("connections") >= 1.0);
    assert!(value("disk_bytes") > 1000.0);
}

#[test]
fn a_json_log_holds_no_body_and_no_secret() {
    let mut team = Team::new();
    team.restart_with("--log-format json --log-level trace");
    let invite = team.invite();

    team.join("laptop").fails(
        "channel post nowhere --payload private-words",
        3,
        "unknown_topic",
    );
    team.desk
        .json("channel post agent-chat-arc --payload private-words");

    let log = team.hub.stderr();
    assert!(
        log.lines()
            .all(|line| serde_json::from_str::<Value>(line).unwrap()["level"].is_string())
    );

    for event in ["the hub is serving", "@laptop joined", "unknown_topic"] {
        assert_has(&log, event);
    }
    assert!(!log.contains("private-words"), "{log}");
    assert!(!log.contains(&invite), "{log}");
}

#[test]
fn a_log_line_names_its_connection_and_its_request() {
    let mut team = Team::new();
    team.restart_with("--log-format json --log-level debug");
    let laptop = team.join("laptop");
    laptop.fails("channel post nowhere --payload x", 3, "unknown_topic");

    let log = team.hub.stderr();
    let spans_of = |event: &str| {
        let line = log.lines().find(|line| line.contains(event)).unwrap();
        serde_json::from_str::<Value>(line).unwrap()["spans"].clone()
    };

    let refusal = spans_of("unknown_topic");
    assert_eq!(refusal[0]["name"], "connection");
    assert_eq!(refusal[0]["member"], "@laptop");
    assert_has(refusal[0]["peer"].as_str().unwrap(), "127.0.0.1:");
    assert_eq!(refusal[1]["name"], "request");
    assert_eq!(refusal[1]["op"], "post");
    assert!(refusal[1]["id"].is_u64());

    let join = spans_of("@laptop joined");
    assert_eq!(join[1]["op"], "join");
    assert!(join[0]["id"].as_u64().unwrap() < refusal[0]["id"].as_u64().unwrap());
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let host = crate::support::Host::new();
    for shell in ["bash", "zsh", "fish"] {
        assert_has(
            &host.run(&format!("completions {shell}")).ok(),
            "client-msg-id",
        );
    }

    host.json("man pages");
    assert_has(
        &std::fs::read_to_string(host.dir("work/pages").join("termlink-agent-contact.1")).unwrap(),
        "allow\\-offline",
    );
}
