//! The connection to a hub, and the task that keeps it open.

pub(crate) mod connection;
pub(crate) mod driver;
pub(crate) mod tls;
