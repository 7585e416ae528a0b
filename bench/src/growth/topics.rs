//! Loads of many topics, and of many messages in them.

use std::time::Instant;

use termlink_client::api::TopicSettings;
use termlink_client::{Client, Destination, Draft, ThreadId, Topic};

use super::commands::{Timed, command};
use super::{Figure, Load, Store, concurrently, middle, milliseconds_since, send_many};
use crate::Result;
use crate::fill::{BODY_BYTES, Fill};
use crate::servers::{Server, output};

pub(super) const LOADS: &[Load] = &[
    Load {
        name: "topics",
        counts: "topics",
        size: 99_000,
        measure: |store, size| Box::pin(list_topics(store, size)),
    },
    Load {
        name: "thread",
        counts: "messages in a thread",
        size: 50_000,
        measure: |store, size| Box::pin(read_thread(store, size)),
    },
    Load {
        name: "search",
        counts: "messages",
        size: 1_000_000,
        measure: |store, size| Box::pin(search(store, size)),
    },
];

async fn list_topics(store: &Store, topics: usize) -> Result<Vec<Figure>> {
    let server = store.start_hub(&[])?;
    let client = server.membership()?.connect().await?;
    let built_in = client.topics().list("").await?.len();
    concurrently(topics, async |number| {
        let topic = format!("t{number}").parse()?;
        Ok(client
            .topics()
            .create(topic, TopicSettings::default())
            .await?)
    })
    .await?;

    let list = Timed::run(&server, "channel list")?.listing("/topics", built_in + topics)?;
    Ok(vec![Figure::new("`channel list`, ms", list)])
}

async fn read_thread(store: &Store, messages: usize) -> Result<Vec<Figure>> {
    let server = store.start_hub(&[])?;
    let client = server.membership()?.connect().await?;
    let thread: ThreadId = "T-1".parse()?;
    let lobby = Destination::Topic {
        name: Topic::lobby(),
        create: false,
    };
    send_many(&client, &lobby, messages, |_| note().thread(&thread)).await?;

    let read = Timed::run(&server, "agent thread T-1")?.listing("/messages", messages)?;
    Ok(vec![Figure::new("`agent thread`, ms", read)])
}

async fn search(store: &Store, messages: usize) -> Result<Vec<Figure>> {
    let server = store.start_hub(&[])?;
    let hub = server.membership()?;
    let fill = Fill {
        messages,
        batch: messages.min(100),
        topics: 100,
    };
    fill.run(&hub).await?;
    let client = hub.connect().await?;

    let search = Timed::run(&server, SEARCH)?.listing("/messages", 0)?;

    let mut alone = Vec::new();
    for _ in 0..QUIET_POSTS {
        alone.push(time_post(&client).await?);
    }
    let during = time_posts_during_search(&server, &client).await?;
    let slowest = during.iter().copied().fold(0.0, f64::max);

    Ok(vec![
        Figure::new("`search` that finds nothing, ms", search),
        Figure::new("a post with no search, ms", middle(alone)?),
        Figure::new("a post during the search, ms", middle(during)?),
        Figure::new("the slowest of those, ms", slowest),
    ])
}

async fn time_posts_during_search(server: &Server, client: &Client) -> Result<Vec<f64>> {
    let mut search = command(server, SEARCH)?;
    let search =
        tokio::task::spawn_blocking(move || output(&mut search).map_err(|error| error.to_string()));

    let mut times = vec![time_post(client).await?];
    while !search.is_finished() {
        times.push(time_post(client).await?);
    }
    search.await??;
    Ok(times)
}

async fn time_post(client: &Client) -> Result<f64> {
    let start = Instant::now();
    client.post(Topic::lobby(), note()).await?;
    Ok(milliseconds_since(start))
}

fn note() -> Draft {
    Draft::note(vec![b'x'; BODY_BYTES])
}

/// No message has this word, so the hub has to look at all of them.
const SEARCH: &str = "search zebra";
const QUIET_POSTS: usize = 101;
