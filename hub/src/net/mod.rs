//! The only code that knows TLS, HTTP and frames.

pub(crate) mod monitoring;
pub(crate) mod server;
pub(crate) mod tail;
pub(crate) mod tls;
pub(crate) mod websocket;
