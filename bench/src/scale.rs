//! One hub at several sizes: memory, disk, start-up and look-ups.

use std::path::Path;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use termlink_client::api::Status;
use termlink_client::{Destination, Draft, Outgoing, Subscribe, Topic};

use crate::Result;
use crate::servers::{Server, time};

const BODY_BYTES: usize = 256;
const LOOK_UPS: [&str; 4] = [
    "channel subscribe t0 --tail 10 --as bob",
    "channel info t0 --as bob",
    "agent inbox --peek --as bob",
    "agent thread T-1 --as bob",
];

pub(crate) async fn run() -> Result<()> {
    println!(
        "| idle tails, each a connection | resident MB | of that, not the program's code |\n|--:|--:|--:|"
    );
    for count in [0, 1000, 10_000] {
        let (all, data) = idle_tails(count).await?;
        println!("| {count} | {all:.0} | {data:.0} |");
    }
    println!(
        "\n| messages | in batches of | topics | peak MB | disk ÷ bodies | start after `kill -9`, ms | clean start, ms | `--tail 10`, ms | `info` | inbox | thread |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
    for size in [
        (1000, 100, 10),
        (1_000_000, 100, 1000),
        (10_000_000, 100, 10_000),
        (100_000, 1, 1000),
        (1_000_000, 1, 10_000),
    ] {
        filled(size).await?;
    }
    Ok(())
}

async fn idle_tails(count: usize) -> Result<(f64, f64)> {
    let server = Server::termlink(&[])?;
    let hub = &server.membership()?;
    let tail = async |_| {
        let client = hub.connect().await?;
        let mut tail = client
            .subscribe(Subscribe::to(Topic::lobby()).follow())
            .await?;
        assert!(futures_util::poll!(tail.next()).is_pending());
        // Requests are begun in order, so the tail is waiting once this is answered.
        client.call(Status {}).await.map(|_| tail)
    };
    let mut tails: Vec<_> = stream::iter(0..count)
        .map(tail)
        .buffer_unordered(32)
        .try_collect()
        .await?;
    // Each has carried a message, as a real one would have.
    hub.connect()
        .await?
        .post(Topic::lobby(), Draft::note(vec![b'x'; BODY_BYTES]))
        .await?;
    for tail in &mut tails {
        tail.try_next().await?.ok_or("a tail has ended")?;
        assert!(futures_util::poll!(tail.next()).is_pending());
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    Ok((
        megabytes(&server, "VmRSS:")?,
        megabytes(&server, "RssAnon:")?,
    ))
}

async fn filled((messages, batch, topics): (usize, usize, usize)) -> Result<()> {
    let mut server = Server::termlink(&[])?;
    let hub = server.membership()?;
    let mut clients = Vec::new();
    for name in ["alice", "bob"] {
        clients.push(hub.connect_as(name.parse()?).await?);
    }
    let mail = Destination::Peer {
        target: "bob".parse()?,
        allow_offline: true,
    };
    clients[0]
        .send(&Outgoing::new(mail, vec![Draft::chat("[T-1] hello"); 3]))
        .await?;
    let post = async |number: usize| {
        let to = Destination::Topic {
            name: format!("t{}", number % topics).parse()?,
            create: true,
        };
        let mut drafts = vec![Draft::note(vec![b'x'; BODY_BYTES]); batch];
        // One message in a hundred is mail in a thread, so that those indexes grow too.
        if (number * batch).is_multiple_of(100) {
            let (thread, alice) = (
                format!("T-{}", 2 + number % 1000).parse()?,
                clients[0].identity().fingerprint(),
            );
            drafts[0] = drafts[0].clone().thread(&thread).mention(alice);
        }
        clients[number % 2]
            .send(&Outgoing::new(to, drafts))
            .await
            .map(drop)
    };
    stream::iter(0..messages / batch)
        .map(post)
        .buffer_unordered(128)
        .try_collect::<()>()
        .await?;
    drop(clients);

    let peak = megabytes(&server, "VmHWM:")?;
    let killed = server.restart()?.as_millis();
    let stored: u64 = hub
        .connect()
        .await?
        .topics()
        .await?
        .iter()
        .filter(|topic| topic.name.as_str().starts_with('t'))
        .map(|topic| topic.count)
        .sum();
    assert_eq!(
        stored, messages as u64,
        "what was acknowledged must be there"
    );
    let mut times = String::new();
    for line in LOOK_UPS {
        times += &format!(" {:.1} |", time(&mut server.command(line)?, 101)?);
    }
    let peak = peak.max(megabytes(&server, "VmHWM:")?);
    server.command("hub stop")?.output()?;
    let disk = size(&server.dir.path().join("hub"))? as f64 / (messages * BODY_BYTES) as f64;
    let clean = server.restart()?.as_millis();
    println!(
        "| {messages} | {batch} | {topics} | {peak:.0} | {disk:.2} | {killed} | {clean} |{times}"
    );
    Ok(())
}

fn megabytes(server: &Server, field: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.child.id()))?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(field))
        .ok_or("no such field")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}

fn size(path: &Path) -> Result<u64> {
    if !path.is_dir() {
        return Ok(path.metadata()?.len());
    }
    path.read_dir()?.map(|entry| size(&entry?.path())).sum()
}
