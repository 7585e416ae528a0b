//! Checking, backing up and restoring a hub.

use serde_json::json;

use crate::support::{Host, Team, assert_has, each, eventually, socket, start_hub, text};

#[test]
fn a_live_backup_restores_on_another_machine_and_clients_say_so() {
    let mut team = Team::embedded();
    let laptop = team.join("laptop");
    let bob = laptop.register("bob");
    team.desk.write("file", "attached");
    team.desk.json("agent contact bob -m kept --attach file");
    let invite = team.invite();
    let url = laptop.json("channel url agent-chat-arc");
    let admin = team.desk.id("@desk");

    let backup = team.desk.dir("backup").display().to_string();
    let mut busy = team.desk.spawn("channel post agent-chat-arc --lines");
    let posting = std::thread::spawn(move || {
        for n in 0..3000 {
            busy.type_line(&n.to_string());
        }
    });
    team.desk.json(&format!("hub backup {backup}"));
    posting.join().unwrap();
    team.desk
        .fails(&format!("hub backup {backup}"), 7, "conflict");

    team.desk.json("agent contact bob -m undone");
    team.desk
        .fails(&format!("hub restore {backup}"), 7, "conflict");
    team.hub.kill();

    let spare = Host::new();
    assert_has(
        &spare.run(&format!("hub restore {backup}")).stderr,
        "revocation",
    );
    let _hub = start_hub(&spare, &team.address, "");
    assert_eq!(spare.id("@desk"), admin);
    eventually("the session returns", || {
        each(&spare.json("discover")["sessions"], "display_name") == json!(["bob"])
    });
    eventually("the session says so", || bob.stderr().contains("restored"));

    let mail = laptop.json("agent inbox --as bob")["messages"].clone();
    assert_eq!(each(&mail, "payload"), json!(["kept"]));
    let path = text(&mail[0]["attachments"][0]["path"]);
    assert_eq!(std::fs::read(path).unwrap(), b"attached");
    assert_has(&team.desk.run("discover").stderr, "restored");
    assert_eq!(team.desk.run("discover").stderr, "", "a host is told once");

    Host::new().fails(&format!("join {invite}"), 5, "invite_refused");
    assert_eq!(socket::tail(&url).err(), Some(403));
    spare.json("hub check");
}

#[test]
fn a_restore_is_refused_while_a_hub_runs_even_without_its_pid_file() {
    let team = Team::embedded();
    team.desk.json("hub backup copy");
    team.desk
        .json("channel post agent-chat-arc --payload later");
    std::fs::remove_file(team.desk.home().join("hub/running.json")).unwrap();

    let refusal = team.desk.fails("hub restore copy", 7, "conflict");

    assert_has(&refusal, "hub stop");
    assert_eq!(
        team.desk.json("hub check")["messages"],
        team.desk.json("hub check copy")["messages"]
            .as_u64()
            .unwrap()
            + 1
    );
}

#[test]
fn a_damaged_or_newer_backup_is_refused_and_nothing_is_touched() {
    let mut team = Team::embedded();
    for body in ["needle", "last"] {
        team.desk
            .json(&format!("channel post agent-chat-arc --payload {body}"));
    }

    team.hub.kill();
    assert_eq!(
        team.desk.json("hub backup copy")["messages"],
        team.desk.json("hub check")["messages"]
    );

    let segment = team.desk.dir("work/copy/log").join("0000000000.seg");
    let before = team.desk.files();
    let sound = std::fs::read(&segment).unwrap();

    let in_a_body = sound.windows(6).position(|window| window == b"needle");
    let format_version = 11;

    for (at, status, code) in [
        (in_a_body.unwrap(), 1, "damaged"),
        (format_version, 7, "conflict"),
    ] {
        let mut changed = sound.clone();
        changed[at] += 1;
        std::fs::write(&segment, changed).unwrap();
        for command in ["check", "restore"] {
            let stderr = team
                .desk
                .fails(&format!("hub {command} copy"), status, code);
            assert_has(&stderr, "0000000000.seg");
        }
    }
    team.desk.fails("hub restore nowhere", 3, "not_found");
    assert_eq!(team.desk.files(), before);

    std::fs::write(&segment, sound).unwrap();
    assert_has(&team.desk.run("hub restore copy").stderr, "before-restore");

    team.restart();
    assert_eq!(team.desk.json("channel info agent-chat-arc")["count"], 2);
}

