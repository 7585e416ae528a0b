//! The same loads on each system in turn, round after round, each run on a new server.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use termlink_client::protocol::{Batch, BatchId, SecretKey};
use termlink_client::{Draft, Topic};

use crate::load::{Hub, Load, Measure, Work};
use crate::nats::Nats;
use crate::redis::Redis;
use crate::servers::{Server, time};
use crate::{Result, chart, median};

const ROWS: [(&str, Work, usize, usize, usize); 9] = [
    ("one poster, waiting", Work::Post, 1, 5000, 256),
    ("one poster, waiting, 16 KiB", Work::Post, 1, 2000, 16 << 10),
    ("64 posters, waiting", Work::Post, 64, 60_000, 256),
    ("one pipelined poster", Work::Pipeline, 1, 500_000, 256),
    (
        "one pipelined poster, 16 KiB",
        Work::Pipeline,
        1,
        20_000,
        16 << 10,
    ),
    ("100 live tails, deliveries", Work::Tails, 100, 10_000, 256),
    (
        "replay of 1,000,000 batched",
        Work::Replay,
        1,
        1_000_000,
        256,
    ),
    (
        "replay of single posts",
        Work::ReplaySingles,
        64,
        60_000,
        256,
    ),
    ("post to arrival at a tail", Work::Latency, 1, 5000, 256),
];

pub(crate) async fn run(rounds: usize, only: &str, chart: Option<PathBuf>) -> Result<()> {
    println!(
        "| work, a second | termlink | Redis | NATS | ÷ Redis | ÷ NATS |\n|---|--:|--:|--:|--:|--:|"
    );
    let mut bars = Vec::new();
    let mut latencies = String::new();
    let mut notes = String::new();

    for (name, work, clients, messages, bytes) in
        ROWS.into_iter().filter(|row| row.0.contains(only))
    {
        let load = Load {
            work,
            clients,
            messages,
            bytes,
        };
        let mut runs: [Vec<Measure>; 3] = Default::default();
        let mut caps = Vec::new();
        for round in 0..rounds {
            // Each takes its turn at going first.
            for system in (0..3).map(|turn| (turn + round) % 3) {
                runs[system].push(
                    once(system, load)
                        .await
                        .map_err(|error| format!("{name}, system {system}: {error}"))?,
                );
            }
            if work == Work::Post && clients > 1 {
                caps.push(signing_cap(load));
            }
        }

        let of = |field: fn(&Measure) -> Option<f64>| {
            runs.each_ref()
                .map(|runs| median(runs.iter().filter_map(field)))
        };
        let rates = of(|run| Some(run.per_second)).map(Option::unwrap_or_default);
        if work != Work::Latency {
            println!("{}", row(name, rates, 0));
            bars.push((name, rates.map(|(rate, _)| rate)));
        }
        for (rank, times) in [("p50", of(|run| run.p50_us)), ("p99", of(|run| run.p99_us))] {
            if let [Some(ours), Some(redis), Some(nats)] = times {
                latencies += &(row(&format!("{name}, {rank}"), [ours, redis, nats], 0) + "\n");
            }
        }
        if let Some((cap, _)) = median(caps) {
            let share = rates[0].0 / cap;
            notes = format!(
                "Signing plus checking alone, on all cores: {cap:.0} a second. {name}: {share:.2} of that.\n"
            );
        }
    }
    println!(
        "\n| wait, µs | termlink | Redis | NATS | ÷ Redis | ÷ NATS |\n|---|--:|--:|--:|--:|--:|\n{latencies}\n{notes}"
    );
    if "cold commands".contains(only) {
        cold_commands(rounds)?;
    }
    if let Some(path) = chart {
        std::fs::write(path, chart::draw(&bars))?;
    }
    Ok(())
}

async fn once(system: usize, load: Load) -> Result<Measure> {
    let server = [|| Server::termlink(&[]), Server::redis, Server::nats][system]()?;
    Ok(match system {
        0 => load.run(&Hub(server.membership()?)).await?,
        1 => load.run(&Redis(server.port)).await?,
        _ => load.run(&Nats(server.port)).await?,
    })
}

fn row(name: &str, values: [(f64, f64); 3], digits: usize) -> String {
    let cells = values.map(|(value, spread)| format!("{value:.digits$} ±{:.0}%", spread * 100.0));
    let [ours, redis, nats] = values.map(|(value, _)| value);
    format!(
        "| {name} | {} | {:.2} | {:.2} |",
        cells.join(" | "),
        ours / redis,
        ours / nats
    )
}

/// How many single posts a second this machine can sign and check, doing nothing else.
fn signing_cap(load: Load) -> f64 {
    let key = SecretKey::from_seed(&[1; 32]);
    let length = Duration::from_secs(1);
    let work = || {
        let start = Instant::now();
        let hub = key.public();
        let once = || {
            let drafts = vec![Draft::note(load.body(0))];
            Batch::sign(
                &key,
                &hub,
                Topic::lobby(),
                (BatchId(rand::random()), 0),
                drafts,
                rand::random,
            )?
            .check_signature(&hub)
        };
        std::iter::repeat_with(once)
            .take_while(|checked| checked.is_ok() && start.elapsed() < length)
            .count()
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join())
            .sum::<usize>() as f64
            / length.as_secs_f64()
    })
}

fn cold_commands(rounds: usize) -> Result<()> {
    let hub = Server::termlink(&[])?;
    let redis = Server::redis()?;
    let body = "x".repeat(256);
    let event = hub.dir.path().join("event.json");

    for name in ["alice", "bob"] {
        hub.command(&format!("register --name {name} --detach"))?
            .output()?;
    }
    std::fs::write(
        &event,
        r#"{"hook_event_name": "PostToolUse", "session_id": "bench"}"#,
    )?;

    let mut add = Command::new("redis-cli");
    add.args(["-p", &redis.port.to_string(), "XADD", "s", "*", "b", &body]);
    let mut commands = [
        ("`redis-cli XADD`", add, Vec::new()),
        (
            "`agent contact`",
            hub.command(&format!("agent contact bob --as alice --message {body}"))?,
            Vec::new(),
        ),
        (
            "a hook with no mail",
            hub.command("hook claude --as alice")?,
            Vec::new(),
        ),
    ];
    for _ in 0..rounds * 40 {
        for (_, command, times) in &mut commands {
            times.push(time(command.stdin(std::fs::File::open(&event)?), 1)?);
        }
    }

    println!("| whole process | ms | ÷ `redis-cli` |\n|---|--:|--:|");
    let medians = commands.map(|(name, _, times)| (name, median(times).unwrap_or_default().0));
    for (name, time) in medians {
        println!("| {name} | {time:.2} | {:.2} |", time / medians[0].1);
    }
    Ok(())
}
