//! How long hubs have run on a store, and what their clocks showed meanwhile.
//!
//! After a boot, a hub cannot tell a long stop from a wrong clock. So whatever is deleted by its
//! age goes by the machine's uptime, which no one can set.

use serde::{Deserialize, Serialize};
use termlink_protocol::Millis;

/// The spans of running time, oldest first. Each has a greater offset than the one before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RunningTime {
    spans: Vec<Span>,
    /// What the clocks of a hub's machine showed at the end of the last span.
    pub(crate) last_clocks: Option<Clocks>,
}

impl RunningTime {
    /// For a store that has no such record yet, and whose latest message is from `last_stamp`.
    pub(crate) fn up_to(last_stamp: Millis) -> Self {
        let first = Span {
            until: last_stamp,
            offset: 0,
        };
        Self {
            spans: vec![first],
            last_clocks: None,
        }
    }

    pub(crate) fn total(&self) -> Millis {
        self.spans.last().map_or(0, |last| last.until)
    }

    /// Counts the time since the last span, if the machine's two clocks agree on it. They do unless
    /// it has booted, or its clock has been set, or it is another machine.
    pub(crate) fn catch_up(&mut self, clocks: Clocks) {
        if let Some(last) = self.last_clocks
            && let Some(elapsed) = clocks.agreed_time_since(last)
            && let Some(span) = self.spans.last_mut()
        {
            span.until += elapsed;
            self.last_clocks = Some(clocks);
        }
    }

    /// Notes that the clock was `offset` ahead of the running time, until that reached `until`.
    pub(crate) fn extend(&mut self, until: Millis, offset: i64) {
        let until = until.max(self.total());

        // The least offset is the one that counts, so a later, lesser one takes a span's place.
        self.spans.retain(|span| span.offset < offset);
        self.spans.push(Span { until, offset });

        if self.spans.len() > MAX_SPANS {
            self.merge_closest_spans();
        }
    }

    /// The time before which whatever was stamped is surely older than `age`.
    pub(crate) fn older_than(&self, age: Millis) -> Millis {
        let then = self.total().saturating_sub(age);
        match self.spans.iter().find(|span| span.until >= then) {
            Some(span) => then.saturating_add_signed(span.offset),
            None => 0,
        }
    }

    /// The merged span keeps the lesser offset, so things can only expire later for it.
    fn merge_closest_spans(&mut self) {
        let distance = |&index: &usize| self.spans[index].offset - self.spans[index - 1].offset;
        if let Some(index) = (1..self.spans.len()).min_by_key(distance) {
            self.spans[index - 1].until = self.spans.remove(index).until;
        }
    }
}

/// The hub's time and its machine's uptime, at one moment.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Clocks {
    pub(crate) now: Millis,
    pub(crate) uptime: Millis,
}

impl Clocks {
    /// The time since `earlier`, if both clocks show the same.
    pub(crate) fn agreed_time_since(self, earlier: Self) -> Option<Millis> {
        let elapsed = self.uptime.checked_sub(earlier.uptime)?;
        (self.now.abs_diff(earlier.now + elapsed) < STEP_MILLIS).then_some(elapsed)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Span {
    /// The running time at its end.
    until: Millis,
    /// The clock's time less the running time. Each boot adds to it.
    offset: i64,
}

const MAX_SPANS: usize = 64;
/// A clock that is off by this much has been set.
const STEP_MILLIS: Millis = 1000;

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Millis = 86_400_000;
    const START: Millis = 20_000 * DAY;
    const YEAR: i64 = 365 * DAY as i64;

    #[test]
    fn with_a_right_clock_age_goes_by_the_clock() {
        let mut time = RunningTime::up_to(START);
        time.extend(START + 40 * DAY, 0);

        assert_eq!(time.older_than(30 * DAY), START + 10 * DAY);
    }

    #[test]
    fn a_stop_delays_expiry_only_for_what_is_older_than_it() {
        let mut time = RunningTime::up_to(START);
        time.extend(START + DAY, YEAR);
        assert_eq!(time.older_than(30 * DAY), START - 29 * DAY);

        time.extend(START + 31 * DAY, YEAR);
        assert_eq!(time.older_than(30 * DAY), START + DAY + YEAR as Millis);
    }

    #[test]
    fn what_a_slow_clock_has_stamped_gets_its_whole_age() {
        let stamp = START - YEAR as Millis;
        let mut time = RunningTime::up_to(START);
        time.extend(START + DAY, -YEAR);

        time.extend(START + 30 * DAY, 0);
        assert!(time.older_than(30 * DAY) <= stamp);

        time.extend(START + 32 * DAY, 0);
        assert_eq!(time.older_than(30 * DAY), START + 2 * DAY);
    }

    #[test]
    fn a_stop_counts_only_if_the_uptime_bears_the_clock_out() {
        let clocks = |now, uptime| Clocks { now, uptime };
        for (later, counted) in [
            (clocks(START + DAY, 3 * DAY), DAY),
            (clocks(START + 400 * DAY, 3 * DAY), 0),
            (clocks(START + DAY, 1000), 0),
        ] {
            let mut time = RunningTime::up_to(START);
            time.last_clocks = Some(clocks(START, 2 * DAY));
            time.catch_up(later);
            assert_eq!(time.total(), START + counted);
        }
    }

    #[test]
    fn many_stops_take_bounded_room_and_hasten_nothing() {
        let mut time = RunningTime::up_to(0);
        for day in 1..=1000 {
            time.extend(day * DAY, (day * day) as i64);
        }

        assert_eq!(time.spans.len(), MAX_SPANS);
        for day in 1..=1000 {
            assert!(time.older_than((1000 - day) * DAY) <= day * DAY + day * day);
        }
    }
}
