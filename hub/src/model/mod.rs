//! Plain values and rules, with no I/O and no clock. Nothing here imports another layer.

pub(crate) mod access;
pub(crate) mod claim;
pub(crate) mod credentials;
#[cfg(test)]
mod fixtures;
pub(crate) mod heartbeat;
pub(crate) mod history;
pub(crate) mod invite;
pub(crate) mod job;
pub(crate) mod log_entry;
pub(crate) mod mailbox;
pub(crate) mod person;
pub(crate) mod running_time;
pub(crate) mod scan;
pub(crate) mod schema;
pub(crate) mod session;
pub(crate) mod tombstone;
pub(crate) mod upload;
