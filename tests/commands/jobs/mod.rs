//! Jobs between agents that take them by hand.

mod answers;

use serde_json::json;

use crate::support::jobs::{start, wait};
use crate::support::{Team, assert_has, each, eventually, text};

#[test]
fn a_job_goes_through_a_question_to_completion_and_rework() {
    let team = Team::new();
    let laptop = team.join_owned("laptop");
    let _bob = laptop.register("bob");
    let content: Vec<u8> = (0..2_500_000u32).map(|n| (n % 251) as u8).collect();
    team.desk.write("only here.bin", &content);
    team.desk.write(
        "brief.md",
        "\u{feff}**Task:** [t-5] Fix it\r\n\r\n## success CRITERIA\r\nGreen\r\n",
    );

    let id = start(
        &team.desk,
        "mention://agent-target/bob@laptop --brief brief.md --attach 'only here.bin'",
    );
    let bob = |step: &str| laptop.json(&format!("job {} --as bob", step.replace("ID", &id)));

    let mail = laptop.json("agent inbox --as bob")["messages"][0].clone();
    let path = text(&mail["attachments"][0]["path"]);
    assert!(path.starts_with(laptop.home().to_str().unwrap()));
    assert!(std::fs::read(path).unwrap() == content);
    assert_eq!(
        bob("get mention://agent-session/ID")["brief"],
        json!({"task": "[t-5] Fix it", "context": "", "constraints": "", "success": "Green"})
    );
    laptop.fails(
        &format!("job report {id} --status completed --summary early --as bob"),
        7,
        "conflict",
    );

    bob("accept ID");
    laptop.fails(
        &format!("job report {id} --status blocked --summary s --blocker none --as bob"),
        2,
        "invalid",
    );
    team.desk
        .fails(&format!("job respond {id} -m unasked"), 7, "conflict");
    let stderr = team
        .desk
        .fails(&format!("job wait {id} --timeout 2"), 10, "timed_out");
    assert_has(&stderr, "it is still running");

    bob("report ID --status blocked --summary stuck --blocker 'CLARIFICATION_NEEDED: which?'");
    assert_has(
        &team.desk.run("agent inbox").ok(),
        &format!("termlink job respond {id}"),
    );
    assert_eq!(team.desk.run(&format!("job wait {id} --check")).status, 1);

    team.desk.json(&format!("job respond {id} -m 'this one'"));
    assert_eq!(
        each(&laptop.json("agent inbox --as bob")["messages"], "payload"),
        json!(["this one"])
    );

    bob("report ID --status completed --summary done --blocker None");
    let job = wait(&team.desk, &id);
    assert_eq!(job["state"], "completed");
    assert_eq!(job["owner"], "bob@laptop");
    assert_eq!(
        job["report"],
        json!({"status": "completed", "summary": "done", "blockers": []})
    );

    assert_eq!(
        team.desk.json(&format!("job send {id} -m again"))["job"]["state"],
        "working"
    );
    bob("report ID --status blocked --summary no --blocker 'error: disk full'");
    assert_eq!(wait(&team.desk, &id)["state"], "failed");
    assert_eq!(
        team.desk.json("agent thread T-5")["messages"]
            .as_array()
            .unwrap()
            .len(),
        7
    );

    team.desk.json(&format!("channel info job:{id} --verify"));
    laptop.id("eve");
    for line in [
        "job get ID",
        "job accept ID",
        "job cancel ID",
        "channel subscribe job:ID",
    ] {
        laptop.fails(
            &format!("{} --as eve", line.replace("ID", &id)),
            5,
            "forbidden",
        );
    }
    laptop.fails(
        &format!("channel post job:{id} --payload x --msg-type job.report --as bob"),
        5,
        "forbidden",
    );
}

#[test]
fn bad_starts_are_refused_with_the_reason() {
    let team = Team::new();
    let _bob = team.desk.register("bob");
    let id = start(&team.desk, "bob --task same");

    let refused =
        |rest: &str, status, code| team.desk.fails(&format!("job start {rest}"), status, code);
    assert_has(&refused("bob --task same", 7, "conflict"), &id);
    assert_has(
        &refused(
            &format!("mention://agent-session/{id} --task x"),
            2,
            "invalid",
        ),
        "job get",
    );

    refused("tag:none --task x", 9, "peer_offline");
    refused("bob --task ' '", 2, "invalid");
    refused("bob --task '[T-1] x' --thread T-2", 2, "invalid");
    refused("bob --task x --attach missing", 2, "invalid");
    std::fs::File::create(team.desk.write("huge", ""))
        .unwrap()
        .set_len((64 << 20) + 1)
        .unwrap();
    refused("bob --task x --attach huge", 2, "over_limit");

    let forged = format!(
        r#"attachments=[{{"name":"a","size":1,"sha256":"{}"}}]"#,
        "0".repeat(64)
    );
    team.desk.fails(
        &format!("channel post agent-chat-arc --payload x --metadata '{forged}'"),
        2,
        "invalid",
    );

    start(&team.desk, "bob --task same --force");
    team.desk
        .json(&format!("job reject {id} --reason busy --as bob"));
    assert_eq!(wait(&team.desk, &id)["report"]["blockers"], json!(["busy"]));
    let all = team.desk.json("job list");
    assert_eq!(
        each(&all["jobs"], "state"),
        json!(["submitted", "rejected"])
    );
    let active = team.desk.json("job list --active");
    assert_eq!(each(&active["jobs"], "state"), json!(["submitted"]));
}

