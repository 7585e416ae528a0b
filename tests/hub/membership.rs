//! Revoking, retiring and returning; several hubs; imported keys.

use serde_json::json;

use crate::support::{Host, Team, assert_has, each, eventually, socket, text};

#[test]
fn a_revoked_host_takes_its_agents_tails_tokens_and_invites_with_it() {
    let team = Team::new();
    let laptop = Host::new();
    laptop.json(&format!(
        "join {} --name laptop",
        text(&team.desk.json("hub invite --admin")["invite"])
    ));

    let invite = text(&laptop.json("hub invite")["invite"]);
    let mut bob = laptop.register("bob");
    laptop.json("channel post agent-chat-arc --payload before --as bob");
    let mut tail = laptop.spawn("channel subscribe agent-chat-arc --follow --json --as bob");
    let printed = laptop.json("channel url agent-chat-arc --as bob");
    let mut socket = socket::tail(&printed).unwrap();
    tail.next();

    team.desk.json("hub revoke laptop");
    assert_eq!(bob.status(), 5);
    assert_eq!(tail.status(), 5);
    assert_has(&socket::next(&mut socket).unwrap_err(), "revoked");
    assert_eq!(socket::tail(&printed).err(), Some(403));
    laptop.fails("discover --as brand-new", 5, "revoked");
    Host::new().fails(&format!("join {invite}"), 5, "invite_refused");

    let refusal = team
        .desk
        .fails("agent contact bob -m hi --allow-offline", 8, "peer_revoked");
    assert!(refusal.contains("identity_fingerprint"), "{refusal}");
    assert!(refusal.contains("hub invite"), "{refusal}");
    assert_eq!(
        team.desk.stream("channel subscribe agent-chat-arc")[0]["sender"],
        "bob@laptop"
    );

    team.desk.json("channel info agent-chat-arc --verify");
    let stderr = team.desk.fails("hub revoke desk", 7, "conflict");
    assert_has(&stderr, "last admin");

    let members = team.desk.json("hub members")["members"].clone();
    assert_eq!(each(&members, "state"), json!(["active", "revoked"]));
    assert_eq!(each(&members, "invited_by"), json!([null, "@desk"]));
    assert_eq!(
        each(&members[1]["agents"], "address"),
        json!(["bob@laptop"])
    );

    let actions = each(
        &each(&team.desk.stream("channel subscribe hub:audit"), "metadata"),
        "action",
    );
    assert_eq!(
        actions,
        json!(["join", "invite", "join", "invite", "revoke"])
    );
}

#[test]
fn a_host_that_lost_its_keys_returns_as_a_new_identity() {
    let team = Team::new();
    let old = team.join("laptop").id("bob");
    let mail = text(
        &team
            .desk
            .json("agent contact bob -m unread --allow-offline")["topic"],
    );
    let laptop = Host::new();
    let join = format!("join {} --name laptop", team.invite());
    assert_has(&laptop.fails(&join, 7, "conflict"), "hub revoke laptop");

    team.desk.json("hub revoke laptop");
    laptop.json(&join);

    let bob = laptop.register("bob");
    assert_ne!(laptop.id("bob"), old);
    laptop.fails(&format!("channel subscribe {mail}"), 5, "forbidden");
    let stderr = team.desk.fails("agent contact bob -m hi", 3, "ambiguous");
    assert_has(&stderr, "revoked");
    laptop.fails(&format!("agent retire {old}"), 5, "forbidden");
    let stderr = team.desk.fails("agent retire bob@laptop", 3, "ambiguous");
    assert_has(&stderr, &old);

    let retired = team.desk.json(&format!("agent retire {old}"))["retired"].clone();
    assert_eq!(
        retired,
        json!([{"agent": "bob@laptop", "sender_id": old, "unread": 1}])
    );

    team.desk.json("agent contact bob -m hi");
    assert_eq!(bob.next()["payload"], "hi");
}

#[test]
fn a_revoked_home_and_a_revoked_agent_can_start_anew() {
    let team = Team::new();
    let laptop = team.join("laptop");
    let host = laptop.id("@laptop");
    let bob = laptop.id("bob");

    team.desk.json("hub revoke bob@laptop");
    let stderr = laptop.fails("discover --as bob", 5, "revoked");
    assert_has(&stderr, "agent retire");
    laptop.fails("agent retire bob", 5, "forbidden");

    team.desk.json("agent retire bob");
    assert_ne!(laptop.id("bob"), bob);

    team.desk.json("hub revoke laptop");
    laptop.json(&format!("join {} --name laptop", team.invite()));
    assert_ne!(laptop.id("@laptop"), host);
}

