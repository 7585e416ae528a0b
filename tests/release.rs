//! Today's binary beside the released one, which `.ci/release` builds. With `TERMLINK_TEST_STORE`
//! set, the hubs run on PostgreSQL.

use serde_json::{Value, json};

use crate::support::{Background, Harness, Host, Team, assert_has, each, eventually, text};

#[test]
#[ignore = "needs the released binary, named by TERMLINK_TEST_RELEASED"]
fn the_released_client_works_with_todays_hub() {
    let team = Team::new();
    let laptop = join(&team, Host::released());

    let history = History::make(&team.desk, &laptop);
    history.check(&team.desk, &laptop);
    assert_hooks_tell_of_mail(&team.desk, &laptop);
}

#[test]
#[ignore = "needs the released binary, named by TERMLINK_TEST_RELEASED"]
fn todays_client_works_with_the_released_hub() {
    let team = Team::hosted_by(Host::released());
    let laptop = join(&team, Host::new());

    let history = History::make(&team.desk, &laptop);
    history.check(&team.desk, &laptop);
    assert_hooks_tell_of_mail(&team.desk, &laptop);

    for newer in [
        "log",
        "claim list",
        "owner set @desk",
        "send @desk hi --no-wake",
    ] {
        laptop.fails(newer, 1, "hub_too_old");
    }
    let short = &history.job[..6];
    assert_eq!(
        laptop.json(&format!("job get {short}"))["job"]["id"],
        *history.job
    );
}

#[test]
#[ignore = "needs the released binary, named by TERMLINK_TEST_RELEASED"]
fn the_released_client_joins_with_an_invite_that_asks_for_an_owner() {
    let team = Team::new();
    let invite = text(&team.desk.json("hub invite --mine")["invite"]);

    Host::released().json(&format!("join {invite} --name laptop"));
    let members = team.desk.json("hub members");
    assert_eq!(each(&members["members"], "owner"), json!([null, null]));
}

#[test]
#[ignore = "needs the released binary, named by TERMLINK_TEST_RELEASED"]
fn a_hub_and_a_home_that_the_release_wrote_open_whole() {
    let mut team = Team::hosted_by(Host::released());
    let mut laptop = join(&team, Host::released());
    let history = History::make(&team.desk, &laptop);
    let name = assert_hooks_tell_of_mail(&team.desk, &laptop);
    let before = all_messages(&team.desk);

    team.hub.kill();
    let queued = laptop.json("channel post late --ensure-topic --payload queued --queue --as bob");
    assert!(queued["queued"].is_object());
    team.desk.upgrade();
    laptop.upgrade();
    team.restart();

    assert_eq!(all_messages(&team.desk), before);
    history.check(&team.desk, &laptop);
    // PostgreSQL indexes the release's messages when today's hub first opens it.
    let log = each(&laptop.stream("log --from bob"), "payload");
    assert_eq!(log[0], "seen", "{log}");
    assert_eq!(
        each(&laptop.stream("channel subscribe late"), "payload"),
        json!(["queued"])
    );
    assert_eq!(assert_hooks_tell_of_mail(&team.desk, &laptop), name);
    if team.desk.store.is_none() {
        team.desk.json("hub check");
    }
}

#[test]
#[ignore = "needs the released binary, named by TERMLINK_TEST_RELEASED"]
fn an_id_from_a_topic_that_the_release_deleted_never_reads_as_delivered() {
    let mut team = Team::hosted_by(Host::released());
    let post = "channel post builds --ensure-topic --payload green --client-msg-id build-7";
    team.desk.json(post);
    team.desk.json("channel delete builds");

    team.desk.upgrade();
    team.restart();
    team.desk.fails(post, 7, "conflict");
}

/// A little of every kind of data, made by `alice` at the desk and `bob` at the laptop.
struct History {
    answered: String,
    job: String,
}

impl History {
    fn make(desk: &Host, laptop: &Host) -> Self {
        let _bob = laptop.register("bob");
        desk.write("plan.txt", "the plan");
        let contact = "agent contact bob -m '[T-7] see this' --attach plan.txt --as alice";
        let answered = text(&desk.json(contact)["id"]);
        laptop.json("agent inbox --as bob");
        laptop.json(&format!("agent reply {answered} -m seen --as bob"));
        desk.json("agent contact bob -m 'left unread' --as alice");

        laptop.json("channel create news --as bob");
        laptop
            .pipe("channel post news --lines --as bob", "one\nsecret\nthree\n")
            .ok();
        laptop.json("channel redact news 1 --as bob");

        let report = "echo Status: completed; echo Summary: built";
        let worker = laptop.spawn(&format!(
            "worker --name builder --allow @desk --json -- sh -c '{report}'"
        ));
        assert_ready(&worker);
        let job = text(&desk.json("job start builder --task build --as alice")["job"]["id"]);
        desk.json(&format!("job wait {job} --timeout 60 --as alice"));

        desk.clone_project("work");
        laptop.clone_project("work");
        laptop.write("note.md", NOTE);
        laptop.json("handoff save parser --file note.md --as bob");
        Self { answered, job }
    }

