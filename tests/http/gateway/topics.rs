//! Posting, reading and streaming.

use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Bearer, Gateway, Team, assert_has, each, eventually, http, text};

const BUILDS: &str = "/v1/topics/builds/messages";

fn scene(flags: &str) -> (Team, Gateway, Bearer) {
    let team = Team::new();
    team.desk.json("channel create builds");
    let gateway = Gateway::start(&team.desk, flags);
    let ci = gateway.bearer(&team.desk, "ci --can post,read");
    (team, gateway, ci)
}

#[test]
fn the_body_is_posted_as_it_is_and_signed_by_the_tokens_agent() {
    let (team, _gateway, ci) = scene("");
    let form = [("Content-Type", "application/x-www-form-urlencoded")];
    let route = format!("POST {BUILDS}?metadata=commit=9f2c&msg_type=build&mention=@desk");

    let (_, posted) = ci.call(&route, &form, "[T-7] a=b&c+d%20");
    assert_eq!(posted["delivered"]["offset"], 0);
    ci.send(&format!("POST {BUILDS}"), &[], b"\x80\x81");

    let mail = &team.desk.json("inbox")["messages"][0];
    assert_eq!(mail["payload"], "[T-7] a=b&c+d%20");
    assert_eq!(mail["sender"], "ci@desk");
    assert_eq!(mail["metadata"]["commit"], "9f2c");
    team.desk.json("channel info builds --verify");

    let first = ci.ok(&format!("GET {BUILDS}?limit=1"), "");
    assert_eq!(first["messages"][0]["metadata"]["_thread"], "T-7");
    assert_eq!(first["more"], true);
    let rest = ci.ok(&format!("GET {BUILDS}?cursor=1"), "");
    assert_eq!(each(&rest["messages"], "payload_b64"), json!(["gIE="]));
    assert_eq!(rest["more"], false);
}

#[test]
fn a_repeat_with_the_same_key_is_stored_once_even_if_the_first_outcome_was_unknown() {
    let (team, _gateway, ci) = scene("");
    let post = |key, body| ci.call(&format!("POST {BUILDS}"), &[("Idempotency-Key", key)], body);

    assert_eq!(post("run-1", "green").1["duplicate"], false);
    assert_eq!(post("run-1", "green").1["duplicate"], true);
    assert_eq!(post("run-1", "red").0, 409);
    let by_command = "channel post builds -m green --client-msg-id run-1 --as ci";
    assert_eq!(team.desk.json(by_command)["duplicate"], true);

    team.hub.signal(Signal::STOP);
    let (status, unknown) = ci.call(&format!("POST {BUILDS}?timeout=300ms"), &[], "late");
    team.hub.signal(Signal::CONT);
    assert_eq!(status, 504, "{unknown}");
    assert!(unknown["delivered"].is_null());

    let key = text(&unknown["retry"]["client_msg_id"]);
    assert_eq!(post(&key, "late").1["delivered"]["offset"], 1);
    let all = team.desk.stream("channel subscribe builds");
    assert_eq!(each(&all, "payload"), json!(["green", "late"]));
}

#[test]
fn bad_requests_get_an_error_that_names_the_cause_and_store_nothing() {
    let (team, gateway, ci) = scene("");
    let post = format!("POST {BUILDS}");

    ci.fails(&post, " \n", 400, "invalid");
    let misspelt = ci.fails(&format!("{post}?thred=T-1"), "x", 400, "invalid");
    assert_has(&text(&misspelt["message"]), "thred");
    ci.fails(&format!("GET {BUILDS}?cursor=-1"), "", 400, "invalid");
    ci.fails(
        "POST /v1/topics/nowhere/messages",
        "x",
        404,
        "unknown_topic",
    );
    ci.fails("GET /v1/topics/%ff/messages", "", 400, "invalid");
    ci.fails("GET /v2", "", 404, "not_found");
    ci.fails("POST /v1/inbox", "", 405, "invalid");

    // The length alone is refused, before any of the body is sent.
    let address = gateway.url.trim_start_matches("http://");
    let mut stream = TcpStream::connect(address).unwrap();
    let head = format!(
        "{post} HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {}\r\n\
         Content-Length: 1048577\r\n\r\n",
        ci.token
    );
    std::io::Write::write_all(&mut stream, head.as_bytes()).unwrap();
    assert_has(&std::io::read_to_string(stream).unwrap(), "413");
    assert_eq!(team.desk.json("channel info builds")["count"], 0);

    let token = format!("Authorization: Bearer {}", ci.token);
    let status = |headers: &[&str]| {
        let head = [&["GET /v1/topics", &token], headers].concat();
        http(TcpStream::connect(address).unwrap(), &head, "").0
    };
    assert_eq!(status(&["Host: localhost:1"]), 200);
    assert_eq!(status(&["Host: example.org"]), 403);
    assert_eq!(
        status(&["Host: localhost", "Origin: http://example.org"]),
        403
    );
}

