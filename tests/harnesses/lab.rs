//! A hub on `desk`, and a real harness that is set up on `laptop`, with only loopback between them.

use std::cell::RefCell;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::model::{Model, Request};
use super::programs::{Dialog, Program, ToolCall};
use crate::support::network::Network;
use crate::support::{Host, PATIENCE, Team, Tmux, assert_has, eventually, text};

pub(super) struct Lab {
    // First, so that all that runs in it has ended before the scratch homes are removed.
    _network: Network,
    pub(super) program: &'static Program,
    pub(super) team: Team,
    pub(super) laptop: Host,
    model: Model,
    /// The dialogs that have been answered. None may come a second time.
    answered: RefCell<Vec<&'static str>>,
}

impl Lab {
    /// The harness's agent will be `coder`.
    pub(super) fn new(program: &'static Program) -> Self {
        Self::with_flags(program, "")
    }

    pub(super) fn with_flags(program: &'static Program, setup_flags: &str) -> Self {
        let network = Network::loopback_only();
        let team = Team::embedded();
        let model = Model::start();

        let mut laptop = team.join("laptop");
        laptop.environment =
            (program.configure)(&laptop.dir("home"), &laptop.dir("work"), &model.url);
        let scratch = laptop.dir("tmp").display().to_string();
        laptop.environment.extend([
            ("TMPDIR", scratch.clone()),
            ("XDG_RUNTIME_DIR", scratch),
            ("LANG", "C.UTF-8".into()),
            ("SHELL", "/bin/bash".into()),
            // Several harnesses that start at once can keep a hook from its usual budget.
            ("TERMLINK_TIMEOUT", "60".into()),
        ]);

        // A login shell forgets the path that it was given.
        let profile = format!("export PATH={}", laptop.path());
        std::fs::write(laptop.dir("home").join(".profile"), profile).unwrap();

        laptop.clone_project("work");
        laptop.json(&format!(
            "setup {} --name coder {setup_flags}",
            program.name
        ));
        Self {
            _network: network,
            program,
            team,
            laptop,
            model,
            answered: RefCell::default(),
        }
    }

    /// A tmux with only a shell, in pane `%0`.
    pub(super) fn terminal(&self) -> Terminal<'_> {
        Terminal {
            lab: self,
            tmux: Tmux::start(&self.laptop, "exec bash --norc"),
        }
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

    /// The model's next request.
    #[track_caller]
    pub(super) fn request(&self) -> Request {
        self.model
            .next_within(PATIENCE)
            .expect("the harness asks the model")
    }

    /// The model's next request, whose new part must hold `part`.
    #[track_caller]
    pub(super) fn request_with(&self, part: &str) -> Request {
        let request = self.request();
        assert_has(&request.news(), part);
        request
    }

    /// Fails the model's requests, and their retries, until `is_over`.
    pub(super) fn fail_requests(&self, is_over: impl Fn() -> bool) {
        self.request().fail(API_ERROR);
        eventually("the harness gives up", || {
            while let Some(retry) = self.model.next_within(POLL) {
                retry.fail(API_ERROR);
            }
            is_over()
        });
    }

    pub(super) fn call_termlink(&self, request: Request, tool: &str, arguments: Value) {
        request.call(&format!("{}{tool}", self.program.tool_prefix), arguments);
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

        self.call_termlink(request, "inbox", json!({}));
        let request = self.request_with(&body);
        assert!(
            !request.news().contains(NOTICE),
            "mail that was read is not announced"
        );

        self.call_termlink(request, "reply", json!({"id": id, "message": "tangerine"}));
        let request = self.request_with("delivered");

        let answer = &self.status(id)["answer"];
        assert_eq!(answer["payload"], "tangerine");
        assert_eq!(answer["sender"], format!("{agent}@laptop"));
        request
    }

    /// Sends mail to an idle agent, which must wake, read it and reply.
    #[track_caller]
    pub(super) fn assert_wakes(&self, agent: &str, body: &str) {
        let id = self.contact(agent, body);
        self.read_and_reply(self.request_with(NOTICE), agent, &id)
            .say("Replied.");
        self.await_idle(agent);
    }
}

pub(super) struct Terminal<'a> {
    lab: &'a Lab,
    pub(super) tmux: Tmux<'a>,
}

