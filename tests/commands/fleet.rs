//! Fanning jobs out, watching them, and gathering their results.

use serde_json::{Value, json};

use crate::support::jobs::{DONE, outcome, script, start, wait, worker};
use crate::support::{Team, assert_has, each, text};

#[test]
fn a_planner_fans_out_to_three_worktrees_and_the_owner_reads_the_whole_story() {
    let team = Team::new();
    let one = team.join_owned("one");
    let two = team.join_owned("two");
    one.clone_project("work");
    two.clone_project("work");

    // A claim ends with its job, so no job may end before all three have tried to claim.
    let tried = team.desk.dir("tried");
    let tried = tried.display();

    let mut workers = Vec::new();
    for (host, name, file) in [
        (&one, "a", "shared"),
        (&two, "b", "shared"),
        (&two, "c", "own"),
    ] {
        let program = format!(
            "if refusal=$(termlink claim take {file} 2>&1); then
               echo {name} > {file}; git add {file}; git commit -qm {name}; {DONE} wrote {file}
             else
               echo Status: blocked; echo Summary: gave way; echo Blockers: $refusal
             fi
             touch {tried}/{name}
             until [ $(ls {tried} | wc -l) = 3 ]; do sleep 0.05; done"
        );
        script(host, &format!("bin/{name}"), &program);
        workers.push(worker(
            host,
            &format!("--name {name} --tag rust --allow @one --worktree -- {name}"),
        ));
    }

    let gathered =
        one.json("job start tag:rust '[T-9] write' --all --wait --timeout 60 --as planner");
    let jobs = gathered["jobs"].as_array().unwrap();
    assert_eq!(
        each(&gathered["jobs"], "owner"),
        json!(["a@one", "b@two", "c@two"])
    );
    assert_eq!(
        jobs.iter()
            .filter(|job| job["state"] == "completed")
            .count(),
        2,
        "{gathered}"
    );

    let story = team.desk.run("log --thread T-9").ok();
    assert_eq!(story.matches("planner@one job.brief").count(), 3, "{story}");
    assert_eq!(story.matches("has claimed shared").count(), 1, "{story}");
    assert_eq!(
        story.matches("on the branch termlink/").count(),
        3,
        "{story}"
    );
    assert_has(&story, "wrote own");
}

#[test]
fn a_running_job_shows_its_output_and_its_worker_shows_as_busy() {
    let team = Team::new();
    let server = team.join_owned("server");
    script(
        &server,
        "bin/slow",
        &format!(
            "printf '\\033[31mcompiling\\033[0m\\n' >&2; until [ -e go ]; do sleep 0.05; done
             seq 50000; {DONE} built"
        ),
    );
    let _worker = worker(&server, "--name w --allow @desk -- slow");
    let id = start(&team.desk, "w build");

    let mut logs = team
        .desk
        .spawn(&format!("job logs {} --follow --json", &id[..4]));
    assert_eq!(logs.next()["text"], "compiling\n");
    let listed = team.desk.json("discover")["sessions"][0].clone();
    assert_eq!(listed["kind"], "worker");
    assert_eq!(
        listed["worker"],
        json!({"roots": [server.dir("work")], "max_jobs": 2, "running": 1})
    );
    assert_eq!(team.desk.json("inbox")["messages"], json!([]));
    team.join("stranger")
        .fails(&format!("job logs {id}"), 5, "forbidden");

    server.write("go", "");
    assert_eq!(logs.status(), 0);
    let kept = team.desk.json(&format!("job logs {id}"));
    assert!(text(&kept["text"]).ends_with("50000\nStatus: completed\nSummary: built\n"));
    assert_eq!(text(&kept["text"]).len(), 32 << 10);
    assert!(kept["skipped"].as_u64() > Some(200_000));

    // The output may repeat what was redacted.
    team.desk.json(&format!("channel redact job:{id} 0"));
    team.desk.fails(&format!("job logs {id}"), 3, "not_found");
    team.desk.fails(&format!("job retry {id}"), 3, "not_found");
}

#[test]
fn several_jobs_are_waited_for_together() {
    let team = Team::new();
    let _agents = ["bob", "carol"].map(|name| team.desk.register_tagged(name, "review"));
    team.desk.fails("job start bob task --all", 2, "invalid");
    team.desk
        .fails("job start tag:none task --all", 3, "unknown_peer");

    let started = team.desk.json("job start tag:review task --all");
    let [first, second] = [0, 1].map(|index| text(&started["jobs"][index]["id"]));
    assert_has(
        &team.desk.fails("job start all task", 7, "conflict"),
        "2 of 2 jobs did not start",
    );
    team.desk
        .fails(&format!("job wait {first} 000000000000"), 3, "not_found");

    let any = team
        .desk
        .spawn(&format!("job wait {first} {second} --any --json"));
    team.desk.json(&format!(
        "job reject {} --as carol",
        &second[..8].to_uppercase()
    ));
    let stopped = any.next();
    assert_eq!(each(&stopped["jobs"], "id"), json!([second]));
    assert_eq!(stopped["pending"], json!([first]));

    let both = format!("job wait {first} {second}");
    team.desk
        .fails(&format!("{both} --timeout 1"), 10, "timed_out");
    team.desk.json(&format!("job cancel {first}"));
    assert_eq!(
        each(&team.desk.json(&both)["jobs"], "state"),
        json!(["canceled", "rejected"])
    );
    team.desk.fails(&format!("{both} --check"), 1, "other");
}

#[test]
fn a_start_of_an_id_must_fit_one_job() {
    let team = Team::new();
    let _bob = team.desk.register("bob");

    // Of seventeen ids, two begin with the same digit.
    let ids: Vec<_> = (0..17)
        .map(|task| start(&team.desk, &format!("bob {task}")))
        .collect();
    let is_shared = |id: &&String| ids.iter().filter(|other| other[..1] == id[..1]).count() > 1;
    let shared = &ids.iter().find(is_shared).unwrap()[..1];

    team.desk
        .fails(&format!("job cancel {shared}"), 3, "ambiguous");
    team.join("stranger")
        .fails(&format!("job get {shared}"), 3, "not_found");
    team.desk.fails("job get xyz", 2, "invalid");
}

#[test]
fn a_retry_is_a_new_job_with_the_same_brief_and_files() {
    let team = Team::new();
    let server = team.join("server");
    script(
        &server,
        "bin/flaky",
        &format!(
            "file=$(sed -n 's/^- //p'); until [ -e go ]; do sleep 0.05; done; mkdir tried && exit 1; {DONE} $(cat $file)"
        ),
    );
    let _worker = worker(&server, "--name w --allow @desk -- flaky");
    let plan = team.desk.write("plan.txt", "the plan");
    let id = start(
        &team.desk,
        "w '[T-4] build' --success green --attach plan.txt",
    );
    std::fs::remove_file(plan).unwrap();

    team.desk.fails(&format!("job retry {id}"), 7, "conflict");
    server.write("go", "");
    assert_has(&outcome(&team.desk, &id), "failed");

    let again = team
        .desk
        .json(&format!("job retry {id} --wait --timeout 60"))["job"]
        .clone();
    assert_eq!(again["report"]["summary"], "the plan");
    let brief = |id: &str| -> Value { team.desk.json(&format!("job get {id}"))["brief"].clone() };
    assert_eq!(brief(&text(&again["id"])), brief(&id));
    assert_eq!(wait(&team.desk, &id)["state"], "failed");
}
