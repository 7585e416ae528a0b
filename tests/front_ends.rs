//! The commands, MCP, the gateway and the console behave alike: each case runs through all four.

use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::mcp::Server;
use crate::support::{Background, Bearer, Gateway, Host, Team, assert_has, each, http, text};

/// Makes a test of each case for each front end.
macro_rules! for_each_front_end {
    ($($case:ident,)+) => {
        for_each_front_end!(commands, Commands, $($case)+);
        for_each_front_end!(mcp, Mcp, $($case)+);
        for_each_front_end!(gateway, Gateway, $($case)+);
        for_each_front_end!(console, Console, $($case)+);
    };
    ($module:ident, $kind:ident, $($case:ident)+) => {
        mod $module {
            $(#[test]
            fn $case() {
                super::$case(&mut super::Scene::new(super::Kind::$kind));
            })+
        }
    };
}

for_each_front_end! {
    a_contact_is_stored_once_under_one_id,
    a_contact_warns_of_a_task_id_that_sets_no_thread,
    a_post_warns_of_a_name_that_it_does_not_mention,
    a_group_counts_who_was_left_out,
    a_refusal_is_worded_for_its_reader,
    a_job_starts_once_under_one_id,
    a_job_for_a_group_starts_once_for_each,
    a_step_moves_a_job_on,
}

fn a_contact_is_stored_once_under_one_id(scene: &mut Scene) {
    assert_eq!(scene.contact("coder", "Hello", "one")["duplicate"], false);
    assert_eq!(scene.contact("coder", "Hello", "one")["duplicate"], true);

    let reused = scene.contact("coder", "Goodbye", "one");
    assert_eq!(reused["error"]["detail"]["kind"], "id_reused");
}

fn a_contact_warns_of_a_task_id_that_sets_no_thread(scene: &mut Scene) {
    let sent = scene.contact("coder", "Look at [T-7] today", "one");
    assert_has(&text(&sent["warning"]), "[T-7]");
}

fn a_post_warns_of_a_name_that_it_does_not_mention(scene: &mut Scene) {
    assert_has(
        &text(&scene.post("Over to @coder now")["warning"]),
        "@coder",
    );
}

fn a_group_counts_who_was_left_out(scene: &mut Scene) {
    scene.laptop.id("away");
    let sent = scene.contact("all", "Stop", "one");

    assert_eq!(each(&sent["sent"], "target"), json!(["coder@laptop"]));
    assert!(sent["offline"].as_u64() >= Some(1), "{sent}");
    assert_has(&text(&sent["warnings"][0]), scene.kind.allow_offline());
}

fn a_refusal_is_worded_for_its_reader(scene: &mut Scene) {
    scene.laptop.id("away");
    let error = scene.contact("away", "Hello", "one")["error"].take();

    assert_eq!(error["code"], "peer_offline");
    assert_has(&text(&error["hint"]), scene.kind.allow_offline());
}

fn a_job_starts_once_under_one_id(scene: &mut Scene) {
    let id = scene.start_job("coder", "Build", "one")["job"]["id"].take();
    assert!(id.is_string());
    assert_eq!(scene.start_job("coder", "Build", "one")["job"]["id"], id);

    let reused = scene.start_job("coder", "Test", "one");
    assert_eq!(reused["error"]["code"], "conflict");
}

fn a_job_for_a_group_starts_once_for_each(scene: &mut Scene) {
    let _tester = scene.laptop.register("tester");
    let ids = each(&scene.start_job("all", "Build", "one")["jobs"], "id");

    assert_eq!(ids.as_array().unwrap().len(), 2);
    assert_eq!(
        each(&scene.start_job("all", "Build", "one")["jobs"], "id"),
        ids
    );
}

fn a_step_moves_a_job_on(scene: &mut Scene) {
    let id = text(&scene.start_job("coder", "Build", "one")["job"]["id"]);
    assert_eq!(scene.cancel(&id[..6])["job"]["state"], "canceled");

    let unknown = scene.cancel("000000000000");
    assert_eq!(unknown["error"]["detail"]["kind"], "unknown_job");
}

#[derive(Clone, Copy)]
enum Kind {
    Commands,
    Mcp,
    Gateway,
    Console,
}

impl Kind {
    fn allow_offline(self) -> &'static str {
        match self {
            Self::Commands => "`--allow-offline`",
            Self::Mcp => "`allow_offline`",
            Self::Gateway | Self::Console => "`allow_offline=true`",
        }
    }
}

