use clap::ValueEnum;
use clap::builder::RangedU64ValueParser;
use serde::Serialize;
use termlink_client::Result;
use termlink_client::protocol::limits::BODY_BYTES;

use crate::app::load::{Hub, LEAST_BYTES, Load, Measure, Work};
use crate::app::output::note;
use crate::app::render::table;
use crate::commands::context::Context;
use crate::commands::traits::{GlobalOption, Traits};

/// Load the hub, and print how fast it was
///
/// Each work posts to a private topic of its own, reads back all that was acknowledged, and
/// deletes the topic. Many posters may need a hub with a higher --max-rate.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink bench")]
pub(crate) struct Args {
    /// What to measure [default: post, pipeline, tails, replay and latency]
    work: Vec<Work>,
    /// How many posters or tails, each with a connection of its own [default: 1, or 10 for tails]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::from(1..=10_000))]
    clients: Option<usize>,
    /// How many messages [default: 2000 that are waited for, else 20000]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::from(1..=100_000_000))]
    messages: Option<usize>,
    /// The size of each body
    #[arg(long, default_value = "256", value_parser = RangedU64ValueParser::<usize>::from(LEAST_BYTES as u64..=BODY_BYTES as u64))]
    bytes: usize,
}

#[derive(Serialize)]
struct Row {
    work: Work,
    clients: usize,
    messages: usize,
    #[serde(flatten)]
    measure: Measure,
}

#[derive(Serialize)]
struct BenchResult {
    bytes: usize,
    results: Vec<Row>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::DEFAULT.ignoring(&[GlobalOption::As])
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let hub = Hub(cx.hub()?);
        let works = if self.work.is_empty() {
            &USUAL_WORK[..]
        } else {
            &self.work
        };

        let mut results = Vec::new();
        for &work in works {
            note(format_args!("measuring {}…", name(work)));
            let load = self.load(work);
            let measure = load.run(&hub).await?;
            results.push(Row {
                work,
                clients: load.clients,
                messages: load.messages,
                measure,
            });
        }

        let report = BenchResult {
            bytes: self.bytes,
            results,
        };
        let header = ["WORK", "CLIENTS", "MESSAGES", "A SECOND", "P50", "P99"];
        cx.out.result(&report, || {
            table(header, report.results.iter().map(Row::cells))
        })
    }

    fn load(&self, work: Work) -> Load {
        let (clients, usual_messages) = match work {
            Work::Pipeline | Work::Replay => (1, 20_000),
            Work::Tails => (self.clients.unwrap_or(10), 20_000),
            _ => (self.clients.unwrap_or(1), 2000),
        };
        Load {
            work,
            clients,
            messages: self.messages.unwrap_or(usual_messages),
            bytes: self.bytes,
        }
    }
}

impl Row {
    fn cells(&self) -> [String; 6] {
        let micros =
            |time: Option<f64>| time.map(|time| format!("{time:.0} µs")).unwrap_or_default();
        [
            name(self.work),
            self.clients.to_string(),
            self.messages.to_string(),
            format!("{:.0}", self.measure.per_second),
            micros(self.measure.p50_us),
            micros(self.measure.p99_us),
        ]
    }
}

fn name(work: Work) -> String {
    work.to_possible_value()
        .map(|value| value.get_name().to_owned())
        .unwrap_or_default()
}

const USUAL_WORK: [Work; 5] = [
    Work::Post,
    Work::Pipeline,
    Work::Tails,
    Work::Replay,
    Work::Latency,
];
