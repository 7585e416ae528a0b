//! What was revoked, redacted, deleted or canceled after a backup stays so when it is restored.

use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use super::scene::{Scene, copy_dir};
use crate::support::{Host, each, eventually, files_in, jobs, start_hub, text};

/// Has an admin other than the hub's host revoke, so that only the earlier data knows of it.
fn join_admin(scene: &Scene) -> Host {
    let invite = text(&scene.team.desk.json("hub invite --admin")["invite"]);
    let admin = Host::new();
    admin.json(&format!("join {invite} --name admin"));
    admin
}

fn state(scene: &Scene, job: &str) -> Value {
    scene.team.desk.json(&format!("job get {job}"))["job"]["state"].clone()
}

#[test]
fn a_revoked_host_stays_revoked() {
    let mut scene = Scene::new();
    let admin = join_admin(&scene);
    scene.back_up();
    admin.json("hub revoke laptop");

    scene.restore();

    scene.laptop.fails("discover", 5, "revoked");
}

#[test]
fn a_revoked_agent_that_is_newer_than_the_backup_stays_revoked() {
    let mut scene = Scene::new();
    let admin = join_admin(&scene);
    scene.back_up();
    scene.laptop.id("carol");
    admin.json("hub revoke carol@laptop");

    scene.restore();

    scene.laptop.fails("discover --as carol", 5, "revoked");
    scene.laptop.json("discover --as bob");
}

#[test]
fn an_admin_who_has_revoked_all_admins_of_the_backup_stays() {
    let mut scene = Scene::new();
    scene.back_up();
    let admin = join_admin(&scene);
    admin.json("hub revoke desk");

    scene.restore();

    scene.team.desk.fails("discover", 5, "revoked");
    admin.json("hub invite");
}

#[test]
fn what_was_undone_stays_so_after_a_restore_of_an_older_backup_in_between() {
    let mut scene = Scene::new();
    let desk = scene.team.desk.clone();
    desk.json("hub backup older");
    scene.post("SECRET");
    desk.json("channel create doomed");
    scene.back_up();
    desk.json("channel redact agent-chat-arc 0");
    desk.json("channel delete doomed");

    scene.team.hub.kill();
    desk.json("hub restore older");
    scene.restore();

    let lobby = desk.stream("channel subscribe agent-chat-arc");
    assert!(!lobby.to_string().contains("SECRET"), "{lobby}");
    assert!(!desk.json("channel list").to_string().contains("doomed"));
}

#[test]
fn a_denial_stays() {
    let mut scene = Scene::new();
    let desk = scene.team.desk.clone();
    desk.json("channel create open");
    desk.json("channel create plans --private");
    desk.json("channel allow plans @laptop");
    scene.back_up();
    desk.json("channel deny open @laptop");
    desk.json("channel deny plans @laptop");

    scene.restore();

    scene.laptop.fails("channel subscribe open", 5, "forbidden");
    scene
        .laptop
        .fails("channel subscribe plans", 5, "forbidden");
}

#[test]
fn a_denial_in_data_that_is_older_than_the_backup_does_not_count() {
    let mut scene = Scene::new();
    let desk = scene.team.desk.clone();
    desk.json("channel create open");
    desk.json("channel deny open @laptop");
    desk.json("hub backup older");
    desk.json("channel allow open @laptop");
    scene.back_up();
    scene.team.hub.kill();
    copy_dir(&desk.dir("work/older"), &desk.home().join("hub"));

    scene.restore();

    scene.laptop.stream("channel subscribe open");
}

#[test]
fn a_block_stays_and_so_does_leave_that_was_not_taken_back() {
    let mut scene = Scene::new();
    let [sam, _kim] = ["sam", "kim"].map(|name| scene.team.join(name));
    scene.laptop.json("trust @sam jobs");
    scene.laptop.json("trust @kim jobs");
    scene.back_up();
    scene.laptop.json("trust @sam none");

    scene.restore();

    sam.fails("send @desk hello", 5, "forbidden");
    let trusts = scene.team.desk.json("trust --list")["trust"].clone();
    assert_eq!(each(&trusts, "host"), json!(["@kim", "@sam"]));
    assert_eq!(each(&trusts, "level"), json!(["jobs", "none"]));
}

