//! End-to-end tests that drive the real binary. They are one program, so that they link once.

#![expect(clippy::unwrap_used, reason = "a test that cannot go on should panic")]

mod access;
mod audit;
mod backup;
mod certificates;
mod channels;
mod client;
mod cluster;
mod console;
mod contact;
mod docker;
mod durability;
mod examples;
#[cfg(target_os = "linux")]
mod failover;
#[cfg(target_os = "linux")]
mod harnesses;
mod hooks;
mod hub;
mod inbox;
mod jobs;
mod joining;
mod limits;
mod links;
mod mcp;
mod membership;
mod monitoring;
mod names;
mod notes;
mod release;
mod retention;
mod sessions;
mod setup;
mod support;
mod tail;
mod waking;
mod wire;
mod worker;
mod wormhole;
