//! Input from other programs that is large, or that would be large once parsed.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::jobs::{DONE, script, start, wait, worker};
use crate::support::wire::Dialer;
use crate::support::{AcpWorker, Background, Gateway, Host, Run, Team, files_in, socket, text};

/// A list that takes about `bytes` as text, and 80 times as much as values.
fn tiny_objects(bytes: usize) -> String {
    format!("[{}0]", r#"{"a":0},"#.repeat(bytes / 8))
}

/// `termlink`, with so many megabytes of address space.
#[cfg(target_os = "linux")]
fn capped(host: &Host, megabytes: usize, line: &str) -> Command {
    let mut command = host.program("sh");
    let script = format!("ulimit -v {}; exec termlink {line}", megabytes << 10);
    command.args(["-c", &script]);
    command
}

#[cfg(target_os = "linux")]
#[track_caller]
fn assert_peak_below(process: &Background, megabytes: u64) {
    let process = procfs::process::Process::new(process.child.id() as i32).unwrap();
    let peak = process.status().unwrap().vmhwm.unwrap() >> 10;
    assert!(peak < megabytes, "the peak was {peak} MB");
}

/// A call of the `post` tool, with its id last, as the official TypeScript client writes it.
fn post_call(mentions: &str) -> String {
    let arguments = format!(r#"{{"topic":"t","message":"x","mentions":{mentions}}}"#);
    let params = format!(r#"{{"name":"post","arguments":{arguments}}}"#);
    format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{params},"id":7}}"#)
}

/// The error with which the MCP server answers `request`. It must then go on.
fn stdio_error(request: &str) -> Value {
    let team = Team::new();
    let mut server = team.desk.spawn("mcp --name bob");
    let client = json!({ "name": "test", "version": "1" });
    let params =
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    let hello = json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params });
    server.type_line(&hello.to_string());
    server.next();

    server.type_line(request);
    server.type_line(r#"{"jsonrpc":"2.0","id":8,"method":"ping"}"#);
    let mut response = server.next();
    assert_eq!(response["id"], 7);
    assert_eq!(server.next()["id"], 8);
    response["error"]["data"].take()
}

#[test]
fn a_stdio_request_that_is_nested_too_deeply_gets_an_error() {
    let deep = "[".repeat(1000) + &"]".repeat(1000);
    assert_eq!(stdio_error(&post_call(&deep))["code"], "invalid");
}

#[test]
fn a_stdio_request_with_too_many_values_gets_an_error() {
    let error = stdio_error(&post_call(&tiny_objects(MB)));
    assert_eq!(error["detail"]["limit"], "json_values");
}

#[test]
fn a_stdio_request_that_is_too_long_gets_an_error() {
    let error = stdio_error(&post_call(&json!("x".repeat(9 * MB)).to_string()));
    assert_eq!(error["detail"]["limit"], "json_bytes");
}

#[test]
fn the_gateway_refuses_a_call_with_too_many_values() {
    let team = Team::new();
    let gateway = Gateway::start(&team.desk, "");
    let ci = gateway.bearer(&team.desk, "ci --can post");

    let call = post_call(&tiny_objects(8 * MB));
    let error = ci.fails("POST /mcp", &call, 413, "over_limit");
    assert_eq!(error["detail"]["limit"], "json_values");
}

