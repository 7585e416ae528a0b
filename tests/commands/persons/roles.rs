//! What each kind of host may do to the things of `desk`, through each front end.

use serde_json::{Value, json};

use crate::support::mcp::Server;
use crate::support::{Bearer, Gateway, Host, Team, each, jobs, text};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Own,
    OtherPerson,
    Ephemeral,
    /// It has named `desk` as its owner, who has not accepted it.
    Claimant,
}

#[test]
fn your_own_host() {
    check(Role::Own);
}

#[test]
fn another_person() {
    check(Role::OtherPerson);
}

#[test]
fn an_ephemeral_host() {
    check(Role::Ephemeral);
}

#[test]
fn a_host_that_only_claims_to_be_yours() {
    check(Role::Claimant);
}

fn check(role: Role) {
    let team = Team::new();
    let host = join(&team, role);
    let is_own = role == Role::Own;
    let _api = team.desk.register_tagged("api", "impl");

    for dir in [&team.desk, &host] {
        dir.clone_project("work");
    }
    team.desk.json("handoff save plan 'the plum plan'");
    let notes = text(&team.desk.json("search plum")["messages"][0]["topic"]);
    let job = jobs::start(&team.desk, "api task");

    let gateway = Gateway::start(&host, "");
    let bearer = gateway.bearer(&host, "web --can post,read,contact,jobs");
    let front_ends = [
        FrontEnd::Commands(host.clone()),
        FrontEnd::Tools(Server::start(&host)),
        FrontEnd::Http(bearer),
    ];
    for (number, mut front_end) in front_ends.into_iter().enumerate() {
        assert_eq!(front_end.contact("api")["to"], "api@desk");
        let mail = team.desk.json("inbox --as api")["messages"].clone();
        let relation = mail.as_array().unwrap().last().unwrap()["relation"].clone();
        assert_eq!(relation, if is_own { "your_agent" } else { "other" });

        let to_group = front_end.contact("tag:impl");
        assert_eq!(
            to_group["ok"],
            is_own || role == Role::Ephemeral,
            "{to_group}"
        );

        let started = front_end.start_job(&format!("task {number}"));
        assert_eq!(
            started["error"]["code"],
            if is_own {
                json!(null)
            } else {
                json!("forbidden")
            }
        );

        assert_eq!(front_end.finds("plum", &notes), is_own);
        assert_eq!(front_end.directory_of_api().is_string(), is_own);
    }

    let status = |line: &str| host.run(line).status;
    assert_eq!(status("handoff pickup plan"), if is_own { 0 } else { 3 });
    assert_eq!(status("handoff delete plan"), if is_own { 0 } else { 3 });
    assert_eq!(
        status(&format!("job get {job}")),
        if is_own { 0 } else { 5 }
    );
    assert_eq!(
        status(&format!("job cancel {job}")),
        if is_own { 0 } else { 5 }
    );
    assert_eq!(
        status(&format!("job retry {job}")),
        if is_own { 0 } else { 5 }
    );

    let name = text(&host.json("whoami")["host"]);
    team.desk
        .json(&format!("send @{name} 'for that host' --as api"));
    let inbox = each(&team.desk.json("inbox")["messages"], "payload");
    assert_eq!(
        inbox.as_array().unwrap().contains(&json!("for that host")),
        is_own
    );
}

fn join(team: &Team, role: Role) -> Host {
    let flags = match role {
        Role::Own => "--mine",
        Role::Ephemeral => "--mine --ephemeral",
        Role::OtherPerson | Role::Claimant => "",
    };
    let invite = text(&team.desk.json(&format!("hub invite {flags}"))["invite"]);
    let host = Host::new();
    host.json(&format!("join {invite} --name other"));
    if role == Role::Claimant {
        host.json("owner set @desk");
    }
    host
}

enum FrontEnd {
    Commands(Host),
    Tools(Server),
    Http(Bearer),
}

impl FrontEnd {
    fn contact(&mut self, target: &str) -> Value {
        let arguments = json!({ "target": target, "message": "hello" });
        let route = format!("POST /v1/agents/{target}/messages");
        self.call(
            &format!("send {target} hello"),
            ("contact", arguments),
            (&route, "hello"),
        )
    }

    fn start_job(&mut self, task: &str) -> Value {
        let arguments = json!({ "target": "api", "task": task });
        self.call(
            &format!("job start api '{task}'"),
            ("job_start", arguments),
            ("POST /v1/jobs?target=api", task),
        )
    }

    /// The gateway searches one topic, so it gets that of the notes.
    fn finds(&mut self, word: &str, notes: &str) -> bool {
        let route = format!("GET /v1/topics/{notes}/search?words={word}");
        let found = self.call(
            &format!("search {word}"),
            ("search", json!({ "words": word })),
            (&route, ""),
        );
        if found["error"]["code"] == "forbidden" {
            return false;
        }
        each(&found["messages"], "topic") == json!([notes])
    }

    fn directory_of_api(&mut self) -> Value {
        let found = self.call(
            "discover --name api",
            ("discover", json!({ "name": "api" })),
            ("GET /v1/agents?name=api", ""),
        );
        assert_eq!(found["sessions"][0]["person"], "@desk");
        found["sessions"][0]["metadata"]["cwd"].clone()
    }

    fn call(
        &mut self,
        line: &str,
        (tool, arguments): (&str, Value),
        (route, body): (&str, &str),
    ) -> Value {
        match self {
            Self::Commands(host) => {
                host.id("script");
                serde_json::from_str(&host.run(&format!("--json --as script {line}")).stdout)
                    .unwrap()
            }
            Self::Tools(server) => server.call(tool, arguments),
            Self::Http(bearer) => bearer.call(route, &[], body).1,
        }
    }
}
