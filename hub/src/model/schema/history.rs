//! The keys that say which history this is.

use super::Key;

/// The id of this history. It changes when a backup is restored.
pub(crate) fn epoch() -> Key<String> {
    Key::new("epoch".to_owned())
}

/// Set in a log that a salvage has made.
pub(crate) fn salvaged() -> Key<bool> {
    Key::new("salvaged".to_owned())
}
