//! The client: its links to a hub, its home and its outbox.

mod hosts;
mod joining;
mod known_peers;
mod library;
mod links;
mod outbox;
#[cfg(target_os = "linux")]
mod proxies;
mod shared_link;
