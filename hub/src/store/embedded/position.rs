//! Places in the log.

use std::ops::Range;

/// A place in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub(super) segment: u32,
    pub(super) byte: u32,
}

impl Position {
    pub(super) fn plus(self, bytes: usize) -> Self {
        Self {
            byte: self.byte + bytes as u32,
            ..self
        }
    }

    /// The extent of `bytes`, which are counted from this position.
    pub(super) fn extent(self, bytes: Range<usize>) -> Extent {
        Extent {
            start: self.plus(bytes.start),
            size: bytes.len() as u32,
        }
    }
}

/// The bytes that one entry takes in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(super) start: Position,
    pub(super) size: u32,
}

impl Extent {
    pub(super) fn end(&self) -> u32 {
        self.start.byte.saturating_add(self.size)
    }

    /// Whether one read of both extents would waste no more bytes than `next` has.
    pub(super) fn is_close_before(&self, next: &Self) -> bool {
        let gap = next.start.byte.checked_sub(self.end());
        gap.is_some_and(|gap| gap <= next.size)
    }
}
