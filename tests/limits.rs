//! One client's excess does not hurt the others.

use std::net::TcpStream;

use crate::support::{Background, Host, Team, assert_has, eventually, free_port, socket};

#[test]
fn a_tail_that_stops_reading_holds_up_no_one_and_misses_nothing() {
    let team = Team::new();
    let mut stalled = socket::tail(&team.desk.json("channel url agent-chat-arc")).unwrap();
    let lively = team.desk.spawn("channel subscribe agent-chat-arc --follow --json");
    // Far more than the sockets' buffers take.
    let line = "x".repeat(100_000) + "\n";
    team.desk.pipe("channel post agent-chat-arc --lines", line.repeat(240)).ok();
    (0..240).for_each(|offset| assert_eq!(lively.next()["offset"], offset));
    (0..240).for_each(|offset| assert_eq!(socket::next(&mut stalled).unwrap()["offset"], offset));
}

#[test]
fn with_more_connections_than_descriptors_it_serves_those_that_it_has_and_recovers() {
    let (host, address) = (Host::new(), format!("127.0.0.1:{}", free_port()));
    let start = format!("ulimit -n 100; exec termlink hub start --listen {address} --json");
    let hub = Background::of(host.program("sh").args(["-c", &start]));
    hub.next();
    let tail = host.spawn("channel subscribe agent-chat-arc --follow --json");
    let mut poster = host.spawn("channel post agent-chat-arc --lines");
    poster.type_line("before");
    tail.next();

    // Few enough for the listen backlog, so that none is slow to connect.
    let flood: Vec<_> = (0..120).map(|_| TcpStream::connect(&address).unwrap()).collect();
    host.fails("discover", 4, "hub_unreachable");
    poster.type_line("during");
    assert_eq!(tail.next()["payload"], "during");
    drop(flood);
    eventually("it takes new connections", || host.run("discover").status == 0);
}

#[test]
fn a_connection_past_the_limit_is_told_why() {
    let mut team = Team::new();
    team.desk.json("channel post agent-chat-arc --payload x");
    team.restart_with("--max-connections 1");
    let tail = team.desk.spawn("channel subscribe agent-chat-arc --follow --json");
    tail.next();
    assert_has(&team.desk.fails("discover", 4, "hub_unreachable"), "limit of 1 connections");
}
