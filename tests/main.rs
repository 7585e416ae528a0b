//! End-to-end tests that drive the real binary. They are one program, so that they link once.

#![expect(clippy::unwrap_used, reason = "a test that cannot go on should panic")]

mod client;
mod commands;
mod docker;
mod examples;
mod front_ends;
#[cfg(target_os = "linux")]
mod harnesses;
mod host;
mod http;
mod hub;
mod manual;
mod mcp;
mod model;
mod notify;
mod support;
