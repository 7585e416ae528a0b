//! What one caller can make the gateway hold, and how it is told of a limit.

use serde_json::json;

use crate::support::{Gateway, Team};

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