#[test]
fn a_stream_outlasts_a_restart_of_the_hub_and_resumes_by_the_last_id() {
    let (mut team, _gateway, ci) = scene("");
    team.desk.json("channel post builds -m old");

    let mut from_start = ci.events(BUILDS, None);
    let mut from_end = ci.events(&format!("{BUILDS}?tail=0"), None);
    assert_eq!(from_start.next().unwrap()["data"]["payload"], "old");
    assert_eq!(from_end.next().unwrap(), json!({ "id": "0" }));

    team.restart();
    team.desk.json("channel post builds -m 'two\nlines'");
    let resumed = ci.events(&format!("{BUILDS}?cursor=0"), Some("0"));
    for event in [from_start.next(), from_end.next(), { resumed }.next()] {
        let event = event.unwrap();
        assert_eq!(event["id"], "1");
        assert_eq!(event["data"]["payload"], "two\nlines");
    }
}

#[test]
fn a_reader_is_told_of_what_has_expired_and_never_sees_what_was_redacted() {
    let (team, _gateway, ci) = scene("");
    for body in ["one", "two", "secret"] {
        team.desk.json(&format!("channel post builds -m {body}"));
    }
    team.desk.json("channel redact builds 2");
    team.desk.json("channel set builds --retention messages:2");
    eventually("the old messages expire", || {
        ci.ok(&format!("GET {BUILDS}?cursor=0"), "")["expired"] == 2
    });

    let mut events = ci.events(BUILDS, Some("0"));
    let gap = json!({ "topic": "builds", "from": 1, "until": 2 });
    assert_eq!(
        events.next().unwrap(),
        json!({ "event": "gap", "data": gap })
    );
    assert_eq!(events.next().unwrap()["data"]["redacted"], true);
}

#[test]
fn a_tokens_streams_and_rate_are_limited_and_other_tokens_are_served() {
    let (team, gateway, ci) = scene("--max-streams 2 --max-rate 5");
    let other = gateway.bearer(&team.desk, "other --can read");

    let streams = [ci.events(BUILDS, None), ci.events(BUILDS, None)];
    let refusal = ci.fails("GET /v1/topics", "", 429, "over_limit");
    assert_has(&text(&refusal["message"]), "2 streams");
    other.ok("GET /v1/topics", "");

    drop(streams);
    eventually("the streams' places are free", || {
        ci.call("GET /v1/topics", &[], "").0 == 200
    });
    eventually("the rate is passed", || {
        let response = other.send("GET /v1/topics", &[], b"");
        response.status() == 429 && response.headers().contains_key("retry-after")
    });
}

#[test]
fn it_waits_for_a_hub_that_is_away_and_never_says_delivered_meanwhile() {
    let (mut team, mut gateway, ci) = scene("");
    gateway.process.kill();
    team.hub.kill();

    let address = gateway.url.trim_start_matches("http://");
    let waiting = team
        .desk
        .spawn(&format!("gateway start --json --listen {address}"));
    eventually("it listens", || TcpStream::connect(address).is_ok());
    ci.fails(
        &format!("POST {BUILDS}?timeout=200ms"),
        "lost",
        503,
        "hub_unreachable",
    );
    let mut events = ci.events(&format!("{BUILDS}?timeout=200ms"), None);
    assert_eq!(events.next().unwrap()["event"], "failure");

    team.restart();
    assert_eq!(waiting.next()["url"], *gateway.url);
    let posted = ci.ok(&format!("POST {BUILDS}"), "kept");
    assert_eq!(posted["delivered"]["offset"], 0);
}

#[test]
fn it_serves_plain_http_beyond_loopback_only_when_told_of_a_proxy() {
    let team = Team::new();
    let refusal = team
        .desk
        .fails("gateway start --listen 0.0.0.0:0", 2, "invalid");
    assert_has(&refusal, "--behind-proxy");

    let gateway = Gateway::start(&team.desk, "--behind-proxy");
    let ci = gateway.bearer(&team.desk, "ci --can read");
    assert_eq!(
        ci.call("GET /v1/topics", &[("Host", "example.org")], "").0,
        200
    );
}
