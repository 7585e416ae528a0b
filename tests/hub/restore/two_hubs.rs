//! Two hubs with one key: a hub that has moved, and one backup that is restored twice.

use serde_json::{Value, json};

use super::scene::copy_dir;
use crate::support::{
    Background, Host, Postgres, Team, assert_has, each, eventually, free_port, start_hub,
};

const POST: &str = "channel post agent-chat-arc --payload hello";

/// A hub on a machine of its own.
struct Server {
    host: Host,
    address: String,
    hub: Background,
}

impl Server {
    fn restored_from(backup: &str) -> Self {
        let host = Host::new();
        host.json(&format!("hub restore {backup}"));
        Self::start(host)
    }

    fn start(host: Host) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let hub = start_hub(&host, &address, "");
        Self { host, address, hub }
    }
}

fn back_up(team: &Team) -> String {
    let backup = team.desk.dir("backup").display().to_string();
    team.desk.json(&format!("hub backup {backup}"));
    backup
}

/// Moves the hub as the guide says, and then starts the old one again.
fn move_and_restart(team: &mut Team, laptop: &Host) -> Server {
    team.hub.kill();
    let server = Server::restored_from(&back_up(team));
    laptop.json(&format!("hub set-url {}", server.address));
    team.restart();
    server
}

/// Changes a host's addresses without connecting to any.
fn set_addresses(host: &Host, addresses: &[&str]) {
    let home = termlink_client::Home::at(host.home()).unwrap();
    let mut hub = home.hub(None).unwrap();
    hub.profile.endpoints = addresses.iter().map(|at| at.parse().unwrap()).collect();
    hub.save().unwrap();
}

fn lobby(host: &Host) -> Value {
    each(&host.stream("channel subscribe agent-chat-arc"), "payload")
}

#[test]
fn a_host_does_not_go_back_to_the_hub_that_it_has_moved_from() {
    let mut team = Team::embedded();
    let laptop = team.join("laptop");
    let server = move_and_restart(&mut team, &laptop);

    laptop.fails(&format!("hub set-url {}", team.address), 4, "wrong_hub");

    set_addresses(&laptop, &[&team.address, &server.address]);
    laptop.json(POST);
    assert_eq!(lobby(&server.host), json!(["hello"]));
}

#[test]
fn a_hub_that_has_learnt_of_its_successor_takes_no_posts_even_after_a_restart() {
    let mut team = Team::embedded();
    let laptop = team.join("laptop");
    let straggler = team.join("straggler");
    let _server = move_and_restart(&mut team, &laptop);
    let session = straggler.register("bob");

    set_addresses(&laptop, &[&team.address]);
    laptop.fails(POST, 4, "wrong_hub");

    assert_has(&straggler.fails(POST, 4, "wrong_hub"), "hub set-url");
    eventually("the session is told", || {
        session.stderr().contains("replaced")
    });

    team.hub.kill();
    let start = format!("hub start --listen {}", team.address);
    assert_has(&team.desk.fails(&start, 4, "wrong_hub"), "replaced");
}

#[test]
fn the_old_machine_does_not_start_its_hub_once_it_has_the_new_address() {
    let mut team = Team::embedded();
    team.hub.kill();
    let server = Server::restored_from(&back_up(&team));
    team.desk.json(&format!("hub set-url {}", server.address));

    let start = format!("hub start --listen {} --detach", team.address);
    team.desk.fails(&start, 4, "wrong_hub");

    team.desk.json(POST);
    assert_eq!(lobby(&server.host), json!(["hello"]));
}

#[test]
fn of_two_restores_of_one_backup_the_later_goes_on() {
    let mut team = Team::embedded();
    let laptop = team.join("laptop");
    team.hub.kill();
    let backup = back_up(&team);
    let first = Server::restored_from(&backup);
    let mut second = Server::restored_from(&backup);

    laptop.json(&format!("hub set-url {} {}", first.address, second.address));
    laptop.json(POST);

    assert_eq!(lobby(&second.host), json!(["hello"]));
    first.host.fails(POST, 4, "wrong_hub");
    second.hub.kill();
    laptop.fails(POST, 4, "wrong_hub");
}

#[test]
fn doctor_finds_a_second_hub_among_a_hosts_addresses() {
    let team = Team::embedded();
    let laptop = team.join("laptop");
    let server = Server::restored_from(&back_up(&team));
    set_addresses(&laptop, &[&team.address, &server.address]);

    let doctor = laptop.run("doctor --json");

    let report: Value = serde_json::from_str(&doctor.stdout).unwrap();
    let checks = report["checks"].as_array().unwrap().iter();
    let failed: Value = checks
        .filter(|check| check["status"] == "failed")
        .cloned()
        .collect();
    assert_eq!(
        (doctor.status, each(&failed, "name")),
        (1, json!(["addresses"]))
    );
    team.desk.fails(POST, 4, "wrong_hub");
}

