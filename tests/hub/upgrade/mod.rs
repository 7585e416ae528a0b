//! What the releases have stored opens whole. `tests/data/README.md` describes that data.

mod fleet;
mod sessions;

use std::net::TcpStream;

use serde_json::{Value, json};

use self::fleet::{Fleet, Store};
use crate::support::{
    Bearer, Gateway, Harness, Host, assert_has, each, eventually, free_port, http, link, socket,
    text,
};

/// Makes a test of each check on each store.
macro_rules! suite {
    ($module:ident, $release:literal: $($check:ident,)+) => {
        mod $module {
            mod embedded {
                use crate::hub::upgrade::{self, Fleet, Store};
                $(#[test]
                fn $check() {
                    upgrade::$check(&mut Fleet::open($release, Store::Embedded));
                })+
            }

            mod postgres {
                use crate::hub::upgrade::{self, Fleet, Store};
                $(#[test]
                #[ignore = "needs PostgreSQL"]
                fn $check() {
                    upgrade::$check(&mut Fleet::open($release, Store::Postgres));
                })+
            }
        }
    };
}

/// A suite of the checks for every release, and then of those given.
macro_rules! release {
    ($module:ident, $release:literal: $($check:ident,)*) => {
        suite! {
            $module, $release:
            commands_print_all_that_the_release_printed,
            a_second_start_finds_it_all_too,
            every_topic_verifies,
            invites_and_revocations_hold,
            rights_and_tokens_hold,
            topics_go_on_where_they_were,
            unread_mail_is_read_and_answered,
            a_backlog_is_read_in_order,
            a_harness_gets_its_name_back,
            open_jobs_can_be_finished,
            what_was_redacted_is_in_no_reply_and_no_file,
            a_worker_hands_over_the_report_that_it_had_kept,
            notes_keep_their_versions,
            notes_stay_shared_and_doctor_says_so,
            unsharing_a_note_keeps_its_versions,
            the_outbox_is_sent,
            $($check,)*
        }
    };
}

release! { from_0_1_0, "0.1.0": }
release! {
    from_0_1_1, "0.1.1":
    doctor_names_an_old_invite_for_runners,
    doctor_names_a_service_to_install_again,
    an_owner_reads_the_mail_of_its_host,
    an_owner_gains_the_rest_by_accepting_its_host,
    gateway_tokens_hold,
    notify_goes_on_where_it_stopped,
    a_service_is_listed,
}

