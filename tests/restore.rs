//! What a restore does to replies, cursors and live sessions, since it uses ids again.

use futures_util::{FutureExt, TryStreamExt};
use serde_json::{Value, json};
use termlink_client::api::{Mark, Stage, Track};
use termlink_client::{Client, Code, Draft, Home, MessageId, Subscribe, Topic};

use crate::support::{Host, Proxy, Team, assert_has, each, eventually, text};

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
#[ignore = "needs the released binary, named by TERMLINK_TEST_RELEASED"]
fn a_queued_reply_to_the_released_hub_goes_only_if_its_question_has_survived() {
    queued_replies_across_a_restore(Scene::with_released_hub(), |_| {});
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
    let mut requests = Box::pin(async {
        tokio::join!(
            bob.reply(lost, Draft::chat("yes")),
            bob.redact(Topic::lobby(), own.offset),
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

#[test]
#[ignore = "needs the released binary, named by TERMLINK_TEST_RELEASED"]
fn a_released_session_is_told_of_mail_after_a_restore() {
    let mut scene = Scene::new();
    scene.laptop.binary = released_binary();
    session_across_a_restore(scene);
}

#[test]
#[ignore = "needs the released binary, named by TERMLINK_TEST_RELEASED"]
fn a_session_is_told_of_mail_after_a_restore_of_the_released_hub() {
    session_across_a_restore(Scene::with_released_hub());
}

fn session_across_a_restore(mut scene: Scene) {
    let bob = scene.laptop.register("bob");
    scene.ask("kept");
    assert_eq!(bob.next()["payload"], "kept");
    scene.back_up();

    // Each restore goes back to the same backup.
    for round in ["first", "second", "third"] {
        for number in 0..3 {
            let body = format!("{round} {number}");
            scene.ask(&body);
            assert_eq!(bob.next()["payload"], body);
        }
        scene.restore();
    }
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

/// Alice at the hub's desk, and bob on a laptop whose link can be cut.
struct Scene {
    team: Team,
    proxy: Proxy,
    laptop: Host,
    backups: u32,
}

impl Scene {
    fn new() -> Self {
        Self::around(Team::embedded())
    }

    fn with_released_hub() -> Self {
        let mut team = Team::embedded();
        team.hub.kill();
        std::fs::remove_dir_all(team.desk.home()).unwrap();
        team.desk.binary = released_binary();
        team.restart();
        Self::around(team)
    }

    fn around(team: Team) -> Self {
        let proxy = Proxy::to(&team.address);
        let laptop = team.join_at("laptop", &proxy.address);
        team.desk.id("alice");
        laptop.id("bob");
        Self {
            team,
            proxy,
            laptop,
            backups: 0,
        }
    }

    /// Returns the id of alice's question to bob.
    fn ask(&self, question: &str) -> String {
        let line = format!("agent contact bob -m '{question}' --as alice --allow-offline");
        text(&self.team.desk.json(&line)["id"])
    }

    fn post(&self, body: &str) {
        let line = format!("channel post agent-chat-arc --payload '{body}' --as alice");
        self.team.desk.json(&line);
    }

    async fn connect(&self, agent: &str) -> Client {
        let hub = Home::at(self.laptop.home()).unwrap().hub(None).unwrap();
        hub.connect_as(agent.parse().unwrap()).await.unwrap()
    }

    fn back_up(&mut self) {
        self.backups += 1;
        let line = format!("hub backup backup-{}", self.backups);
        self.team.desk.json(&line);
    }

    /// Goes back to the latest backup.
    fn restore(&mut self) {
        self.team.hub.kill();
        let line = format!("hub restore backup-{}", self.backups);
        self.team.desk.json(&line);
        self.team.restart();
    }
}

fn released_binary() -> std::path::PathBuf {
    std::env::var_os("TERMLINK_TEST_RELEASED").unwrap().into()
}
