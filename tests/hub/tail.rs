//! Following a topic live, with the command and with a plain WebSocket client.

use serde_json::json;

use crate::support::{Proxy, Team, assert_has, socket, text};

#[test]
fn a_plain_websocket_client_gets_a_contact_live() {
    let team = Team::new();
    let laptop = team.join("laptop");
    let _bob = laptop.register("bob");
    let topic = text(&team.desk.json("agent contact bob -m earlier")["topic"]);
    let mut live = socket::tail(&laptop.json(&format!("channel url {topic} --as bob"))).unwrap();
    let mut whole = socket::tail(&laptop.json(&format!("channel url {topic} --cursor 0"))).unwrap();

    let sent = team.desk.json("agent contact bob -m '[T-1429] now'");
    let message = socket::next(&mut live).unwrap();
    assert_eq!(message["id"], sent["id"]);
    assert_eq!(message["sender"], "@desk");
    assert_eq!(message["payload"], "[T-1429] now");
    assert_eq!(socket::next(&mut whole).unwrap()["payload"], "earlier");
    assert_eq!(socket::next(&mut whole).unwrap(), message);
}

#[test]
fn a_token_expires_and_cannot_be_altered() {
    let team = Team::new();
    let mut printed = team.desk.json("channel url agent-chat-arc --ttl 3s");
    assert_has(
        &socket::next(&mut socket::tail(&printed).unwrap()).unwrap_err(),
        "expired",
    );
    assert_eq!(socket::tail(&printed).err(), Some(403));

    let url = text(&team.desk.json("channel url agent-chat-arc")["url"]);
    let (start, end) = url.split_at(url.len() - 20);
    let changed = if end.starts_with('A') { 'B' } else { 'A' };
    printed["url"] = json!(format!("{start}{changed}{}", &end[1..]));
    assert_eq!(socket::tail(&printed).err(), Some(403));
}

#[test]
fn a_tail_that_missed_5000_messages_gets_each_once_in_order() {
    let team = Team::new();
    let proxy = Proxy::to(&team.address);
    let laptop = team.join_at("laptop", &proxy.address);
    let tail = laptop.spawn("channel subscribe agent-chat-arc --follow --json");
    let post = |numbers: std::ops::Range<u64>| {
        let lines: String = numbers.map(|n| format!("{n}\n")).collect();
        team.desk
            .pipe("channel post agent-chat-arc --lines", lines)
            .ok();
    };

    post(0..1);
    assert_eq!(tail.next()["offset"], 0);

    proxy.cut();
    post(1..5001);
    proxy.restore();
    for from in (5001..6001).step_by(100) {
        post(from..from + 100);
    }
    for n in 1..6001 {
        let message = tail.next();
        assert_eq!(message["offset"], json!(n));
        assert_eq!(message["payload"], json!(n.to_string()));
    }
}
