//! Measures one hub at several sizes: its memory, disk, start-up and look-ups.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use termlink_client::api::Status;
use termlink_client::{Draft, Subscribe, Topic};

use crate::Result;
use crate::fill::{BODY_BYTES, Fill};
use crate::servers::{Server, time};

/// The commands that are timed on each filled hub.
const LOOK_UPS: [&str; 4] = [
    "channel subscribe t0 --tail 10 --as bob",
    "channel info t0 --as bob",
    "agent inbox --peek --as bob",
    "agent thread T-1 --as bob",
];
const RUNS_PER_LOOK_UP: usize = 101;

pub(crate) async fn run() -> Result<()> {
    println!("| idle tails, each a connection | resident MB | of that, not the program's code |");
    println!("|--:|--:|--:|");
    for count in [0, 1000, 10_000] {
        print_idle_tails_row(count).await?;
    }

    println!();
    println!(
        "| messages | in batches of | topics | peak MB | disk ÷ bodies | start after `kill -9`, ms \
         | clean start, ms | `--tail 10`, ms | `info` | inbox | thread |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
    for (messages, batch, topics) in [
        (1000, 100, 10),
        (1_000_000, 100, 1000),
        (10_000_000, 100, 10_000),
        (100_000, 1, 1000),
        (1_000_000, 1, 10_000),
    ] {
        print_filled_hub_row(Fill {
            messages,
            batch,
            topics,
        })
        .await?;
    }
    Ok(())
}

async fn print_idle_tails_row(count: usize) -> Result<()> {
    let server = Server::termlink(&[])?;
    let hub = &server.membership()?;

    let open_tail = async |_| {
        let client = hub.connect().await?;
        let mut tail = client
            .subscribe(Subscribe::to(Topic::lobby()).follow())
            .await?;
        assert!(futures_util::poll!(tail.next()).is_pending());
        // The hub begins requests in order, so the tail is waiting once this one is answered.
        client.call(Status {}).await.map(|_| tail)
    };
    let mut tails: Vec<_> = stream::iter(0..count)
        .map(open_tail)
        .buffer_unordered(32)
        .try_collect()
        .await?;

    // Each tail carries one message first, as a real one would have.
    let message = Draft::note(vec![b'x'; BODY_BYTES]);
    hub.connect().await?.post(Topic::lobby(), message).await?;
    for tail in &mut tails {
        tail.try_next().await?.ok_or("a tail has ended")?;
        assert!(futures_util::poll!(tail.next()).is_pending());
    }

    tokio::time::sleep(Duration::from_secs(1)).await;
    let resident = server.memory_mb("VmRSS")?;
    let without_code = server.memory_mb("RssAnon")?;
    println!("| {count} | {resident:.0} | {without_code:.0} |");
    Ok(())
}

async fn print_filled_hub_row(fill: Fill) -> Result<()> {
    let mut server = Server::termlink(&[])?;
    let hub = server.membership()?;
    fill.run(&hub).await?;
    let peak_while_filling = server.memory_mb("VmHWM")?;

    let start_after_kill = server.restart()?.as_millis();
    fill.check(&hub).await?;

    let mut look_ups = String::new();
    for line in LOOK_UPS {
        let milliseconds = time(&mut server.command(line)?, RUNS_PER_LOOK_UP)?;
        look_ups += &format!(" {milliseconds:.1} |");
    }
    let peak = peak_while_filling.max(server.memory_mb("VmHWM")?);

    server.stop()?;
    let disk = server.disk_bytes()? as f64 / fill.body_bytes();
    let clean_start = server.restart()?.as_millis();

    let Fill {
        messages,
        batch,
        topics,
    } = fill;
    println!(
        "| {messages} | {batch} | {topics} | {peak:.0} | {disk:.2} | {start_after_kill} | {clean_start} |{look_ups}"
    );
    Ok(())
}
