//! The CPU of an idle hub with many agents, with no jobs and with jobs that wait for a tag.

use std::time::{Duration, Instant};

use termlink_client::api::Register;
use termlink_client::{Client, Draft, Outgoing, this_process};

use super::jobs::start_waiting_job;
use super::{Figure, Load, Store, concurrently, milliseconds_since};
use crate::Result;
use crate::servers::Server;

pub(super) const LOADS: &[Load] = &[Load {
    name: "idle",
    counts: "agents, and a tenth as many jobs that wait for a tag",
    size: 2000,
    measure: |store, size| Box::pin(idle_hub(store, size)),
}];

async fn idle_hub(store: &Store, agents: usize) -> Result<Vec<Figure>> {
    let server = store.start_hub(&[])?;
    let hub = server.membership()?;
    let _sessions = concurrently(agents, async |number| {
        let client = hub.connect_as(format!("agent-{number}").parse()?).await?;
        let mut profile = Register::new(this_process(), "/");
        profile.tags.push("present".parse()?);
        Ok(client.register(profile).await?)
    })
    .await?;
    let alice = hub.connect_as("alice".parse()?).await?;
    let without_jobs = cpu_percent(&server).await?;

    concurrently(agents / 10, async |number| {
        start_waiting_job(&alice, "tag:absent", number).await
    })
    .await?;
    let with_jobs = cpu_percent(&server).await?;

    Ok(vec![
        Figure::new("CPU with no jobs, % of a core", without_jobs),
        Figure::new("CPU with the jobs, % of a core", with_jobs),
        Figure::new("slowest contact, ms", slowest_contact(&alice).await?),
    ])
}

async fn cpu_percent(server: &Server) -> Result<f64> {
    tokio::time::sleep(SETTLING_TIME).await;

    let before = server.cpu_time()?;
    tokio::time::sleep(CPU_WINDOW).await;
    let used = server.cpu_time()? - before;
    Ok(100.0 * used.div_duration_f64(CPU_WINDOW))
}

async fn slowest_contact(alice: &Client) -> Result<f64> {
    let mut slowest: f64 = 0.0;
    for _ in 0..CONTACTS {
        let start = Instant::now();
        alice
            .send(&Outgoing::contact("agent-0".parse()?, Draft::chat("hi")))
            .await?;
        slowest = slowest.max(milliseconds_since(start));
        tokio::time::sleep(CONTACT_PAUSE).await;
    }
    Ok(slowest)
}

/// How long a hub is left alone before it counts as idle.
const SETTLING_TIME: Duration = Duration::from_millis(500);
/// Long enough to hold a heartbeat of every connection.
const CPU_WINDOW: Duration = Duration::from_secs(8);
const CONTACTS: usize = 40;
/// Spreads the contacts over several rounds of the hub's background work.
const CONTACT_PAUSE: Duration = Duration::from_millis(50);
