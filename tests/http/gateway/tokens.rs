//! What a token allows, and how it ends.

use serde_json::json;

use crate::support::{Bearer, Gateway, Harness, Team, each, eventually, text};

#[test]
fn each_permission_opens_its_own_routes_and_no_others() {
    let team = Team::new();
    let gateway = Gateway::start(&team.desk, "");
    let _coder = team.desk.register("coder");
    let job = text(&team.desk.json("job start coder -m work --as bot")["job"]["id"]);
    let direct = team.desk.json("send bot hello --allow-offline");
    let shared = team.desk.json("channel post agent-chat-arc -m hello");
    let direct_topic = text(&direct["topic"]);

    let routes = [
        ("post", "POST /v1/topics/agent-chat-arc/messages".to_owned()),
        ("read", "GET /v1/topics/agent-chat-arc/messages".to_owned()),
        (
            "read",
            "GET /v1/topics/agent-chat-arc/search?words=hello".to_owned(),
        ),
        ("read", format!("GET /v1/messages/{}", text(&shared["id"]))),
        ("contact", "POST /v1/agents/coder/messages".to_owned()),
        ("contact", "GET /v1/inbox".to_owned()),
        (
            "contact",
            format!("GET /v1/messages/{}", text(&direct["id"])),
        ),
        (
            "contact",
            format!("POST /v1/messages/{}/replies", text(&direct["id"])),
        ),
        ("jobs", format!("GET /v1/jobs/{job}")),
        ("jobs", "POST /v1/jobs?target=coder".to_owned()),
        // Mail and jobs are not reached through their topics.
        ("", format!("GET /v1/topics/{direct_topic}/messages")),
        ("", format!("POST /v1/topics/{direct_topic}/messages")),
        ("", format!("GET /v1/topics/job:{job}/messages")),
        (
            "",
            format!("POST /v1/messages/{}/replies", text(&shared["id"])),
        ),
    ];
    for permission in ["post", "read", "contact", "jobs"] {
        let bot = gateway.bearer(&team.desk, &format!("bot --can {permission}"));
        for (needed, line) in &routes {
            let expected = if *needed == permission { 200 } else { 403 };
            let (status, document) = bot.call(line, &[], "text");
            assert_eq!(status, expected, "{permission}, {line}: {document}");
        }
        bot.fails("GET /console/members", "", 404, "not_found");
    }
}

#[test]
fn a_token_for_one_topic_reaches_no_other_by_any_route_or_tool() {
    let team = Team::new();
    let gateway = Gateway::start(&team.desk, "");
    team.desk.json("channel create builds");
    let other = text(&team.desk.json("channel post agent-chat-arc -m secret")["id"]);
    let ci = gateway.bearer(&team.desk, "ci --can post,read,contact --topic builds");

    ci.ok("POST /v1/topics/Builds/messages", "green");
    let listed = ci.ok("GET /v1/topics", "");
    assert_eq!(each(&listed["topics"], "name"), json!(["builds"]));
    ci.fails(
        "POST /v1/topics/agent-chat-arc/messages",
        "x",
        403,
        "forbidden",
    );
    ci.fails(
        "POST /v1/topics/agent-chat-arc/tickets",
        "",
        403,
        "forbidden",
    );
    ci.fails(&format!("GET /v1/messages/{other}"), "", 403, "forbidden");

    let tools = each(&ci.mcp("tools/list", json!({}))["tools"], "name");
    let offered = [
        "discover",
        "contact",
        "inbox",
        "reply",
        "status",
        "post",
        "subscribe",
    ];
    assert_eq!(tools, json!(offered));
    assert_eq!(
        ci.tool("subscribe", json!({ "topic": "builds" }))["ok"],
        true
    );

    let file = team.desk.write("private.txt", "secret");
    for (tool, arguments) in [
        ("subscribe", json!({ "topic": "agent-chat-arc" })),
        ("post", json!({ "topic": "agent-chat-arc", "message": "x" })),
        ("inbox", json!({ "id": other })),
        ("reply", json!({ "id": other, "message": "x" })),
        ("search", json!({ "words": "secret" })),
        ("log", json!({})),
        (
            "contact",
            json!({ "target": "@desk", "message": "x", "attach": [file] }),
        ),
    ] {
        let result = ci.tool(tool, arguments);
        assert_eq!(result["error"]["code"], "forbidden", "{tool}: {result}");
    }
}

