//! The connection to a hub, and the task that keeps it open.

pub(crate) mod backoff;
pub(crate) mod connection;
pub(crate) mod driver;
mod handshake;
pub(crate) mod marks;
mod proxy;
pub(crate) mod queue;
pub(crate) mod relay;
pub(crate) mod restore;
mod route;
pub(crate) mod tls;
mod tunnel;
