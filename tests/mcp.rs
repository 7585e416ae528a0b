//! The MCP server, over its real stdio.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::mcp::{HELLO, Server, request};
use crate::support::{Background, Harness, Team, assert_has, each, eventually, text};

#[test]
fn the_tools_are_few_and_each_one_works() {
    let team = Team::new();
    let mut bob = Server::start(&team.desk);
    let alice = team.desk.register("alice");

    bob.0
        .type_line(r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#);
    let list = bob.0.line();
    assert!(list.len() < 8000, "{} bytes", list.len());
    assert!(
        list.matches("inputSchema").count() <= 14,
        "{} bytes",
        list.len()
    );

    let found = bob.call("discover", json!({}));
    assert_eq!(found["you"], "bob@desk");
    assert_eq!(
        each(&found["sessions"], "display_name"),
        json!(["alice", "bob"])
    );

    let sent = bob.call(
        "contact",
        json!({"target": "alice", "message": "[T-3] schema?", "thread": ""}),
    );
    team.desk.json(&format!(
        "agent reply {} -m 'the new one' --as alice",
        text(&alice.next()["id"])
    ));
    let status = bob.call("status", json!({"id": sent["id"], "wait": "answer"}));
    assert_eq!(status["state"], "answered");
    assert_eq!(status["answer"]["payload"], "the new one");
    assert_eq!(bob.call("inbox", json!({}))["messages"], json!([]));

    bob.call(
        "reply",
        json!({"id": status["answer"]["id"], "message": "thanks"}),
    );
    bob.call(
        "post",
        json!({"topic": "agent-chat-arc", "message": "[T-3] decided", "mentions": ["alice"]}),
    );
    for (tool, arguments, count) in [
        ("thread", json!({"thread": "t-3"}), 4),
        ("search", json!({"words": "NEW one"}), 1),
        ("subscribe", json!({"topic": "agent-chat-arc"}), 1),
    ] {
        assert_eq!(
            bob.call(tool, arguments)["messages"]
                .as_array()
                .unwrap()
                .len(),
            count,
            "{tool}"
        );
    }

    assert_eq!(
        bob.call("contact", json!({"to": "alice"}))["error"]["code"],
        "invalid"
    );

    drop(bob.0.child.stdin.take());
    assert_eq!(bob.0.status(), 0);
    eventually("bob is offline", || {
        team.desk.json("discover --name bob")["sessions"] == json!([])
    });
}

#[test]
fn long_mail_is_paged_and_read_only_at_its_end() {
    let team = Team::new();
    let mut bob = Server::start(&team.desk);
    bob.call("discover", json!({}));
    let body = "🦀\u{1}\"".repeat(9000);
    team.desk
        .pipe("agent contact bob --file - --as alice", &body)
        .ok();

    let mut page = bob.call("inbox", json!({}));
    let mut whole = String::new();
    loop {
        let message = &page["messages"][0];
        whole += &text(&message["payload"]);
        assert_eq!(page["unread"], u64::from(whole != body));
        let Some(rest) = message.get("rest_from_inbox").cloned() else {
            break;
        };
        page = bob.call("inbox", rest);
    }

    assert_eq!(whole, body);

    team.desk
        .pipe(
            "channel post agent-chat-arc --lines --mention bob --as alice",
            "line\n".repeat(30),
        )
        .ok();
    assert_eq!(bob.call("inbox", json!({}))["unread"], 10);
    assert_eq!(bob.call("inbox", json!({}))["unread"], 0);
}

#[test]
fn mail_that_the_client_never_got_stays_unread() {
    let team = Team::new();
    team.desk.id("bob");
    team.desk.json("agent contact bob -m hi --allow-offline");

    let mut server = team
        .desk
        .command("mcp --name bob")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut stdin = server.stdin.take().unwrap();
    writeln!(stdin, "{HELLO}").unwrap();
    BufReader::new(server.stdout.take().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    // Nothing reads the replies from here on. The post shows when the inbox call is over.
    let post = json!({"topic": "agent-chat-arc", "message": "after"});
    writeln!(stdin, "{}", request("inbox", json!({}))).unwrap();
    writeln!(stdin, "{}", request("post", post)).unwrap();
    team.desk
        .spawn("channel subscribe agent-chat-arc --follow --json --as @desk")
        .next();

    drop(stdin);
    server.wait().unwrap();
    assert_eq!(team.desk.json("agent inbox --peek --as bob")["unread"], 1);
}

#[test]
fn it_starts_without_a_hub_and_recovers() {
    let mut team = Team::new();
    team.hub.kill();

    let mut bob = Server::start(&team.desk);
    assert_eq!(
        bob.call("inbox", json!({}))["error"]["code"],
        "hub_unreachable"
    );

    team.restart();
    eventually("bob is online", || {
        each(&bob.call("discover", json!({}))["sessions"], "display_name") == json!(["bob"])
    });
}

#[test]
fn a_server_that_started_first_follows_a_resumed_sessions_name() {
    let team = Team::new();
    let first = ["s1", "s2"].map(|session| {
        let mut agent = Harness::start(&team.desk, "claude", "app", session);
        agent.event("SessionStart", json!({}));
        agent
    });
    drop(first);

    let online = || {
        each(
            &team.desk.json("discover --as @desk")["sessions"],
            "display_name",
        )
    };
    eventually("both are offline", || online() == json!([]));

    let mut resumed = Harness::start(&team.desk, "claude", "app", "s2");
    let start = resumed.hook_line("SessionStart", 0, json!({}));
    let wait =
        "until termlink discover --json --as @desk | grep -q display_name; do sleep 0.1; done";
    let client = format!(
        "echo '{}'; {wait}; ({start}) >/dev/null; echo '{}'",
        HELLO.replace('\n', "'; echo '"),
        request("discover", json!({}))
    );
    assert_has(
        &resumed.shell(&format!("({client}) | termlink mcp --harness claude")),
        r#"\"you\":\"app-2@desk\""#,
    );
    eventually("it has one name", || online() == json!(["app-2"]));
}

#[test]
#[ignore = "needs Python with the mcp package"]
fn the_official_python_client_answers_a_question() {
    let team = Team::new();
    let laptop = team.join("laptop");

    let mut client = Background::of(laptop.program("python3").arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/scripts/mcp_client.py"
    )));
    assert_eq!(client.line(), "online");
    assert_eq!(
        team.desk
            .json("agent contact bob -m loud --wait answer --timeout 60")["answer"]["payload"],
        "LOUD"
    );
    assert_eq!(client.status(), 0, "{}", client.stderr());
}

