//! Invites, and the keys that joining leaves on a host.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Host, Team, assert_has, eventually, text};

#[test]
fn a_used_expired_or_mistyped_invite_is_refused() {
    let team = Team::new();
    let first = Host::new();
    let second = Host::new();

    let invite = team.invite();
    let stderr = first.fails(
        &format!("join {}", &invite[..invite.len() - 2]),
        2,
        "invalid",
    );
    assert_has(&stderr, "mistyped");

    first.json(&format!("join {invite}"));
    let stderr = second.fails(&format!("join {invite}"), 5, "invite_refused");
    assert_has(&stderr, "used");

    let brief = team.desk.json("hub invite --ttl 1ms");
    eventually("it expires", || {
        termlink_client::now() > brief["expires"].as_u64().unwrap()
    });
    let stderr = second.fails(
        &format!("join {}", text(&brief["invite"])),
        5,
        "invite_refused",
    );
    assert_has(&stderr, "expired");
    second.fails("whoami", 4, "not_joined");
}

#[test]
fn a_taken_host_name_does_not_spend_the_invite() {
    let team = Team::new();
    let host = Host::new();

    let invite = team.invite();
    host.fails(&format!("join {invite} --name DESK"), 7, "conflict");

    let joined = host.json(&format!("join {invite} --name Laptop"));
    assert_eq!(joined["host"], "laptop");
    assert_eq!(
        host.json(&format!("join {invite}"))["sender_id"],
        joined["sender_id"],
        "joining again is safe"
    );
}

#[test]
fn two_homes_on_one_machine_get_different_names() {
    let team = Team::new();
    let invite = text(&team.desk.json("hub invite --uses 2")["invite"]);

    let join = || text(&Host::new().json(&format!("join {invite}"))["host"]);
    let first = join();
    let second = join();
    assert_eq!(second, format!("{first}-2"));
}

#[test]
fn an_invite_from_loopback_says_so() {
    let mut team = Team::new();
    assert_has(&team.desk.run("hub invite --json").stderr, "loopback");

    team.restart_with("--advertise hub.example.org:9100");
    assert_eq!(team.desk.run("hub invite --json").stderr, "");
}

#[test]
fn keys_are_readable_by_their_owner_alone() {
    let team = Team::embedded();
    let laptop = team.join("laptop");
    laptop.id("bob");

    let mut keys = [team.desk.files(), laptop.files()].concat();
    keys.retain(|path| path.extension().is_some_and(|extension| extension == "key"));
    assert_eq!(
        keys.len(),
        5,
        "hub, authority, two hosts and an agent: {keys:?}"
    );
    for key in keys {
        assert_eq!(
            key.metadata().unwrap().permissions().mode() & 0o777,
            0o600,
            "{key:?}"
        );
    }
}

#[test]
fn an_invite_is_never_shown_to_another_hub() {
    let team = Team::new();
    let impostor = Team::new();
    let invite = team.invite();

    let refusal = Host::new().fails(
        &format!("join {invite} --url {}", impostor.address),
        4,
        "wrong_hub",
    );
    assert_has(&refusal, "does not hold the key");

    Host::new().json(&format!(
        "join {invite} --url {} --url {}",
        impostor.address, team.address
    ));
}
