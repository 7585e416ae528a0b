//! Plain values and rules, with no I/O and no clock.

pub(crate) mod access;
pub(crate) mod job;
pub(crate) mod mailbox;
pub(crate) mod schema;
