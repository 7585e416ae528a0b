//! Jobs as they pile up: redaction, deletion, expiry and long lists.

use std::path::PathBuf;

use futures_util::StreamExt;
use serde_json::{Value, json};
use termlink_client::api::ListJobs;
use termlink_client::job::{Report, Status};
use termlink_client::{Client, Code, Home, JobStep, NewJob};

use crate::support::jobs::{DONE, outcome, start, wait, worker};
use crate::support::{Host, Team, assert_has, each, eventually, start_hub, text};

#[test]
fn a_redacted_step_is_in_no_reply_and_no_file() {
    let mut team = Team::new();
    let jobs = SecretJobs::make(&team);
    jobs.redact(&team.desk);

    jobs.assert_gone(&team.desk);
    team.restart();
    jobs.assert_gone(&team.desk);
}

#[test]
fn a_job_in_the_old_format_keeps_its_text_until_it_is_redacted() {
    let host = Host::new();
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/format-1");
    host.json(&format!("hub restore {data}"));
    let _hub = start_hub(&host, "127.0.0.1:0", "");

    let job = host.json("job list")["jobs"][0].clone();
    let id = text(&job["id"]);
    let history = host.json(&format!("job get {id}"));
    assert_eq!(job["task"], history["brief"]["task"]);
    assert_has(
        &text(&history["turns"][2]["payload"]),
        &format!("Summary: {}", text(&job["report"]["summary"])),
    );
    assert_eq!(files_with(&host, "\"summary\":"), NO_FILES);
    assert_eq!(files_with(&host, "brief/"), NO_FILES);

    host.json(&format!("channel redact job:{id} 2"));
    assert_eq!(wait(&host, &id)["report"]["summary"], "(redacted)");
}

#[test]
fn a_worker_keeps_no_copy_of_a_report_and_runs_no_redacted_brief() {
    let team = Team::new();
    let server = team.join("server");
    let flags = format!("--name w --allow @desk -- sh -c '{DONE} {SECRET}'");
    let first = worker(&server, &flags);

    let id = start(&team.desk, "w --task x");
    assert_has(&outcome(&team.desk, &id), SECRET);
    eventually("the worker has dropped its copy", || {
        files_with(&server, SECRET).is_empty()
    });
    drop(first);

    let id = start(&team.desk, "w --task y --allow-offline");
    team.desk.json(&format!("channel redact job:{id} 0"));
    let _second = worker(&server, &flags);
    assert_has(&outcome(&team.desk, &id), "redacted before it could run");
}

#[test]
fn a_deleted_job_is_gone_with_its_files_and_deleting_is_safe_to_repeat() {
    let team = Team::new();
    let laptop = team.join("laptop");
    team.desk.json("trust @laptop jobs");
    let _bob = team.desk.register("bob");
    laptop.write("plan.txt", format!("{SECRET} in a file"));
    let id = start(&laptop, &format!("bob --task {SECRET} --attach plan.txt"));
    let kept = start(&laptop, "bob --task kept");
    let delete = format!("job delete {id}");

    assert_has(&laptop.fails(&delete, 7, "conflict"), "job cancel");
    laptop.json(&format!("job cancel {id}"));
    team.desk
        .fails(&format!("{delete} --as bob"), 5, "forbidden");
    laptop.fails("job delete 0123456789ab", 3, "not_found");

    for _ in 0..2 {
        assert_eq!(laptop.json(&delete)["deleted"], json!([id]));
    }
    laptop.fails(&format!("job get {id}"), 3, "not_found");
    assert_eq!(listed(&laptop, ""), json!([kept]));
    assert_eq!(listed(&team.desk, "--as bob"), json!([kept]));
    assert!(!laptop.run("channel list --json").ok().contains(&id));
    assert!(!team.desk.run("agent inbox --as bob").ok().contains(SECRET));
    eventually("its text has left the disk", || {
        files_with(&team.desk, SECRET).is_empty()
    });
}

#[test]
fn only_finished_jobs_expire_and_only_by_the_setting() {
    let mut team = Team::new();
    team.desk.id("bob");
    let active = start(&team.desk, "bob --task active --allow-offline");
    let ended = start(&team.desk, "bob --task ended --allow-offline");
    team.desk.json(&format!("job cancel {ended}"));

    team.restart();
    eventually("the job ended over a second ago", || {
        team.desk.json("hub status")["uptime"].as_u64() > Some(1100)
    });
    assert_eq!(listed(&team.desk, ""), json!([ended, active]));

    team.restart_with("--keep-jobs 1s");
    eventually("it has expired", || {
        listed(&team.desk, "") == json!([active])
    });
}

#[test]
fn a_job_counts_as_a_topic_until_it_is_deleted() {
    let mut team = Team::new();
    team.restart_with("--max-topics 1");
    team.desk.id("bob");
    let id = start(&team.desk, "bob --task one --allow-offline");

    let second = "job start bob --task two --allow-offline";
    team.desk.fails(second, 2, "over_limit");

    team.desk.json(&format!("job cancel {id}"));
    team.desk.json(&format!("job delete {id}"));
    eventually("there is room", || team.desk.run(second).status == 0);
}

