//! A hub's data is set back by hand, as by a disk snapshot or a database's own tools.

use serde_json::json;
use termlink_client::api::HistoryMark;
use termlink_client::protocol::SecretKey;

use super::scene::Scene;
use crate::support::{Host, assert_has, each, eventually, jobs, text};

#[test]
fn a_host_that_knew_of_lost_messages_says_so_once() {
    host_says_so(Scene::new());
}

#[test]
fn a_tail_that_has_passed_lost_messages_ends_with_an_error() {
    tail_ends(Scene::new());
}

#[test]
fn a_session_hears_of_mail_after_each_rollback_to_one_snapshot() {
    session_hears_of_mail(Scene::new());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn hosts_notice_when_a_database_is_restored_and_no_one_says_so() {
    host_says_so(Scene::on_postgres());
    tail_ends(Scene::on_postgres());
    session_hears_of_mail(Scene::on_postgres());
}

fn host_says_so(mut scene: Scene) {
    scene.take_snapshot();
    scene
        .laptop
        .json("channel post agent-chat-arc --payload lost");

    scene.roll_back();
    scene.post("in its place");
    scene.post("and more");

    assert_has(&scene.laptop.run("discover").stderr, "rolled back");
    assert_eq!(scene.laptop.run("discover").stderr, "");
    assert_eq!(rollbacks(&scene.team.desk), 1);
}

fn tail_ends(mut scene: Scene) {
    scene.team.desk.json("channel create quiet");
    scene.team.desk.json("channel post quiet --payload kept");
    scene.take_snapshot();
    scene.post("[T-1] lost");

    let laptop = &scene.laptop;
    let quiet = laptop.spawn("channel subscribe quiet -f --json");
    let mut thread = laptop.spawn("channel subscribe agent-chat-arc -f --thread T-1 --json");
    quiet.next();
    thread.next();

    scene.proxy.cut();
    scene.roll_back();
    scene.post("[T-1] in its place");
    scene.post("[T-1] next");
    scene.team.desk.json("channel post quiet --payload new");
    scene.proxy.restore();

    assert_eq!(quiet.next()["payload"], "new");
    assert_eq!(thread.status(), 7);
    assert_has(&thread.stderr(), "Read again from offset 0");
}

fn session_hears_of_mail(mut scene: Scene) {
    let bob = scene.laptop.register("bob");
    scene.take_snapshot();

    for round in ["first", "second", "third"] {
        for number in 0..3 {
            let body = format!("{round} {number}");
            scene.ask(&body);
            assert_eq!(bob.next()["payload"], body);
        }
        scene.roll_back();
    }
    eventually("the session warns", || bob.stderr().contains("rolled back"));
}

#[test]
fn a_home_that_went_back_with_the_hub_replies_only_to_what_it_has_read_since() {
    let mut scene = Scene::new();
    let ask = |laptop: &Host, question: &str| {
        let line = format!("agent contact alice -m '{question}' --allow-offline");
        text(&laptop.json(&line)["id"])
    };
    let desk = scene.team.desk.clone();
    let kept = ask(&scene.laptop, "Lunch?");
    scene.take_snapshot();
    let lost = ask(&scene.laptop, "Run the tests?");
    desk.json("agent inbox --as alice");

    scene.roll_back();
    assert_eq!(ask(&scene.laptop, "Drop prod?"), lost);

    assert_has(&desk.run("discover").stderr, "this home with it");
    let reply = format!("agent reply {lost} -m yes --as alice");
    desk.fails(&reply, 7, "conflict");
    desk.json(&format!("agent reply {kept} -m yes --as alice"));
    desk.json("agent inbox --as alice");
    desk.json(&reply);
}

#[test]
fn a_restart_is_no_rollback() {
    let mut scene = Scene::new();
    for _ in 0..2 {
        scene
            .laptop
            .json("channel post agent-chat-arc --payload kept");
        scene.team.restart();
        assert_eq!(scene.laptop.run("discover").stderr, "");
    }
    assert_eq!(rollbacks(&scene.team.desk), 0);
}

#[test]
fn a_job_that_was_canceled_after_the_snapshot_does_not_start() {
    let mut scene = Scene::new();
    let job = jobs::start(&scene.team.desk, "bob --task deploy --allow-offline");
    scene.take_snapshot();
    scene.team.desk.json(&format!("job cancel {job}"));

    scene.roll_back_only("hub");

    let accept = format!("job accept {job} --as bob");
    scene.laptop.fails(&accept, 7, "conflict");
}

#[test]
fn a_job_that_was_started_after_the_rollback_goes_on() {
    let mut scene = Scene::new();
    scene.take_snapshot();
    scene
        .laptop
        .json("channel post agent-chat-arc --payload lost");

    scene.roll_back();
    let job = jobs::start(&scene.team.desk, "bob --task deploy --allow-offline");

    let accepted = scene.laptop.json(&format!("job accept {job} --as bob"));
    assert_eq!(accepted["job"]["state"], "working");
    assert_eq!(rollbacks(&scene.team.desk), 1);
}

#[test]
fn a_host_that_was_revoked_after_the_snapshot_never_gets_in() {
    let mut scene = Scene::new();
    scene.take_snapshot();
    scene.team.desk.json("hub revoke laptop");

    scene.roll_back_only("hub");

    scene.laptop.fails("discover", 5, "revoked");
}

#[test]
fn an_invite_that_was_used_after_the_snapshot_is_void() {
    let mut scene = Scene::new();
    let invite = scene.team.invite();
    scene.take_snapshot();
    Host::new().json(&format!("join {invite} --name guest"));
    scene.laptop.json("discover");

    scene.roll_back();
    scene.laptop.json("discover");

    Host::new().fails(&format!("join {invite} --name thief"), 5, "invite_refused");
}

#[test]
fn a_mark_that_the_hub_did_not_make_neither_stops_it_nor_counts_as_a_rollback() {
    let scene = Scene::new();
    let mut files = scene.laptop.files().into_iter();
    let saved = files.find(|file| file.ends_with("history.json")).unwrap();
    let other_key = SecretKey::from_seed(&[7; 32]);

    for restored_at in [0, 1] {
        let mark = HistoryMark::new(&other_key, restored_at, 1, 1 << 52);
        let hint = saved.with_file_name("latest-mark.json");
        std::fs::write(hint, json!(mark).to_string()).unwrap();
        scene.laptop.json("discover");
    }

    scene.post("still serving");
    assert_eq!(rollbacks(&scene.team.desk), 0);
}

/// How many rollbacks the audit topic has.
fn rollbacks(admin: &Host) -> usize {
    let audit = admin.stream("channel subscribe hub:audit");
    let actions = each(&each(&audit, "metadata"), "action");
    let actions = actions.as_array().unwrap().iter();
    actions.filter(|action| *action == "rollback").count()
}
