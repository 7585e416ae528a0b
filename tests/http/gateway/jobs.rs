//! Jobs over HTTP.

use crate::support::{Gateway, Team, text};

#[test]
fn a_job_is_started_once_asks_a_question_and_ends() {
    let team = Team::new();
    let _coder = team.desk.register("coder");
    let gateway = Gateway::start(&team.desk, "");
    let ci = gateway.bearer(&team.desk, "ci --can jobs");
    let key = [("Idempotency-Key", "run-1")];
    let start = |task| ci.call("POST /v1/jobs?target=coder", &key, task);
    let as_coder = |line: &str| team.desk.json(&format!("job {line} --as coder"));

    let task = "## Task\r\nFix the build\r\n\r\n## Context\r\nIt is red.\r\n";
    let id = text(&start(task).1["job"]["id"]);
    assert_eq!(start(task).1["job"]["id"], *id);
    assert_eq!(start("Something else").0, 409);
    let for_other = "POST /v1/jobs?target=tag:rust&allow_offline=true";
    assert_eq!(ci.call(for_other, &key, task).0, 409);
    let wait = format!("GET /v1/jobs/{id}/wait");
    ci.fails(&format!("{wait}?timeout=1s"), "", 408, "timed_out");

    as_coder(&format!("accept {id}"));
    as_coder(&format!(
        "report {id} --status blocked --summary Two --blocker 'CLARIFICATION_NEEDED: Which?'"
    ));
    assert_eq!(ci.ok(&wait, "")["job"]["state"], "input-required");

    ci.ok(&format!("POST /v1/jobs/{id}/respond"), "The first");
    as_coder(&format!("get {id}"));
    as_coder(&format!("report {id} --status completed --summary Green"));
    assert_eq!(ci.ok(&wait, "")["job"]["report"]["summary"], "Green");
    assert_eq!(start(task).1["job"]["state"], "completed");

    let whole = ci.ok(&format!("GET /v1/jobs/{}", &id[..6]), "");
    assert_eq!(whole["brief"]["context"], "It is red.");

    let other = text(&ci.ok("POST /v1/jobs?target=coder", "More")["job"]["id"]);
    let canceled = ci.ok(&format!("POST /v1/jobs/{other}/cancel"), "");
    assert_eq!(canceled["job"]["state"], "canceled");
}
