//! End-to-end tests that drive the real binary. They are one program, so that they link once.

#![expect(clippy::unwrap_used, reason = "a test that cannot go on should panic")]

mod access;
mod approvals;
mod attachments;
mod audit;
mod backup;
mod certificates;
mod channels;
mod claims;
mod client;
mod clock;
mod cluster;
mod console;
mod contact;
mod database;
mod deletion;
mod docker;
mod durability;
mod everyday;
mod examples;
#[cfg(target_os = "linux")]
mod failover;
mod fleet;
mod front_ends;
mod gateway;
mod groups;
#[cfg(target_os = "linux")]
mod harnesses;
mod hooks;
mod hosts;
mod hub;
mod inbox;
mod job_history;
mod job_recovery;
mod jobs;
mod joining;
mod limits;
mod links;
mod log;
mod mail_history;
mod manual;
mod mcp;
mod membership;
mod memory;
mod model;
mod monitoring;
mod names;
mod notes;
mod notify;
mod outbox;
mod owners;
mod paging;
mod processes;
#[cfg(target_os = "linux")]
mod proxies;
mod reports;
mod restore;
mod retention;
#[cfg(target_os = "linux")]
mod services;
mod sessions;
mod settings;
mod setup;
mod shared_link;
mod storage_faults;
mod support;
mod tail;
mod threads;
mod upgrade;
mod waking;
mod wire;
mod worker;
mod worktrees;
mod wormhole;
