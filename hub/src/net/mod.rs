//! The only code that knows TLS, HTTP and frames.
//!
//! The [`server`] accepts a connection and takes it through [`tls`] to a route. A member's
//! [`websocket`] carries [`requests`], and [`dispatch`] hands each one to its service. That
//! route and the [`tail`] route both run on a [`socket`]. So does the [`tunnel`], which hands
//! the bytes that it carries back to the server as a new connection.

mod connection;
mod dispatch;
mod frames;
mod http;
mod monitoring;
mod requests;
pub(crate) mod server;
mod socket;
mod tail;
pub(crate) mod tls;
mod tunnel;
mod websocket;

#[cfg(fuzzing)]
pub use self::socket::fuzzing::read_messages;
