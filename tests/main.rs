//! End-to-end tests that drive the real binary. They are one program, so that they link once.

#![expect(clippy::unwrap_used, reason = "a test that cannot go on should panic")]

mod access;
mod audit;
mod certificates;
mod channels;
mod contact;
mod docker;
mod durability;
mod hub;
mod joining;
mod links;
mod membership;
mod sessions;
mod support;
mod tail;
mod wire;
