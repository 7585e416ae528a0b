//! Loads of much mail for one agent, bob.

use std::process::Stdio;
use std::time::Instant;

use termlink_client::api::Stage;
use termlink_client::{Client, Destination, Draft, MessageId, Topic};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::commands::{Hooks, Timed};
use super::{Figure, Load, Store, middle, milliseconds_since, send_many};
use crate::Result;
use crate::servers::Server;

pub(super) const LOADS: &[Load] = &[
    Load {
        name: "unread",
        counts: "unread messages",
        size: 100_000,
        measure: |store, size| Box::pin(unread(store, size)),
    },
    Load {
        name: "gaps",
        counts: "gaps in the read mail",
        size: 5000,
        measure: |store, size| Box::pin(mark_among_gaps(store, size)),
    },
    Load {
        name: "on-message",
        counts: "waiting messages",
        size: 3000,
        measure: |store, size| Box::pin(drain(store, size)),
    },
];

async fn unread(store: &Store, messages: usize) -> Result<Vec<Figure>> {
    let server = store.start_hub(&[])?;
    fill_inbox(&server, messages).await?;

    let inbox = Timed::run(&server, "agent inbox --limit 1 --as bob")?.listing("/messages", 1)?;
    let hooks = Hooks(&server);
    Ok(vec![
        Figure::new("`inbox --limit 1`, ms", inbox),
        Figure::new("a session's first notice, ms", hooks.time_first_notice()?),
        Figure::new("a later hook, ms", hooks.time("PostToolUse")?),
    ])
}

async fn mark_among_gaps(store: &Store, gaps: usize) -> Result<Vec<Figure>> {
    let server = store.start_hub(&[])?;
    let (bob, topic) = fill_inbox(&server, 2 * gaps).await?;
    let id = |offset: usize| MessageId::new(&topic, offset as u64);

    let every_other: Vec<_> = (0..gaps).map(|gap| id(2 * gap + 1)).collect();
    bob.mail().mark(&every_other, Stage::Read).await?;

    let mut times = Vec::new();
    let mut written = Vec::new();
    for gap in (gaps / 2..gaps).take(MARKS) {
        let bytes_before = store.written_bytes(&server)?;
        let start = Instant::now();
        bob.mail().mark(&[id(2 * gap)], Stage::Read).await?;
        times.push(milliseconds_since(start));
        written.push((store.written_bytes(&server)? - bytes_before) as f64);
    }

    Ok(vec![
        Figure::new("marking one as read, ms", middle(times)?),
        Figure::new("bytes written for it", middle(written)?),
    ])
}

async fn drain(store: &Store, messages: usize) -> Result<Vec<Figure>> {
    let server = store.start_hub(&[])?;
    fill_inbox(&server, messages).await?;

    let mut command = server.command("register --name bob --on-message")?;
    command.arg("echo handled");
    let start = Instant::now();
    let mut agent = tokio::process::Command::from(command)
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;

    // The agent passes its command's output on to its own stderr.
    let mut lines = BufReader::new(agent.stderr.take().ok_or("no pipe")?).lines();
    for _ in 0..messages {
        let line = lines.next_line().await?.ok_or("the agent has ended")?;
        if line != "handled" {
            return Err(line.into());
        }
    }

    let drained = milliseconds_since(start);
    Ok(vec![Figure::new("draining `--on-message`, ms", drained)])
}

/// Sends bob mail from alice, and returns bob's client and the topic that the mail is in.
async fn fill_inbox(server: &Server, messages: usize) -> Result<(Client, Topic)> {
    let hub = server.membership()?;
    let alice = hub.connect_as("alice".parse()?).await?;
    let bob = hub.connect_as("bob".parse()?).await?;

    let to_bob = Destination::Peer {
        target: "bob".parse()?,
        allow_offline: true,
    };
    send_many(&alice, &to_bob, messages, |_| Draft::chat("hello")).await?;

    let topic = Topic::direct(alice.identity().fingerprint(), bob.identity().fingerprint());
    Ok((bob, topic))
}

/// How many messages are marked, one at a time.
const MARKS: usize = 11;
