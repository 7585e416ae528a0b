//! A real harness in tmux, as its user sees it and types into it.

use std::time::{Duration, Instant};

use super::installed::Installed;
use super::lab::{POLL, call};
use super::model::Request;
use super::programs::Dialog;
use crate::support::{Host, PATIENCE, Tmux, eventually};

pub(super) struct Terminal<'a> {
    harness: &'a Installed,
    pub(super) tmux: Tmux<'a>,
}

impl<'a> Terminal<'a> {
    pub(super) fn start(harness: &'a Installed, host: &'a Host) -> Self {
        let tmux = Tmux::start(host, "exec bash --norc");
        Self { harness, tmux }
    }

    /// Starts the harness in a new window, after `prefix`, and waits until it takes input.
    pub(super) fn open(&self, prefix: &str) -> Window<'_> {
        let window = self.launch(prefix);
        window.await_text(self.harness.program.ready, self.harness.program.first_run);
        window
    }

    pub(super) fn launch(&self, prefix: &str) -> Window<'_> {
        let line = format!(
            "{prefix} {}; echo it has quit; read end",
            self.harness.program.name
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
        let harness = self.terminal.harness;
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            if let Some(request) = harness.next_request_within(POLL) {
                return request;
            }
            self.answer_first_run(harness.program.first_run);
        }
        panic!("the harness never asked the model");
    }

    /// Has the model run a shell command, and approves it as the user would.
    pub(super) fn run_shell(&self, request: Request, command: &str) {
        let program = self.terminal.harness.program;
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
        let is_new = |question| {
            !self
                .terminal
                .harness
                .answered
                .lock()
                .unwrap()
                .contains(question)
        };
        let open = dialogs
            .iter()
            .find(|(question, _)| screen.contains(question) && is_new(question));
        let Some((question, keys)) = open else {
            return false;
        };

        // An answered dialog may stay on the screen. One that is asked again blocks the test.
        self.terminal
            .harness
            .answered
            .lock()
            .unwrap()
            .push(question);
        self.accept(keys);
        true
    }

    fn accept(&self, keys: &[&str]) {
        // A new dialog ignores keys for a moment, so that none is answered by accident.
        std::thread::sleep(2 * KEY_PAUSE);
        self.press(keys);
    }
}

const KEY_PAUSE: Duration = Duration::from_millis(400);