#[test]
fn a_trial_restore_that_no_other_host_meets_leaves_the_hub_alone() {
    let team = Team::embedded();
    let trial = Server::restored_from(&back_up(&team));

    trial.host.json(POST);
    trial.host.json("doctor");

    team.desk.json(POST);
}

#[test]
fn a_replaced_hub_goes_on_once_it_is_restored_from_its_own_data() {
    let mut team = Team::embedded();
    let laptop = team.join("laptop");
    let server = Server::restored_from(&back_up(&team));
    team.desk.json(POST);
    laptop.json(&format!("hub set-url {}", server.address));
    team.desk.fails(POST, 4, "wrong_hub");

    team.hub.kill();
    team.desk.json("hub backup own");
    team.desk.json("hub restore own");
    team.restart();
    laptop.json(&format!("hub set-url {}", team.address));

    assert_eq!(lobby(&laptop), json!(["hello"]));
    server.host.fails(POST, 4, "wrong_hub");
}

#[test]
fn a_trial_restore_on_the_hubs_own_port_leaves_the_hub_alone() {
    let mut team = Team::embedded();
    let backup = back_up(&team);
    team.hub.kill();
    let scratch = Host::new();
    scratch.json(&format!("hub restore {backup}"));
    let mut trial = start_hub(&scratch, &team.address, "");
    scratch.json(POST);
    trial.kill();
    team.restart();

    scratch.fails(POST, 4, "wrong_hub");

    assert_eq!(team.desk.run(POST).stderr, "");
    assert_eq!(lobby(&team.desk), json!(["hello"]));
}

#[test]
fn a_restored_home_does_not_reach_the_hub_that_was_backed_up() {
    let team = Team::embedded();
    let scratch = Host::new();
    scratch.json(&format!("hub restore {}", back_up(&team)));

    scratch.fails(POST, 4, "hub_unreachable");

    assert_eq!(lobby(&team.desk), json!([]));
}

/// Moves the hub by copying its home, has `laptop` post there, and then starts the old one again.
fn copy_and_restart(team: &mut Team, laptop: &Host) -> Server {
    team.hub.kill();
    let copy = Host::new();
    copy_dir(&team.desk.home(), &copy.home());
    let server = Server::start(copy);

    laptop.json(&format!("hub set-url {} {}", server.address, team.address));
    laptop.json(POST);
    team.restart();
    server
}

#[test]
fn a_stale_copy_that_starts_last_is_the_one_that_stops() {
    let mut team = Team::embedded();
    let laptop = team.join("laptop");
    let server = copy_and_restart(&mut team, &laptop);

    assert_eq!(laptop.run("doctor").status, 1);

    laptop.json(POST);
    assert_eq!(lobby(&server.host), json!(["hello", "hello"]));
    team.desk.fails(POST, 4, "wrong_hub");
}

#[test]
fn of_two_copies_that_have_both_taken_posts_each_keeps_its_hosts() {
    let mut team = Team::embedded();
    let laptop = team.join("laptop");
    let mut server = copy_and_restart(&mut team, &laptop);
    team.desk.json("channel post agent-chat-arc --payload old");
    set_addresses(&laptop, &[&team.address, &server.address]);

    assert_eq!(laptop.run("doctor").status, 1);

    laptop.json(POST);
    assert_eq!(lobby(&server.host), json!(["hello", "hello"]));
    server.hub.kill();
    laptop.fails(POST, 4, "hub_unreachable");
    assert_eq!(lobby(&team.desk), json!(["old"]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_migrated_hub_supersedes_a_copy_of_its_log() {
    let database = Postgres::start();
    let mut team = Team::embedded();
    let laptop = team.join("laptop");
    team.hub.kill();
    let copy = Host::new();
    copy_dir(&team.desk.home(), &copy.home());

    team.desk.store = Some(database.url());
    team.desk.json("hub migrate");
    team.restart();
    assert_eq!(laptop.run(POST).stderr, "");
    let old = Server::start(copy);

    laptop.fails(&format!("hub set-url {}", old.address), 4, "wrong_hub");
    old.host.fails(POST, 4, "wrong_hub");
    laptop.json(POST);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn hubs_that_share_a_database_do_not_replace_each_other() {
    let database = Postgres::start();
    let team = Team::on(Some(database.url()));
    let laptop = team.join("laptop");
    let mut host = Host::new();
    host.store = Some(database.url());
    let other = Server::start(host);

    for address in [&other.address, &team.address, &other.address] {
        laptop.json(&format!("hub set-url {address}"));
        assert_eq!(laptop.run(POST).stderr, "");
    }

    assert_eq!(lobby(&team.desk), json!(["hello", "hello", "hello"]));
}
