//! Compares the embedded store's two index engines. They take turns, each run on a new hub.

use std::time::Duration;

use crate::fill::Fill;
use crate::servers::Server;
use crate::{Result, median};

const ENGINES: [&str; 2] = ["lsm", "sled"];

/// Each single post adds a key to the index, so this load makes the hub save it several times.
const SINGLE_POSTS: Fill = Fill {
    messages: 60_000,
    batch: 1,
    topics: 100,
};
const BATCHES: Fill = Fill {
    messages: 1_000_000,
    batch: 100,
    topics: 100,
};

/// How long a new hub is left alone before its memory counts as idle.
const SETTLING_TIME: Duration = Duration::from_millis(500);

pub(crate) async fn run(rounds: usize) -> Result<()> {
    let mut results: [Vec<Round>; 2] = Default::default();
    for round in 0..rounds {
        // The engines take turns at going first.
        for engine in [round % 2, (round + 1) % 2] {
            results[engine].push(Round {
                singles: measure(ENGINES[engine], SINGLE_POSTS).await?,
                batches: measure(ENGINES[engine], BATCHES).await?,
            });
        }
    }

    print_table(&results);
    println!(
        "\nMedians of {rounds} rounds, ± half the range: {} single posts, and {} messages in batches of {}.",
        SINGLE_POSTS.messages, BATCHES.messages, BATCHES.batch
    );
    Ok(())
}

/// One engine's figures in one round.
struct Round {
    singles: Figures,
    batches: Figures,
}

/// The figures of one hub under one load.
struct Figures {
    idle_mb: f64,
    messages_per_second: f64,
    loaded_mb: f64,
    restart_ms: f64,
    /// The size of the data directory, as a multiple of the bodies' size.
    disk_ratio: f64,
}

async fn measure(engine: &str, fill: Fill) -> Result<Figures> {
    let mut server = Server::termlink(&["--index", engine])?;
    let hub = server.membership()?;
    tokio::time::sleep(SETTLING_TIME).await;
    let idle_mb = server.memory_mb("VmRSS")?;

    let took = fill.run(&hub).await?;
    let loaded_mb = server.memory_mb("VmRSS")?;

    // The restart has no flags, and the data directory remembers the engine.
    let restart = server.restart()?;
    fill.check(&hub).await?;

    // A clean stop saves the whole index, so that all of it is counted.
    server.stop()?;
    Ok(Figures {
        idle_mb,
        messages_per_second: fill.messages as f64 / took.as_secs_f64(),
        loaded_mb,
        restart_ms: restart.as_secs_f64() * 1e3,
        disk_ratio: server.disk_bytes()? as f64 / fill.body_bytes(),
    })
}

fn print_table([lsm, sled]: &[Vec<Round>; 2]) {
    let row = |name: &str, decimals: usize, figure: fn(&Round) -> f64| {
        let (lsm, lsm_spread) = median(lsm.iter().map(figure)).unwrap_or_default();
        let (sled, sled_spread) = median(sled.iter().map(figure)).unwrap_or_default();
        println!(
            "| {name} | {lsm:.decimals$} ±{:.0}% | {sled:.decimals$} ±{:.0}% | {:.2} |",
            lsm_spread * 100.0,
            sled_spread * 100.0,
            sled / lsm
        );
    };

    println!("| | lsm | sled | sled ÷ lsm |");
    println!("|---|--:|--:|--:|");
    row("idle memory, MB", 1, |round| round.singles.idle_mb);
    row("single posts a second", 0, |round| {
        round.singles.messages_per_second
    });
    row("batched posts a second", 0, |round| {
        round.batches.messages_per_second
    });
    row("memory after single posts, MB", 0, |round| {
        round.singles.loaded_mb
    });
    row("memory after batches, MB", 0, |round| {
        round.batches.loaded_mb
    });
    row("disk ÷ bodies, single posts", 2, |round| {
        round.singles.disk_ratio
    });
    row("disk ÷ bodies, batches", 2, |round| {
        round.batches.disk_ratio
    });
    row("start after `kill -9`, single posts, ms", 0, |round| {
        round.singles.restart_ms
    });
    row("start after `kill -9`, batches, ms", 0, |round| {
        round.batches.restart_ms
    });
}