#[test]
fn a_salvage_saves_all_that_is_readable_and_names_the_rest() {
    let mut team = Team::embedded();
    for body in ["before", "needle", "after", "last"] {
        team.desk
            .json(&format!("channel post agent-chat-arc --payload {body}"));
    }

    team.hub.kill();
    let segment = team.desk.home().join("hub/log/0000000000.seg");
    let mut bytes = std::fs::read(&segment).unwrap();
    let at = bytes
        .windows(6)
        .position(|window| window == b"needle")
        .unwrap();
    bytes[at] ^= 1;

    std::fs::write(&segment, &bytes).unwrap();

    assert_has(&team.desk.fails("hub check", 1, "damaged"), "--salvage");
    let saved = team.desk.json("hub check --salvage saved");
    assert_eq!(
        saved["lost"],
        json!([{"topic": "agent-chat-arc", "from": 1, "until": 2}])
    );
    assert!(
        std::fs::read(&segment).unwrap() == bytes,
        "the original is left alone"
    );

    team.desk.json("hub restore saved");
    team.restart();
    let read = team.desk.run("channel subscribe agent-chat-arc");
    assert_has(&read.stderr, "offsets 1 to 1");
    assert_eq!(read.stdout.matches('│').count(), 3);
    let stderr = team
        .desk
        .fails("channel info agent-chat-arc --verify", 1, "damaged");
    assert_has(&stderr, "offset 1");
    assert_eq!(
        team.desk.json("channel post agent-chat-arc --payload on")["delivered"]["offset"],
        4
    );
    team.desk.json("hub backup later");
}

/// `tests/data/README.md` says what is in it.
#[test]
fn data_of_format_1_opens_whole() {
    let host = Host::new();
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/format-1");
    assert_eq!(host.json(&format!("hub restore {data}"))["topics"], 6);

    let _hub = start_hub(&host, "127.0.0.1:0", "");
    for topic in host.json("channel list")["topics"].as_array().unwrap() {
        host.json(&format!("channel info {} --verify", text(&topic["name"])));
    }

    let kept = host.stream("channel subscribe kept");
    assert_eq!(each(&kept, "offset"), json!([2, 3, 4]));
    assert_eq!(
        each(&kept, "payload"),
        json!(["three", null, "redacted #3"])
    );
    assert_eq!(
        host.json("channel post kept --payload one --client-msg-id one")["duplicate"],
        true
    );

    let mail = &host.json("agent inbox --as bob --all")["messages"][0];
    assert_eq!(mail["payload"], "[T-1] hello");
    let path = text(&mail["attachments"][0]["path"]);
    assert_eq!(std::fs::read(path).unwrap(), b"attached\n");
    assert_eq!(
        host.json(&format!("agent status {}", text(&mail["id"])))["state"],
        "read"
    );
    assert_eq!(
        host.json("job list")["jobs"][0]["report"]["summary"],
        "done"
    );
    assert_eq!(
        host.json("channel post gone --ensure-topic --payload again")["delivered"]["offset"],
        1
    );
}

#[test]
fn a_salvage_needs_no_header_and_no_lost_value_to_keep_the_messages() {
    let mut team = Team::embedded();
    let laptop = team.join("laptop");
    laptop.json("channel create log --retention messages:1");
    laptop.json("channel set log --retention forever");
    laptop.pipe("channel post log --lines", "one\ntwo\n").ok();
    let member = format!("member/{}", laptop.id("@laptop"));

    team.hub.kill();
    let segment = team.desk.home().join("hub/log/0000000000.seg");
    let mut bytes = std::fs::read(&segment).unwrap();
    let last = |text: &str| {
        bytes
            .windows(text.len())
            .rposition(|window| window == text.as_bytes())
            .unwrap()
    };

    for at in [15, last(&member), last("\"forever\"")] {
        bytes[at] ^= 1;
    }
    std::fs::write(&segment, &bytes).unwrap();

    assert_eq!(
        team.desk.json("hub check --salvage saved")["kept_forever"],
        json!(["log"])
    );

    team.desk.json("hub restore saved");
    team.restart();
    let read = team.desk.stream("channel subscribe log");
    assert_eq!(each(&read, "payload"), json!(["one", "two"]));
    assert_has(&text(&read[0]["sender"]), "@lost-");
}

#[test]
fn a_check_finds_an_attachment_that_is_not_whole() {
    let team = Team::embedded();
    team.desk.write("file", "attached");
    team.desk.json("agent contact @desk -m x --attach file");
    let blob = team
        .desk
        .files()
        .into_iter()
        .find(|file| file.parent().unwrap().ends_with("blobs"));

    std::fs::write(blob.unwrap(), "attack").unwrap();
    assert_has(&team.desk.fails("hub check", 1, "damaged"), "not whole");
}
