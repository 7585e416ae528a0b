//! Leave for jobs, and blocking.

use serde_json::json;

use crate::support::jobs::{DONE, start, worker};
use crate::support::{Gateway, Host, Team, assert_has, each, link, text};

#[test]
fn another_person_gives_jobs_only_with_leave_from_any_of_your_hosts() {
    let team = Team::new();
    let laptop = team.join_owned("laptop");
    let sam = team.join("sam");
    let _api = team.desk.register("api");

    assert_has(
        &sam.fails("job start api task", 5, "forbidden"),
        "termlink trust @sam jobs",
    );
    laptop.json("trust @sam jobs");
    assert_eq!(
        each(&team.desk.json("trust --list")["trust"], "level"),
        json!(["jobs"])
    );
    team.desk
        .json(&format!("job accept {} --as api", start(&sam, "api task")));
}

#[test]
fn leave_that_is_taken_back_stops_a_job_that_is_on_offer() {
    let team = Team::new();
    let sam = team.join("sam");
    let _api = team.desk.register("api");
    team.desk.json("trust @sam jobs");
    let id = start(&sam, "api task");

    team.desk.json("trust @sam mail");
    team.desk
        .fails(&format!("job accept {id} --as api"), 5, "forbidden");
}

#[test]
fn a_blocked_person_reaches_no_one_of_yours() {
    let team = Team::new();
    let sam = team.join("sam");
    let _api = team.desk.register("api");
    let _worker = worker(
        &team.desk,
        &format!("--name w --allow @sam -- sh -c '{DONE} done'"),
    );
    team.desk.json("trust @sam none");

    for line in [
        "send api hello --as bot",
        "send @desk hello",
        "channel post agent-chat-arc hello --mention api",
        "job start w task",
    ] {
        assert_has(&sam.fails(line, 5, "forbidden"), "blocked");
    }
    team.desk.json("trust @sam mail");
    sam.json("send api hello");
}

#[test]
fn a_block_outlasts_the_host_that_made_it_and_leave_does_not() {
    let team = Team::new();
    let laptop = team.join_owned("laptop");
    let _others = [team.join("sam"), team.join("kim")];
    laptop.json("trust @sam none");
    laptop.json("trust @kim jobs");

    team.desk.json("owner drop @laptop");
    assert_eq!(
        each(&team.desk.json("trust --list")["trust"], "host"),
        json!(["@sam"])
    );
}

#[test]
fn a_host_that_is_dropped_keeps_its_blocks() {
    let team = Team::new();
    let laptop = team.join_owned("laptop");
    let sam = team.join("sam");
    laptop.json("trust @sam none");

    team.desk.json("owner drop @laptop");

    sam.fails("send @laptop hello", 5, "forbidden");
}

#[test]
fn a_block_holds_for_a_person_whose_named_host_has_left_them() {
    let team = Team::new();
    let [sam, spare] = ["sam", "spare"].map(|name| team.join(name));
    link(&sam, &spare);
    team.desk.json("trust @spare none");

    spare.json("owner clear");

    for host in [sam, spare] {
        host.fails("send @desk hello", 5, "forbidden");
    }
}

#[test]
fn a_block_is_lifted_by_naming_any_host_of_the_person() {
    let team = Team::new();
    let [sam, spare] = ["sam", "spare"].map(|name| team.join(name));
    link(&sam, &spare);
    team.desk.json("trust @spare none");

    team.desk.json("trust @sam mail");

    assert_eq!(team.desk.json("trust --list")["trust"], json!([]));
    spare.json("send @desk hello");
}

#[test]
fn a_job_shows_another_person_no_directory_of_yours() {
    let team = Team::new();
    let sam = team.join("sam");
    let _api = sam.register_tagged("api", "impl");
    sam.json("trust @desk jobs");
    let dir = team.desk.dir("work").display().to_string();

    for target in ["api", "tag:impl --everyone"] {
        let id = start(&team.desk, &format!("{target} task"));
        let shown = sam.json(&format!("job get {id} --as api")).to_string();
        assert!(!shown.contains(&dir), "{shown}");
    }
}

#[test]
fn ephemeral_hosts_are_trusted_by_their_invite() {
    let team = Team::new();
    let _api = team.desk.register("api");
    let [(id, trusted), (_, other)] = [(); 2].map(|()| {
        let made = team.desk.json("hub invite --ephemeral");
        let runner = Host::new();
        runner.json(&format!("join {} --name ci", text(&made["invite"])));
        (text(&made["id"]), runner)
    });

    let command = format!("trust --invite {id} jobs");
    assert_has(
        &trusted.fails("job start api task", 5, "forbidden"),
        &command,
    );
    team.desk.json(&command);

    team.desk.json(&format!(
        "job accept {} --as api",
        start(&trusted, "api task")
    ));
    other.fails("job start api task", 5, "forbidden");
}

#[test]
fn a_refusal_for_part_of_a_group_does_not_say_that_nothing_was_sent() {
    let team = Team::new();
    let sam = team.join("sam");
    let _agents = [team.desk.register("api"), sam.register("api")];

    let run = team.desk.run("job start all task --everyone");
    assert_eq!(run.status, 5);
    assert_has(&run.stdout, "is submitted (for: api@desk)");
    assert!(!run.stderr.contains("Nothing was sent"), "{run:?}");
}

#[test]
fn the_gateway_says_how_to_widen_a_group() {
    let team = Team::new();
    let sam = team.join("sam");
    let _api = sam.register("api");
    let gateway = Gateway::start(&team.desk, "");
    let bot = gateway.bearer(&team.desk, "bot --can contact");

    let (_, refusal) = bot.call("POST /v1/agents/all/messages", &[], "hello");
    assert_has(&text(&refusal["error"]["hint"]), "everyone=true");
    bot.ok("POST /v1/agents/all/messages?everyone=true", "hello");
}

#[test]
fn a_job_that_waits_for_a_tag_is_offered_once_leave_is_given() {
    let team = Team::new();
    let sam = team.join("sam");
    let api = sam.register_tagged("api", "impl");
    team.desk
        .json("job start tag:impl task --everyone --allow-offline");

    sam.json("trust @desk jobs");
    assert_eq!(api.next()["msg_type"], "job.offer");
}
