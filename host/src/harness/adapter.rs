//! All that termlink needs to know about a harness.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use futures_util::future::BoxFuture;
use serde_json::{Map, Value};
use termlink_client::Result;
use termlink_client::job::Usd;
use termlink_client::protocol::dialog::Reply;

use super::dialog::{Dialog, Joined, Shows};
use super::headless::{Answer, Launch, Output, Turn};
use super::hooks::{Conversation, HookEvent, HookOutput, Moment};
use super::settings::{Content, ListItem, Problem, Scope, Setup};
use super::usage::{Spent, UsageLimit};
use crate::sys::process::Process;

/// Every fact about one harness.
pub trait Adapter: Sync {
    // The program and its processes.

    /// The oldest version that termlink is tested with.
    fn oldest_version(&self) -> &'static str;

    /// Where it keeps its user's settings, given the user's home directory.
    fn config_dir(&self, home: &Path) -> PathBuf;

    /// The variables that move the [`config_dir`](Self::config_dir).
    fn config_variables(&self) -> &'static [&'static str];

    /// How the variables begin that choose its account, its provider and its model.
    fn setting_prefixes(&self) -> &'static [&'static str];

    /// The variable in which its shell commands get their session's id.
    fn session_id_variable(&self) -> Option<&'static str> {
        None
    }

    /// The other variables by which it marks the processes that a session starts.
    fn child_variables(&self) -> &'static [&'static str];

    /// Whether `process`, which has started a hook or the MCP server, is this harness. Another
    /// program may read the same settings. A hook also has its `event` to go by.
    fn recognize(&self, _process: &Process, _event: Option<&HookEvent>) -> Starter {
        Starter::Harness
    }

    /// The variable that names the project, if a session's working directory can leave that.
    fn project_variable(&self) -> Option<&'static str> {
        None
    }

    /// What one of its processes does.
    fn role(&self, process: &Process) -> Role;

    /// Whether one of its processes may be a window on the sessions of `server`.
    fn may_be_window(&self, _process: &Process, _server: &Process) -> bool {
        false
    }

    /// When a session was made, if its id tells.
    fn session_created(&self, _id: &str) -> Option<SystemTime> {
        None
    }

    // Setup.

    /// The files that `setup` writes, with what belongs in each. The one with the hooks is first.
    fn files(&self, setup: &Setup) -> Vec<(PathBuf, Content)>;

    /// The files and folders in a project that hold its settings, which a job's worktree needs too.
    fn project_settings(&self) -> &'static [&'static str];

    /// The one among a project's files that holds approvals, and so must stay out of git.
    fn personal_file(&self, _project: &Path) -> Option<PathBuf> {
        None
    }

    /// The approvals that version 0.1 put beside a project's hooks, for `setup` to take out.
    fn former_approvals(&self, _setup: &Setup) -> Vec<ListItem> {
        Vec::new()
    }

    /// Whether it ever asks its user before a tool call.
    fn has_approvals(&self) -> bool {
        true
    }

    /// The folder from which it loads skills.
    fn skills_dir(&self, scope: &Scope) -> PathBuf {
        scope.root().join(".agents/skills")
    }

    /// The exact shell commands that `setup` approves along with any tools.
    fn approved_commands(&self) -> &'static [&'static str] {
        &[]
    }

    /// What its user must do after `setup`.
    fn next_step(&self) -> &'static str;

    /// What in its own settings keeps termlink's entries from working.
    fn problem(&self, _scope: &Scope) -> Option<Problem> {
        None
    }

    // Hooks and waking.

    /// For an event that comes before a tool call: the answer that makes the harness ask its user,
    /// if it would otherwise run a tool that no one has approved.
    fn demand_approval(&self, _event: &HookEvent, _process: &Process) -> Option<HookOutput> {
        None
    }

    /// For a harness whose settings cannot approve a tool: whether the event asks for leave to
    /// make a call, before any dialog shows.
    fn seeks_approval(&self, _event: &HookEvent, _process: &Process) -> bool {
        false
    }

    /// What an event means; none for one that termlink passes over.
    fn moment(&self, event: &HookEvent) -> Option<Moment>;

    /// The files that a tool call has changed, as the call names them.
    fn edited_files(&self, event: &HookEvent) -> Vec<PathBuf>;

    /// The model's last words in the turn that an event ends.
    fn last_words(&self, event: &HookEvent) -> Option<String> {
        event.last_assistant_message.clone()
    }

    /// How a hook gives `text` to the model.
    fn hook_output(&self, event: &HookEvent, moment: Moment, text: String) -> HookOutput {
        if moment == Moment::Stop {
            HookOutput::continue_turn(text)
        } else {
            HookOutput::context(event, text)
        }
    }

    /// Whether its own records show that a turn is over, for when no event has said so.
    fn turn_has_ended(&self, _conversation: &Conversation) -> bool {
        false
    }

    /// For a harness that has no background hooks: a future that starts a turn with `text` when
    /// it is awaited. There is none if the harness could not start one now.
    fn start_turn<'a>(
        &self,
        _conversation: &'a Conversation,
        _text: &'a str,
    ) -> Option<BoxFuture<'a, Result<()>>> {
        None
    }

    /// What its empty input line matches, if it may be woken by typing into tmux.
    fn idle_prompt(&self) -> Option<&'static str> {
        None
    }

    // Dialogs.

    /// The dialog that an event announces.
    fn dialog(&self, _event: &HookEvent) -> Option<Dialog> {
        None
    }

    /// How the hook of that event answers the dialog, if it can.
    fn dialog_output(&self, _event: &HookEvent, _reply: &Reply) -> Option<HookOutput> {
        None
    }

    /// Whether the hook is told, by `true` on its stdin, that its answer was taken.
    fn confirms_answers(&self) -> bool {
        false
    }

    /// Whether its own records show a dialog.
    fn shows(&self, _conversation: &Conversation) -> Shows {
        Shows::Unknown
    }

    /// For a harness whose hook cannot wait: a future that finds the dialog in another way.
    fn join_dialog<'a>(
        &self,
        _conversation: &'a Conversation,
        _announced: Dialog,
    ) -> Option<BoxFuture<'a, Result<Joined>>> {
        None
    }

    /// The error with which its own records end the last turn, for when no event has told of it.
    fn failure_of_turn(&self, _conversation: &Conversation) -> Option<String> {
        None
    }

    // MCP.

    /// The session that makes a tool call, from the call's `_meta`.
    fn session_of_call(&self, _meta: &Map<String, Value>) -> Option<String> {
        None
    }

    /// Whether it takes a project's approvals from the hints in the server's list of tools.
    fn approves_by_hints(&self) -> bool {
        false
    }

    /// The arguments that it adds to tool calls for its own use.
    fn own_tool_arguments(&self) -> &'static [&'static str] {
        &[]
    }

    // Starting it, for the wormhole and for workers.

    /// What a line of its screen matches once it takes input.
    fn ready_pattern(&self) -> &'static str;

    /// Lets the agent read `dir`, which is outside its project, without a dialog.
    fn allow_reading(&self, _dir: &Path, _launch: &mut Launch) {}

    /// Like [`allow_reading`](Self::allow_reading), for an agent that runs in a window.
    fn allow_reading_in_window(&self, dir: &Path, launch: &mut Launch) -> Result<()> {
        self.allow_reading(dir, launch);
        Ok(())
    }

    /// How to run one turn headless, with the permission checks that its user has set.
    fn headless(&self, turn: &Turn<'_>) -> Result<Launch>;

    /// What one event of a headless run tells a person who watches: text, or a tool call.
    fn progress(&self, event: &Value) -> Option<String>;

    /// The arguments that make a headless run ask the shell command `hook` for permission, if it can.
    fn asking_arguments(&self, _hook: &str) -> Option<Vec<String>> {
        None
    }

    /// What one event of a headless run says that it has used.
    fn spent(&self, event: &Value) -> Option<Spent>;

    /// The arguments for a run that may cost at most `budget`. There are none to add if its events
    /// give the cost in time to end it, and it is `None` if it never knows the cost.
    fn budget_arguments(&self, _budget: Usd) -> Option<Vec<String>> {
        None
    }

    /// The usage limit that has ended a headless run with `error`.
    fn usage_limit(&self, _output: &Output, error: &str) -> Option<UsageLimit> {
        UsageLimit::named_in(error)
    }

    /// What a headless run has answered so far.
    fn answer(&self, output: &Output) -> Answer;
}

/// What has started a harness's hook or MCP server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Starter {
    /// The harness itself.
    Harness,
    /// Another agent's program, which reads the harness's settings.
    Other,
    /// Something that shows no sign of being either, such as a script.
    Unknown,
}

/// What one of a harness's processes does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It has a terminal, and waits there for its user's next prompt.
    Interactive,
    /// Another program drives it, and waits for it to end.
    Headless,
    /// It runs the sessions of many windows, with the environment of the first that started it.
    Server,
}
