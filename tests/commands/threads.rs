//! Task ids from other trackers.

use serde_json::json;

use crate::support::{Host, Team, assert_has, each, text};

#[test]
fn the_name_of_a_standard_is_a_thread_only_when_a_flag_says_so() {
    let team = Team::new();
    let desk = &team.desk;
    desk.json("channel post agent-chat-arc '[UTF-8] is broken'");
    desk.json("channel post agent-chat-arc 'as 0.1.0 stored it' --thread UTF-8");

    let thread = desk.json("agent thread UTF-8")["messages"].take();
    assert_eq!(each(&thread, "payload"), json!(["as 0.1.0 stored it"]));
    desk.json("channel info agent-chat-arc --verify");
}

#[test]
fn any_trackers_id_is_a_thread_as_a_flag_and_as_a_prefix() {
    let team = Team::new();
    let laptop = team.join("laptop");
    converse_in_threads(&team.desk, &laptop);

    team.desk
        .json("channel post agent-chat-arc '[WIP] [x] plain'");
    assert_eq!(
        team.desk
            .stream("channel subscribe agent-chat-arc --tail 1")[0]["metadata"],
        json!({})
    );
    team.desk.fails("send @laptop x --thread WIP", 2, "invalid");
    assert_has(
        &team.desk.run("send @laptop 'see [T-5]'").stderr,
        "in no thread",
    );
}

fn converse_in_threads(asker: &Host, answerer: &Host) {
    let answerer_name = text(&answerer.json("whoami")["display_name"]);

    for (id, prefix) in [
        ("PROJ-123", "[proj-123]"),
        ("bd-a1b2", "**[BD-A1B2]**"),
        ("#123", "Re: [#123]"),
        ("T-77", "**[T-77]**"),
    ] {
        let question = asker.json(&format!("send {answerer_name} '{prefix} why?'"));
        answerer.json(&format!("agent reply {} -m because", text(&question["id"])));
        asker.json(&format!("channel post agent-chat-arc news --thread '{id}'"));

        let thread = asker.json(&format!("agent thread '{id}'"))["messages"].clone();
        assert_eq!(
            each(&each(&thread, "metadata"), "_thread"),
            json!([id, id, id])
        );
        assert_eq!(thread[0]["to"], answerer_name);

        let in_channel = asker.stream(&format!("channel subscribe agent-chat-arc --thread '{id}'"));
        assert_eq!(each(&in_channel, "payload"), json!(["news"]));
    }

    answerer.json("channel post agent-chat-arc --payload '[PROJ-123] late'");
    for (exporter, checker) in [(asker, answerer), (answerer, asker)] {
        exporter.json("channel info agent-chat-arc --verify");
        checker.write(
            "lobby.jsonl",
            exporter.run("channel export agent-chat-arc").ok(),
        );
        checker.json("channel verify lobby.jsonl");
    }
}
