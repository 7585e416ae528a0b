//! The connection to a hub, and the task that keeps it open.

pub(crate) mod backoff;
pub(crate) mod connection;
pub(crate) mod driver;
pub(crate) mod epoch;
pub(crate) mod failure;
mod handshake;
mod proxy;
pub(crate) mod queue;
pub(crate) mod relay;
pub(crate) mod route;
pub(crate) mod timeout;
pub(crate) mod tls;
mod tunnel;
