//! Checking, backing up and restoring a hub.

use serde_json::json;

use crate::support::{Host, Team, assert_has, each, eventually, socket, start_hub, text};

#[test]
fn a_live_backup_restores_on_another_machine_and_clients_say_so() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    let bob = laptop.register("bob");
    team.desk.write("file", "attached");
    team.desk.json("agent contact bob -m kept --attach file");
    let (invite, url, admin) =
        (team.invite(), laptop.json("channel url agent-chat-arc"), team.desk.id("@desk"));
    let backup = team.desk.dir("backup").display().to_string();
    let mut busy = team.desk.spawn("channel post agent-chat-arc --lines");
    let posting =
        std::thread::spawn(move || (0..3000).for_each(|n| busy.type_line(&n.to_string())));
    team.desk.json(&format!("hub backup {backup}"));
    posting.join().unwrap();
    team.desk.fails(&format!("hub backup {backup}"), 7, "conflict");
    team.desk.json("agent contact bob -m undone");
    team.desk.fails(&format!("hub restore {backup}"), 7, "conflict");
    team.hub.kill();

    let spare = Host::new();
    assert_has(&spare.run(&format!("hub restore {backup}")).stderr, "revocation");
    let _hub = start_hub(&spare, &team.address, "");
    assert_eq!(spare.id("@desk"), admin);
    eventually("the session returns", || {
        each(&spare.json("discover")["sessions"], "display_name") == json!(["bob"])
    });
    assert_has(&bob.stderr(), "restored");
    let mail = laptop.json("agent inbox --as bob")["messages"].clone();
    assert_eq!(
        (each(&mail, "payload"), std::fs::read(text(&mail[0]["attachments"][0]["path"])).unwrap()),
        (json!(["kept"]), b"attached".to_vec())
    );
    assert_has(&team.desk.run("discover").stderr, "restored");
    assert_eq!(team.desk.run("discover").stderr, "", "a host is told once");
    Host::new().fails(&format!("join {invite}"), 5, "invite_refused");
    assert_eq!(socket::tail(&url).err(), Some(403));
    spare.json("hub check");
}

#[test]
fn a_damaged_or_newer_backup_is_refused_and_nothing_is_touched() {
    let mut team = Team::new();
    for body in ["needle", "last"] {
        team.desk.json(&format!("channel post agent-chat-arc --payload {body}"));
    }
    team.hub.kill();
    assert_eq!(
        team.desk.json("hub backup copy")["messages"],
        team.desk.json("hub check")["messages"]
    );
    let (segment, before) =
        (team.desk.dir("work/copy/log").join("0000000000.seg"), team.desk.files());
    let sound = std::fs::read(&segment).unwrap();
    for (at, status, code) in [
        (sound.windows(6).position(|window| window == b"needle").unwrap(), 1, "damaged"),
        (11, 7, "conflict"),
    ] {
        let mut changed = sound.clone();
        changed[at] += 1;
        std::fs::write(&segment, changed).unwrap();
        for command in ["check", "restore"] {
            assert_has(
                &team.desk.fails(&format!("hub {command} copy"), status, code),
                "0000000000.seg",
            );
        }
    }
    team.desk.fails("hub restore nowhere", 3, "not_found");
    assert_eq!(team.desk.files(), before);

    std::fs::write(&segment, sound).unwrap();
    assert_has(&team.desk.run("hub restore copy").stderr, "before-restore");
    team.restart();
    assert_eq!(team.desk.json("channel info agent-chat-arc")["count"], 2);
}
