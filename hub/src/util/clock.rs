//! The hub's time: the system's clock, without its brief jumps.
//!
//! A clock that is a year ahead for a moment would leave its time in each topic that got a post.
//! So after a jump the hub goes on by the time that has really passed, and believes the system's
//! clock only once the jump has lasted.

use std::sync::{LazyLock, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::time::{ClockId, clock_gettime};
use termlink_protocol::Millis;

use super::lock;

/// A smaller step of the system's clock is believed at once.
const JUMP_MILLIS: Millis = 5_000;
/// A jump is believed once it has lasted this long.
const DOUBT_MILLIS: Millis = 60_000;

/// A clock that no one can set, and that goes on while the machine sleeps.
#[cfg(target_os = "linux")]
const UPTIME: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const UPTIME: ClockId = ClockId::Monotonic;

static CLOCK: LazyLock<Mutex<Clock>> = LazyLock::new(|| Mutex::new(Clock::new(Reading::take())));

/// The hub's time, in milliseconds since 1970.
pub(crate) fn now() -> Millis {
    let mut clock = lock(&CLOCK);
    clock.time_at(Reading::take())
}

/// The hub's time, and that of a clock which no one can set, at the same moment.
pub(crate) fn now_and_uptime() -> (Millis, Millis) {
    let mut clock = lock(&CLOCK);
    let reading = Reading::take();
    (clock.time_at(reading), reading.uptime)
}

/// The system's two clocks at one moment.
#[derive(Clone, Copy)]
struct Reading {
    wall: Millis,
    uptime: Millis,
}

impl Reading {
    fn take() -> Self {
        let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH);
        let uptime = clock_gettime(UPTIME);
        Self {
            wall: since_1970.map_or(0, |since| since.as_millis() as Millis),
            uptime: uptime.tv_sec as Millis * 1000 + uptime.tv_nsec as Millis / 1_000_000,
        }
    }
}

struct Clock {
    /// The last reading that was believed.
    believed: Reading,
    /// The hub's time when the system's clock jumped, while that jump is in doubt.
    doubted_since: Option<Millis>,
}

impl Clock {
    fn new(first: Reading) -> Self {
        Self {
            believed: first,
            doubted_since: None,
        }
    }

    fn time_at(&mut self, reading: Reading) -> Millis {
        let expected = self.believed.wall + reading.uptime.saturating_sub(self.believed.uptime);

        if reading.wall.abs_diff(expected) >= JUMP_MILLIS {
            let since = *self.doubted_since.get_or_insert(expected);
            if expected - since < DOUBT_MILLIS {
                return expected;
            }
        }

        self.believed = reading;
        self.doubted_since = None;
        reading.wall
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::DAY_MILLIS;

    const START: Millis = 20_000 * DAY_MILLIS;
    const YEAR: i64 = 365 * DAY_MILLIS as i64;

    /// The reading at `uptime` of a system whose clock has moved by `offset` since its start.
    fn reading(uptime: Millis, offset: i64) -> Reading {
        let wall = (START + uptime).saturating_add_signed(offset);
        Reading { wall, uptime }
    }

    #[test]
    fn brief_jumps_are_ignored_however_often_they_come() {
        let mut clock = Clock::new(reading(0, 0));
        for (second, offset) in (0..200).zip([YEAR, YEAR, 0, -YEAR, 0].into_iter().cycle()) {
            let uptime = second * 1000;
            assert_eq!(clock.time_at(reading(uptime, offset)), START + uptime);
        }
    }

    #[test]
    fn a_small_step_is_believed_at_once() {
        let mut clock = Clock::new(reading(0, 0));
        assert_eq!(clock.time_at(reading(10, 900)), START + 910);
    }

    #[test]
    fn a_jump_that_lasts_is_believed() {
        for offset in [YEAR, -YEAR] {
            let mut clock = Clock::new(reading(0, 0));
            for uptime in [0, DOUBT_MILLIS - 1] {
                assert_eq!(clock.time_at(reading(uptime, offset)), START + uptime);
            }
            for uptime in [DOUBT_MILLIS, DOUBT_MILLIS + 1] {
                let corrected = reading(uptime, offset);
                assert_eq!(clock.time_at(corrected), corrected.wall);
            }
        }
    }
}