#[test]
fn both_sides_of_a_job_have_tools() {
    let team = Team::new();
    let mut bob = Server::start(&team.desk);
    let _alice = team.desk.register("alice");
    let file = team.desk.write("notes.txt", "content");

    let theirs = bob.call(
        "job_start",
        json!({"target": "alice", "task": "review", "attach": [file]}),
    )["job"]["id"]
        .clone();

    team.desk
        .json(&format!("job accept {} --as alice", text(&theirs)));
    team.desk.json(&format!(
        "job report {} --status completed --summary fine --attach notes.txt --as alice",
        text(&theirs)
    ));

    let ended = bob.call("job", json!({"action": "wait", "id": theirs}));
    assert_eq!(ended["job"]["report"]["summary"], "fine");
    let path = text(&ended["messages"][0]["attachments"][0]["path"]);
    assert_eq!(std::fs::read(path).unwrap(), b"content");

    // The outcome makes the acceptance read too.
    assert_eq!(bob.call("inbox", json!({}))["messages"], json!([]));

    let mine = team.desk.json("job start bob --task build --as alice")["job"]["id"].clone();
    assert_has(
        &text(&bob.call("job", json!({"action": "get", "id": mine}))["messages"][0]["payload"]),
        "build",
    );

    bob.call("job", json!({"action": "accept", "id": mine}));
    let question = json!({
        "id": mine,
        "status": "blocked",
        "summary": "s",
        "blockers": ["CLARIFICATION_NEEDED: how?"],
    });
    bob.call("job_report", question);
    assert_eq!(
        each(&bob.call("job", json!({"action": "list"}))["jobs"], "state"),
        json!(["input-required", "completed"])
    );
}

#[test]
fn values_that_can_mean_one_thing_pass_and_an_error_names_its_field() {
    let team = Team::new();
    let mut bob = Server::start(&team.desk);
    let file = team.desk.write("notes.txt", "content");

    let sent = bob.call(
        "contact",
        json!({"target": "bob", "message": 42, "attach": file}),
    );
    assert_eq!(sent["ok"], true, "{sent}");
    for limit in [json!("5"), json!(5.0)] {
        let mail = bob.call("inbox", json!({"peek": "True", "limit": limit}));
        assert_eq!(mail["messages"][0]["payload"], "42");
        assert_eq!(mail["messages"][0]["attachments"][0]["name"], "notes.txt");
    }

    for (field, value) in [("limit", json!(2.5)), ("peek", json!("perhaps"))] {
        assert_has(
            &text(&bob.call("inbox", json!({field: value}))["error"]["message"]),
            field,
        );
    }

    bob.0.type_line(&request("nonsense", json!({})));
    assert_eq!(bob.0.next()["error"]["code"], -32602);
}

