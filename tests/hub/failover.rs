//! Two hubs and a database with a standby, each on a machine of its own, under the history checker.

use std::time::Instant;

use crate::support::network::Network;
use crate::support::{Background, Host, Load, Postgres, assert_has, eventually, text};

const HUBS: [u8; 2] = [11, 12];
const PRIMARY: u8 = 21;
const STANDBY: u8 = 22;

struct Cluster {
    hubs: [(Background, Host); 2],
    primary: Postgres,
    standby: Postgres,
    /// It knows both hubs, and prefers the first.
    laptop: Host,
    network: Network,
}

impl Cluster {
    fn new() -> Self {
        let network = Network::enter(&[HUBS[0], HUBS[1], PRIMARY, STANDBY]);
        let primary = Postgres::start_at(network.on(PRIMARY), &format!("10.0.0.{PRIMARY}"), None);
        let standby = Postgres::start_at(
            network.on(STANDBY),
            &format!("10.0.0.{STANDBY}"),
            Some(&primary),
        );
        primary.set("synchronous_standby_names", "*");
        let url = format!(
            "postgres://termlink@{},{}/postgres?sslmode=disable",
            primary.address, standby.address
        );

        // They start together, on an empty database.
        let hubs = HUBS.map(|machine| {
            let mut host = Host::new();
            host.store = Some(url.clone());
            (start(&network, machine, &host), host)
        });
        let started = hubs.each_ref().map(|(hub, _)| hub.next());
        assert_eq!(
            text(&started[0]["fingerprint"]),
            text(&started[1]["fingerprint"])
        );

        let laptop = Host::new();
        laptop.json(&format!(
            "join {} --name laptop",
            text(&hubs[0].1.json("hub invite")["invite"])
        ));
        Self {
            hubs,
            primary,
            standby,
            laptop,
            network,
        }
    }

    fn waits_for_standby(&self) -> bool {
        self.primary
            .sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
            != "0"
    }
}

fn start(network: &Network, machine: u8, host: &Host) -> Background {
    let listen = format!("--listen=10.0.0.{machine}:9100");
    Background::of(
        host.program("env")
            .args(network.on(machine))
            .args(["termlink", "hub", "start", "--json", &listen]),
    )
}

/// Waits for posts to go on after `fault`. The time is for people to read; nothing depends on it.
#[expect(clippy::print_stdout, reason = "the test runner captures it")]
fn resumes(load: &Load<'_>, fault: &str) {
    let start = Instant::now();
    load.advance(100);
    println!("{fault}: 100 more posts after {:.1?}", start.elapsed());
    load.advance(200);
}

#[test]
#[ignore = "needs PostgreSQL, and root for network namespaces"]
fn a_hub_is_killed_and_then_the_other_loses_its_network() {
    let mut cluster = Cluster::new();
    let load = Load::start(&cluster.laptop);
    load.advance(300);

    cluster.hubs[0].0.kill();
    resumes(&load, "a hub killed");

    cluster.hubs[0].0 = start(&cluster.network, HUBS[0], &cluster.hubs[0].1);
    cluster.hubs[0].0.next();
    cluster.network.unplug(HUBS[1]);
    resumes(&load, "a hub unplugged");
    load.check();
}

#[test]
#[ignore = "needs PostgreSQL, and root for network namespaces"]
fn a_hub_is_cut_off_from_the_database_and_recovers_alone() {
    let cluster = Cluster::new();
    let load = Load::start(&cluster.laptop);
    let own = &cluster.hubs[0].1;
    load.advance(300);

    cluster.network.sever(PRIMARY, HUBS[0], true);
    resumes(&load, "a hub cut off from the database");
    assert_has(&own.fails("discover", 4, "hub_unreachable"), "database");

    cluster.network.sever(PRIMARY, HUBS[0], false);
    eventually("it serves again", || own.run("discover").status == 0);
    load.check();
}

#[test]
#[ignore = "needs PostgreSQL, and root for network namespaces"]
fn the_database_crashes_and_restarts() {
    let mut cluster = Cluster::new();
    let load = Load::start(&cluster.laptop);
    let _session = cluster.laptop.register("bob");

    for _ in 0..2 {
        load.advance(300);
        cluster.primary.crash();
        cluster.laptop.fails(
            "channel post agent-chat-arc --payload refused",
            4,
            "hub_unreachable",
        );
        cluster.primary.resume();
        resumes(&load, "the database restarted");
    }

    eventually("both serve, and the session is back", || {
        cluster
            .hubs
            .iter()
            .all(|(_, host)| host.run("agent contact bob -m back").status == 0)
    });
    load.check();
}

#[test]
#[ignore = "needs PostgreSQL, and root for network namespaces"]
fn the_primary_is_lost_with_commits_that_its_standby_never_got() {
    let mut cluster = Cluster::new();
    let load = Load::start(&cluster.laptop);
    load.advance(300);

    cluster.network.sever(PRIMARY, STANDBY, true);
    eventually("a commit waits for the standby", || {
        cluster.waits_for_standby()
    });

    // After a restart the primary shows that commit, which no tail may see.
    cluster.primary.crash();
    cluster.primary.resume();
    eventually("the hubs try it again", || cluster.waits_for_standby());

    for (_, own) in &cluster.hubs {
        own.fails(
            "channel subscribe agent-chat-arc --tail 1",
            4,
            "hub_unreachable",
        );
    }

    cluster.network.unplug(PRIMARY);
    cluster.primary.crash();
    cluster.standby.sql("SELECT pg_promote()");
    resumes(&load, "the standby promoted");
    load.check();
}