impl Terminal<'_> {
    /// Starts the harness in a new window, after `prefix`, and waits until it takes input.
    pub(super) fn open(&self, prefix: &str) -> Window<'_> {
        let window = self.launch(prefix);
        window.await_text(self.lab.program.ready, self.lab.program.first_run);
        window
    }

    pub(super) fn launch(&self, prefix: &str) -> Window<'_> {
        let line = format!(
            "{prefix} {}; echo it has quit; read end",
            self.lab.program.name
        );
        let pane = self
            .tmux
            .run(&["new-window", "-P", "-F", "#{pane_id}", "sh", "-c", &line]);
        self.window(pane.trim())
    }

    pub(super) fn window(&self, pane: &str) -> Window<'_> {
        Window {
            terminal: self,
            pane: pane.to_owned(),
        }
    }
}

impl Drop for Terminal<'_> {
    #[expect(
        clippy::print_stderr,
        reason = "a failed test shows what its user would have seen"
    )]
    fn drop(&mut self) {
        if std::thread::panicking() {
            for pane in self
                .tmux
                .run(&["list-panes", "-a", "-F", "#{pane_id}"])
                .lines()
            {
                eprintln!(
                    "Pane {pane} showed:\n{}",
                    self.tmux.screen_of(pane).trim_end()
                );
            }
        }
    }
}

/// One running harness, as its user sees it.
pub(super) struct Window<'a> {
    terminal: &'a Terminal<'a>,
    pane: String,
}

impl Window<'_> {
    pub(super) fn screen(&self) -> String {
        self.terminal.tmux.screen_of(&self.pane)
    }

    /// Types a line, and enters it.
    pub(super) fn enter(&self, line: &str) {
        let before = self.screen().matches(line).count();
        self.terminal
            .tmux
            .run(&["send-keys", "-t", &self.pane, "-l", line]);
        eventually("the line shows", || {
            self.screen().matches(line).count() > before
        });
        self.press(&["Enter"]);
    }

    pub(super) fn press(&self, keys: &[&str]) {
        for key in keys {
            // Keys that come at once are taken for a paste, or for one escape sequence.
            std::thread::sleep(KEY_PAUSE);
            self.terminal
                .tmux
                .run(&["send-keys", "-t", &self.pane, key]);
        }
    }

    /// Answers each of `dialogs` that comes up, once, until `part` shows without one.
    #[track_caller]
    pub(super) fn await_text(&self, part: &str, dialogs: &[Dialog]) {
        let mut calm_looks = 0;
        eventually(&format!("{part:?} shows"), || {
            std::thread::sleep(POLL);
            let is_calm = !self.answer_first_run(dialogs) && self.screen().contains(part);

            // A harness may draw its prompt just before a dialog.
            calm_looks = if is_calm { calm_looks + 1 } else { 0 };
            calm_looks > 5
        });
    }

    /// The model's next request, with first-run dialogs answered on the way.
    pub(super) fn first_request(&self) -> Request {
        let lab = self.terminal.lab;
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            if let Some(request) = lab.model.next_within(POLL) {
                return request;
            }
            self.answer_first_run(lab.program.first_run);
        }
        panic!("the harness never asked the model");
    }

    /// Has the model run a shell command, and approves it as the user would.
    pub(super) fn run_shell(&self, request: Request, command: &str) {
        let program = self.terminal.lab.program;
        call(request, (program.shell)(command));

        self.approve(program.shell_approval);
    }

    pub(super) fn approve(&self, dialogs: &[Dialog]) {
        for (question, keys) in dialogs {
            eventually("it asks for approval", || self.screen().contains(question));
            self.accept(keys);
        }
    }

    fn answer_first_run(&self, dialogs: &[Dialog]) -> bool {
        let screen = self.screen();
        let is_new = |question| !self.terminal.lab.answered.borrow().contains(question);
        let open = dialogs
            .iter()
            .find(|(question, _)| screen.contains(question) && is_new(question));
        let Some((question, keys)) = open else {
            return false;
        };

        // An answered dialog may stay on the screen. One that is asked again blocks the test.
        self.terminal.lab.answered.borrow_mut().push(question);
        self.accept(keys);
        true
    }

    fn accept(&self, keys: &[&str]) {
        // A new dialog ignores keys for a moment, so that none is answered by accident.
        std::thread::sleep(2 * KEY_PAUSE);
        self.press(keys);
    }
}

pub(super) fn call(request: Request, (tool, arguments): ToolCall) {
    request.call(tool, arguments);
}

pub(super) const NOTICE: &str = "Unread mail from peers: 1 message";
pub(super) const API_ERROR: &str = "the scripted model is out of order";
const POLL: Duration = Duration::from_millis(150);
const KEY_PAUSE: Duration = Duration::from_millis(400);
