//! Mail whose files cannot be fetched.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use termlink_client::api::Inbox;
use termlink_client::{Code, Home, MessageWithFiles, Timeout};

use crate::support::{Background, Host, Run, Team, assert_has, each, text, with_small_files};

/// Sends bob a message with a large file and a small one, and then one with none.
/// It returns the first one's id.
fn send_mail(host: &Host) -> String {
    host.id("bob");
    host.write("large", vec![7; LARGE_BYTES]);
    host.write("small", "fits");

    let contact = "agent contact bob --allow-offline --as alice";
    let first = host.json(&format!("{contact} -m files --attach large --attach small"));
    host.json(&format!("{contact} -m later"));
    text(&first["id"])
}

#[track_caller]
fn assert_only_the_large_file_failed(messages: &Value, next_step: &str) {
    assert_eq!(each(messages, "payload"), json!(["files", "later"]));

    let files = &messages[0]["attachments"];
    assert_eq!(files[0]["path"], Value::Null);
    assert_eq!(files[0]["error"]["code"], "io");
    assert_has(&text(&files[0]["error"]["hint"]), next_step);
    assert_eq!(fs::read(text(&files[1]["path"])).unwrap(), b"fits");
}

#[test]
fn a_file_that_does_not_fit_shows_its_error_and_can_be_fetched_later() {
    let team = Team::new();
    let id = send_mail(&team.desk);
    let inbox = |flags: &str| {
        let line = format!("agent inbox --as bob {flags}");
        Run::of(&mut with_small_files(&team.desk, &line), b"")
    };

    let shown = inbox("--peek").ok();
    assert_has(&shown, "attached, but not fetched: large: ");
    assert_has(&shown, &format!("termlink agent inbox --id {id}"));

    let messages = &inbox("--json").json()["messages"];
    assert_only_the_large_file_failed(messages, &format!("inbox --id {id}"));
    assert_eq!(inbox("--json").json()["messages"], json!([]));

    let again = team.desk.json(&format!("agent inbox --id {id} --as bob"));
    let path = text(&again["messages"][0]["attachments"][0]["path"]);
    assert_eq!(fs::read(path).unwrap().len(), LARGE_BYTES);
}

#[test]
fn the_inbox_tool_shows_mail_whose_file_does_not_fit() {
    let team = Team::new();
    let id = send_mail(&team.desk);
    let mut server = Background::of(&mut with_small_files(&team.desk, "mcp --name bob"));
    let mut request = |id: u32, method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        server.type_line(&request.to_string());
        server.next()["result"].clone()
    };

    let hello = json!({
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    });
    request(0, "initialize", hello);
    let result = request(1, "tools/call", json!({"name": "inbox", "arguments": {}}));

    let page: Value = serde_json::from_str(&text(&result["content"][0]["text"])).unwrap();
    assert_only_the_large_file_failed(&page["messages"], &format!("`id` set to {id}"));
}

#[tokio::test]
async fn the_library_gives_mail_whose_files_have_no_place() {
    let team = Team::new();
    send_mail(&team.desk);
    let hub = Home::at(team.desk.home()).unwrap().hub(None).unwrap();
    let bob = hub.connect_as("bob".parse().unwrap()).await.unwrap();
    fs::write(hub.dir().join("attachments"), "not a folder").unwrap();

    let mail = bob.mail().fetch(Inbox::default(), &()).await.unwrap();
    assert_eq!(mail.messages.len(), 2);
    let error = mail.messages[0].attachments[0].error.as_ref().unwrap();
    assert_eq!(error.code, Code::Io);
}

#[tokio::test]
async fn mail_whose_files_wait_for_the_hub_is_shown_and_stays_unread() {
    let mut team = Team::new();
    send_mail(&team.desk);
    let hub = Home::at(team.desk.home()).unwrap().hub(None).unwrap();
    let bob = hub.connect_as("bob".parse().unwrap()).await.unwrap();
    let page = bob.mail().page(Inbox::default()).await.unwrap();
    let mut mail: Vec<_> = page
        .messages
        .into_iter()
        .map(MessageWithFiles::new)
        .collect();

    team.hub.kill();
    let impatient = bob.with_timeout(Timeout::PerRequest(Duration::from_millis(100)));
    impatient
        .attachments()
        .fetch_available(&mut mail, &())
        .await;

    let error = mail[0].attachments[1].error.as_ref().unwrap();
    assert_eq!(error.code, Code::HubUnreachable);
    assert!(!mail[0].counts_as_read());
    assert!(mail[1].counts_as_read());
}

const LARGE_BYTES: usize = 1_500_000;
