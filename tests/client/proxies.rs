//! Reaching a hub through reverse proxies and forward proxies.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::network::Network;
use crate::support::{
    Background, Front, Host, ReverseProxy, Run, Team, assert_has, each, eventually, free_port,
    http, socket, text,
};

/// Restarts the hub with a port for a reverse proxy at `address`.
fn listen_for_proxy(team: &mut Team, address: &str, advertised: &str) {
    team.restart_with(&format!("--http-listen {address} --advertise {advertised}"));
}

fn route_of(host: &Host) -> String {
    let report = host.run("doctor --json").stdout;
    let checks = serde_json::from_str::<Value>(&report).unwrap()["checks"].take();
    each(&checks, "detail").to_string()
}

#[test]
fn the_port_for_a_proxy_takes_no_request_outside_the_tunnel() {
    let mut team = Team::new();
    let address = format!("127.0.0.1:{}", free_port());
    listen_for_proxy(&mut team, &address, &format!("http://{address}/prefix"));

    let laptop = Host::new();
    laptop.json(&format!("join {} --name laptop", team.invite()));
    laptop.json("send @desk hello");
    assert_has(&route_of(&laptop), "through a tunnel");

    let upgrade = [
        &format!("GET {}", termlink_client::protocol::frame::CLIENT_ROUTE),
        "Host: hub",
        "Connection: upgrade",
        "Upgrade: websocket",
        "Sec-WebSocket-Version: 13",
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
    ];
    let stream = std::net::TcpStream::connect(&address).unwrap();
    assert_eq!(http(stream, &upgrade, "").0, 400);
}

#[test]
#[ignore = "needs nginx"]
fn a_hub_works_behind_nginx() {
    works_behind(Front::Nginx);
}

#[test]
#[ignore = "needs Caddy"]
fn a_hub_works_behind_caddy() {
    works_behind(Front::Caddy);
}

fn works_behind(front: Front) {
    let mut team = Team::new();
    let upstream = format!("127.0.0.1:{}", free_port());
    let mut proxy = ReverseProxy::start(front, &upstream);
    listen_for_proxy(&mut team, &upstream, &proxy.url());

    let laptop = Host::new();
    let join = format!("join {} --name laptop", team.invite());
    let without_tunnel = format!("{join} --url localhost:{} --timeout 3s", proxy.port);
    assert_has(&laptop.run(&without_tunnel).stderr, "https://HOST:PORT");
    laptop.json(&join);
    assert_has(&route_of(&laptop), "through a tunnel");

    // The plain tail cannot reconnect, so it shows that the idle link was kept open.
    let mut printed = laptop.json("channel url agent-chat-arc");
    assert_has(&text(&printed["url"]), &proxy.url().replace("https", "wss"));
    printed["ca_file"] = json!(proxy.certificate);
    let mut plain_tail = socket::tail(&printed).unwrap();
    let tail = laptop.spawn("channel subscribe agent-chat-arc --follow --json");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| socket::next(&mut plain_tail).unwrap());
        // The passing of the proxy's time limit is the very thing under test.
        std::thread::sleep(Duration::from_secs(ReverseProxy::IDLE_SECONDS + 3));
        team.desk.json("channel post agent-chat-arc -m late");
        assert_eq!(waiting.join().unwrap()["payload"], "late");
    });
    assert_eq!(tail.next()["payload"], "late");

    let mut poster = laptop.spawn("channel post agent-chat-arc --lines --json");
    for round in 0..3 {
        let numbers = round * 300..(round + 1) * 300;
        for number in numbers.clone() {
            poster.type_line(&number.to_string());
        }
        for number in numbers {
            assert_eq!(tail.next()["payload"], number.to_string());
            if number % 300 == 0 {
                proxy.restart();
            }
        }
    }
    drop(poster.child.stdin.take());
    assert_eq!(poster.status(), 0, "{}", poster.stderr());
    assert_eq!(
        laptop.json("channel info agent-chat-arc --verify")["count"],
        901
    );
}

/// The hub is at 10.0.0.1, the proxy at 10.0.0.2, and the laptop at 10.0.0.3.
#[test]
#[ignore = "needs root, iproute2 and tinyproxy"]
fn a_host_whose_only_way_out_is_a_proxy_works_and_never_prints_its_password() {
    let network = Network::enter(&[2, 3]);
    network.sever(3, 1, true);
    let desk = Host::new();
    let hub = desk.spawn("hub start --name desk --listen 10.0.0.1:9100 --json");
    hub.next();
    let invite = text(&desk.json("hub invite")["invite"]);

    let on = |host: &Host, machine, line: &str| {
        let prefix = network.on(machine);
        let mut command = host.program(&prefix[0]);
        command.args(&prefix[1..]).args(line.split(' '));
        command
    };
    desk.write(
        "proxy.conf",
        "Port 3128\nListen 10.0.0.2\nBasicAuth user s3cret\n",
    );
    let _proxy = Background::of(&mut on(&desk, 2, "tinyproxy -d -c proxy.conf"));
    eventually("the proxy listens", || {
        std::net::TcpStream::connect("10.0.0.2:3128").is_ok()
    });

    let laptop = Host::new();
    let run = |line: &str, variables: &[(&str, &str)]| {
        let mut command = on(&laptop, 3, &format!("termlink --json {line}"));
        let run = Run::of(command.envs(variables.iter().copied()), b"");
        assert!(!format!("{run:?}").contains("s3cret"), "{run:?}");
        run
    };
    let proxy = "http://user:s3cret@10.0.0.2:3128";
    let join = format!("join {invite} --name laptop --timeout 2s");

    assert_ne!(run(&join, &[]).status, 0);
    let wrong_password = [("HTTPS_PROXY", "http://user:s3cret2@10.0.0.2:3128")];
    assert_has(
        &run(&join, &wrong_password).stderr,
        "USER:PASSWORD@ in HTTPS_PROXY",
    );
    assert_ne!(
        run(
            &join,
            &[("HTTPS_PROXY", proxy), ("NO_PROXY", "10.0.0.0/24")]
        )
        .status,
        0
    );

    run(
        &format!("join {invite} --name laptop"),
        &[("HTTPS_PROXY", proxy)],
    )
    .json();
    run("send @desk hello", &[("all_proxy", proxy)]).json();
    assert_eq!(desk.json("inbox")["messages"][0]["payload"], "hello");
    let report = run("doctor", &[("HTTPS_PROXY", proxy)]).stdout;
    assert_has(
        &report,
        "through the proxy 10.0.0.2:3128 (from HTTPS_PROXY)",
    );
}
