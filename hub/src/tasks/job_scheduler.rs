//! Offers jobs, and ends the waits that have run out. It sleeps until a deadline, a change in a
//! job, the arrival of an agent with a tag, or a change in who may give jobs to whom.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::Hub;
use crate::model::schema;
use crate::service::jobs::timers::{Timers, Uptime};

pub(super) async fn run(hub: Arc<Hub>) {
    tokio::join!(notice_pauses(&hub), schedule(&hub));
}

async fn notice_pauses(hub: &Hub) {
    loop {
        hub.jobs.uptime.tick();
        sleep(Uptime::TICK).await;
    }
}

async fn schedule(hub: &Hub) {
    let mut watch = hub.store.watch(&[schema::job_waits().as_str()]);
    let mut persons = hub.store.watch(&[schema::persons().as_str()]);
    let mut timers = Timers::default();
    let mut has_changed = true;

    loop {
        let started = Instant::now();
        let work = async {
            if has_changed {
                timers.load(hub).await?;
            }
            timers.run_due(hub).await
        };
        if let Err(error) = work.await {
            tracing::debug!("the jobs are looked at again soon: {error}");
            sleep(MAX_PAUSE).await;
            continue;
        }

        // The pause grows with the work, so that a burst of steps is taken in at once.
        sleep((4 * started.elapsed()).clamp(MIN_PAUSE, MAX_PAUSE)).await;

        has_changed = tokio::select! {
            biased;
            () = watch.changed() => true,
            () = hub.jobs.arrival() => false,
            () = persons.changed() => {
                timers.offer_again();
                false
            }
            () = sleep_until(timers.next_due()) => false,
        };
    }
}

const MIN_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(1);