#[test]
fn a_dropped_owner_stays_dropped() {
    let mut scene = Scene::new();
    scene.laptop.json("owner set @desk");
    scene.laptop.json("channel create diary --private");
    scene.back_up();
    scene.laptop.json("owner clear");

    scene.restore();

    scene
        .team
        .desk
        .fails("channel subscribe diary", 5, "forbidden");
}

#[test]
fn a_redacted_text_is_in_no_file_and_its_topic_verifies() {
    let mut scene = Scene::new();
    let desk = scene.team.desk.clone();
    scene.post("hunter2");
    scene.back_up();
    desk.json("channel redact agent-chat-arc 0");

    scene.restore();

    let lobby = desk.stream("channel subscribe agent-chat-arc");
    assert_eq!(lobby[0]["payload"], Value::Null);
    for file in files_in(&desk.home().join("hub")) {
        let content = std::fs::read(&file).unwrap_or_default();
        assert!(
            memchr::memmem::find(&content, b"hunter2").is_none(),
            "{file:?}"
        );
    }
    desk.json("channel info agent-chat-arc --verify");
    desk.json("hub check");
}

#[test]
fn a_redaction_of_another_message_at_the_same_offset_is_not_repeated() {
    let mut scene = Scene::new();
    let desk = scene.team.desk.clone();
    scene.take_snapshot();
    scene.post("innocent");
    scene.back_up();
    scene.roll_back();
    scene.post("hunter2");
    desk.json("channel redact agent-chat-arc 0");

    scene.restore();

    let lobby = desk.stream("channel subscribe agent-chat-arc");
    assert_eq!(each(&lobby, "payload"), json!(["innocent"]));
}

#[test]
fn damaged_earlier_data_still_counts() {
    let mut scene = Scene::new();
    let desk = scene.team.desk.clone();
    scene.post("hunter2");
    scene.back_up();
    desk.json("channel redact agent-chat-arc 0");
    scene.post("needle");
    scene.post("last");

    scene.team.hub.kill();
    let segments = files_in(&desk.home().join("hub/log"));
    let damaged = segments.iter().filter(|segment| {
        let mut bytes = std::fs::read(segment).unwrap();
        let found = memchr::memmem::find(&bytes, b"needle").inspect(|&at| bytes[at] ^= 1);
        std::fs::write(segment, bytes).unwrap();
        found.is_some()
    });
    assert_eq!(damaged.count(), 1);

    let restored = desk.json("hub restore backup-1");
    assert_eq!(restored["kept_undone"]["redactions"], 1);
}

#[test]
fn deleted_topics_and_jobs_stay_deleted() {
    let mut scene = Scene::new();
    let desk = scene.team.desk.clone();
    desk.json("channel post gone --ensure-topic --payload old");
    let job = jobs::start(&desk, "bob --task deploy --allow-offline");
    scene.back_up();
    desk.json("channel delete gone");
    desk.json(&format!("job cancel {job}"));
    desk.json(&format!("job delete {job}"));

    scene.restore();

    desk.fails("channel subscribe gone", 3, "unknown_topic");
    desk.fails(&format!("job get {job}"), 3, "not_found");
}

#[test]
fn a_topic_that_was_made_anew_before_the_backup_is_kept() {
    let mut scene = Scene::new();
    let desk = scene.team.desk.clone();
    desk.json("channel post again --ensure-topic --payload old");
    desk.json("channel delete again");
    desk.json("channel post again --ensure-topic --payload new");
    scene.back_up();

    scene.restore();

    let messages = desk.stream("channel subscribe again");
    assert_eq!(each(&messages, "payload"), json!(["new"]));
}

#[test]
fn a_deleted_note_stays_deleted() {
    let mut scene = Scene::new();
    let desk = scene.team.desk.clone();
    desk.clone_project("work");
    for slug in ["gone", "kept"] {
        desk.pipe(&format!("handoff save {slug}"), "# Notes\nSome text\n")
            .ok();
    }
    scene.back_up();
    desk.json("handoff delete gone");

    scene.restore();

    let list = desk.run("handoff list").ok();
    assert!(list.contains("kept") && !list.contains("gone"), "{list}");
}

