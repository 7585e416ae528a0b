//! A slow link: how long a hook and a contact take, and how soon a hook tells of new mail.

use std::fs::File;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use crate::servers::{Server, time};
use crate::{Result, median};

pub(crate) async fn run(rounds: usize) -> Result<()> {
    println!(
        "| round trip, ms | a hook with no mail, ms | from delivery to a hook's notice, ms | `agent contact` with a session, ms | without, ms |"
    );
    println!("|--:|--:|--:|--:|--:|");
    for round_trip in [0, 80, 250, 500] {
        let hub = Server::termlink(&[])?;
        let port = Relay::start(hub.port, Duration::from_millis(round_trip / 2))
            .await?
            .port;
        let [hook, notice, shared, dialed] =
            tokio::task::block_in_place(|| measure(&hub, port, rounds))?;
        println!("| {round_trip} | {hook:.1} | {notice:.0} | {shared:.0} | {dialed:.0} |");
    }
    Ok(())
}

/// The medians of a row, for an agent whose host reaches the hub through `port`.
fn measure(hub: &Server, port: u16, rounds: usize) -> Result<[f64; 4]> {
    hub.join_through(port)?;
    let remote = |line: &str| hub.remote_command(line);

    let event = hub.dir.path().join("event.json");
    std::fs::write(
        &event,
        r#"{"hook_event_name": "PostToolUse", "session_id": "bench"}"#,
    )?;
    let hook = || -> Result<Command> {
        let mut command = remote("hook claude --as bob")?;
        command.stdin(File::open(&event)?);
        Ok(command)
    };

    // The first round also brings the session online, and does not count.
    let mut notices = Vec::new();
    remote("register --name bob -- true")?.output()?;
    for _ in 0..=rounds {
        hub.command("agent contact bob --message hello --allow-offline --as @desk")?
            .output()?;
        let delivered = Instant::now();
        while hook()?.output()?.stdout.is_empty() {
            if delivered.elapsed() > GIVE_UP {
                return Err("no hook told of the mail".into());
            }
        }
        notices.push(delivered.elapsed().as_secs_f64() * 1e3);
    }

    let mut hooks = Vec::new();
    for _ in 0..rounds * 20 {
        hooks.push(time(&mut hook()?, 1)?);
    }
    let middle = |times| median(times).map(|(time, _)| time).ok_or("no runs");
    remote("register --name carol -- true")?.output()?;
    let contact = |sender| {
        time(
            &mut remote(&format!("agent contact @desk -m hello --as {sender}"))?,
            rounds,
        )
    };
    Ok([
        middle(hooks)?,
        middle(notices.split_off(1))?,
        contact("bob")?,
        contact("carol")?,
    ])
}

/// A port on loopback that leads to another.
pub(crate) struct Relay {
    pub(crate) port: u16,
    /// How much its clients have sent.
    pub(crate) sent_bytes: Arc<AtomicU64>,
}

impl Relay {
    /// Starts a relay to `port` that holds up each direction by `delay`.
    pub(crate) async fn start(port: u16, delay: Duration) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let relay = Self {
            port: listener.local_addr()?.port(),
            sent_bytes: Arc::default(),
        };
        let sent_bytes = relay.sent_bytes.clone();

        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)).await else {
                    continue;
                };
                let _ = client.set_nodelay(true).and(server.set_nodelay(true));
                let (from_client, to_client) = client.into_split();
                let (from_server, to_server) = server.into_split();
                tokio::spawn(carry(from_client, to_server, delay, sent_bytes.clone()));
                tokio::spawn(carry(from_server, to_client, delay, Arc::default()));
            }
        });
        Ok(relay)
    }
}

async fn carry(
    mut source: OwnedReadHalf,
    mut sink: OwnedWriteHalf,
    delay: Duration,
    total: Arc<AtomicU64>,
) {
    let (sender, mut in_flight) = mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = source.read(&mut buffer).await {
            total.fetch_add(count as u64, Ordering::Relaxed);
            let _ = sender.send((
                tokio::time::Instant::now() + delay,
                buffer[..count].to_vec(),
            ));
        }
    };
    let write = async move {
        while let Some((due, bytes)) = in_flight.recv().await {
            tokio::time::sleep_until(due).await;
            if sink.write_all(&bytes).await.is_err() {
                return;
            }
        }
    };
    tokio::join!(read, write);
}

const GIVE_UP: Duration = Duration::from_secs(30);
