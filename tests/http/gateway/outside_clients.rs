//! The gateway as other people's programs see it.

use std::process::Command;

use serde_json::json;

use crate::support::{
    Background, Bearer, Front, Gateway, Host, ReverseProxy, Run, Team, assert_has, each, text,
};

fn with_token(host: &Host, program: &str, bearer: &Bearer) -> Command {
    let mut command = host.program(program);
    command
        .env("TERMLINK_URL", &bearer.url)
        .env("TERMLINK_TOKEN", &bearer.token);
    command
}

fn in_checkout(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

#[test]
#[ignore = "needs curl, Python and Node.js"]
fn the_examples_post_and_fail_when_the_post_does() {
    let team = Team::new();
    let gateway = Gateway::start(&team.desk, "");
    team.desk.json("channel create builds");
    let ci = gateway.bearer(&team.desk, "ci --can post --topic builds");

    for (program, file) in [
        ("sh", "post.sh"),
        ("python3", "post.py"),
        ("node", "post.mjs"),
    ] {
        let post = |topic: &str| {
            let mut command = with_token(&team.desk, program, &ci);
            command.args([in_checkout(&format!("examples/{file}")).as_str(), topic]);
            Run::of(command.arg(format!("@{file} ✓")), b"")
        };
        post("builds").ok();

        let refused = post("agent-chat-arc");
        assert_ne!(refused.status, 0);
        assert_has(&(refused.stdout + &refused.stderr), "not for the topic");
    }

    let posted = each(&team.desk.stream("channel subscribe builds"), "payload");
    assert_eq!(posted, json!(["@post.sh ✓", "@post.py ✓", "@post.mjs ✓"]));
}

#[test]
#[ignore = "needs schemathesis"]
fn responses_fit_the_openapi_description_whatever_is_sent() {
    let team = Team::new();
    let gateway = Gateway::start(&team.desk, "--max-rate 100000");
    let bot = gateway.bearer(&team.desk, "bot --can post,read,contact,jobs");
    let _coder = team.desk.register("coder");
    let job = text(&bot.ok("POST /v1/jobs?target=coder", "work")["job"]["id"]);
    let message = text(&bot.ok("POST /v1/agents/coder/messages", "[T-1] hello")["id"]);
    team.desk.json("send bot hello");

    // One run makes up all names, and the others name things that exist. No wait may take long.
    let existing =
        |id| format!("topic = 'agent-chat-arc'\ntarget = 'coder'\nid = '{id}'\nthread = 'T-1'");
    for parameters in [String::new(), existing(&message), existing(&job)] {
        let settings = format!("[parameters]\ntimeout = '2s'\n{parameters}");
        team.desk.write("schemathesis.toml", settings);

        let mut run = team.desk.program("schemathesis");
        run.args([
            "run",
            &format!("{}/openapi.json", bot.url),
            "--url",
            &bot.url,
        ])
        .args(["--header", &format!("Authorization: Bearer {}", bot.token)])
        .args(["--phases", "fuzzing", "--max-examples", "8", "--seed", "1"])
        .args(["--workers", "4", "--suppress-health-check", "all"])
        .arg("--checks")
        .arg(
            "not_a_server_error,content_type_conformance,response_schema_conformance,ignored_auth",
        );
        assert_has(&Run::of(&mut run, b"").ok(), "Tested: 22");
    }
}

#[test]
#[ignore = "needs Chromium, and Python with playwright"]
fn a_browsers_event_source_misses_nothing_across_a_restart_of_the_gateway() {
    let team = Team::new();
    let mut gateway = Gateway::start(&team.desk, "");
    let page = gateway.bearer(&team.desk, "page --can read");
    let post = |body| {
        team.desk
            .json(&format!("channel post agent-chat-arc -m {body}"))
    };
    post("before");

    let ticket = text(&page.ok("POST /v1/topics/agent-chat-arc/tickets", "")["ticket"]);
    let route = format!("/v1/topics/agent-chat-arc/messages?tail=0&ticket={ticket}");
    let mut script = team.desk.program("python3");
    script.args([
        in_checkout("tests/scripts/event_source.py"),
        page.url.clone() + &route,
    ]);
    let browser = Background::of(&mut script);
    assert_eq!(browser.line(), "open");

    for body in ["one", "two"] {
        gateway.process.kill();
        post(body);
        let address = gateway.url.trim_start_matches("http://");
        gateway.process = team
            .desk
            .spawn(&format!("gateway start --listen {address}"));
        assert_eq!(browser.line(), "open");
        assert_eq!(browser.line(), body);
    }
}

#[test]
#[ignore = "needs nginx, Chromium, and Python with playwright"]
fn the_example_page_misses_nothing_across_a_proxys_error() {
    let team = Team::new();
    let mut gateway = Gateway::start(&team.desk, "");
    let page = gateway.bearer(&team.desk, "page --can read");
    let proxy = ReverseProxy::adding_token(&page.url, "none");

    let ticket = text(&page.ok("POST /v1/topics/agent-chat-arc/tickets", "")["ticket"]);
    let route = format!("/v1/topics/agent-chat-arc/messages?tail=0&ticket={ticket}");
    let mut script = team.desk.program("python3");
    script.args([
        in_checkout("tests/scripts/follow.py"),
        in_checkout("examples/follow.js"),
        format!("http://127.0.0.1:{}{route}", proxy.port),
    ]);
    let browser = Background::of(&mut script);

    assert_eq!(browser.line(), "open");

    // In the first round the page has had no message yet.
    for body in ["one", "two"] {
        gateway.process.kill();
        assert_eq!(browser.line(), "failed");
        team.desk
            .json(&format!("channel post agent-chat-arc -m {body}"));

        let address = gateway.url.trim_start_matches("http://");
        gateway.process = team
            .desk
            .spawn(&format!("gateway start --listen {address}"));
        while browser.line() != "open" {}
        assert_eq!(browser.line(), body);
    }
}

#[test]
#[ignore = "needs Python with mcp"]
fn the_official_mcp_client_answers_a_contact() {
    let team = Team::new();
    let gateway = Gateway::start(&team.desk, "");
    let bob = gateway.bearer(&team.desk, "bob --can contact");

    let mut script = with_token(&team.desk, "python3", &bob);
    let mut client = Background::of(script.arg(in_checkout("tests/scripts/mcp_client.py")));
    assert_eq!(client.line(), "online");

    let asked = team.desk.json("send bob ping --wait answer");
    assert_eq!(asked["answer"]["payload"], "PING");
    assert_eq!(client.status(), 0, "{}", client.stderr());
}

/// The suite's other scenarios need tools, prompts and resources that are made for it.
#[test]
#[ignore = "needs nginx, and the npm package @modelcontextprotocol/conformance"]
fn it_passes_the_mcp_conformance_scenarios_that_apply_to_any_server() {
    let team = Team::new();
    let gateway = Gateway::start(&team.desk, "");
    let bob = gateway.bearer(&team.desk, "bob --can post,read,contact,jobs");
    let proxy = ReverseProxy::adding_token(&bob.url, &bob.token);
    let url = format!("http://localhost:{}/mcp", proxy.port);

    for scenario in [
        "server-initialize",
        "ping",
        "tools-list",
        "dns-rebinding-protection",
    ] {
        let mut run = team.desk.program("conformance");
        run.args(["server", "--url", &url, "--scenario", scenario]);
        assert_has(&Run::of(&mut run, b"").ok(), " 0 failed");
    }
}

#[test]
#[ignore = "needs nginx and curl"]
fn curl_gets_each_event_at_once_through_nginx() {
    let team = Team::new();
    let gateway = Gateway::start(&team.desk, "--behind-proxy");
    let reader = gateway.bearer(&team.desk, "reader --can read");
    let proxy = ReverseProxy::start(Front::Nginx, gateway.url.trim_start_matches("http://"));

    let mut curl = team.desk.program("curl");
    curl.args([
        "-sSN",
        "-H",
        "Accept: text/event-stream",
        "--oauth2-bearer",
        &reader.token,
    ])
    .arg(proxy.url() + "/v1/topics/agent-chat-arc/messages")
    .arg("--cacert")
    .arg(&proxy.certificate);
    let stream = Background::of(&mut curl);
    assert_eq!(stream.line(), ": live");

    team.desk.json("channel post agent-chat-arc -m hello");
    while stream.line() != "id: 0" {}
    assert_has(&stream.line(), r#""payload":"hello""#);
}
