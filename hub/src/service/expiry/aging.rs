//! Keeps the store's record of [running time](RunningTime), by which things expire.

use std::sync::Mutex;

use termlink_protocol::{Millis, Result};

use crate::Hub;
use crate::model::running_time::{Clocks, RunningTime};
use crate::model::schema;
use crate::util::{lock, now_and_uptime};

impl Hub {
    /// The time before which whatever a hub has stamped is surely older than `age`.
    ///
    /// All that deletes by age must go by this, and not by the clock.
    pub(crate) async fn older_than(&self, age: Millis) -> Result<Millis> {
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
        let reading = self
            .transact(async |tx| {
                let stored = tx.get(&schema::running_time()).await?;
                let mut time = self.running_time_or_first(stored).await?;
                let reading = self.stopwatch.extend(&mut time);

                tx.put(schema::running_time(), &time);
                Ok(reading)
            })
            .await?;

        lock(&self.stopwatch.0).saved = Some(reading);
        Ok(())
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
        let clocks = read_clocks();
        time.catch_up(clocks);

        // Hubs that run side by side go on from the furthest, so their time counts only once.
        let own = state.last.map_or(0, |last| {
            last.running + (clocks.uptime - last.clocks.uptime)
        });
        let running = own.max(time.total());
        let reading = Reading { clocks, running };
        state.last = Some(reading);

        // If the clock has been set since the last save, that may have been a moment ago.
        if let Some(saved) = state.saved {
            time.extend(running, saved.offset());
        }
        time.extend(running, reading.offset());
        time.last_clocks = Some(clocks);
        reading
    }

    fn needs_saving(&self, interval: Millis) -> bool {
        let state = lock(&self.0);
        let Some(saved) = state.saved else {
            return true;
        };

        let elapsed = read_clocks().agreed_time_since(saved.clocks);
        elapsed.is_none_or(|elapsed| elapsed >= interval)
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
    clocks: Clocks,
    running: Millis,
}

impl Reading {
    fn offset(self) -> i64 {
        self.clocks.now as i64 - self.running as i64
    }
}

fn read_clocks() -> Clocks {
    let (now, uptime) = now_and_uptime();
    Clocks { now, uptime }
}

/// A power cut forgets at most this much running time, which only delays expiry.
const SAVE_MILLIS: Millis = 600_000;
/// Each hub of a cluster must know for how long the others' clocks have been stamping.
const CLUSTER_SAVE_MILLIS: Millis = 10_000;
