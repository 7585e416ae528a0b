//! The environment variables by which termlink tells the programs that it starts who they are.

use std::ffi::OsString;

use termlink_client::job::Job;
use termlink_client::{JobContext, Membership};

/// Names the directory of this host's keys and state.
pub const HOME: &str = "TERMLINK_HOME";
/// Names one of several joined hubs.
pub const HUB: &str = "TERMLINK_HUB";
/// Names the agent that commands act as.
pub const AGENT: &str = "TERMLINK_AGENT_ID";
/// Limits how long a command may take.
pub const TIMEOUT: &str = "TERMLINK_TIMEOUT";
/// Names the jump's directory in a wormhole's new window.
pub const WORMHOLE: &str = "TERMLINK_WORMHOLE";
/// Set in a service to the name of its unit.
pub const SERVICE: &str = "TERMLINK_SERVICE";
/// A worker sets this for the program that it runs.
pub const JOB: &str = "TERMLINK_JOB";
/// The job's fence from when the program was started.
const JOB_FENCE: &str = "TERMLINK_JOB_FENCE";
/// The turn that the program answers.
const JOB_TURN: &str = "TERMLINK_JOB_TURN";
/// How many workers are in the chain of delegation, this one included.
const JOB_DEPTH: &str = "TERMLINK_JOB_DEPTH";

/// What must reach termlink through a harness that filters the environment of its children.
pub(crate) fn passed_through() -> Vec<&'static str> {
    [&CONTEXT[..], &PROXY].concat()
}

const CONTEXT: [&str; 11] = [
    HOME,
    HUB,
    AGENT,
    "XDG_DATA_HOME",
    JOB,
    JOB_FENCE,
    JOB_TURN,
    JOB_DEPTH,
    WORMHOLE,
    "TMUX",
    "TMUX_PANE",
];

/// The variables that name a forward proxy.
pub const PROXY: [&str; 7] = [
    "https_proxy",
    "HTTPS_PROXY",
    "http_proxy",
    "all_proxy",
    "ALL_PROXY",
    "no_proxy",
    "NO_PROXY",
];

/// A variable's value, unless it is unset or empty.
pub fn get(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The names of all of termlink's variables that this process has.
pub fn all_set() -> impl Iterator<Item = OsString> {
    let names = std::env::vars_os().map(|(name, _)| name);
    names.filter(|name| name.as_encoded_bytes().starts_with(b"TERMLINK_"))
}

/// The variables with which a child's termlink commands act as `agent` on `hub`.
pub fn acting_as(hub: &Membership, agent: impl ToString) -> [(&'static str, String); 2] {
    [
        (AGENT, agent.to_string()),
        (HUB, hub.profile.label.to_string()),
    ]
}

/// The variables for the program that runs one turn of a job. `turn` is the number of inputs that
/// the program has been given, and `brief_depth` the depth that is signed in the job's brief.
pub(crate) fn for_turn(job: &Job, turn: u32, brief_depth: u32) -> [(&'static str, String); 4] {
    [
        (JOB, job.id.to_string()),
        (JOB_FENCE, job.fence.to_string()),
        (JOB_TURN, turn.to_string()),
        (JOB_DEPTH, brief_depth.saturating_add(1).to_string()),
    ]
}

/// The job that this process runs for, if a worker has started it.
pub fn job_context() -> JobContext {
    JobContext {
        job: get(JOB).and_then(|id| id.parse().ok()),
        fence: get(JOB_FENCE),
        turn: get(JOB_TURN),
        depth: get(JOB_DEPTH).and_then(|it| it.parse().ok()).unwrap_or(0),
    }
}