#[test]
fn a_canceled_job_stays_canceled_and_one_that_still_waited_goes_on() {
    let mut scene = Scene::new();
    let desk = scene.team.desk.clone();
    let canceled = jobs::start(&desk, "bob --task deploy --allow-offline");
    let waiting = jobs::start(&desk, "bob --task build --allow-offline");
    scene.back_up();
    desk.json(&format!("job cancel {canceled}"));

    scene.restore();

    assert_eq!(state(&scene, &canceled), "canceled");
    assert_eq!(state(&scene, &waiting), "submitted");
}

#[test]
fn without_earlier_data_a_waiting_job_starts_only_when_it_is_retried() {
    let mut scene = Scene::new();
    let desk = scene.team.desk.clone();
    let job = jobs::start(&desk, "bob --task deploy --allow-offline");
    scene.back_up();
    desk.json(&format!("job cancel {job}"));

    scene.restore_without_earlier_data();

    assert_eq!(state(&scene, &job), "failed");
    let _bob = scene.laptop.register("bob");
    let retried = desk.json(&format!("job retry {job}"));
    assert_eq!(retried["job"]["state"], "submitted");
}

#[test]
fn without_earlier_data_a_running_job_goes_on_but_a_follow_up_does_not_start() {
    let mut scene = Scene::new();
    let desk = scene.team.desk.clone();
    let _bob = scene.laptop.register("bob");
    let [running, followed_up] = ["build", "test"].map(|task| {
        let job = jobs::start(&desk, &format!("bob --task {task}"));
        scene.laptop.json(&format!("job accept {job} --as bob"));
        job
    });
    desk.json(&format!("job send {followed_up} -m 'now deploy'"));
    scene.back_up();

    scene.restore_without_earlier_data();

    assert_eq!(state(&scene, &running), "working");
    assert_eq!(state(&scene, &followed_up), "failed");
}

#[test]
fn without_earlier_data_a_worker_does_not_start_a_canceled_program_again() {
    let mut scene = Scene::new();
    let desk = scene.team.desk.clone();
    let starts = scene.laptop.dir("work").join("starts");
    let program = format!("sh -c 'echo $$ >> {}; exec sleep 600'", starts.display());
    let worker = format!("worker --name builder --allow @desk --json -- {program}");
    let worker = scene.laptop.spawn(&worker);
    worker.next();
    let job = jobs::start(&desk, "builder --task deploy");
    let pids = || std::fs::read_to_string(&starts).unwrap_or_default();
    eventually("the program runs", || pids().ends_with('\n'));
    let program = Pid::from_raw(pids().trim().parse().unwrap()).unwrap();
    scene.back_up();
    desk.json(&format!("job cancel {job}"));
    eventually("the worker stops it", || {
        test_kill_process(program).is_err()
    });

    scene.restore_without_earlier_data();

    eventually("the job ends", || state(&scene, &job) == "failed");
    assert_eq!(pids().lines().count(), 1);
}

#[test]
fn without_earlier_data_the_hubs_own_host_repeats_its_revocations_before_it_serves() {
    let mut scene = Scene::new();
    scene.back_up();
    scene.team.desk.json("hub revoke laptop");

    scene.restore_without_earlier_data();

    scene.laptop.fails("discover", 5, "revoked");
}

#[test]
fn on_a_new_machine_an_admins_host_repeats_its_revocations_when_it_connects() {
    let mut scene = Scene::new();
    let admin = join_admin(&scene);
    let guest = scene.team.join("guest");
    scene.back_up();
    scene.laptop.id("carol");
    admin.json("hub revoke guest");
    admin.json("hub revoke carol@laptop");

    scene.team.hub.kill();
    let spare = Host::new();
    let backup = scene.team.desk.dir("work/backup-1");
    spare.json(&format!("hub restore {}", backup.display()));
    let _hub = start_hub(&spare, &scene.team.address, "");
    admin.json("discover --as helper");

    guest.fails("discover", 5, "revoked");
    scene.laptop.fails("discover --as carol", 5, "revoked");
}
