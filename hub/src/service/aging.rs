//! Keeps the store's record of [running time](RunningTime), by which things expire.

use std::sync::Mutex;

use termlink_protocol::{Millis, Result};

use crate::Hub;
use crate::model::running_time::RunningTime;
use crate::model::schema;
use crate::util::{lock, now_and_uptime};

impl Hub {
    /// The time before which whatever a hub has stamped is surely older than `age`.
    ///
    /// All that deletes by age must go by this, and not by the clock.
    pub(super) async fn older_than(&self, age: Millis) -> Result<Millis> {
        let stored = self.get(&schema::running_time()).await?;
        let mut time = self.running_time_or_first(stored).await?;
        self.stopwatch.extend(&mut time);
        Ok(time.older_than(age))
    }

    /// Saves the running time if the clock has been set, or if it was last saved a while ago.
    pub(crate) async fn save_running_time_if_due(&self) -> Result<()> {
        let interval = if self.node.has_peers() {
            CLUSTER_SAVE_MILLIS
        } else {
            SAVE_MILLIS
        };
        if self.stopwatch.needs_saving(interval) {
            self.save_running_time().await?;
        }
        Ok(())
    }

    pub(crate) async fn save_running_time(&self) -> Result<()> {
        loop {
            let mut tx = self.transaction();
            let stored = tx.get(&schema::running_time()).await?;
            let mut time = self.running_time_or_first(stored).await?;
            let reading = self.stopwatch.extend(&mut time);

            tx.put(schema::running_time(), &time);
            if tx.commit().await? {
                lock(&self.stopwatch.0).saved = Some(reading);
                return Ok(());
            }
        }
    }

    async fn running_time_or_first(&self, stored: Option<RunningTime>) -> Result<RunningTime> {
        if let Some(time) = stored {
            return Ok(time);
        }

        let heads = self.list(schema::heads()).await?;
        let last_stamp = heads.iter().map(|head| head.ts).max();
        Ok(RunningTime::up_to(last_stamp.unwrap_or(0)))
    }
}

/// Measures this hub's part of the running time.
#[derive(Default)]
pub(crate) struct Stopwatch(Mutex<State>);

impl Stopwatch {
    /// Brings `time` up to the present.
    fn extend(&self, time: &mut RunningTime) -> Reading {
        let mut state = lock(&self.0);
        let (now, uptime) = now_and_uptime();

        // Hubs that run side by side go on from the furthest, so their time counts only once.
        let own = state
            .last
            .map_or(0, |last| last.running + (uptime - last.uptime));
        let running = own.max(time.total());
        let reading = Reading {
            uptime,
            running,
            offset: now as i64 - running as i64,
        };
        state.last = Some(reading);

        // If the clock has been set since the last save, that may have been a moment ago.
        if let Some(saved) = state.saved {
            time.extend(running, saved.offset);
        }
        time.extend(running, reading.offset);
        reading
    }

    fn needs_saving(&self, interval: Millis) -> bool {
        let state = lock(&self.0);
        let Some(saved) = state.saved else {
            return true;
        };

        let (now, uptime) = now_and_uptime();
        let elapsed = uptime - saved.uptime;
        let expected = (saved.running + elapsed).saturating_add_signed(saved.offset);
        elapsed >= interval || now.abs_diff(expected) >= STEP_MILLIS
    }
}

#[derive(Default)]
struct State {
    last: Option<Reading>,
    /// The last reading that is in the store.
    saved: Option<Reading>,
}

#[derive(Clone, Copy)]
struct Reading {
    uptime: Millis,
    running: Millis,
    /// The clock's time less the running time.
    offset: i64,
}

/// A crash forgets at most this much running time, which only delays expiry.
const SAVE_MILLIS: Millis = 600_000;
/// Each hub of a cluster must know for how long the others' clocks have been stamping.
const CLUSTER_SAVE_MILLIS: Millis = 10_000;
/// A clock that has moved by this much has been set.
const STEP_MILLIS: Millis = 1000;
