//! Measures how the cost of an operation grows with what a hub holds.
//!
//! Each load runs on a new hub at two sizes, ten times apart, and on each store.

mod commands;
mod idle;
mod jobs;
mod mail;
mod memory;
mod notes;
mod store;
mod table;
mod topics;

use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use termlink_client::protocol::limits::BATCH_MESSAGES;
use termlink_client::{Client, Destination, Draft, Outgoing};

use self::store::Store;
use self::table::Outcome;
use crate::{Result, open_files};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Also measure hubs on this scratch database; psql must be on the PATH
    #[arg(
        long,
        value_name = "URL",
        env = "TERMLINK_TEST_STORE",
        hide_env_values = true
    )]
    postgres: Option<String>,
    /// Only these loads, as the table's first column names them
    #[arg(long, value_name = "LOAD", value_delimiter = ',', value_parser = load_names())]
    only: Vec<String>,
    /// Divide every size by this
    #[arg(long, value_name = "N", default_value = "1")]
    shrink: std::num::NonZeroUsize,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    open_files::raise_limit(OPEN_FILES);

    let mut databases = vec![None];
    if let Some(url) = &args.postgres {
        databases.push(Some(url.as_str()));
    }
    table::print_header(args.postgres.is_some());

    let mut failures = 0;
    for load in all_loads() {
        if !args.only.is_empty() && !args.only.iter().any(|name| name == load.name) {
            continue;
        }

        let small = (load.size / args.shrink / 10).max(1);
        let large = small * 10;
        let mut outcomes = Vec::new();
        for &database in &databases {
            outcomes.push(Outcome {
                small: load.run(database, small).await,
                large: load.run(database, large).await,
            });
        }

        table::print_rows(load, small, large, &outcomes);
        failures += outcomes.iter().filter(|found| found.has_failed()).count();
    }

    if failures > 0 {
        return Err("some loads failed; the reasons are above".into());
    }
    Ok(())
}

fn all_loads() -> impl Iterator<Item = &'static Load> {
    let groups = [
        idle::LOADS,
        topics::LOADS,
        mail::LOADS,
        jobs::LOADS,
        notes::LOADS,
        memory::LOADS,
    ];
    groups.into_iter().flatten()
}

fn load_names() -> clap::builder::PossibleValuesParser {
    all_loads().map(|load| load.name).into()
}

/// Something that a hub is filled with, and what is then measured.
struct Load {
    /// Its name for `--only`.
    name: &'static str,
    /// What its size is a count of.
    counts: &'static str,
    /// The larger of its two sizes.
    size: usize,
    measure: Measure,
}

/// Starts a hub on the store, fills it to the size, and measures it.
type Measure = fn(&Store, usize) -> LocalBoxFuture<'_, Result<Vec<Figure>>>;

impl Load {
    /// Measures one size on one store. A failure is only printed, so that the other loads still run.
    #[expect(clippy::print_stderr, reason = "stdout is for the table alone")]
    async fn run(&self, database: Option<&str>, size: usize) -> Option<Vec<Figure>> {
        let store = Store::new(database);
        let started = Instant::now();
        let measured = tokio::time::timeout(LOAD_LIMIT, (self.measure)(&store, size)).await;

        let label = format!("{} at {size}, {}", self.name, store.name());
        match measured.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(figures) => {
                eprintln!("{label}: took {:.1?}", started.elapsed());
                Some(figures)
            }
            Err(error) => {
                eprintln!("{label}: failed: {error}");
                None
            }
        }
    }
}

/// One measured value. Its name ends with its unit.
struct Figure {
    name: &'static str,
    value: f64,
}

impl Figure {
    fn new(name: &'static str, value: f64) -> Self {
        Self { name, value }
    }
}

/// Runs `step` for each number below `count`, many at a time, so that they share the hub's syncs.
async fn concurrently<T>(count: usize, step: impl AsyncFn(usize) -> Result<T>) -> Result<Vec<T>> {
    stream::iter(0..count)
        .map(|number| step(number))
        .buffer_unordered(STEPS_IN_FLIGHT)
        .try_collect()
        .await
}

/// Sends `count` messages in full batches.
async fn send_many(
    client: &Client,
    to: &Destination,
    count: usize,
    draft: impl Fn(usize) -> Draft,
) -> Result<()> {
    for first in (0..count).step_by(BATCH_MESSAGES) {
        let end = count.min(first + BATCH_MESSAGES);
        let drafts = (first..end).map(&draft).collect();
        client.send(&Outgoing::new(to.clone(), drafts)).await?;
    }
    Ok(())
}

fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

fn middle(values: Vec<f64>) -> Result<f64> {
    let (median, _spread) = crate::median(values).ok_or("nothing was measured")?;
    Ok(median)
}

/// How long one load may take at one size, with its filling.
const LOAD_LIMIT: Duration = Duration::from_secs(180);
const STEPS_IN_FLIGHT: usize = 64;
/// Enough for a connection for each agent of the largest load.
const OPEN_FILES: u64 = 8192;
