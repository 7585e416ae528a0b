//! Loads of many jobs.

use std::process::Stdio;
use std::time::{Duration, Instant};

use termlink_client::job::{JobId, Report, State, Status};
use termlink_client::{Client, JobStep, NewJob};

use super::commands::{Hooks, Timed};
use super::{Figure, Load, Store, concurrently, milliseconds_since};
use crate::Result;

pub(super) const LOADS: &[Load] = &[
    Load {
        name: "reports",
        counts: "active jobs with a report of 60 KB",
        size: 300,
        measure: |store, size| Box::pin(list_long_reports(store, size)),
    },
    Load {
        name: "backlog",
        counts: "jobs that wait for a worker",
        size: 500,
        measure: |store, size| Box::pin(work_off_backlog(store, size)),
    },
    Load {
        name: "strangers",
        counts: "jobs of other agents",
        size: 3000,
        measure: |store, size| Box::pin(beside_strangers(store, size)),
    },
];

/// Starts a job for a target that is not online. Its number keeps it from being a duplicate.
pub(super) async fn start_waiting_job(from: &Client, target: &str, number: usize) -> Result<JobId> {
    let mut job = NewJob::new(target.parse()?, format!("Do part {number}.").parse()?);
    job.terms.waive.allow_offline = true;
    job.terms.accept_within = Some(Duration::from_secs(3600));
    Ok(from.jobs().start(&job, &()).await?.id)
}

async fn list_long_reports(store: &Store, jobs: usize) -> Result<Vec<Figure>> {
    let server = store.start_hub(&[])?;
    let hub = server.membership()?;
    let alice = hub.connect_as("alice".parse()?).await?;
    let bob = hub.connect_as("bob".parse()?).await?;

    // A report that asks a question leaves its job active.
    let question = vec!["CLARIFICATION_NEEDED: which one?".to_owned()];
    let report = Report::new(Status::Blocked, &"word ".repeat(12_000), question, "")?;
    concurrently(jobs, async |number| {
        let id = start_waiting_job(&alice, "bob", number).await?;
        bob.jobs().step(id, JobStep::accept(), &()).await?;
        Ok(bob.jobs().step(id, JobStep::report(&report), &()).await?.id)
    })
    .await?;

    let list = Timed::run(&server, "job list --active --as alice")?.listing("/jobs", jobs)?;
    Ok(vec![Figure::new("`job list --active`, ms", list)])
}

async fn work_off_backlog(store: &Store, jobs: usize) -> Result<Vec<Figure>> {
    let server = store.start_hub(&[])?;
    let hub = server.membership()?;
    let alice = hub.connect_as("alice".parse()?).await?;
    hub.connect_as("builder".parse()?).await?;
    let ids = concurrently(jobs, async |number| {
        start_waiting_job(&alice, "builder", number).await
    })
    .await?;

    let mut command = server.command("worker --name builder --allow alice -- echo")?;
    command.arg("Status: completed\nSummary: done\nBlockers: none");
    let start = Instant::now();
    let _worker = tokio::process::Command::from(command)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;

    for id in ids {
        let job = alice
            .jobs()
            .wait_until(id, |job| !job.state.is_active())
            .await?;
        if job.state != State::Completed {
            return Err(format!("job {id} is {}", job.state).into());
        }
    }

    let finished = milliseconds_since(start);
    Ok(vec![Figure::new("completing them all, ms", finished)])
}

async fn beside_strangers(store: &Store, jobs: usize) -> Result<Vec<Figure>> {
    let server = store.start_hub(&[])?;
    let hub = server.membership()?;
    let alice = hub.connect_as("alice".parse()?).await?;
    hub.connect_as("bob".parse()?).await?;
    hub.connect_as("carol".parse()?).await?;
    concurrently(jobs, async |number| {
        start_waiting_job(&alice, "carol", number).await
    })
    .await?;
    start_waiting_job(&alice, "bob", jobs).await?;

    let list = Timed::run(&server, "job list --active --as bob")?.listing("/jobs", 1)?;
    let hooks = Hooks(&server);
    hooks.time_first_notice()?;
    Ok(vec![
        Figure::new("the Stop hook, ms", hooks.time("Stop")?),
        Figure::new("`job list --active` with one own job, ms", list),
    ])
}