#[tokio::test]
async fn a_long_list_comes_in_pages_and_is_refused_in_one_piece() {
    let team = Team::new();
    let hub = Home::at(team.desk.home()).unwrap().hub(None).unwrap();
    let alice = hub.connect_as("alice".parse().unwrap()).await.unwrap();
    let bob = hub.connect_as("bob".parse().unwrap()).await.unwrap();

    futures_util::stream::iter(0..300)
        .for_each_concurrent(8, |number| ask_at_length(&alice, &bob, number))
        .await;

    let whole = ListJobs {
        active: true,
        known: None,
    };
    assert_eq!(alice.call(whole).await.unwrap_err().code, Code::OverLimit);
    let watching = ListJobs {
        active: true,
        known: Some(Vec::new()),
    };
    assert_eq!(alice.wait(watching).await.unwrap().len(), 300);

    let all = team.desk.json("job list --active --as alice");
    let jobs = all["jobs"].as_array().unwrap();
    let mut ids: Vec<_> = jobs.iter().map(|job| text(&job["id"])).collect();
    ids.sort();
    ids.dedup();
    assert_eq!(ids.len(), 300);
    assert!(jobs.iter().all(|job| job["report"]["summary"].is_string()));

    let latest = team.desk.json("job list --limit 2 --as alice");
    assert_eq!(latest["jobs"], json!(jobs[..2]));
    assert_eq!(latest["more"], true);
    team.desk.id("eve");
    assert_eq!(listed(&team.desk, "--active --as eve"), json!([]));
}

async fn ask_at_length(requester: &Client, owner: &Client, number: usize) {
    let brief = format!("task {number}").parse().unwrap();
    let mut job = NewJob::new("bob".parse().unwrap(), brief);
    job.terms.waive.allow_offline = true;
    job.terms.waive.force = true;
    requester.jobs().start(&job, &()).await.unwrap();

    let question = vec!["CLARIFICATION_NEEDED: which?".to_owned()];
    let report = Report::new(Status::Blocked, &"x".repeat(60_000), question, "").unwrap();
    for step in [JobStep::accept(), JobStep::report(&report)] {
        owner.jobs().step(job.id, step, &()).await.unwrap();
    }
}

/// Jobs with the secret in every kind of step.
struct SecretJobs {
    completed: String,
    asking: String,
    rejected: String,
}

impl SecretJobs {
    fn make(team: &Team) -> Self {
        let desk = &team.desk;
        desk.id("bob");
        let new = |name: &str| start(desk, &format!("bob --task {name}-{SECRET} --allow-offline"));
        let jobs = Self {
            completed: new("one"),
            asking: new("two"),
            rejected: new("three"),
        };

        let ask =
            format!("--status blocked --summary s --blocker 'CLARIFICATION_NEEDED: {SECRET}'");
        for id in [&jobs.completed, &jobs.asking] {
            desk.json(&format!("job accept {id} --as bob"));
            desk.json(&format!("job report {id} {ask} --as bob"));
        }

        let id = &jobs.completed;
        desk.json(&format!("job get {id}"));
        desk.json(&format!("job respond {id} -m {SECRET}"));
        desk.json(&format!(
            "job report {id} --status completed --summary {SECRET} --as bob"
        ));
        desk.json(&format!(
            "job reject {} --reason {SECRET} --as bob",
            jobs.rejected
        ));
        jobs
    }

    fn redact(&self, admin: &Host) {
        for (id, offsets) in [
            (&self.completed, &[0, 2, 3, 4][..]),
            (&self.asking, &[0, 2]),
            (&self.rejected, &[0, 1]),
        ] {
            for offset in offsets {
                admin.json(&format!("channel redact job:{id} {offset}"));
            }
        }
    }

    fn assert_gone(&self, desk: &Host) {
        let mut replies = desk.json("job list").to_string();
        for (id, state) in [
            (&self.completed, "completed"),
            (&self.asking, "input-required"),
            (&self.rejected, "rejected"),
        ] {
            let job = wait(desk, id);
            assert_eq!(job["state"], state);
            assert_eq!(job["task"], "(redacted)");
            replies += &desk.json(&format!("job get {id}")).to_string();
        }

        assert!(!replies.contains(SECRET), "{replies}");
        assert_eq!(files_with(desk, SECRET), NO_FILES);
    }
}

fn listed(host: &Host, flags: &str) -> Value {
    each(&host.json(&format!("job list {flags}"))["jobs"], "id")
}

fn files_with(host: &Host, part: &str) -> Vec<PathBuf> {
    let mut files = host.files();
    files.retain(|file| {
        let content = std::fs::read(file).unwrap_or_default();
        String::from_utf8_lossy(&content).contains(part)
    });
    files
}

const SECRET: &str = "hunter2";
const NO_FILES: [PathBuf; 0] = [];
