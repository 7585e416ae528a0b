//! Which history a hub has, and what a host's mark says about it.
//!
//! Every message has a serial number. At each start the numbers skip ahead to the clock, and the hub
//! records that gap. So no two runs of a hub use the same numbers, and a mark that lies in a gap, or
//! past the end, comes from a run that this data knows nothing of.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use termlink_protocol::Millis;
use termlink_protocol::api::HistoryMark;

/// What sets this history apart from others that have the same key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lineage {
    pub(crate) epoch: String,
    /// See [`HistoryMark::restored_at`].
    pub(crate) restored_at: Millis,
    /// When a hub last started on this data.
    pub(crate) started_at: Millis,
    /// The serial numbers that were skipped by the last start, and by those just before it that
    /// stored nothing.
    #[serde(default)]
    pub(crate) skipped: Range<u64>,
    /// See [`HistoryStatus::rolled_back_at`](termlink_protocol::api::HistoryStatus::rolled_back_at).
    #[serde(default)]
    pub(crate) rolled_back_at: Option<Millis>,
    /// The mark that showed that another hub has taken this one's place.
    pub(crate) replaced_by: Option<HistoryMark>,
    /// Rises with each change, so that a slow read is not taken for a later value.
    pub(crate) revision: u64,
}

impl Lineage {
    /// The least time at which a restore supersedes this history, and any that has replaced it.
    pub(crate) fn superseded_from(&self) -> Millis {
        let successor = self.replaced_by.map_or(0, |mark| mark.restored_at);
        self.restored_at.max(successor) + 1
    }

    /// The serial number for a mark of this history, which stands at `serial`. A start alone does
    /// not move it, so a stale copy gains nothing by starting last.
    pub(crate) fn reached(&self, serial: u64) -> u64 {
        if serial == self.skipped.end {
            self.skipped.start
        } else {
            serial
        }
    }

    /// Whether another hub has all of this history, which stands at `serial`, and more, and was
    /// still running after this one started. Only such a hub signs this start with a skipped number.
    pub(crate) fn is_outrun_by(&self, mark: &HistoryMark, serial: u64) -> bool {
        (mark.restored_at, mark.started_at) == (self.restored_at, self.started_at)
            && (self.reached(serial) + 1..serial).contains(&mark.serial)
    }

    /// What follows from a mark, if `place` is where its serial number lies in this history.
    pub(crate) fn judge(&self, mark: &HistoryMark, place: Place, now: Millis) -> Verdict {
        if mark.restored_at > self.restored_at {
            return if mark.is_own_restore {
                Verdict::OtherCopy
            } else {
                Verdict::Replaced
            };
        }

        let is_explained = match place {
            Place::Stored => return Verdict::Kept,
            Place::InGap(gap) => gap.is_explained,
            Place::PastEnd => false,
        };
        if is_explained || mark.restored_at < self.restored_at {
            return Verdict::Lost;
        }

        // A run that began during this one is not its past. A start in the future only shows a
        // wrong clock.
        if self.started_at < mark.started_at && mark.started_at <= now {
            Verdict::OtherCopy
        } else {
            Verdict::RolledBack
        }
    }
}

/// The serial numbers above `from` and below `until`, at which this history never stood.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Gap {
    pub(crate) from: u64,
    pub(crate) until: u64,
    /// The hub's time. All that was stored before the gap is older.
    pub(crate) at: Millis,
    /// Whether a new epoch has begun for what was lost here.
    pub(crate) is_explained: bool,
}

/// Where a serial number lies in a history.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    Stored,
    InGap(Gap),
    PastEnd,
}

/// What a hub learns from a mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// The hub has all that it had then.
    Kept,
    /// It does not, as it knows already.
    Lost,
    /// It does not, and that is news.
    RolledBack,
    /// The host belongs with another copy of the hub, which has no better claim than this one.
    OtherCopy,
    /// Another hub has taken its place.
    Replaced,
}

/// A serial number above `used` that no other run of the hub can have reached.
pub(crate) fn unused_serial(used: u64, now: Millis, random: u32) -> u64 {
    // The clock runs faster than any hub can use numbers up.
    let by_clock = now * SERIALS_PER_MILLISECOND;
    if by_clock > used {
        by_clock
    } else {
        used + LEAST_SERIAL_GAP + u64::from(random)
    }
}

/// This keeps serial numbers within what any JSON reader holds exactly.
const SERIALS_PER_MILLISECOND: u64 = 1000;
/// How far the serial numbers move on if the clock is behind them.
const LEAST_SERIAL_GAP: u64 = 1 << 32;

#[cfg(test)]
mod tests {

    use super::*;

    const NOW: Millis = 100;

    fn verdict(restored_at: Millis, started_at: Millis, place: Place) -> Verdict {
        let own = Lineage {
            restored_at: 10,
            started_at: 50,
            ..Lineage::default()
        };
        let mark = HistoryMark {
            restored_at,
            started_at,
            serial: 0,
            tag: termlink_protocol::Hash::default(),
            is_own_restore: false,
        };
        own.judge(&mark, place, NOW)
    }

    #[test]
    fn only_a_later_restore_replaces_a_hub_that_has_all_of_a_mark() {
        assert_eq!(verdict(11, 20, Place::Stored), Verdict::Replaced);
        assert_eq!(verdict(10, 60, Place::Stored), Verdict::Kept);
    }

    #[test]
    fn a_mark_of_a_superseded_history_changes_nothing() {
        assert_eq!(verdict(9, 60, Place::PastEnd), Verdict::Lost);
    }

    #[test]
    fn a_copy_that_started_later_does_not_replace_the_hub() {
        assert_eq!(verdict(10, 40, Place::PastEnd), Verdict::RolledBack);
        assert_eq!(verdict(10, 60, Place::PastEnd), Verdict::OtherCopy);
    }

    #[test]
    fn a_lost_run_whose_clock_was_ahead_does_not_stop_the_hub() {
        assert_eq!(verdict(10, NOW + 1, Place::PastEnd), Verdict::RolledBack);
    }
}
