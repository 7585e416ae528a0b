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

#[derive(Clone, Copy, Debug, PartialEq)]
enum Contender {
    Termlink,
    Redis,
    RedisWithTls,
    Nats,
    /// NATS with a sync after every write.
    SyncedNats,
}

const CONTENDERS: [Contender; 5] = [
    Contender::Termlink,
    Contender::Redis,
    Contender::RedisWithTls,
    Contender::Nats,
    Contender::SyncedNats,
];
const COLUMNS: &str = "termlink | Redis | Redis, TLS | NATS | NATS, synced | ÷ Redis | ÷ Redis, TLS \
                       | ÷ NATS | ÷ NATS, synced |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|";

/// A median and its spread for each contender that has run.
type Cells = [Option<(f64, f64)>; CONTENDERS.len()];

pub(crate) async fn run(rounds: usize, only: &str, chart: Option<PathBuf>) -> Result<()> {
    println!("| work, a second | {COLUMNS}");
    let mut bars = Vec::new();
    let mut latencies = String::new();
    let mut notes = String::new();

    for (name, work, clients, messages, bytes) in ROWS {
        if !name.contains(only) {
            continue;
        }
        let load = Load {
            work,
            clients,
            messages,
            bytes,
        };
        let runs = run_row(load, rounds)
            .await
            .map_err(|error| format!("{name}: {error}"))?;

        let of = |field: fn(&Measure) -> Option<f64>| -> Cells {
            runs.each_ref()
                .map(|runs| median(runs.iter().filter_map(field)))
        };
        let rates = of(|run| Some(run.per_second));
        let [ours, redis, _, nats, _] = rates.map(|cell| cell.unwrap_or_default().0);
        if work != Work::Latency {
            println!("{}", row(name, rates));
            bars.push((name, [ours, redis, nats]));
        }
        for (rank, times) in [("p50", of(|run| run.p50_us)), ("p99", of(|run| run.p99_us))] {
            if times[0].is_some() {
                latencies += &(row(&format!("{name}, {rank}"), times) + "\n");
            }
        }

        if work == Work::Post && clients > 1 {
            let (cap, _) = median((0..rounds).map(|_| signing_cap(load))).unwrap_or_default();
            let share = ours / cap;
            notes = format!(
                "Signing plus checking alone, on all cores: {cap:.0} a second. {name}: {share:.2} of that.\n"
            );
        }
    }

    println!("\n| wait, µs | {COLUMNS}\n{latencies}\n{notes}");
    if "cold commands".contains(only) {
        cold_commands(rounds)?;
    }
    if let Some(path) = chart {
        std::fs::write(path, chart::draw(&bars))?;
    }
    Ok(())
}

async fn run_row(load: Load, rounds: usize) -> Result<[Vec<Measure>; CONTENDERS.len()]> {
    let nats_can_sync = Server::nats_can_sync()?;
    let mut runs: [Vec<Measure>; CONTENDERS.len()] = Default::default();

    for round in 0..rounds {
        // Each takes its turn at going first.
        for place in (0..CONTENDERS.len()).map(|turn| (turn + round) % CONTENDERS.len()) {
            let contender = CONTENDERS[place];
            let mut load = load;
            if contender == Contender::SyncedNats {
                // A sync does not change how fast it reads.
                if !nats_can_sync || matches!(load.work, Work::Replay | Work::ReplaySingles) {
                    continue;
                }
                load.messages = load.messages.min(SYNCED_MESSAGES);
            }

            let measure = once(contender, load).await;
            runs[place].push(measure.map_err(|error| format!("{contender:?}: {error}"))?);
        }
    }
    Ok(runs)
}

async fn once(contender: Contender, load: Load) -> Result<Measure> {
    let measure = match contender {
        Contender::Termlink => {
            let server = Server::termlink(&[])?;
            load.run(&Hub(server.membership()?)).await
        }
        Contender::Redis => {
            let server = Server::redis()?;
            load.run(&Redis(format!("redis://127.0.0.1:{}", server.port)))
                .await
        }
        Contender::RedisWithTls => {
            let server = Server::redis_with_tls()?;
            load.run(&Redis(format!(
                "rediss://127.0.0.1:{}/#insecure",
                server.port
            )))
            .await
        }
        Contender::Nats | Contender::SyncedNats => {
            let server = Server::nats(contender == Contender::SyncedNats)?;
            load.run(&Nats(server.port)).await
        }
    };
    Ok(measure?)
}

fn row(name: &str, cells: Cells) -> String {
    let (ours, _) = cells[0].unwrap_or_default();
    let figures =
        cells.map(|cell| cell.map(|(value, spread)| format!("{value:.0} ±{:.0}%", spread * 100.0)));
    let ratios = cells[1..]
        .iter()
        .map(|cell| cell.map(|(value, _)| format!("{:.2}", ours / value)));

    let texts: Vec<_> = figures
        .into_iter()
        .chain(ratios)
        .map(Option::unwrap_or_default)
        .collect();
    format!("| {name} | {} |", texts.join(" | "))
}

/// NATS syncs once for each message, so a longer run would only take minutes.
const SYNCED_MESSAGES: usize = 10_000;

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
