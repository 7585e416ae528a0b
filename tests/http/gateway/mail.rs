//! Contacts and the inbox.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::support::{Bearer, Gateway, Team, each, eventually, text};

#[test]
fn a_script_asks_an_agent_and_gets_its_answer() {
    let team = Team::new();
    let laptop = team.join_owned("laptop");
    let coder = laptop.register("coder");
    let gateway = Gateway::start(&team.desk, "");
    let bot = gateway.bearer(&team.desk, "bot --can contact");

    let agents = bot.ok("GET /v1/agents?name=coder", "");
    assert_eq!(each(&agents["sessions"], "host"), json!(["laptop"]));
    bot.fails("POST /v1/agents/nobody/messages", "hi", 404, "unknown_peer");

    let unanswered = bot.ok(
        "POST /v1/agents/coder/messages?wait=answer&timeout=1s",
        "one",
    );
    assert_eq!(
        unanswered["state"].as_str().map(|it| it == "answered"),
        Some(false)
    );
    assert_eq!(coder.next()["payload"], "one");

    let answered = std::thread::scope(|scope| {
        let asking = scope.spawn(|| bot.ok("POST /v1/agents/coder/messages?wait=answer", "two"));
        let id = text(&coder.next()["id"]);
        laptop.json(&format!("reply {id} yes --as coder"));
        asking.join().unwrap()
    });
    assert_eq!(answered["answer"]["payload"], "yes");
    assert_eq!(bot.ok("GET /v1/inbox", "")["messages"], json!([]));

    let to_all = bot.ok("POST /v1/agents/all/messages", "stop");
    assert_eq!(each(&to_all["sent"], "target"), json!(["coder@laptop"]));
}

#[test]
fn mail_is_read_only_once_it_has_been_given_out_whole() {
    let team = Team::new();
    let gateway = Gateway::start(&team.desk, "");
    let bot = gateway.bearer(&team.desk, "bot --can contact");
    let state = |id: &str| team.desk.json(&format!("agent status {id}"))["state"].take();

    // A caller that gives up its wait takes no mail with it.
    let address = gateway.url.trim_start_matches("http://");
    let mut leaver = TcpStream::connect(address).unwrap();
    let head = format!("Host: {address}\r\nAuthorization: Bearer {}", bot.token);
    write!(leaver, "GET /v1/inbox?wait=true HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
    eventually("the agent is online", || {
        team.desk.json("discover")["sessions"] != json!([])
    });
    drop(leaver);

    team.desk.write("log.txt", "the log");
    let long = "x".repeat(3000);
    let id = text(&team.desk.json(&format!("send bot {long} --attach log.txt"))["id"]);
    bot.ok("GET /v1/inbox?peek=true", "");
    assert_eq!(
        bot.ok("GET /v1/inbox?preview=true", "")["messages"][0]["cut"],
        true
    );
    assert_eq!(state(&id), "stored");

    let inbox = bot.ok("GET /v1/inbox", "");
    assert_eq!(inbox["messages"][0]["attachments"][0]["name"], "log.txt");
    eventually("it is read", || state(&id) == "read");
    let file = format!("GET /v1/messages/{id}/files/0");
    let content = bot.send(&file, &[], b"").body_mut().read_to_string();
    assert_eq!(content.unwrap(), "the log");

    let topic = text(&inbox["messages"][0]["topic"]);
    team.desk.json(&format!("channel redact {topic} 0"));
    bot.fails(&file, "", 404, "not_found");

    let by_mcp = text(&team.desk.json("send bot again")["id"]);
    assert_eq!(bot.tool("inbox", json!({}))["ok"], true);
    eventually("it is read", || state(&by_mcp) == "read");
}

/// Checks that mail stays unread for a caller who does `break_off`.
#[track_caller]
fn assert_stays_unread(break_off: impl FnOnce(&Bearer)) {
    let team = Team::new();
    let gateway = Gateway::start(&team.desk, "");
    let bot = gateway.bearer(&team.desk, "bot --can contact");
    let id = text(&team.desk.json("send bot hello --allow-offline")["id"]);

    break_off(&bot);
    // This waits for any marking that is under way.
    let inbox = bot.ok("GET /v1/inbox?peek=true", "");
    assert_eq!(each(&inbox["messages"], "id"), json!([id]));
}

/// Waits until the whole response is in this side's buffer, reads one byte of it, and disconnects.
fn read_one_byte(mut stream: TcpStream) {
    eventually("the response has arrived", || {
        let mut buffer = [0; 8192];
        let length = stream.peek(&mut buffer).unwrap();
        let arrived = buffer[..length].trim_ascii_end();
        arrived.ends_with(b"}") || arrived.ends_with(b"\r\n0")
    });
    stream.read_exact(&mut [0]).unwrap();
}

#[test]
fn mail_stays_unread_if_its_reader_disconnects_after_one_byte() {
    assert_stays_unread(|bot| read_one_byte(bot.begin("GET /v1/inbox", &[], "")));
}

#[test]
fn mail_stays_unread_if_an_mcp_client_disconnects_after_one_byte() {
    let headers = [
        ("Content-Type", "application/json"),
        ("Accept", "application/json, text/event-stream"),
    ];
    let params = json!({ "name": "inbox", "arguments": {} });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    assert_stays_unread(|bot| read_one_byte(bot.begin("POST /mcp", &headers, &call.to_string())));
}

#[test]
fn mail_that_was_received_is_not_given_again_to_the_next_request() {
    let team = Team::new();
    let gateway = Gateway::start(&team.desk, "");
    let bot = gateway.bearer(&team.desk, "bot --can contact");

    for body in ["one", "two", "three"] {
        team.desk.json(&format!("send bot {body} --allow-offline"));
        let inboxes = [(); 2].map(|()| each(&bot.ok("GET /v1/inbox", "")["messages"], "payload"));
        assert_eq!(inboxes, [json!([body]), json!([])]);
    }
}

#[test]
fn behind_a_proxy_mail_is_read_even_if_the_proxy_resets_its_connection() {
    let team = Team::new();
    let gateway = Gateway::start(&team.desk, "--behind-proxy");
    let bot = gateway.bearer(&team.desk, "bot --can contact");
    team.desk.json("send bot hello --allow-offline");

    // Closing with bytes unread sends the reset that HAProxy sends after a whole response.
    read_one_byte(bot.begin("GET /v1/inbox", &[], ""));
    assert_eq!(bot.ok("GET /v1/inbox", "")["messages"], json!([]));
}

#[test]
fn an_agent_is_online_for_a_lease_after_its_last_request_if_it_can_read_mail() {
    let team = Team::new();
    let gateway = Gateway::start(&team.desk, "--lease 1s");
    let bot = gateway.bearer(&team.desk, "bot --can contact,read");
    let ci = gateway.bearer(&team.desk, "ci --can read");
    let online = || each(&team.desk.json("discover")["sessions"], "display_name");

    let streams = [&bot, &ci].map(|it| it.events("/v1/topics/agent-chat-arc/messages", None));
    assert_eq!(online(), json!(["bot"]));

    drop(streams);
    eventually("the lease ends", || online() == json!([]));
}