#[test]
#[ignore = "needs PostgreSQL and faketime"]
fn ids_of_expired_and_deleted_posts_stay_used() {
    for release in ["0.1.0", "0.1.1"] {
        for store in [Store::Embedded, Store::Postgres] {
            let fleet = Fleet::open_on_its_day(release, store);
            let expired = "channel post trimmed one --client-msg-id one";
            assert_eq!(fleet.desk.json(expired)["duplicate"], true);

            let deleted = "channel post deleted green --ensure-topic --client-msg-id build-7";
            fleet.desk.fails(deleted, 7, "conflict");
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL and faketime"]
fn a_claim_holds() {
    for store in [Store::Embedded, Store::Postgres] {
        let fleet = Fleet::open_on_its_day("0.1.1", store);
        fleet.desk.clone_project("work");

        let claims = &fleet.desk.json("claim list")["claims"];
        assert_eq!(each(claims, "note"), json!(["Rewriting"]));
        fleet.desk.fails("claim take src/parser.rs", 7, "conflict");
    }
}

#[test]
#[ignore = "needs faketime"]
fn a_paired_device_stays_signed_in() {
    let fleet = Fleet::open_on_its_day("0.1.1", Store::Embedded);
    let port = free_port();
    let console = fleet.desk.spawn(&format!(
        "console --port {port} --url https://example.org/console"
    ));
    console.line();

    let cookie = format!("Cookie: {}", fleet.name("console_cookie"));
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let head = ["GET /console/needs", "Host: example.org", &cookie];
    let (status, needs) = http(stream, &head, "");

    assert_eq!(status, 200);
    assert_has(&needs, &fleet.name("lapsed"));
    assert!(!needs.contains(&fleet.name("failed")), "it was dismissed");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_jobs_output_is_kept_in_the_database() {
    let fleet = Fleet::open("0.1.1", Store::Postgres);
    let logs = format!("job logs {} --as alice", fleet.name("completed"));
    assert_has(&fleet.desk.run(&logs).ok(), "compiling");
}

#[test]
fn the_data_can_be_backed_up_and_checked() {
    for release in ["0.1.0", "0.1.1"] {
        let fleet = Fleet::open(release, Store::Embedded);
        fleet.desk.json("hub backup backup");
        fleet.desk.json("hub check backup");
    }
}

#[test]
fn a_restart_has_the_flags_of_the_last_start() {
    let fleet = Fleet::copy("0.1.1", Store::Embedded);
    let restarted = fleet.desk.json("hub restart");
    fleet.desk.json("hub stop");

    assert_has(&text(&restarted["url"]), &fleet.address);
}

fn commands_print_all_that_the_release_printed(fleet: &mut Fleet) {
    let printed = fleet.printed();
    let mut losses = Vec::new();
    for (command, then) in printed.as_object().unwrap() {
        find_losses(command, then, &fleet.desk.stream(command), &mut losses);
    }

    // An agent's directories are shown once its host is linked.
    let is_directory = |loss: &String| loss.contains(".cwd was") || loss.contains(".roots was");
    losses.retain(|loss| !(loss.starts_with(DISCOVER) && is_directory(loss)));
    link(&fleet.desk, &fleet.laptop);
    link(&fleet.desk, &fleet.server);
    let mut linked = Vec::new();
    find_losses(
        DISCOVER,
        &printed[DISCOVER],
        &fleet.desk.stream(DISCOVER),
        &mut linked,
    );
    losses.extend(linked.into_iter().filter(is_directory));

    assert!(losses.is_empty(), "{losses:#?}");
}

fn a_second_start_finds_it_all_too(fleet: &mut Fleet) {
    fleet.start_hub();
    commands_print_all_that_the_release_printed(fleet);
}

fn every_topic_verifies(fleet: &mut Fleet) {
    let topics = each(&fleet.desk.json("channel list")["topics"], "name");
    for topic in topics.as_array().unwrap() {
        let verified = fleet
            .desk
            .run(&format!("channel info {} --verify", text(topic)));
        assert_eq!(verified.status != 0, topic == "salvaged", "{verified:#?}");
    }

    let export = fleet.desk.run("channel export news").ok();
    fleet.laptop.write("news.jsonl", export);
    fleet.laptop.json("channel verify news.jsonl");
}

fn invites_and_revocations_hold(fleet: &mut Fleet) {
    let join = |key| {
        format!(
            "join {} --name new --url {}",
            fleet.name(key),
            fleet.address
        )
    };
    Host::new().fails(&join("withdrawn_invite"), 5, "invite_refused");
    Host::new().json(&join("open_invite"));

    fleet.stolen.fails("channel list", 5, "revoked");
    fleet.stolen.fails("channel list --as thief", 5, "revoked");
    fleet.desk.fails("send thief hello", 8, "peer_revoked");
}

fn rights_and_tokens_hold(fleet: &mut Fleet) {
    let laptop = &fleet.laptop;
    assert_eq!(payloads(laptop, "plans --as bob"), json!(["private"]));
    laptop.fails("channel post plans mine --as bob", 5, "forbidden");
    laptop.fails("channel subscribe plans --as carol", 5, "forbidden");

    let url = fleet.name("tail_url");
    let mut printed = fleet.desk.json("channel url news");
    printed["url"] = json!(url.replace("127.0.0.1:9100", &fleet.address));
    let mut tail = socket::tail(&printed).unwrap();
    assert_eq!(socket::next(&mut tail).unwrap()["payload"], "one");
}

fn topics_go_on_where_they_were(fleet: &mut Fleet) {
    let desk = &fleet.desk;
    let repeat = "channel post news four --client-msg-id four --msg-type status \
                  --metadata build=7 --reply-to 0";
    assert_eq!(desk.json(repeat)["duplicate"], true);

    let resumed = fleet
        .laptop
        .stream("channel subscribe news --resume --as bob");
    assert_eq!(resumed[0]["offset"], 1);

    let again = desk.json("channel post deleted again --ensure-topic");
    assert_eq!(again["delivered"]["offset"], 1);

    desk.json("channel post trimmed four");
    eventually("the oldest message has expired", || {
        payloads(desk, "trimmed") == json!(["three", "four"])
    });
}

fn unread_mail_is_read_and_answered(fleet: &mut Fleet) {
    let id = fleet.name("unread");
    let inbox = fleet.laptop.json("inbox --as bob");
    let messages = inbox["messages"].as_array().unwrap();
    assert!(!messages.iter().any(|it| it["id"] == fleet.name("answered")));

    let mail = messages.iter().find(|it| it["id"] == id).unwrap();
    let attachment = text(&mail["attachments"][0]["path"]);
    assert_eq!(std::fs::read(attachment).unwrap(), b"the plan\n");

    fleet.laptop.json(&format!("reply {id} now --as bob"));
    assert_eq!(answer_to(fleet, &id), "now");
}

fn a_backlog_is_read_in_order(fleet: &mut Fleet) {
    let inbox = fleet.laptop.json("inbox --limit 100 --as carol");
    let unread: Value = (1..40).map(|number| number.to_string()).collect();
    assert_eq!(each(&inbox["messages"], "payload"), unread);
}

fn a_harness_gets_its_name_back(fleet: &mut Fleet) {
    // Only the session's id leads to the name, since this is another directory.
    let mut agent = Harness::start(&fleet.laptop, "gemini", "elsewhere", "session-1");
    agent.event("SessionStart", json!({ "source": "resume" }));

    assert_eq!(agent.name(), fleet.name("harness_agent"));
    assert_has(&agent.shell("termlink inbox"), "wake up");
}

fn open_jobs_can_be_finished(fleet: &mut Fleet) {
    let asking = fleet.name("input-required");
    assert_eq!(job(fleet, &asking)["state"], "input-required");
    fleet
        .desk
        .json(&format!("job respond {asking} 8080 --as alice"));

    let _bob = fleet.laptop.register_tagged("bob", "review");
    let as_bob = |line: String| fleet.laptop.json(&format!("{line} --as bob"));
    let finish = |key| {
        let id = fleet.name(key);
        as_bob(format!("job get {id}"));
        as_bob(format!("job report {id} --status completed done"));
        assert_eq!(job(fleet, &id)["state"], "completed");
    };
    finish("working");
    finish("input-required");

    // A job that no one has accepted yet needs the leave that it would need today.
    let accept = |key| format!("job accept {} --as bob", fleet.name(key));
    fleet.laptop.fails(&accept("submitted"), 5, "forbidden");
    link(&fleet.desk, &fleet.laptop);
    for key in ["submitted", "tagged"] {
        eventually("it is on offer", || {
            fleet.laptop.run(&accept(key)).status == 0
        });
        finish(key);
    }
}

fn what_was_redacted_is_in_no_reply_and_no_file(fleet: &mut Fleet) {
    let id = fleet.name("redacted");
    let redacted = job(fleet, &id);
    assert_eq!(redacted["state"], "completed");
    assert_eq!(redacted["task"], "(redacted)");

    for line in ["job list", &format!("job get {id}"), "search hunter2"] {
        let reply = fleet.desk.json(&format!("{line} --as alice")).to_string();
        assert!(!reply.contains("hunter2"), "{reply}");
    }
    eventually("no file of the hub has it", || {
        let files = fleet.desk.files();
        let mut contents = files.iter().filter_map(|file| std::fs::read(file).ok());
        !contents.any(|content| memchr::memmem::find(&content, b"hunter2").is_some())
    });
}

fn a_worker_hands_over_the_report_that_it_had_kept(fleet: &mut Fleet) {
    let worker = "worker --json --name builder --allow @desk -- false";
    let _worker = fleet.server.spawn(worker);

    let wait = format!("job wait {} --timeout 60 --as alice", fleet.name("late"));
    let finished = &fleet.desk.json(&wait)["job"];
    assert_eq!(finished["state"], "completed");
    assert_eq!(finished["report"]["summary"], "built");
}

fn notes_keep_their_versions(fleet: &mut Fleet) {
    let desk = &fleet.desk;
    desk.clone_project("work");
    let content = |line| text(&desk.json(&format!("handoff pickup {line}"))["data"]["content"]);
    assert_has(&content("parser"), "Finish the parser.");
    assert_has(&content("parser --version 1"), "Begin the parser.");
    desk.fails("handoff pickup dropped", 3, "not_found");

    // This note was saved under the same repository's address for HTTPS.
    desk.git(
        "work",
        "remote set-url origin ssh://git@example.org:7999/shop/app.git",
    );
    assert_has(&content("cart"), "Fill the cart.");

    fleet.laptop.clone_project("work");
    let saved = fleet.laptop.json("handoff save parser Test --as bob");
    assert_eq!(saved["data"]["version"], 3);
}

fn notes_stay_shared_and_doctor_says_so(fleet: &mut Fleet) {
    fleet.server.clone_project("work");
    let note = &fleet.server.json("handoff pickup parser")["data"];
    assert_eq!(note["content"], "## Focus\nFinish the parser.\n");
    assert_eq!(note["shared"], true);
    fleet.server.fails("handoff delete parser", 5, "forbidden");

    assert_has(
        &fleet.laptop.run("doctor").stdout,
        "shared with every member",
    );
}

fn doctor_names_a_service_to_install_again(fleet: &mut Fleet) {
    assert_has(
        &fleet.server.run("doctor").stdout,
        "installed by an older termlink: builder",
    );
}

fn doctor_names_an_old_invite_for_runners(fleet: &mut Fleet) {
    let diagnosis = fleet.desk.run("doctor").stdout;
    assert_has(&diagnosis, "can give your agents no jobs");
    assert_has(&diagnosis, "termlink owner");
}

fn unsharing_a_note_keeps_its_versions(fleet: &mut Fleet) {
    fleet.laptop.clone_project("work");
    fleet.laptop.json("handoff unshare parser");
    for (version, step) in [(1, "Begin"), (2, "Finish")] {
        let note = fleet
            .laptop
            .json(&format!("handoff pickup parser --version {version}"));
        assert_eq!(
            note["data"]["content"],
            format!("## Focus\n{step} the parser.\n")
        );
    }

    fleet.server.clone_project("work");
    for line in ["handoff pickup parser", "handoff pickup parser --version 1"] {
        fleet.server.fails(line, 3, "not_found");
    }
}

fn the_outbox_is_sent(fleet: &mut Fleet) {
    let left = &fleet.server.json("outbox flush")["entries"];
    assert_eq!(each(left, "state"), json!(["refused"]));

    assert_eq!(payloads(&fleet.desk, "news --tail 1"), json!(["queued"]));
    assert_eq!(answer_to(fleet, &fleet.name("question")), "I am");
}

fn an_owner_reads_the_mail_of_its_host(fleet: &mut Fleet) {
    assert_eq!(fleet.laptop.json("owner show")["owner"], "@desk");

    let line = "send carol private --allow-offline --as bob";
    let topic = text(&fleet.laptop.json(line)["topic"]);
    assert_eq!(payloads(&fleet.desk, &topic), json!(["private"]));
}

fn an_owner_gains_the_rest_by_accepting_its_host(fleet: &mut Fleet) {
    let (desk, laptop) = (&fleet.desk, &fleet.laptop);
    desk.clone_project("work");
    laptop.clone_project("work");
    laptop.json("handoff save new private");
    assert_eq!(desk.json("owner show")["pending"], json!(["@laptop"]));
    desk.fails("handoff pickup new", 3, "not_found");

    assert_eq!(
        desk.json("owner accept @laptop")["hosts"],
        json!(["@desk", "@laptop"])
    );
    assert_eq!(
        desk.json("handoff pickup new")["data"]["content"],
        "private"
    );
}

fn gateway_tokens_hold(fleet: &mut Fleet) {
    let gateway = Gateway::start(&fleet.desk, "");
    let post = |key, topic| {
        let bearer = Bearer {
            url: gateway.url.clone(),
            token: fleet.name(key),
            id: String::new(),
        };
        let route = format!("POST /v1/topics/{topic}/messages");
        bearer.call(&route, &[], "green").0
    };

    assert_eq!(post("gateway_token", "news"), 200);
    assert_eq!(post("gateway_token", "dated"), 403);
    assert_eq!(post("revoked_gateway_token", "news"), 401);
}

fn notify_goes_on_where_it_stopped(fleet: &mut Fleet) {
    let _notifier = fleet.desk.spawn("notify --exec 'cat >>pushed'");

    let file = fleet.desk.dir("work").join("pushed");
    eventually("the mail that came since is pushed", || {
        let pushed = std::fs::read_to_string(&file).unwrap_or_default();
        pushed.contains(&fleet.name("not_pushed"))
    });
}

fn a_service_is_listed(fleet: &mut Fleet) {
    let services = &fleet.server.json("service list")["services"];
    assert_eq!(each(services, "name"), json!(["builder"]));
}

/// Adds to `losses` what is in `then` and not in `now`. An object may have gained fields.
fn find_losses(place: &str, then: &Value, now: &Value, losses: &mut Vec<String>) {
    match (then, now) {
        (Value::Object(fields), Value::Object(_)) => {
            for (name, value) in fields {
                if ADVICE.contains(&name.as_str()) {
                    continue;
                }
                find_losses(&format!("{place}.{name}"), value, &now[name], losses);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, value) in old.iter().enumerate() {
                find_losses(&format!("{place}[{index}]"), value, &new[index], losses);
            }
        }
        _ if then == now => {}
        _ => losses.push(format!("{place} was {then}, and is {now}")),
    }
}

fn payloads(host: &Host, arguments: &str) -> Value {
    each(
        &host.stream(&format!("channel subscribe {arguments}")),
        "payload",
    )
}

fn job(fleet: &Fleet, id: &str) -> Value {
    fleet.desk.json(&format!("job get {id} --as alice"))["job"].take()
}

fn answer_to(fleet: &Fleet, id: &str) -> Value {
    fleet.desk.json(&format!("agent status {id} --as alice"))["answer"]["payload"].take()
}

/// The fields that tell a reader what to do. They are not stored, and may be worded anew.
const ADVICE: [&str; 2] = ["note", "reply_with"];

const DISCOVER: &str = "discover --all";
