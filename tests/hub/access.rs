//! Who may do what: every role against every operation.

use serde_json::json;

use crate::support::{Host, Team, assert_has, each, socket, text};

/// What `who` can do in `topic`, a letter for each operation that is allowed.
fn can(host: &Host, who: &str, topic: &str) -> String {
    // Reading would not make an agent of a new name.
    host.id(who);
    let listed = each(
        &host.json(&format!("channel list --as {who}"))["topics"],
        "name",
    );
    let mut letters = String::new();
    if listed.as_array().unwrap().contains(&json!(topic)) {
        letters.push('l');
    }

    for (letter, operation) in [
        ('i', "info {}"),
        ('v', "info {} --verify"),
        ('r', "subscribe {}"),
        ('t', "subscribe {} --thread T-1 --tail 1"),
        ('f', "subscribe {} --follow --limit 1"),
        ('e', "export {}"),
        ('u', "url {}"),
        ('p', "post {} --payload x"),
        ('m', "allow {} bystander"),
    ] {
        let run = host.run(&format!(
            "channel {} --as {who} --json",
            operation.replace("{}", topic)
        ));
        if run.status == 0 {
            letters.push(letter);
        } else {
            assert!(!run.stdout.contains("secret"), "{run:?}");
            run.failed(5, "forbidden");
        }
    }
    let logged = each(&host.stream(&format!("log --limit 0 --as {who}")), "topic");
    let is_logged = logged.as_array().unwrap().contains(&json!(topic));
    assert_eq!(
        is_logged,
        letters.contains('r'),
        "the log of {who} and {topic}"
    );
    letters
}

#[test]
fn the_table_of_roles_by_operations() {
    let team = Team::new();
    let a = team.join("a");
    let b = team.join("b");
    let c = team.join("c");
    let boss = team.join("boss");
    let former = team.join("former");
    b.json("owner set @former");
    b.json("owner set @boss");
    boss.json("owner set @c");

    for (host, name) in [
        (&b, "writer"),
        (&b, "reader"),
        (&c, "denied"),
        (&a, "bystander"),
    ] {
        host.id(name);
    }
    for (topic, flag) in [("open", ""), ("closed", "--private")] {
        for step in [
            "create {} FLAG",
            "post {} --payload '[T-1] secret'",
            "allow {} writer",
            "allow {} reader --read-only",
            "allow {} denied",
            "deny {} denied",
        ] {
            a.json(&format!(
                "channel {} --as maker",
                step.replace("{}", topic).replace("FLAG", flag)
            ));
        }
    }

    let direct =
        text(&a.json("agent contact writer -m '[T-1] secret' --allow-offline --as maker")["topic"]);
    // The letters are those of `can`.
    let all = "livrtfeupm";
    let write = "livrtfeup";
    let read = "livrtfeu";
    let counts = "liv";
    for (host, who, expected) in [
        (&a, "maker", [all, all, write, ""]),
        (&a, "@a", [all, "livrtfeum", read, ""]),
        (&b, "writer", [write, write, write, ""]),
        (&b, "reader", [read, read, "", ""]),
        (&b, "@b", [write, read, read, ""]),
        (&boss, "@boss", [write, read, read, ""]),
        (&boss, "on-owner-host", [write, "", "", ""]),
        (&former, "@former", [write, "", "", ""]),
        (&c, "denied", ["", "", "", ""]),
        (&c, "member", [write, "", "", ""]),
        // It owns the host that owns b, which gives it nothing of b.
        (&c, "@c", [write, "", "", ""]),
        (&team.desk, "@desk", [all, counts, counts, read]),
        (&team.desk, "on-admin-host", [write, "", "", ""]),
    ] {
        assert_eq!(
            ["open", "closed", &direct, "hub:audit"].map(|topic| can(host, who, topic)),
            expected,
            "{who}"
        );
        if who != "@desk" {
            for operation in ["invite", "invite --list", "invite --revoke 0", "revoke b"] {
                host.fails(&format!("hub {operation} --as {who}"), 5, "forbidden");
            }
        }
    }
}

#[test]
fn a_denial_ends_tails_and_tokens() {
    let team = Team::new();
    let laptop = team.join("laptop");
    laptop.id("bob");

    for step in [
        "create plans --private",
        "allow plans bob",
        "post plans --payload one",
    ] {
        team.desk.json(&format!("channel {step}"));
    }

    let mut tail = laptop.spawn("channel subscribe plans --follow --json --as bob");
    let printed = laptop.json("channel url plans --as bob");
    let mut socket = socket::tail(&printed).unwrap();
    tail.next();

    team.desk.json("channel deny plans bob");
    assert_eq!(tail.next()["error"]["code"], "forbidden");
    assert_eq!(tail.status(), 5);
    assert_has(&socket::next(&mut socket).unwrap_err(), "may not read");
    assert_eq!(socket::tail(&printed).err(), Some(403));
    let stderr = team.desk.fails(
        "channel post plans --payload x --mention bob",
        5,
        "forbidden",
    );
    assert_has(&stderr, "cannot mention");
}

#[test]
fn a_limit_on_a_host_binds_its_new_agents() {
    let team = Team::new();
    let laptop = team.join("laptop");

    team.desk
        .json("channel allow agent-chat-arc @laptop --read-only");
    laptop.fails(
        "channel post agent-chat-arc --payload x --as fresh",
        5,
        "forbidden",
    );
    laptop.fails("channel create agent-chat-arc --private", 7, "conflict");
}

#[test]
fn a_name_in_use_gives_a_second_host_neither_mail_nor_fingerprint() {
    let team = Team::new();
    let a = team.join("a");
    let b = team.join("b");
    let _first = a.register("bob");
    let topic = text(&team.desk.json("agent contact bob -m secret")["topic"]);

    let second = b.register("bob");
    assert_ne!(a.id("bob"), b.id("bob"));
    b.fails(
        &format!("channel subscribe {topic} --as bob"),
        5,
        "forbidden",
    );
    team.desk
        .fails("agent contact bob -m which", 3, "ambiguous");

    team.desk.json("agent contact bob@b -m yours");
    assert_eq!(second.next()["payload"], "yours");
}

#[test]
fn a_hosts_denial_overrides_its_agents_and_an_admin_can_close_an_orphan() {
    let team = Team::new();
    let a = team.join("a");
    let b = team.join("b");
    b.id("bob");

    for step in [
        "create p --private",
        "allow p bob",
        "allow p @desk",
        "deny p @b",
    ] {
        a.json(&format!("channel {step}"));
    }
    for who in ["bob", "@b"] {
        b.fails(&format!("channel subscribe p --as {who}"), 5, "forbidden");
    }
    a.fails("channel allow p bob", 7, "conflict");
    team.desk.fails("channel deny p @desk", 5, "forbidden");

    team.desk.json("hub revoke a");
    team.desk.json("channel deny p @desk");
    team.desk.fails("channel allow p @desk", 5, "forbidden");
}
