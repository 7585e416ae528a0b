//! A hub on `desk`, and a real harness that is set up on `laptop`, with only loopback between them.

use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use super::installed::Installed;
use super::model::Request;
use super::programs::{Program, ToolCall};
use super::terminal::Terminal;
use crate::support::network::Network;
use crate::support::{Host, Team, eventually, text};

pub(super) struct Lab {
    // First, so that all that runs in it has ended before the scratch homes are removed.
    _network: Network,
    pub(super) program: &'static Program,
    pub(super) team: Team,
    pub(super) laptop: Host,
    pub(super) harness: Installed,
}

impl Lab {
    /// The harness's agent will be `coder`.
    pub(super) fn new(program: &'static Program) -> Self {
        Self::with_flags(program, "")
    }

    pub(super) fn with_flags(program: &'static Program, setup_flags: &str) -> Self {
        let lab = Self::without_setup(program);
        let setup = format!("setup {} --name coder {setup_flags}", program.name);
        lab.laptop.json(&setup);
        lab
    }

    /// For a program that is only a worker's agent.
    pub(super) fn without_setup(program: &'static Program) -> Self {
        let network = Network::loopback_only();
        let team = Team::embedded();

        let mut laptop = team.join("laptop");
        let harness = Installed::on(&mut laptop, program, "work");
        laptop.clone_project("work");
        Self {
            _network: network,
            program,
            team,
            laptop,
            harness,
        }
    }

    /// For a scenario with a shell command or a subagent. By default Claude Code has its maker's
    /// service judge those, which a scripted model cannot play.
    pub(super) fn approve_by_hand(&self) {
        if self.program.name == "claude" {
            let settings = json!({"permissions": {"defaultMode": "manual"}});
            self.laptop
                .write("../home/.claude/settings.json", settings.to_string());
        }
    }

    /// Claude Code and Codex hide MCP tools behind a search, but not for a server or a model that
    /// they do not know. This brings back what their users get.
    pub(super) fn turn_tool_search_on(&self) {
        match self.program.name {
            "claude" => {
                let settings = json!({"env": {"ENABLE_TOOL_SEARCH": "true"}});
                self.laptop
                    .write("../home/.claude/settings.json", settings.to_string());
            }
            "codex" => {
                let path = self.laptop.dir("home").join(".codex/config.toml");
                let config = std::fs::read_to_string(&path).unwrap();
                let with_default_model = config.strip_prefix("model = 'scripted'\n").unwrap();
                std::fs::write(path, with_default_model).unwrap();
            }
            _ => {}
        }
    }

    /// A tmux with only a shell, in pane `%0`.
    pub(super) fn terminal(&self) -> Terminal<'_> {
        self.harness.terminal(&self.laptop)
    }

    /// Starts the harness once and quits it, so that it trusts the project.
    pub(super) fn trust_project(&self) {
        let terminal = self.terminal();
        let window = terminal.open("");
        self.await_agent("coder", |agent| agent["state"] == "online");
        window.enter("/quit");
        self.await_agent("coder", |agent| agent["state"] == "offline");
    }

    pub(super) fn headless(&self) -> Command {
        let mut command = self.laptop.program(self.program.name);
        command.args(self.program.headless);
        command
    }

    /// Sends a contact from the other host, and returns its id.
    pub(super) fn contact(&self, agent: &str, body: &str) -> String {
        // A harness may show its prompt before it has started the server that enrols its agent.
        self.await_agent(agent, |agent| !agent.is_null());
        text(
            &self.team.desk.json(&format!(
                "agent contact {agent} -m '{body}' --allow-offline"
            ))["id"],
        )
    }

    pub(super) fn status(&self, id: &str) -> Value {
        self.team.desk.json(&format!("agent status {id}"))
    }

    pub(super) fn agent(&self, name: &str) -> Value {
        self.team
            .desk
            .json(&format!("discover --all --name {name}"))["sessions"][0]
            .clone()
    }

    #[track_caller]
    pub(super) fn await_agent(&self, name: &str, holds: impl Fn(&Value) -> bool) {
        eventually(&format!("{name} is as expected"), || {
            std::thread::sleep(POLL);
            holds(&self.agent(name))
        });
    }

    #[track_caller]
    pub(super) fn await_idle(&self, name: &str) {
        self.await_agent(name, |agent| agent["activity"] == "idle");
    }

    /// Fails the model's requests, and their retries, until `is_over`.
    pub(super) fn fail_requests(&self, is_over: impl Fn() -> bool) {
        self.harness.request().fail(API_ERROR);
        eventually("the harness gives up", || {
            while let Some(retry) = self.harness.next_request_within(POLL) {
                retry.fail(API_ERROR);
            }
            is_over()
        });
    }

    /// Plays a model that has been told of the mail `id` in `request`: it reads it and replies.
    /// It returns the request that follows the reply.
    #[track_caller]
    pub(super) fn read_and_reply(&self, request: Request, agent: &str, id: &str) -> Request {
        let body = text(&self.status(id)["message"]["payload"]);
        assert!(
            !request.input().contains(&body),
            "a notice holds no text of the peer's"
        );

        for tool in ["inbox", "reply"] {
            let name = format!("{}{tool}", self.program.tool_prefix);
            assert!(request.offers(&name), "the request does not offer {name}");
        }

        self.harness.call_termlink(request, "inbox", json!({}));
        let request = self.harness.request_with(&body);
        assert!(
            !request.news().contains(NOTICE),
            "mail that was read is not announced"
        );

        self.harness
            .call_termlink(request, "reply", json!({"id": id, "message": "tangerine"}));
        let request = self.harness.request_with("delivered");

        let answer = &self.status(id)["answer"];
        assert_eq!(answer["payload"], "tangerine");
        assert_eq!(answer["sender"], format!("{agent}@laptop"));
        request
    }

    /// Sends mail to an idle agent, which must wake, read it and reply.
    #[track_caller]
    pub(super) fn assert_wakes(&self, agent: &str, body: &str) {
        let id = self.contact(agent, body);
        self.read_and_reply(self.harness.request_with(NOTICE), agent, &id)
            .say("Replied.");
        self.await_idle(agent);
    }
}

pub(super) fn call(request: Request, (tool, arguments): ToolCall) {
    request.call(tool, arguments);
}

pub(super) const NOTICE: &str = "Unread mail from peers: 1 message";
pub(super) const API_ERROR: &str = "the scripted model is out of order";
pub(super) const POLL: Duration = Duration::from_millis(150);
