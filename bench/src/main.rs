//! Measures termlink beside Redis Streams and NATS JetStream, and as it grows. It prints Markdown;
//! `docs/performance.md` gives the method.

#![expect(clippy::print_stdout, reason = "its output is its job")]

mod chart;
mod cluster;
mod code;
mod compare;
mod fill;
mod growth;
mod index;
#[path = "../../cli/app/load/mod.rs"]
mod load;
mod nats;
mod postgres;
mod redis;
mod scale;
mod servers;
mod slow_link;

use std::path::PathBuf;

use clap::Parser;
use termlink_host::sys::open_files;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// Build termlink first: `cargo build --release`.
#[derive(Parser)]
enum Command {
    /// Compare with Redis and NATS, which must be on the PATH
    Compare {
        /// How often each system runs each row
        #[arg(long, default_value = "5")]
        rounds: usize,
        /// Only the rows whose name holds this
        #[arg(long, default_value = "")]
        only: String,
        /// Draw the ratios in this SVG file
        #[arg(long)]
        chart: Option<PathBuf>,
    },
    /// Measure hooks on links with a round trip of up to 500 ms
    SlowLink {
        /// How many messages are sent on each link
        #[arg(long, default_value = "5")]
        rounds: usize,
    },
    /// Compare starting a job in a large repository with `git status` there
    Code {
        /// How many files the repository has
        #[arg(long, default_value = "50000")]
        files: usize,
        /// How often each is run
        #[arg(long, default_value = "21")]
        rounds: usize,
    },
    /// Measure memory, disk, start-up and look-ups on large hubs (Linux only)
    Scale,
    /// Measure how costs grow with what a hub holds, at two sizes ten times apart (Linux only)
    Growth(growth::Args),
    /// Compare the index engines lsm and sled (Linux only)
    Index {
        /// How often each engine runs each load
        #[arg(long, default_value = "3")]
        rounds: usize,
    },
    /// Compare hubs on PostgreSQL with plain inserts; psql and pgbench must be on the PATH
    Cluster {
        /// A scratch database
        url: String,
        /// How often each is run
        #[arg(long, default_value = "5")]
        rounds: usize,
    },
}

#[tokio::main]
async fn main() -> Result<()> {
    match Command::parse() {
        Command::Compare {
            rounds,
            only,
            chart,
        } => compare::run(rounds.max(1), &only, chart).await,
        Command::Cluster { url, rounds } => cluster::run(rounds.max(1), &url).await,
        Command::SlowLink { rounds } => slow_link::run(rounds.max(1)).await,
        Command::Index { rounds } => index::run(rounds.max(1)).await,
        Command::Code { files, rounds } => code::run(files.max(1), rounds.max(1)).await,
        Command::Scale => scale::run().await,
        Command::Growth(args) => growth::run(args).await,
    }
}

/// Returns the median and the spread, which is half the range as a share of the median.
fn median(values: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);

    let median = *values.get(values.len() / 2)?;
    let range = values.last()? - values.first()?;
    Some((median, range / 2.0 / median))
}

/// Wraps an error of Redis or NATS in the error type that the loads return.
fn foreign(error: impl std::fmt::Display) -> termlink_client::Error {
    termlink_client::Code::Other.error(error.to_string())
}
