//! Small helpers that any layer may use. They import nothing else from this crate.

pub(crate) mod authority;
mod clock;
pub(crate) mod files;
mod self_wake;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustls::crypto::CryptoProvider;
use termlink_protocol::Millis;

pub(crate) use self::clock::{now, now_and_uptime};
pub(crate) use self::self_wake::absorb_own_wakes;

/// A random id for a new history of the hub.
pub(crate) fn new_epoch() -> String {
    format!("{:016x}", rand::random::<u64>())
}

/// Locks a mutex even if it is poisoned. Use it only for state that is valid between any two
/// statements, which a panic elsewhere therefore cannot have broken.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The cryptography behind all TLS, towards clients and towards the database.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange; docs/security.md says so"
)]
pub(crate) fn crypto_provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub(crate) const DAY_MILLIS: Millis = 86_400_000;