    fn check(&self, desk: &Host, laptop: &Host) {
        let status = desk.json(&format!("agent status {} --as alice", self.answered));
        assert_eq!(status["answer"]["payload"], "seen");
        let thread = laptop.json("agent thread T-7 --as bob");
        assert_eq!(
            each(&thread["messages"], "payload"),
            json!(["[T-7] see this", "seen"])
        );

        let unread = laptop.json("agent inbox --peek --as bob");
        assert_eq!(each(&unread["messages"], "payload"), json!(["left unread"]));
        let all = laptop.json("agent inbox --peek --all --as bob");
        let attachment = text(&all["messages"][0]["attachments"][0]["path"]);
        assert_eq!(std::fs::read(attachment).unwrap(), b"the plan");

        for host in [desk, laptop] {
            let news = host.run("channel subscribe news").ok();
            assert!(news.contains("three") && !news.contains("secret"), "{news}");
            host.json("channel info news --verify");
            assert_has(
                &host.run("handoff pickup parser --json").ok(),
                "Finish the parser.",
            );
        }

        // Each side checks the hub's seal on the other's export.
        for (exporter, checker) in [(desk, laptop), (laptop, desk)] {
            checker.write("news.jsonl", exporter.run("channel export news").ok());
            checker.json("channel verify news.jsonl");
        }

        let job = desk.json(&format!("job get {} --as alice", self.job))["job"].clone();
        assert_eq!(job["state"], "completed");
        assert_eq!(job["report"]["summary"], "built");
    }
}

/// Runs a harness on the laptop until a hook has told it of mail, and returns its name.
fn assert_hooks_tell_of_mail(desk: &Host, laptop: &Host) -> String {
    let mut agent = Harness::start(
        laptop,
        "gemini",
        "café",
        &format!("s{}", rand::random::<u32>()),
    );
    agent.event("SessionStart", json!({}));
    let name = agent.name();

    desk.json(&format!("agent contact {name} -m hello --as alice"));
    eventually("a hook tells of the mail", || {
        agent
            .event("AfterTool", json!({}))
            .to_string()
            .contains("1 message")
    });
    assert_has(&agent.shell("termlink agent inbox"), "hello");

    drop(agent);
    eventually("it is offline", || {
        desk.json(&format!("discover --name {name}"))["sessions"] == json!([])
    });
    name
}

/// What alice can read, by topic.
fn all_messages(desk: &Host) -> Vec<Value> {
    let topics = each(&desk.json("channel list --as alice")["topics"], "name");
    let read = |topic| {
        let mut messages = desk.stream(&format!("channel subscribe {} --as alice", text(topic)));
        // The release does not print a message's recipient.
        for message in messages.as_array_mut().unwrap() {
            message.as_object_mut().unwrap().remove("to");
        }
        messages
    };

    let messages: Vec<_> = topics.as_array().unwrap().iter().map(read).collect();
    assert!(messages.len() > 4, "{topics}");
    messages
}

fn join(team: &Team, host: Host) -> Host {
    host.json(&format!("join {} --name laptop", team.invite()));
    host
}

fn assert_ready(process: &Background) {
    assert_eq!(process.next()["ok"], true, "{}", process.stderr());
}

const NOTE: &str = "## Focus\nFinish the parser.\n";

#[test]
#[ignore = "needs the released binary, named by TERMLINK_TEST_RELEASED"]
fn discover_and_doctor_show_a_host_that_runs_the_release() {
    let team = Team::new();
    let laptop = join(&team, Host::released());
    let _online = [laptop.register("old"), team.desk.register("new")];

    let outdated =
        |name| team.desk.json(&format!("discover --name {name}"))["sessions"][0]["outdated"].take();
    assert_eq!(outdated("old"), true);
    assert_eq!(outdated("new"), Value::Null);
    assert_has(&team.desk.run("doctor").stdout, "laptop");
}
