//! What a restore does to replies, cursors and live sessions, since it uses ids again.

mod rollback;
mod scene;
mod two_hubs;
mod undone;

use futures_util::{FutureExt, TryStreamExt};
use serde_json::{Value, json};
use termlink_client::api::{Mark, Stage, Track};
use termlink_client::{Code, Draft, MessageId, Outgoing, Subscribe, Topic};

use self::scene::Scene;
use crate::support::hooks::context;
use crate::support::{Harness, Host, assert_has, each, eventually, text};

#[test]
fn a_queued_reply_goes_only_if_its_question_has_survived() {
    queued_replies_across_a_restore(Scene::new(), |_| {});
}

#[test]
fn a_queued_reply_without_an_epoch_goes_only_if_its_question_has_survived() {
    queued_replies_across_a_restore(Scene::new(), |entry| {
        assert!(entry.as_object_mut().unwrap().remove("origin").is_some());
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn replies_and_sessions_hold_when_an_operator_restores_a_database() {
    queued_replies_across_a_restore(Scene::on_postgres(), |_| {});
    session_across_a_restore(Scene::on_postgres());
}

fn queued_replies_across_a_restore(mut scene: Scene, edit_entry: fn(&mut Value)) {
    let kept = scene.ask("kept?");
    scene.post("kept");
    scene.back_up();
    let lost = scene.ask("run the tests?");
    scene.post("lost");

    scene.proxy.cut();
    for line in [
        format!("agent reply {lost} -m yes"),
        format!("agent reply {kept} -m fine"),
        "channel post agent-chat-arc --reply-to 1 --payload wrong".to_owned(),
        "channel post agent-chat-arc --reply-to 0 --payload right".to_owned(),
    ] {
        scene.laptop.json(&format!("{line} --queue --as bob"));
    }
    for path in scene.laptop.files() {
        if path.parent().unwrap().ends_with("outbox") && path.extension().is_some() {
            let mut entry = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
            edit_entry(&mut entry);
            std::fs::write(path, entry.to_string()).unwrap();
        }
    }

    scene.restore();
    assert_eq!(scene.ask("drop the database?"), lost);
    scene.post("new");
    scene.proxy.restore();

    for command in ["outbox flush", "outbox retry"] {
        let left = scene.laptop.json(command)["entries"].clone();
        assert_eq!(each(&left, "payload"), json!(["yes", "wrong"]));
        assert_eq!(each(&left, "state"), json!(["refused", "refused"]));
        assert_has(&text(&left[0]["error"]["message"]), "restored");
    }

    let desk = &scene.team.desk;
    let answers = desk.json("agent inbox --as alice")["messages"].clone();
    assert_eq!(each(&answers, "payload"), json!(["fine"]));
    let lobby = desk.stream("channel subscribe agent-chat-arc");
    assert_eq!(each(&lobby, "payload"), json!(["kept", "new", "right"]));
}

#[test]
fn an_id_that_was_read_before_a_restore_is_not_acted_on_until_it_is_read_again() {
    let mut scene = Scene::new();
    let kept = scene.ask("kept?");
    scene.back_up();
    let lost = scene.ask("run the tests?");
    scene.post("lost");
    scene.laptop.json("agent inbox --as bob");
    scene.laptop.stream("channel subscribe agent-chat-arc");
    scene.team.desk.stream("channel subscribe agent-chat-arc");

    scene.restore();
    assert_eq!(scene.ask("drop the database?"), lost);
    scene.post("new");

    let laptop = &scene.laptop;
    let reply = format!("agent reply {lost} -m yes --as bob");
    for line in [
        &reply,
        &reply,
        &format!("{reply} --queue"),
        "channel post agent-chat-arc --reply-to 0 --payload yes",
        "channel subscribe agent-chat-arc --cursor 1",
    ] {
        assert_has(&laptop.fails(line, 7, "conflict"), "restored");
    }
    let redact = "channel redact agent-chat-arc 0";
    assert_has(&scene.team.desk.fails(redact, 7, "conflict"), "restored");

    laptop.json(&format!("agent reply {kept} -m fine --as bob"));
    let unread = laptop.json("agent inbox --as bob")["messages"].clone();
    assert_eq!(each(&unread, "payload"), json!(["drop the database?"]));
    laptop.json(&reply);
}

#[tokio::test]
async fn an_unanswered_request_is_sent_again_only_if_what_it_names_has_survived() {
    let mut scene = Scene::new();
    let kept: MessageId = scene.ask("kept?").parse().unwrap();
    scene.back_up();

    let lost: MessageId = scene.ask("run the tests?").parse().unwrap();
    let bob = scene.connect("bob").await;
    let own = bob.post(Topic::lobby(), Draft::note("own")).await.unwrap();

    scene.proxy.cut();
    let track = |message| {
        bob.call(Track {
            message,
            until: None,
        })
    };
    let mark = Mark {
        ids: vec![kept, lost],
        stage: Stage::Read,
    };
    let reply = Outgoing::reply(lost, Draft::chat("yes"));
    let mut requests = Box::pin(async {
        tokio::join!(
            bob.send(&reply),
            bob.topics().redact(Topic::lobby(), own.offset),
            track(lost),
            track(kept),
            bob.call(mark),
        )
    });
    assert!((&mut requests).now_or_never().is_none());

    scene.restore();
    scene.ask("drop the database?");
    let post = "channel post agent-chat-arc --payload innocent --as bob";
    scene.proxy.restore();
    scene.laptop.json(post);

    let (reply, redaction, track_lost, track_kept, mark) = requests.await;
    assert_eq!(reply.unwrap_err().code, Code::Conflict);
    assert_eq!(redaction.unwrap_err().code, Code::Conflict);
    assert_eq!(track_lost.unwrap_err().code, Code::Conflict);
    track_kept.unwrap();
    mark.unwrap();

    let unread = scene.laptop.json("agent inbox --as bob")["messages"].clone();
    assert_eq!(each(&unread, "payload"), json!(["drop the database?"]));
}

#[test]
fn a_live_session_is_told_of_mail_after_a_restore() {
    session_across_a_restore(Scene::new());
}

fn session_across_a_restore(mut scene: Scene) {
    let bob = scene.laptop.register("bob");
    scene.ask("kept");
    assert_eq!(bob.next()["payload"], "kept");
    scene.back_up();

    // The later restores all go back to one backup, which was made just after a restore.
    for round in ["first", "second", "third", "fourth"] {
        for number in 0..3 {
            let body = format!("{round} {number}");
            scene.ask(&body);
            assert_eq!(bob.next()["payload"], body);
        }
        scene.restore();
        if round == "first" {
            scene.back_up();
        }
    }
}

#[test]
fn a_hook_tells_of_new_mail_that_has_the_id_of_lost_mail() {
    let mut scene = Scene::new();
    let mut agent = Harness::start(&scene.laptop, "claude", "carol", "s1");
    agent.event("SessionStart", json!({"source": "startup"}));
    agent.event("UserPromptSubmit", json!({"prompt": "go"}));
    eventually("carol is online", || {
        scene.team.desk.json("discover")["sessions"] != json!([])
    });
    scene.back_up();

    let mut ids = Vec::new();
    for _ in 0..2 {
        let contact = "agent contact carol -m hello --allow-offline";
        ids.push(text(&scene.team.desk.json(contact)["id"]));
        eventually("a hook tells of it", || {
            let answer = agent.event("PostToolUse", json!({}));
            !answer.is_null() && context(&answer).contains("1 message")
        });
        scene.restore();
    }
    assert_eq!(ids[0], ids[1]);
}

#[test]
fn a_command_a_waiting_inbox_and_a_worker_go_on_after_a_restore() {
    let mut scene = Scene::new();
    let laptop = &scene.laptop;
    let bob = laptop.spawn("register --name bob --json --on-message 'cat >&2'");
    let worker = "worker --name builder --allow @desk --json -- sh -c 'echo Status: completed; echo Summary: ok'";
    let worker = laptop.spawn(worker);
    bob.next();
    worker.next();
    laptop.id("carol");
    let waiting = laptop.spawn("agent inbox --wait --timeout 60 --as carol --json");
    scene.back_up();

    for body in ["lost", "after"] {
        scene.ask(body);
        eventually("the command has run", || bob.stderr().contains(body));
        let job = crate::support::jobs::start(&scene.team.desk, "builder --task build");
        assert_eq!(
            crate::support::jobs::wait(&scene.team.desk, &job)["state"],
            "completed"
        );
        scene.restore();
    }

    let contact = "agent contact carol -m hello --allow-offline";
    scene.team.desk.json(contact);
    assert_eq!(waiting.next()["messages"][0]["payload"], "hello");
}

#[test]
fn a_report_on_input_that_was_lost_is_refused() {
    let mut scene = Scene::new();
    let _bob = scene.laptop.register("bob");
    let job = crate::support::jobs::start(&scene.team.desk, "bob --task build --as alice");
    scene.laptop.json(&format!("job accept {job} --as bob"));
    scene.back_up();
    let more = format!("job send {job} -m 'build another thing' --as alice");
    scene.team.desk.json(&more);
    let mail = scene.laptop.json("agent inbox --as bob")["messages"].clone();

    scene.restore();
    let report = format!("job report {job} --status completed --summary built --as bob");
    assert_has(&scene.laptop.fails(&report, 7, "conflict"), "restored");

    let read = format!("channel subscribe {} --as bob", text(&mail[0]["topic"]));
    scene.laptop.stream(&read);
    scene.laptop.json(&report);
}

#[test]
fn a_session_that_is_newer_than_the_backup_returns() {
    let mut scene = Scene::new();
    scene.back_up();
    let carol = scene.laptop.register("carol");

    scene.restore();
    let desk = &scene.team.desk;
    eventually("carol is online", || {
        each(&desk.json("discover")["sessions"], "display_name") == json!(["carol"])
    });
    desk.json("agent contact carol -m welcome");
    assert_eq!(carol.next()["payload"], "welcome");
}

#[tokio::test]
async fn a_tail_ends_if_it_has_passed_what_was_lost_and_otherwise_goes_on() {
    let mut scene = Scene::new();
    scene.team.desk.json("channel create quiet");
    scene.team.desk.json("channel post quiet --payload kept");
    scene.back_up();
    scene.post("[T-1] lost");

    let laptop = &scene.laptop;
    let quiet = laptop.spawn("channel subscribe quiet -f --json");
    let mut thread = laptop.spawn("channel subscribe agent-chat-arc -f --thread T-1 --json");
    quiet.next();
    thread.next();
    let client = scene.connect("bob").await;
    let from_the_end = Subscribe::to(Topic::lobby()).last(0).follow();
    let mut idle = client.subscribe(from_the_end).await.unwrap();

    scene.proxy.cut();
    scene.restore();
    scene.post("[T-1] in its place");
    scene.post("[T-1] next");
    scene.team.desk.json("channel post quiet --payload new");
    scene.proxy.restore();

    assert_eq!(quiet.next()["payload"], "new");
    assert_eq!(thread.status(), 7);
    assert_has(&thread.stderr(), "Read again from offset 0");
    assert_eq!(idle.try_next().await.unwrap_err().code, Code::Conflict);
}

#[test]
fn only_a_restore_that_lost_messages_warns() {
    let mut scene = Scene::new();
    let bob = scene.laptop.register("bob");
    scene.ask("kept");
    bob.next();

    scene.team.hub.kill();
    scene.back_up();
    scene.restore();
    eventually("the session hears of it", || {
        bob.stderr().contains("restored")
    });
    let first_words = |host: &Host| host.run("discover").stderr;
    let hosts = [first_words(&scene.laptop), first_words(&scene.team.desk)];
    for stderr in hosts.into_iter().chain([bob.stderr()]) {
        assert_has(&stderr, "restored");
        assert!(!stderr.contains("gone"), "{stderr}");
    }

    scene.back_up();
    scene.ask("lost");
    bob.next();
    scene.restore();
    eventually("the session warns", || bob.stderr().contains("are gone"));
    assert_has(&first_words(&scene.laptop), "are gone");
    assert_has(&first_words(&scene.team.desk), "are gone");
}
