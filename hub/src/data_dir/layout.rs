//! The names in a hub's directory.

/// A running hub holds a lock on this file.
pub(super) const LOCK: &str = "lock";
/// The embedded store's log, which is a directory of segments.
pub(crate) const LOG: &str = "log";
/// The embedded store's directory for the chunks of attached files.
pub(crate) const BLOBS: &str = "blobs";
/// The embedded store's file that holds room back.
pub(crate) const RESERVE: &str = "reserve";
/// The seed of the hub's permanent key.
pub(crate) const HUB_KEY: &str = "hub.key";
pub(crate) const CA_KEY: &str = "ca.key";
pub(crate) const CA_CERTIFICATE: &str = "ca.pem";
/// The public key of the hub that this directory runs on PostgreSQL.
pub(super) const IN_DATABASE: &str = "in-database";