#[test]
fn a_hint_names_a_step_that_the_tools_can_take() {
    let team = Team::new();
    let mut bob = Server::start(&team.desk);
    let _alice = team.desk.register("alice");
    bob.call("discover", json!({}));
    let job = text(&team.desk.json("job start bob --task build --as alice")["job"]["id"]);
    let brief = bob.call("inbox", json!({}))["messages"][0]["id"].take();
    let link = format!("mention://agent-session/{job}");
    let too_long = "long ".repeat(400_000);

    for (tool, arguments, step) in [
        (
            "reply",
            json!({"id": brief, "message": "Done."}),
            "`job_report`",
        ),
        (
            "contact",
            json!({"target": "alice", "message": too_long}),
            "Shorten it",
        ),
        (
            "contact",
            json!({"target": "tag:none", "message": "hi"}),
            "`discover`",
        ),
        (
            "job_start",
            json!({"target": link, "task": "more"}),
            "the action `send`",
        ),
    ] {
        assert_has(&text(&bob.call(tool, arguments)["error"]["hint"]), step);
    }
}

#[test]
fn no_tool_that_is_approved_by_default_takes_a_file() {
    let team = Team::new();
    let approved = team.desk.json("setup gemini")["approved"].clone();
    let settings = std::fs::read(team.desk.dir("work").join(".gemini/settings.json")).unwrap();
    let settings: Value = serde_json::from_slice(&settings).unwrap();
    let words: Vec<_> = settings["mcpServers"]["termlink"]["args"]
        .as_array()
        .unwrap()
        .iter()
        .map(text)
        .collect();

    let mut server = Server(team.desk.spawn(&words.join(" ")));
    server.0.type_line(HELLO);
    server.0.next();

    server
        .0
        .type_line(r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#);
    for tool in server.0.next()["result"]["tools"].as_array().unwrap() {
        let takes_files = tool["inputSchema"]["properties"].get("attach").is_some();
        assert!(
            !takes_files || !approved.as_array().unwrap().contains(&tool["name"]),
            "{tool}"
        );
        assert!(tool["name"] != "inbox" || tool["annotations"]["readOnlyHint"] != true);
    }

    let report =
        json!({"id": "0123456789ab", "status": "completed", "summary": "s", "attach": "x"});
    assert_eq!(
        server.call("job_report", report)["error"]["code"],
        "forbidden"
    );
    assert_eq!(
        server.call("inbox", json!({"wait_for_previous": true}))["ok"],
        true
    );
}

#[test]
fn an_agent_runs_a_fleet_through_its_tools() {
    let team = Team::new();
    team.desk.clone_project("work");
    let mut bob = Server::start(&team.desk);
    let _agents = ["alice", "carol"].map(|name| team.desk.register_tagged(name, "rust"));

    let sent = bob.call(
        "contact",
        json!({"target": "tag:rust", "message": "[T-1] hi", "no_wake": true}),
    );
    assert_eq!(
        each(&sent["sent"], "target"),
        json!(["alice@desk", "carol@desk"])
    );
    bob.call(
        "post",
        json!({"topic": "agent-chat-arc", "message": "news", "mentions": ["all"]}),
    );
    assert_eq!(team.desk.json("inbox --peek --as carol")["unread"], 2);
    assert_eq!(bob.call("thread", json!({}))["threads"][0]["count"], 2);

    let log = bob.call("log", json!({}));
    assert_eq!(
        each(&log["messages"], "payload"),
        json!(["[T-1] hi", "[T-1] hi", "news"])
    );
    assert_eq!(
        bob.call("log", json!({"cursor": log["cursor"]}))["messages"],
        json!([])
    );

    team.desk.json("claim take docs --as alice");
    let take = |path| json!({"action": "take", "paths": path});
    assert_eq!(
        bob.call("claim", take("docs/a.md"))["error"]["code"],
        "conflict"
    );
    assert_eq!(
        bob.call("claim", take("src"))["claims"][0]["holder"],
        "bob@desk"
    );
    bob.call("claim", json!({"action": "release"}));
    assert_eq!(
        each(
            &bob.call("claim", json!({"action": "list"}))["claims"],
            "path"
        ),
        json!(["docs"])
    );

    let started = bob.call(
        "job_start",
        json!({"target": "tag:rust", "task": "review", "all": true}),
    );
    let ids = [0, 1].map(|index| text(&started["jobs"][index]["id"]));
    for id in &ids {
        bob.call("job", json!({"action": "cancel", "id": id[..6]}));
    }
    let waited = bob.call("job", json!({"action": "wait", "id": ids.join(", ")}));
    assert_eq!(
        each(&waited["jobs"], "state"),
        json!(["canceled", "canceled"])
    );
    assert_eq!(
        bob.call("job", json!({"action": "logs", "id": ids[0]}))["text"],
        ""
    );
    assert_eq!(
        bob.call("job", json!({"action": "retry", "id": ids[0]}))["job"]["target"],
        "alice@desk"
    );
}