/// Someone at the desk who uses one front end, and the agent `coder`, online on the laptop.
struct Scene {
    kind: Kind,
    way_in: WayIn,
    team: Team,
    laptop: Host,
    _coder: Background,
}

enum WayIn {
    Commands,
    Mcp(Server),
    Gateway { bearer: Bearer, _gateway: Gateway },
    Console { url: String, _console: Background },
}

/// One operation, as each front end spells it.
struct Call<'a> {
    command: String,
    tool: (&'a str, Value),
    route: String,
    body: &'a str,
    id: Option<&'a str>,
}

impl Scene {
    fn new(kind: Kind) -> Self {
        let team = Team::new();
        let laptop = team.join_owned("laptop");
        let desk = &team.desk;

        let way_in = match kind {
            Kind::Commands => WayIn::Commands,
            Kind::Mcp => WayIn::Mcp(Server::start(desk)),
            Kind::Gateway => {
                let gateway = Gateway::start(desk, "");
                WayIn::Gateway {
                    bearer: gateway.bearer(desk, "bob --can post,contact,jobs"),
                    _gateway: gateway,
                }
            }
            Kind::Console => {
                let console = desk.spawn("console --json");
                WayIn::Console {
                    url: text(&console.next()["url"]),
                    _console: console,
                }
            }
        };
        Self {
            kind,
            way_in,
            _coder: laptop.register("coder"),
            laptop,
            team,
        }
    }

    fn contact(&mut self, target: &str, body: &str, id: &str) -> Value {
        self.call(Call {
            command: format!("send {target} '{body}'"),
            tool: ("contact", json!({ "target": target, "message": body })),
            route: format!("v1/agents/{target}/messages"),
            body,
            id: Some(id),
        })
    }

    fn post(&mut self, body: &str) -> Value {
        self.call(Call {
            command: format!("channel post agent-chat-arc '{body}'"),
            tool: (
                "post",
                json!({ "topic": "agent-chat-arc", "message": body }),
            ),
            route: "v1/topics/agent-chat-arc/messages".to_owned(),
            body,
            id: None,
        })
    }

    fn start_job(&mut self, target: &str, task: &str, id: &str) -> Value {
        self.call(Call {
            command: format!("job start {target} '{task}'"),
            tool: ("job_start", json!({ "target": target, "task": task })),
            route: format!("v1/jobs?target={target}"),
            body: task,
            id: Some(id),
        })
    }

    fn cancel(&mut self, job: &str) -> Value {
        self.call(Call {
            command: format!("job cancel {job}"),
            tool: ("job", json!({ "action": "cancel", "id": job })),
            route: format!("v1/jobs/{job}/cancel"),
            body: "",
            id: None,
        })
    }

    /// The JSON document of a success or of a failure.
    fn call(&mut self, call: Call<'_>) -> Value {
        match &mut self.way_in {
            WayIn::Commands => {
                let id = call.id.map(|id| format!("--client-msg-id {id}"));
                let line = format!("{} {} --json", call.command, id.unwrap_or_default());
                serde_json::from_str(&self.team.desk.run(&line).stdout).unwrap()
            }
            WayIn::Mcp(server) => {
                let (tool, mut arguments) = call.tool;
                if let Some(id) = call.id {
                    arguments["client_msg_id"] = json!(id);
                }
                server.call(tool, arguments)
            }
            WayIn::Gateway { bearer, .. } => {
                let key = Vec::from_iter(call.id.map(|id| ("Idempotency-Key", id)));
                bearer
                    .call(&format!("POST /{}", call.route), &key, call.body)
                    .1
            }
            WayIn::Console { url, .. } => {
                let (address, path) = url["http://".len()..].split_once('/').unwrap();
                let mut head = vec![
                    format!("POST /{path}{}", call.route),
                    format!("Host: {address}"),
                    format!("Origin: http://{address}"),
                ];
                head.extend(call.id.map(|id| format!("Idempotency-Key: {id}")));

                let head: Vec<_> = head.iter().map(String::as_str).collect();
                let (_, response) = http(TcpStream::connect(address).unwrap(), &head, call.body);
                let document = response.lines().find(|line| line.starts_with('{'));
                serde_json::from_str(document.unwrap()).unwrap()
            }
        }
    }
}