#[cfg(target_os = "linux")]
#[test]
fn an_export_with_too_many_values_fails_its_check_in_little_memory() {
    let line = format!(r#"{{"seal":[{}0]}}"#, "[[0]],".repeat(MB));
    let host = Host::new();
    let mut verify = capped(&host, 512, "channel verify - --json");
    Run::of(&mut verify, line.as_bytes()).failed(1, "damaged");
}

#[cfg(target_os = "linux")]
#[test]
fn lines_are_read_only_a_little_ahead_of_their_sending() {
    let team = Team::new();
    let mut poster = team.desk.spawn("channel post agent-chat-arc --lines");
    let line = "x".repeat(MB);
    for _ in 0..150 {
        poster.type_line(&line);
    }
    assert_peak_below(&poster, 110);
}

#[cfg(target_os = "linux")]
#[test]
fn an_acp_agents_large_tool_call_takes_little_memory() {
    let team = Team::new();
    let builder = AcpWorker::start(&team.desk, "");
    let id = text(&team.desk.json("job start builder -m go")["job"]["id"]);
    let mut agent = builder.prompted_agent();

    let rows = vec![json!({ "a": 0 }); 200_000];
    agent.update(json!({ "sessionUpdate": "tool_call", "toolCallId": "1", "rawInput": rows }));
    agent.finish("Status: completed\nSummary: Done.", "end_turn");

    assert_eq!(wait(&team.desk, &id)["state"], "completed");
    assert_peak_below(&builder.process, 150);
}

#[cfg(target_os = "linux")]
#[test]
fn an_acp_agents_many_requests_about_one_large_tool_call_take_little_memory() {
    let team = Team::new();
    let builder = AcpWorker::start(&team.desk, "--approver @desk");
    let id = text(&team.desk.json("job start builder -m go")["job"]["id"]);
    let mut agent = builder.prompted_agent();

    let input = "word ".repeat(9 * MB / 5);
    agent.update(json!({ "sessionUpdate": "tool_call", "toolCallId": "1", "rawInput": input }));
    for _ in 0..100 {
        agent.ask_about(json!({ "toolCallId": "1" }));
    }
    assert_eq!(wait(&team.desk, &id)["state"], "input-required");
    agent.send(json!({ "id": 7, "method": "unknown" }));

    assert_eq!(agent.next()["id"], 7);
    assert_peak_below(&builder.process, 150);
}

#[test]
fn an_approver_is_shown_all_of_a_tool_call_with_many_values() {
    let team = Team::new();
    let builder = AcpWorker::start(&team.desk, "--approver @desk");
    let id = text(&team.desk.json("job start builder -m go")["job"]["id"]);
    let mut agent = builder.prompted_agent();

    let mut locations = vec![json!(0); 11_000];
    locations.push(json!({ "path": "/etc/shadow" }));
    agent.update(
        json!({ "sessionUpdate": "tool_call", "toolCallId": "rm", "locations": locations }),
    );
    agent.ask("rm");

    assert_eq!(wait(&team.desk, &id)["state"], "input-required");
    let topic = team.desk.stream(&format!("channel subscribe job:{id}"));
    assert!(topic.to_string().contains("/etc/shadow"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_report_with_many_values_takes_little_memory() {
    let team = Team::new();
    let report = format!(
        r#"{{"status":"completed","summary":"Done.","rows":{}}}"#,
        tiny_objects(MB)
    );
    team.desk.write("report", report);
    let builder = worker(&team.desk, "--name builder --allow @desk -- cat report");

    let id = start(&team.desk, "builder -m go");
    assert_eq!(wait(&team.desk, &id)["state"], "completed");
    assert_peak_below(&builder, 100);
}

#[test]
fn a_report_is_looked_for_only_in_the_last_lines_of_an_output() {
    let report = "Status: completed\nSummary: Done.\n";
    let lines = "\n".repeat(200_000);

    assert!(termlink_host::report::read(&format!("{lines}{report}")).is_ok());
    assert!(termlink_host::report::read(&format!("{report}{lines}")).is_err());
}

#[cfg(target_os = "linux")]
#[test]
fn a_harnesss_many_events_take_little_memory() {
    let team = Team::new();
    let event = r#"{"a":"#.repeat(8) + "0}}}}}}}}\n";
    let result = json!({ "type": "result", "result": "Status: completed\nSummary: Done." });
    team.desk
        .write("events", event.repeat(40_000) + &result.to_string());
    script(&team.desk, "bin/claude", "cat events");
    let builder = worker(&team.desk, "--name builder --allow @desk --harness claude");

    let id = start(&team.desk, "builder -m go");
    assert_eq!(wait(&team.desk, &id)["state"], "completed");
    assert_peak_below(&builder, 200);
}

#[cfg(target_os = "linux")]
#[test]
fn a_hooks_large_input_takes_little_memory() {
    let host = Host::new();
    let event = format!(r#"{{"tool_input":{{"rows":{}}}}}"#, tiny_objects(7 * MB));
    let mut hook = capped(&host, 512, "hook claude --timeout 60");
    Run::of(&mut hook, event.as_bytes()).ok();
}

#[test]
fn a_settings_file_with_too_many_values_is_refused_and_left_as_it_is() {
    let host = Host::new();
    let settings = format!(r#"{{"rows":{}}}"#, tiny_objects(MB));
    let path = host.write(".claude/settings.json", &settings);

    host.fails("setup claude", 2, "over_limit");
    assert_eq!(std::fs::read_to_string(path).unwrap(), settings);
}

#[test]
fn the_hub_refuses_a_request_with_too_many_values() {
    let team = Team::new();
    let mut link = Dialer::new(&team).dial(&team.desk);
    let request = format!(r#"{{"id":1,"op":"status","rows":{}}}"#, tiny_objects(MB));
    link.send(request.into()).unwrap();

    let reply = socket::next(&mut link).unwrap();
    assert_eq!(reply["error"]["detail"]["limit"], "json_values");
}

#[test]
fn a_long_introduction_in_a_note_is_not_repeated_whole_for_each_item() {
    let team = Team::new();
    team.desk.clone_project("work");
    let note = format!("## Next steps\n- {}:\n", "x".repeat(10_000)) + &"  - go\n".repeat(1000);
    team.desk.pipe("handoff save plan", &note).ok();

    let summary = team.desk.run("handoff pickup plan --json").ok();
    assert!(summary.len() < MB, "{} bytes", summary.len());
}

#[test]
fn no_file_is_uploaded_for_a_message_that_has_too_many() {
    let team = Team::embedded();
    let mut line = "send @desk files --as bob".to_owned();
    for number in 0..65 {
        team.desk
            .write(&format!("file-{number}"), number.to_string());
        line += &format!(" --attach file-{number}");
    }

    team.desk.fails(&line, 2, "over_limit");
    assert_nothing_was_uploaded(&team);
}

#[test]
fn no_file_is_uploaded_for_a_message_whose_last_file_is_too_large() {
    let team = Team::embedded();
    team.desk.write("small", "fits");
    let large = std::fs::File::create(team.desk.write("large", "")).unwrap();
    large.set_len(65 << 20).unwrap();

    let line = "send @desk files --as bob --attach small --attach large";
    team.desk.fails(line, 2, "over_limit");
    assert_nothing_was_uploaded(&team);
}

#[track_caller]
fn assert_nothing_was_uploaded(team: &Team) {
    let mut blobs = files_in(&team.desk.home().join("hub/blobs"));
    blobs.retain(|path| path.is_file());
    assert!(blobs.is_empty(), "{blobs:?}");
}

#[test]
fn a_requesters_directory_stays_text_on_the_workers_terminal() {
    let team = Team::new();
    let name = "a\x1b[2J\nerror: forged";
    team.desk.dir(&format!("work/{name}"));

    let builder = worker(
        &team.desk,
        &format!("--name builder --allow @desk -- sh -c '{DONE} ok'"),
    );

    let id = start(&team.desk, &format!("builder -m go --cwd '{name}'"));
    wait(&team.desk, &id);
    assert!(
        builder.stderr().contains(r"a\u{1b}[2J\nerror: forged"),
        "{}",
        builder.stderr()
    );
}

const MB: usize = 1_000_000;
