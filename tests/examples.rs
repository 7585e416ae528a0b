//! The Python examples, against a real hub.

use crate::support::{Background, Host, Run, Team, assert_has, eventually, text};

fn example(host: &Host, name: &str) -> std::process::Command {
    let mut command = host.program("python3");
    command.arg(format!("{}/examples/{name}", env!("CARGO_MANIFEST_DIR")));
    command
}

#[test]
#[ignore = "needs Python with websockets, cryptography, pyOpenSSL and wsproto"]
fn one_signs_and_posts_and_the_other_tails_through_a_restart() {
    let mut team = Team::new();
    let host = Host::new();
    let invite = team.invite();
    let address = team.desk.json("channel url agent-chat-arc --cursor 0");
    let post = |topic, body| {
        Run::of(
            example(&host, "sign.py").args([&invite, "key", "script", topic, body]),
            b"",
        )
    };

    let tail = Background::of(
        example(&host, "tail.py").args([text(&address["url"]), text(&address["ca_file"])]),
    );
    assert_eq!(
        post("agent-chat-arc", "[T-7] first").ok(),
        "delivered as #0\n"
    );
    assert_eq!(tail.line(), "#0 @script: [T-7] first");

    team.restart();
    eventually("the tail notices", || {
        tail.stderr().contains("reconnecting")
    });

    post("agent-chat-arc", "second\x1b[2J").ok();
    assert_eq!(tail.line(), r"#1 @script: second\x1b[2J");
    assert_has(&post("nowhere", "x").stderr, "there is no topic");
    team.desk.json("channel info agent-chat-arc --verify");
}
