//! A real harness on a host, and the scripted model that it talks to.

use std::sync::Mutex;
use std::time::Duration;

use serde_json::Value;

use super::model::{Model, Request};
use super::programs::Program;
use super::terminal::Terminal;
use crate::support::{Host, PATIENCE, assert_has};

pub(super) struct Installed {
    pub(super) program: &'static Program,
    model: Mutex<Model>,
    /// The dialogs that have been answered. None may come a second time.
    pub(super) answered: Mutex<Vec<&'static str>>,
}

impl Installed {
    /// Writes a user's settings on `host`, for work in its directory `project`.
    pub(super) fn on(host: &mut Host, program: &'static Program, project: &str) -> Self {
        let model = Model::start();
        let settings = (program.configure)(&host.dir("home"), &host.dir(project), &model.url);
        host.environment.extend(settings);
        let scratch = host.dir("tmp").display().to_string();
        host.environment.extend([
            ("TMPDIR", scratch.clone()),
            ("XDG_RUNTIME_DIR", scratch),
            ("LANG", "C.UTF-8".into()),
            ("SHELL", "/bin/bash".into()),
            // Several harnesses that start at once can keep a hook from its usual budget.
            ("TERMLINK_TIMEOUT", "60".into()),
        ]);

        // A login shell forgets the path that it was given.
        let profile = format!("export PATH={}", host.path());
        std::fs::write(host.dir("home").join(".profile"), profile).unwrap();

        Self {
            program,
            model: Mutex::new(model),
            answered: Mutex::default(),
        }
    }

    /// A tmux with only a shell, in pane `%0`.
    pub(super) fn terminal<'a>(&'a self, host: &'a Host) -> Terminal<'a> {
        Terminal::start(self, host)
    }

    pub(super) fn next_request_within(&self, limit: Duration) -> Option<Request> {
        self.model.lock().unwrap().next_within(limit)
    }

    /// The model's next request.
    #[track_caller]
    pub(super) fn request(&self) -> Request {
        self.next_request_within(PATIENCE)
            .expect("the harness asks the model")
    }

    /// The model's next request, whose new part must hold `part`.
    #[track_caller]
    pub(super) fn request_with(&self, part: &str) -> Request {
        let request = self.request();
        assert_has(&request.news(), part);
        request
    }

    pub(super) fn call_termlink(&self, request: Request, tool: &str, arguments: Value) {
        request.call(&format!("{}{tool}", self.program.tool_prefix), arguments);
    }
}