#[test]
fn a_token_is_stored_only_as_a_hash_and_ends_with_its_streams_and_tickets() {
    let team = Team::new();
    let gateway = Gateway::start(&team.desk, "");
    let ci = gateway.bearer(&team.desk, "ci --can read");
    let secret = ci.token.rsplit('_').next().unwrap();
    for file in team.desk.files() {
        let content = std::fs::read(&file).unwrap_or_default();
        assert!(
            !String::from_utf8_lossy(&content).contains(secret),
            "{file:?}"
        );
    }
    let listed = team.desk.json("gateway token --list");
    assert_eq!(each(&listed["tokens"], "id"), json!([ci.id]));

    let with = |token: &str| Bearer {
        token: token.to_owned(),
        ..ci.clone()
    };
    for wrong in ["", "tlg_../../profile_x", &format!("{}0", ci.token)] {
        with(wrong).fails("GET /v1/topics", "", 401, "unauthorized");
    }
    assert_eq!(with("").call("GET /openapi.json", &[], "").0, 200);

    let ticket = text(&ci.ok("POST /v1/topics/agent-chat-arc/tickets", "")["ticket"]);
    let by_ticket = format!("/v1/topics/agent-chat-arc/messages?ticket={ticket}");
    let for_other = format!("GET /v1/topics/plans/messages?ticket={ticket}");
    with("").fails(&for_other, "", 403, "forbidden");
    with("").fails(
        &for_other.replace("agent-chat-arc", "plans"),
        "",
        401,
        "unauthorized",
    );
    let streams = [
        ci.events("/v1/topics/agent-chat-arc/messages", None),
        with("").events(&by_ticket, None),
    ];

    team.desk.json(&format!("gateway token --revoke {}", ci.id));
    team.desk.json("channel post agent-chat-arc -m after");
    ci.fails("GET /v1/topics", "", 401, "unauthorized");
    for stream in streams {
        let events: Vec<_> = stream.collect();
        assert_eq!(each(&json!(events), "event"), json!(["failure"]));
    }

    let brief = gateway.bearer(&team.desk, "ci --can read --ttl 200ms");
    eventually("the token expires", || {
        brief.call("GET /v1/topics", &[], "").0 == 401
    });
}

#[test]
fn a_token_does_not_bring_a_retired_agent_back_nor_act_as_its_successor() {
    let team = Team::new();
    let gateway = Gateway::start(&team.desk, "");
    let ci = gateway.bearer(&team.desk, "ci --can post");
    let post = "POST /v1/topics/agent-chat-arc/messages";

    team.desk.json("agent retire ci");
    assert_eq!(ci.call(post, &[], "x").0, 401);
    assert_eq!(team.desk.json("discover --all")["sessions"], json!([]));

    team.desk.id("ci");
    assert_eq!(ci.call(post, &[], "x").0, 401);
}

#[test]
fn a_token_that_ends_during_an_mcp_wait_learns_of_its_delivery_and_of_nothing_new() {
    let team = Team::new();
    let coder = team.desk.register("coder");
    let gateway = Gateway::start(&team.desk, "");
    let bot = gateway.bearer(&team.desk, "bot --can contact");

    std::thread::scope(|scope| {
        let peeking = scope.spawn(|| bot.tool("inbox", json!({ "peek": true, "wait": true })));
        eventually("the wait has begun", || {
            team.desk.json("discover --name bot")["sessions"] != json!([])
        });
        let question = json!({ "target": "coder", "message": "well?", "wait": "answer" });
        let asking = scope.spawn(|| bot.tool("contact", question));

        let id = text(&coder.next()["id"]);
        team.desk
            .json(&format!("gateway token --revoke {}", bot.id));
        team.desk.json(&format!("reply {id} secret --as coder"));

        let asked = asking.join().unwrap();
        assert_eq!((&asked["id"], &asked["answer"]), (&json!(id), &json!(null)));
        assert_eq!(peeking.join().unwrap()["error"]["code"], "unauthorized");
    });
}

#[test]
fn no_token_is_made_that_would_take_the_mail_of_a_harnesss_agent() {
    let team = Team::new();
    let mut harness = Harness::start(&team.desk, "claude", "api", "session-1");
    harness.event("SessionStart", json!({}));

    team.desk
        .fails("gateway token api --can contact", 7, "conflict");
    team.desk.json("gateway token api --can post");
}
