//! How a listing of the store's keys is asked for.

use std::ops::Range;

/// A range of keys to list.
#[derive(Clone, Debug)]
pub struct Scan {
    /// The keys.
    pub keys: Range<String>,
    /// The most to return.
    pub limit: usize,
    /// Whether to start from the highest.
    pub reverse: bool,
}

impl Scan {
    /// Every key that starts with `prefix`, in order.
    pub fn prefix(prefix: &str) -> Self {
        // Keys are visible ASCII, so DEL sorts after all that can follow.
        Self {
            keys: prefix.to_owned()..format!("{prefix}\x7f"),
            limit: usize::MAX,
            reverse: false,
        }
    }
}
