//! The HTTP API. It runs on a member's host and signs with that host's agent keys, so a caller
//! needs only a token, and the hub still cannot forge a message.
//!
//! `api` has the routes, which the console serves too. `guard` turns a request's token into the
//! `Caller` that the routes act for. `exchange` keeps each request and response within its limits.

mod account;
pub(crate) mod api;
pub(crate) mod caller;
mod connection;
pub(crate) mod exchange;
pub(crate) mod failure;
mod guard;
mod mcp;
pub(crate) mod memory;
mod openapi;
pub(crate) mod operation;
pub(crate) mod receipts;
pub(crate) mod reply;
pub(crate) mod secrets;
pub(crate) mod server;
pub(crate) mod tokens;

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::{any, get};
use termlink_client::Membership;
use tokio::net::TcpListener;

use self::account::Accounts;
pub(crate) use self::account::Limits;
use self::receipts::Peer;
use self::tokens::Tokens;

pub(crate) struct Gateway {
    tokens: Tokens,
    accounts: Accounts,
    /// Whether a reverse proxy is in front, so that requests may name any host.
    is_behind_proxy: bool,
}

impl Gateway {
    pub(crate) fn new(hub: &Membership, limits: Limits, is_behind_proxy: bool) -> Self {
        let peer = if is_behind_proxy {
            Peer::Proxy
        } else {
            Peer::Client
        };
        Self {
            tokens: Tokens::of(hub),
            accounts: Accounts::new(hub, limits, peer),
            is_behind_proxy,
        }
    }

    pub(crate) async fn serve(self, listener: TcpListener) -> Infallible {
        let gateway = Arc::new(self);
        let routes = Router::new()
            .merge(api::routes())
            .route("/mcp", any(mcp::respond))
            .route_layer(from_fn_with_state(gateway.clone(), guard::admit))
            .route("/openapi.json", get(openapi::respond))
            .fallback(failure::no_such_route);

        tokio::select! {
            never = server::serve(listener, routes) => never,
            never = gateway.accounts.close_idle() => never,
        }
    }
}