#[test]
fn retiring_spares_the_online_and_other_hosts() {
    let team = Team::new();
    let laptop = team.join("laptop");
    let _online = laptop.register("busy");
    drop(laptop.register("gone"));

    team.desk.id("elsewhere");
    eventually("it is offline", || {
        laptop.json("discover --name gone")["sessions"] == json!([])
    });
    laptop.fails("agent retire busy", 7, "conflict");
    assert_eq!(
        laptop.json("agent retire --offline-for 1h")["retired"],
        json!([])
    );
    assert_eq!(
        each(
            &laptop.json("agent retire --offline-for 0s")["retired"],
            "agent"
        ),
        json!(["gone@laptop"])
    );
    team.desk
        .fails("agent contact gone -m hi", 3, "unknown_peer");
}

#[test]
fn an_open_invite_can_be_withdrawn() {
    let team = Team::new();
    let made = team.desk.json("hub invite --uses 5");
    assert_eq!(
        each(&team.desk.json("hub invite --list")["invites"], "id"),
        json!([made["id"]])
    );
    assert_eq!(
        team.desk
            .json(&format!("hub invite --revoke {}", text(&made["id"])))["invites"],
        json!([])
    );
    let stderr = Host::new().fails(
        &format!("join {}", text(&made["invite"])),
        5,
        "invite_refused",
    );
    assert_has(&stderr, "withdrawn");
}

#[test]
fn an_imported_seed_keeps_its_fingerprint() {
    let team = Team::new();
    team.desk.write("raw", [3; 32]);
    team.desk
        .write("hex", format!("\u{feff}{}\r\n", "04".repeat(32)));
    team.desk.write("short", [3; 31]);

    team.desk.json("identity import raw --name bob");
    assert_eq!(team.desk.id("bob"), "b62e867fa2f33afe");
    team.desk
        .fails("identity import short --name eve", 2, "invalid");
    team.desk
        .fails("identity import raw --name eve", 7, "conflict");
    team.desk
        .fails("identity import hex --name bob", 7, "conflict");

    team.desk.json("identity import hex --as eve");
    let keys = team.desk.json("identity")["keys"].clone();
    assert_eq!(
        each(&keys, "address"),
        json!(["@desk", "bob@desk", "eve@desk"])
    );
    assert_eq!(keys[1]["sender_id"], "b62e867fa2f33afe");
}

#[test]
fn a_host_joins_several_hubs() {
    let first = Team::new();
    let second = Team::new();
    let laptop = first.join("laptop");
    let label = text(&laptop.json(&format!("join {} --name guest", second.invite()))["hub"]);

    laptop.json("channel post agent-chat-arc --payload first");
    laptop.json(&format!(
        "channel post agent-chat-arc --payload second --hub {label}"
    ));

    laptop.json(&format!("hub default {}", second.address));
    assert_eq!(
        each(&laptop.json("hub list")["hubs"], "host"),
        json!(["guest", "laptop"])
    );
    let messages = laptop.stream("channel subscribe agent-chat-arc");
    assert_eq!(each(&messages, "payload"), json!(["second"]));
    let messages = first.desk.stream("channel subscribe agent-chat-arc");
    assert_eq!(each(&messages, "payload"), json!(["first"]));
    laptop.fails("discover --hub nowhere", 3, "not_found");
}

#[test]
fn a_host_stops_reading_through_an_agent_that_is_revoked() {
    let team = Team::new();
    let desk = &team.desk;
    let laptop = team.join("laptop");
    laptop.id("bob");
    desk.json("channel create plans --private");
    desk.json("channel allow plans bob");
    desk.json("channel post plans --payload before");
    let mut tail = laptop.spawn("--json channel subscribe plans --follow");
    assert_eq!(tail.next()["payload"], "before");

    desk.json("hub revoke bob@laptop");
    let post = desk.json("channel post plans --payload '[T-1] after'");
    let id = text(&post["id"]);
    let assert_refused = || {
        laptop.fails("channel subscribe plans", 5, "forbidden");
        laptop.fails(&format!("agent status {id}"), 5, "forbidden");
        for command in ["search after", "agent thread T-1"] {
            assert!(!laptop.run(&format!("--json {command}")).ok().contains(&id));
        }
    };
    assert_eq!(tail.status(), 5);
    assert_refused();

    // Retiring it frees its name, and gives its host nothing back.
    desk.json("agent retire bob@laptop");
    assert_refused();
}

#[test]
fn reading_does_not_take_a_name_that_another_host_uses() {
    let team = Team::new();
    let laptop = team.join("laptop");
    let _bob = laptop.register("bob");

    for command in ["agent inbox", "channel list", "job list"] {
        let refusal = team
            .desk
            .fails(&format!("{command} --as bob"), 3, "unknown_peer");
        assert_has(&refusal, "there is bob@laptop");
    }
    team.desk.json("agent contact bob --message hello");
}
