use clap::ValueEnum;
use clap::builder::RangedU64ValueParser;
use serde::Serialize;
use termlink_client::Result;
use termlink_client::protocol::limits::BODY_BYTES;

use crate::context::Context;
use crate::load::{Hub, LEAST_BYTES, Load, Measure, Work};
use crate::ui::output::note;
use crate::ui::render::table;

/// Load the hub, and print how fast it was
///
/// Each work posts to a private topic of its own, reads back all that was acknowledged, and
/// deletes the topic. Many posters may need a hub with a higher --max-rate.
#[derive(Debug, clap::Args)]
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
struct Report {
    bytes: usize,
    results: Vec<Row>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let usual = [
            Work::Post,
            Work::Pipeline,
            Work::Tails,
            Work::Replay,
            Work::Latency,
        ];
        let (hub, mut report) = (
            Hub(cx.hub()?),
            Report {
                bytes: self.bytes,
                results: Vec::new(),
            },
        );
        for &work in if self.work.is_empty() {
            &usual[..]
        } else {
            &self.work
        } {
            let (clients, messages) = match work {
                Work::Pipeline | Work::Replay => (1, 20_000),
                Work::Tails => (self.clients.unwrap_or(10), 20_000),
                _ => (self.clients.unwrap_or(1), 2000),
            };
            let messages = self.messages.unwrap_or(messages);
            note(format_args!("measuring {}…", name(work)));
            let measure = Load {
                work,
                clients,
                messages,
                bytes: self.bytes,
            }
            .run(&hub)
            .await?;
            report.results.push(Row {
                work,
                clients,
                messages,
                measure,
            });
        }
        let micros =
            |time: Option<f64>| time.map(|time| format!("{time:.0} µs")).unwrap_or_default();
        let row = |Row {
                       work,
                       clients,
                       messages,
                       measure,
                   }: &Row| {
            let rate = format!("{:.0}", measure.per_second);
            [
                name(*work),
                clients.to_string(),
                messages.to_string(),
                rate,
                micros(measure.p50_us),
                micros(measure.p99_us),
            ]
        };
        cx.out.result(&report, || {
            table(
                ["WORK", "CLIENTS", "MESSAGES", "A SECOND", "P50", "P99"],
                report.results.iter().map(row),
            )
        })
    }
}

fn name(work: Work) -> String {
    work.to_possible_value()
        .map(|value| value.get_name().to_owned())
        .unwrap_or_default()
}