#[test]
fn of_ten_who_accept_at_once_one_owns_it() {
    let team = Team::new();
    let agents: Vec<_> = (0..10)
        .map(|n| {
            team.desk
                .spawn(&format!("register --name a{n} --tag rust --json"))
        })
        .collect();
    for agent in &agents {
        agent.next();
    }

    let id = start(&team.desk, "tag:rust --task race --as @desk");
    let mut racing: Vec<_> = (0..10)
        .map(|n| team.desk.spawn(&format!("job accept {id} --as a{n}")))
        .collect();
    let mut statuses: Vec<_> = racing.iter_mut().map(|accept| accept.status()).collect();

    let winner = statuses.iter().position(|&status| status == 0).unwrap();
    statuses.remove(winner);
    assert_eq!(statuses, [7; 9]);
    assert_eq!(
        team.desk.json(&format!("job get {id} --as @desk"))["job"]["owner"],
        format!("a{winner}@desk")
    );
    team.desk.fails(
        &format!("job get {id} --as a{}", (winner + 1) % 10),
        5,
        "forbidden",
    );
}

#[test]
fn a_lost_owner_fails_the_job_and_a_report_after_the_next_step_only_shows() {
    let mut team = Team::new();
    let bob = team.desk.register("bob");
    let id = start(&team.desk, "bob --task x --lease 1s");
    team.desk.json(&format!("job accept {id} --as bob"));

    drop(bob);
    assert_has(
        &wait(&team.desk, &id)["report"]["blockers"].to_string(),
        "bob@desk was gone",
    );

    team.desk.json(&format!("job send {id} -m again"));
    team.desk.json(&format!("job cancel {id}"));
    team.restart();
    let stderr = team.desk.fails(
        &format!("job report {id} --status completed --summary tardy --as bob"),
        7,
        "conflict",
    );
    assert_has(&stderr, "too late");

    let got = team.desk.json(&format!("job get {id}"));
    assert_eq!(got["job"]["state"], "canceled");
    assert_eq!(
        each(&got["turns"], "late"),
        json!([false, false, false, false, false, true])
    );

    let unwanted = start(
        &team.desk,
        "bob --task y --allow-offline --accept-within 1s",
    );
    assert_has(
        &wait(&team.desk, &unwanted)["report"].to_string(),
        "no one accepted",
    );
}

#[test]
fn a_reoffered_job_goes_to_another_and_a_restart_fails_none() {
    let mut team = Team::new();
    let register = |team: &Team, name: &str| {
        let agent = team
            .desk
            .spawn(&format!("register --name {name} --tag t --json"));
        agent.next();
        agent
    };

    let first = register(&team, "first");
    let id = start(&team.desk, "tag:t --task x --lease 1s --reoffer --as @desk");
    team.desk.json(&format!("job accept {id} --as first"));
    drop(first);

    let second = register(&team, "second");
    assert_eq!(second.next()["msg_type"], "job.offer");

    team.desk.json(&format!("job accept {id} --as second"));
    team.desk.fails(
        &format!("job report {id} --status completed --summary stale --as first"),
        7,
        "conflict",
    );

    second.signal(rustix::process::Signal::STOP);
    team.restart();
    eventually("more than its lease has passed", || {
        team.desk.json("hub status")["uptime"].as_u64() > Some(2500)
    });

    second.signal(rustix::process::Signal::CONT);
    team.desk.json(&format!(
        "job report {id} --status completed --summary fresh --as second"
    ));
}

#[test]
fn a_contact_carries_files_too() {
    let team = Team::new();
    let laptop = team.join("laptop");
    laptop.id("bob");
    team.desk.write("-a$.txt", "one");
    team.desk.write("empty", "");
    team.desk
        .json("agent contact bob -m see --allow-offline --attach ./-a$.txt --attach empty");

    let paths = each(
        &laptop.json("agent inbox --as bob")["messages"][0]["attachments"],
        "path",
    );
    assert!(text(&paths[0]).ends_with("/a_.txt"));
    assert_eq!(
        [0, 1].map(|n| std::fs::read_to_string(text(&paths[n])).unwrap()),
        ["one", ""]
    );
}
