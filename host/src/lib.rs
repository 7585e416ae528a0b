//! What termlink does on this machine: its agents, their harnesses, and the workers that run jobs.
//!
//! It parses no flags and prints nothing. Results are returned, and warnings and notes are
//! `tracing` events. These may quote a peer, so whoever shows them must
//! [escape](text::escape_terminal) them.

pub mod agent;
pub mod code;
pub mod harness;
pub mod observer;
pub mod report;
pub mod setup;
pub mod skills;
pub mod sys;
pub mod text;
pub mod variables;
pub mod worker;
pub mod wormhole;
