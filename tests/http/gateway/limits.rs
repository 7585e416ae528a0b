//! What one caller can make the gateway hold, and how it is told of a limit.

use std::io::Read;
use std::net::TcpStream;

use serde_json::json;

use crate::support::{Bearer, Gateway, Team, eventually, text};

const BIG: &str = "/v1/topics/big/messages";

/// The topic `big` has a page of 2 MB.
fn scene(flags: &str) -> (Team, Gateway, Bearer) {
    let team = Team::new();
    let line = "x".repeat(1_000_000) + "\n";
    let post = "channel post big --ensure-topic --lines";
    team.desk.pipe(post, line.repeat(2)).ok();

    let gateway = Gateway::start(&team.desk, flags);
    let ci = gateway.bearer(&team.desk, "ci --can post,read");
    (team, gateway, ci)
}

/// Asks for the large page, and reads only its status.
fn leave_unread(caller: &Bearer) -> (u16, TcpStream) {
    let mut stream = caller.begin(&format!("GET {BIG}"), &[], "");
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).unwrap();
    let status = String::from_utf8_lossy(&start[9..]).parse().unwrap();
    (status, stream)
}

/// A client with no token, and the route by which it streams the lobby.
fn viewer(issuer: &Bearer) -> (Bearer, String) {
    let ticket = text(&issuer.ok("POST /v1/topics/agent-chat-arc/tickets", "")["ticket"]);
    let mut viewer = issuer.clone();
    viewer.token.clear();
    (
        viewer,
        format!("/v1/topics/agent-chat-arc/messages?ticket={ticket}"),
    )
}

#[test]
fn a_response_counts_against_its_token_until_it_is_written() {
    let (_team, _gateway, ci) = scene("--max-streams 2");
    let unread = [leave_unread(&ci), leave_unread(&ci)];

    let refusal = ci.fails("GET /v1/topics", "", 429, "over_limit");
    assert_eq!(refusal["detail"]["limit"], "open_requests");

    drop(unread);
    eventually("the places are free", || {
        ci.call("GET /v1/topics", &[], "").0 == 200
    });
}

#[test]
fn an_unread_response_ends_with_its_token() {
    let (team, _gateway, ci) = scene("");
    let (_, stream) = leave_unread(&ci);

    team.desk.json(&format!("gateway token --revoke {}", ci.id));
    eventually("the connection is reset", || {
        stream.take_error().unwrap().is_some()
    });
}

#[test]
fn an_unread_response_ends_after_a_time() {
    let (_team, _gateway, ci) = scene("--max-streams 1");
    let (_, stream) = leave_unread(&ci);

    eventually("the connection is reset", || {
        stream.take_error().unwrap().is_some()
    });
    ci.ok("GET /v1/topics", "");
}

#[test]
fn unread_responses_hold_only_their_tokens_share_of_memory() {
    let (team, gateway, ci) = scene("--max-streams 200");
    let other = gateway.bearer(&team.desk, "other --can read");

    let attempts = (0..100).map(|_| leave_unread(&ci));
    let unread: Vec<_> = attempts.take_while(|(status, _)| *status == 200).collect();
    assert!(unread.len() < 100);

    assert_eq!(leave_unread(&other).0, 200);
    ci.ok(&format!("POST {BIG}"), "a small post goes through");
}

#[test]
fn a_tickets_viewers_leave_the_token_its_own_requests() {
    let (_team, _gateway, ci) = scene("");
    let (viewer, route) = viewer(&ci);
    let mut streams: Vec<_> = (0..32).map(|_| viewer.events(&route, None)).collect();

    ci.ok("POST /v1/topics/agent-chat-arc/messages", "green");
    for stream in &mut streams {
        assert_eq!(stream.next().unwrap()["data"]["payload"], "green");
    }
}

#[test]
fn a_viewer_past_the_limit_gets_a_stream_that_a_browser_tries_again() {
    let (_team, _gateway, ci) = scene("--max-streams 1");
    let (viewer, route) = viewer(&ci);
    let _first = viewer.events(&route, None);

    let refusal: Vec<_> = viewer.events(&route, None).collect();
    assert_eq!(refusal.len(), 1);
    assert_eq!(refusal[0]["event"], "failure");
    assert_eq!(
        refusal[0]["data"]["error"]["detail"]["limit"],
        "open_requests"
    );
}

#[test]
fn a_full_hub_is_told_apart_from_a_message_that_is_too_large() {
    let mut team = Team::new();
    team.restart_with("--max-topics 1 --max-body 10");
    team.desk.json("channel create one");
    let gateway = Gateway::start(&team.desk, "");
    let ci = gateway.bearer(&team.desk, "ci --can post");

    let to_new_topic = "POST /v1/topics/two/messages?ensure_topic=true";
    let full = ci.fails(to_new_topic, "short", 429, "over_limit");
    assert_eq!(
        full["detail"],
        json!({ "kind": "limit", "limit": "topics", "max": 1 })
    );

    let to_old_topic = "POST /v1/topics/one/messages";
    let large = ci.fails(to_old_topic, "more than ten bytes", 413, "over_limit");
    assert_eq!(
        large["detail"],
        json!({ "kind": "limit", "limit": "body", "max": 10 })
    );
}
