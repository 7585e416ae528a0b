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

use termlink_protocol::api::AnyCall;
use termlink_protocol::frame::Hello;

/// Whether the hub that said `hello` knows requests of this type.
pub(crate) fn knows<C: AnyCall>(hello: &Hello) -> bool {
    C::FEATURE.is_none_or(|feature| hello.has(feature))
}
