//! One client's excess does not hurt the others.

mod inputs;

use std::net::TcpStream;

use futures_util::future::join_all;
use termlink_client::{Code, Destination, Draft, Home, Outgoing, Timeout, Topic};

use crate::support::{Background, Host, PATIENCE, Team, assert_has, eventually, free_port, socket};

#[test]
fn a_tail_that_stops_reading_holds_up_no_one_and_misses_nothing() {
    let team = Team::new();
    let mut stalled = socket::tail(&team.desk.json("channel url agent-chat-arc")).unwrap();
    let lively = team
        .desk
        .spawn("channel subscribe agent-chat-arc --follow --json");

    // Far more than the sockets' buffers take.
    let line = "x".repeat(100_000) + "\n";
    team.desk
        .pipe("channel post agent-chat-arc --lines", line.repeat(240))
        .ok();

    for offset in 0..240 {
        assert_eq!(lively.next()["offset"], offset);
    }
    for offset in 0..240 {
        assert_eq!(socket::next(&mut stalled).unwrap()["offset"], offset);
    }
}

#[test]
fn with_more_connections_than_descriptors_it_serves_those_that_it_has_and_recovers() {
    let host = Host::new();
    let address = format!("127.0.0.1:{}", free_port());
    let start = format!("ulimit -n 100; exec termlink hub start --listen {address} --json");
    let hub = Background::of(host.program("sh").args(["-c", &start]));
    hub.next();

    let tail = host.spawn("channel subscribe agent-chat-arc --follow --json");
    let mut poster = host.spawn("channel post agent-chat-arc --lines");
    poster.type_line("before");
    tail.next();

    // Few enough for the listen backlog, so that none is slow to connect.
    let flood: Vec<_> = (0..120)
        .map(|_| TcpStream::connect(&address).unwrap())
        .collect();
    host.fails("discover --timeout 1", 4, "hub_unreachable");

    poster.type_line("during");
    assert_eq!(tail.next()["payload"], "during");

    drop(flood);
    eventually("it takes new connections", || {
        host.run("discover").status == 0
    });
}

#[test]
fn a_connection_past_the_limit_is_told_why() {
    let mut team = Team::new();
    team.desk.json("channel post agent-chat-arc --payload x");
    team.restart_with("--max-connections 1");
    let tail = team
        .desk
        .spawn("channel subscribe agent-chat-arc --follow --json");

    tail.next();
    let stderr = team.desk.fails("discover", 4, "hub_unreachable");
    assert_has(&stderr, "limit of 1 connections");
}

#[test]
fn each_limit_refuses_clearly_and_stores_nothing() {
    let mut team = Team::new();
    team.restart_with("--max-topics 1 --max-subscriptions 1 --max-body 100 --max-metadata 50 --max-batch 2000 --max-frame 1100000");
    let desk = &team.desk;
    let refused = |line: &str, flag| assert_has(&desk.fails(line, 2, "over_limit"), flag);

    desk.json("channel create one");
    refused("channel create two", "--max-topics");
    desk.json("channel delete one");
    desk.json("channel create two");

    refused(
        &format!("channel post two --payload {}", "x".repeat(101)),
        "--max-body",
    );
    refused(
        &format!(
            "channel post two --payload x --metadata k={}",
            "v".repeat(50)
        ),
        "--max-metadata",
    );

    assert_eq!(
        desk.json("channel post two --payload fits")["delivered"]["offset"],
        0
    );

    let url = desk.json("channel url two");
    let _tail = socket::tail(&url).unwrap();
    refused("channel subscribe two --follow", "--max-subscriptions");
    assert_eq!(socket::tail(&url).err(), Some(503));
}

#[test]
fn at_the_limit_of_topics_the_outbox_keeps_a_refused_batch_whole() {
    let mut team = Team::new();
    team.desk.json("channel create one");
    team.hub.kill();
    let post = "channel post two --ensure-topic --lines --queue --client-msg-id run-1";
    team.desk.pipe(post, "a\nb\nc\nd\n");

    team.restart_with("--max-topics 1");
    team.desk.run("outbox flush");

    let entries = team.desk.json("outbox")["entries"].take();
    assert_eq!(entries.as_array().unwrap().len(), 1, "{entries}");
    assert_eq!(
        entries[0]["error"]["detail"]["limit"], "topics",
        "{entries}"
    );
}

#[tokio::test]
async fn a_host_that_floods_is_refused_and_others_are_not() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    team.restart_with("--max-rate 2");
    let flooder = Home::at(laptop.home())
        .unwrap()
        .hub(None)
        .unwrap()
        .connect()
        .await
        .unwrap();
    let mut posts = Vec::new();
    for n in 0..500 {
        let lobby = Destination::Topic {
            name: Topic::lobby(),
            create: false,
        };
        posts.push(Outgoing::new(lobby, vec![Draft::note(n.to_string())]));
    }
    let outcomes = join_all(posts.iter().map(|post| flooder.send(post))).await;

    let stored = outcomes.iter().flatten().count();
    assert!(outcomes.iter().any(|outcome| {
        outcome
            .as_ref()
            .is_err_and(|error| error.code == Code::OverLimit)
    }));
    assert!(
        flooder.send(&posts[0]).await.unwrap().duplicate,
        "a retry still learns the truth"
    );
    assert_eq!(
        team.desk.json("channel post agent-chat-arc --payload calm")["delivered"]["offset"],
        stored
    );
}

#[tokio::test]
async fn thousands_of_topics_need_no_descriptors_of_their_own() {
    let host = Host::new();
    let start = "ulimit -n 100; exec termlink hub start --listen 127.0.0.1:0 --json";
    let hub = Background::of(host.program("sh").args(["-c", start]));
    hub.next();
    let home = Home::at(host.home())
        .unwrap()
        .with_timeout(Timeout::PerRequest(PATIENCE));
    let client = &home.hub(None).unwrap().connect().await.unwrap();
    let post = async |n: u32| {
        let to = Destination::Topic {
            name: format!("t{n}").parse().unwrap(),
            create: true,
        };
        client
            .send(&Outgoing::new(to, vec![Draft::note("x")]))
            .await
            .unwrap()
    };

    join_all((0..2000).map(post)).await;
    assert_eq!(
        host.json("channel list")["topics"]
            .as_array()
            .unwrap()
            .len(),
        2002
    );
    assert_eq!(host.stream("channel subscribe t1999")[0]["payload"], "x");
}

#[test]
fn the_topics_of_jobs_count_against_the_limit_and_direct_ones_do_not() {
    let mut team = Team::new();
    let laptop = team.join_owned("laptop");
    let _bob = laptop.register("bob");
    team.desk.json("agent contact bob -m hello");
    team.desk.json("job start bob --task 'Fix it'");

    team.restart_with("--max-topics 2");
    let desk = &team.desk;
    desk.json("channel create one");
    for _ in 0..2 {
        let stderr = desk.fails("channel create two", 2, "over_limit");
        assert_has(&stderr, "topics: 3, this hub's limit is 2");
    }
    desk.json("agent contact @laptop -m 'A full hub still carries mail.'");

    desk.json("channel delete one");
    desk.json("channel create two");
}
