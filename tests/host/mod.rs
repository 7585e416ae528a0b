//! What runs on a machine: sessions, hooks, setup, services, workers and the wormhole.

mod acp;
mod approvals;
mod attention;
mod hooks;
mod job_recovery;
mod long_jobs;
mod names;
mod processes;
mod reports;
#[cfg(target_os = "linux")]
mod services;
mod sessions;
mod setup;
mod waking;
mod worker;
mod worktrees;
mod wormhole;
