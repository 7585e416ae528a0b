//! Owners that sleep, or whose link goes dark.

use rustix::process::Signal;
use serde_json::json;

use super::{UNTIL_GO, await_field, job};
use crate::support::jobs::{DONE, outcome, running, start, wait, worker};
use crate::support::{Proxy, Team, assert_has, each, eventually};

#[test]
fn by_default_a_job_waits_a_day_for_a_sleeping_owner() {
    let team = Team::new();
    let laptop = team.join_owned("laptop");
    let sleeper = worker(
        &laptop,
        &format!("--name w -- sh -c '{UNTIL_GO}; {DONE} ran'"),
    );
    let id = start(&team.desk, "w --task x");
    drop(running(&laptop));

    sleeper.signal(Signal::STOP);
    await_field(&team.desk, &id, "away_since");
    let got = team.desk.json(&format!("job get {id}"));
    assert_eq!(got["job"]["state"], "working");
    assert_eq!(got["turns"][0]["metadata"]["lease"], "86400000");

    laptop.write("go", "");
    sleeper.signal(Signal::CONT);
    let ended = wait(&team.desk, &id);
    assert_eq!(
        json!([ended["state"], ended["away_since"]]),
        json!(["completed", null])
    );
}

#[test]
fn an_absent_target_has_a_day_to_accept() {
    let team = Team::new();
    team.desk.id("bob");
    let id = start(&team.desk, "bob --task x --allow-offline");
    let brief = &team.desk.json(&format!("job get {id}"))["turns"][0];
    assert_eq!(brief["metadata"]["accept_within"], "86400000");
}

#[test]
fn the_requester_is_told_that_the_owner_is_away() {
    let team = Team::new();
    let bob = team.desk.register("bob");
    let id = start(&team.desk, "bob --task x --lease 1m");
    team.desk.json(&format!("job accept {id} --as bob"));
    drop(bob);

    eventually("the hub tells of the absence", || {
        let turns = &team.desk.json(&format!("job get {id} --as bob"))["turns"];
        each(turns, "msg_type") == json!(["job.brief", "job.accept", "job.away"])
    });
    assert_has(&team.desk.run("inbox").ok(), "waits for its owner bob@desk");
    assert_eq!(job(&team.desk, &id)["state"], "working");
}

#[test]
fn a_report_after_a_lapse_counts_if_nothing_has_happened_since() {
    let team = Team::new();
    let bob = team.desk.register("bob");
    let id = start(&team.desk, "bob --task x --lease 1s");
    team.desk.json(&format!("job accept {id} --as bob"));
    drop(bob);
    assert_has(&outcome(&team.desk, &id), "was gone");

    let report = format!("job report {id} --status completed --as bob --summary");
    team.desk.json(&format!("{report} tardy"));
    team.desk.fails(&format!("{report} again"), 7, "conflict");
    let ended = job(&team.desk, &id);
    assert_eq!(
        json!([ended["state"], ended["report"]["summary"]]),
        json!(["completed", "tardy"])
    );
}

#[test]
fn a_worker_that_is_cut_off_stops_when_the_lease_of_a_reoffered_job_ends() {
    let team = Team::new();
    let link = Proxy::to(&team.address);
    let laptop = team.join_at("laptop", &link.address);
    let _worker = worker(
        &laptop,
        &format!("--name w --allow @desk -- sh -c '{UNTIL_GO}; {DONE} ran'"),
    );
    let id = start(&team.desk, "w --task x --reoffer --lease 8s");
    let still_runs = running(&laptop);

    link.cut();
    eventually("the program has ended", || !still_runs());
    eventually("the job is offered again", || {
        job(&team.desk, &id)["state"] == "submitted"
    });

    laptop.write("go", "");
    link.restore();
    assert_has(&outcome(&team.desk, &id), "completed");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root for network namespaces"]
fn when_a_link_goes_dark_only_one_owner_runs_and_reports() {
    use crate::support::network::Network;
    use crate::support::{Background, Host, text};

    let network = Network::enter(&[2]);
    let desk = Host::new();
    let hub = desk.spawn("hub start --name desk --listen 10.0.0.1:9100 --json");
    hub.next();
    let laptop = Host::new();
    let invite = text(&desk.json("hub invite --mine")["invite"]);
    laptop.json(&format!("join {invite} --name laptop"));

    let prefix = network.on(2);
    let dark = Background::of(
        laptop
            .program(&prefix[0])
            .args(&prefix[1..])
            .args("termlink worker --json --name w --tag t -- sh -c".split(' '))
            .arg(format!("{UNTIL_GO}; {DONE} laptop")),
    );
    dark.next();
    let id = start(&desk, "tag:t --task x --reoffer --lease 8s");
    let still_runs = running(&laptop);

    network.sever(2, 1, true);
    let _other = worker(
        &desk,
        &format!("--name w --tag t -- sh -c '{UNTIL_GO}; {DONE} desk'"),
    );
    drop(running(&desk));
    assert!(!still_runs(), "two owners run at once");

    network.sever(2, 1, false);
    laptop.write("go", "");
    eventually("the first owner's report has come too late", || {
        job(&desk, &id)["late"] != json!([])
    });
    desk.write("go", "");
    assert_eq!(wait(&desk, &id)["report"]["summary"], "desk");
}

#[test]
fn a_report_that_never_reached_the_hub_counts_after_a_lapse_and_a_restart() {
    let team = Team::new();
    let link = Proxy::to(&team.address);
    let laptop = team.join_at("laptop", &link.address);
    let flags = format!("--name w --allow @desk -- sh -c '{UNTIL_GO}; {DONE} finished'");
    let mut first = worker(&laptop, &flags);
    let id = start(&team.desk, "w --task x --lease 2s");
    drop(running(&laptop));

    link.cut();
    laptop.write("go", "");
    let ledger = laptop
        .files()
        .into_iter()
        .find(|file| file.ends_with(format!("jobs/{id}.json")))
        .unwrap();
    eventually("the report is on disk", || {
        std::fs::read_to_string(&ledger)
            .unwrap()
            .contains("finished")
    });
    first.kill();
    assert_has(&outcome(&team.desk, &id), "was gone");

    link.restore();
    let _second = worker(&laptop, &flags);
    eventually("the report counts", || {
        job(&team.desk, &id)["report"]["summary"] == "finished"
    });
    assert_eq!(job(&team.desk, &id)["state"], "completed");
}
