//! The web console: its guard, and the page in a real browser.

use std::net::TcpStream;

use crate::support::{Background, Run, Team, assert_has, http, text};

#[test]
fn it_needs_the_secret_and_its_own_host_and_origin_and_shows_only_what_the_user_may_see() {
    let team = Team::new();
    team.desk.json("channel create plans --private");
    team.desk.json("agent contact @desk -m x --as private");
    let laptop = team.join("laptop");

    let console = laptop.spawn("console --json");
    let url = text(&console.next()["url"]);
    let without_scheme = &url["http://".len()..];
    let (address, path) = without_scheme.split_at(without_scheme.find('/').unwrap());

    let host = format!("Host: {address}");
    let origin = format!("Origin: http://{address}");
    let send = |head: &[&str], body| http(TcpStream::connect(address).unwrap(), head, body);
    let page = format!("GET {path}");
    let post = format!("POST {path}v1/topics/agent-chat-arc/messages");

    assert_has(&send(&[&page, &host], "").1, "default-src 'none'");

    let refused: [&[&str]; 6] = [
        &["GET /", &host],
        &["GET /0123/v1/topics", &host, &origin],
        &[&page, "Host: example.org"],
        &[&page, "Host: localhost.example.org"],
        &[&post, &host, "Origin: http://127.0.0.1:1"],
        &[&post, &host, "Origin: null"],
    ];
    for head in refused {
        assert_eq!(send(head, "hello").0, 403, "{head:?}");
    }

    assert_eq!(send(&[&post, &host, &origin], "hello").0, 200);

    let get = |route: &str| send(&[&format!("GET {path}{route}"), &host], "").1;
    assert_has(&get("v1/topics"), "agent-chat-arc");
    assert!(!get("v1/topics").contains("plans"));
    assert_has(&get("v1/topics/plans/messages"), "forbidden");
    assert_has(&get("v1/agents?all=true"), "private");
    assert!(!get("v1/agents?all=true").contains("unread"));
}

/// `SCREENSHOTS=DIR` keeps a picture of each view, and `MESSAGES=1000000` makes the long topic longer.
#[test]
#[ignore = "needs Chromium, and Python with playwright"]
fn a_person_sees_the_fleet_and_talks_to_it_in_a_browser() {
    let team = Team::embedded();
    let laptop = team.join("laptop");
    let server = team.join("build-server");
    let agent = |host: &crate::support::Host, flags: &str| {
        let session = Background::of(&mut host.command(&format!("register --json --name {flags}")));
        assert_eq!(session.next()["ok"], true);
        session
    };

    let _online = [
        agent(&laptop, "planner"),
        agent(&team.desk, "reviewer --tag review"),
        agent(&server, "coder --tag rust --tag gpu"),
    ];

    let mut script = laptop.program("python3");
    script.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/scripts/console.py"
    ));
    script
        .args([team.desk.home(), server.home()])
        .arg(team.hub.child.id().to_string());
    script.envs(
        std::env::vars().filter(|(name, _)| ["SCREENSHOTS", "MESSAGES"].contains(&name.as_str())),
    );
    print!("{}", Run::of(script.arg(&team.address), b"").ok());
}
