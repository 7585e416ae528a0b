//! Loads for measuring a message system, each checked by reading back what was acknowledged.
//!
//! The `bench` crate includes this folder, and runs the same loads on other systems.

mod hub;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::BoxStream;
use serde::Serialize;
use termlink_client::{Code, Error, Result};
use tokio::time::timeout;

pub(crate) use self::hub::Hub;

/// A body starts with its number and the time of its making, in hex.
pub(crate) const LEAST_BYTES: usize = 32;
const FILLER: u8 = b'x';
/// How long a reader waits for one message before it counts as lost.
const PATIENCE: Duration = Duration::from_secs(30);

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// A system with streams of messages.
pub(crate) trait System {
    type Connection: Connection;

    /// Makes a stream, and returns so many connections of their own to it.
    async fn open(&self, stream: &str, links: usize) -> Result<Vec<Self::Connection>>;
    async fn remove(&self, stream: &str) -> Result<()>;
}

/// One connection to one stream.
pub(crate) trait Connection: Send + 'static {
    /// Returns once the message is acknowledged.
    fn post(&mut self, body: Vec<u8>) -> impl Future<Output = Result<()>> + Send;
    /// Posts in order without waiting between, and returns once all are acknowledged.
    fn pipeline(
        &mut self,
        bodies: impl Iterator<Item = Vec<u8>> + Send,
    ) -> impl Future<Output = Result<()>> + Send;
    /// The stamps of all messages, from the first on and without end.
    fn follow(self) -> impl Future<Output = Result<BoxStream<'static, Result<Stamp>>>> + Send;
}

/// What a body says of itself.
pub(crate) struct Stamp {
    number: usize,
    made: Duration,
    size: usize,
}

impl Stamp {
    pub(crate) fn of(body: &[u8]) -> Result<Self> {
        let hex =
            |at: usize| u64::from_str_radix(str::from_utf8(body.get(at..at + 16)?).ok()?, 16).ok();
        let (number, made) = hex(0)
            .zip(hex(16))
            .ok_or_else(|| lost("a body has changed"))?;
        if body[LEAST_BYTES..]
            .iter()
            .fold(0, |changes, byte| changes | (byte ^ FILLER))
            != 0
        {
            return Err(lost("a body has changed"));
        }
        Ok(Self {
            number: number as usize,
            made: Duration::from_nanos(made),
            size: body.len(),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Work {
    /// Posters that each wait for every acknowledgement
    Post,
    /// One poster that does not wait
    Pipeline,
    /// Live tails of a pipelined poster; the rate counts deliveries
    Tails,
    /// Reading what a pipelined poster has stored
    Replay,
    /// Reading what waiting posters have stored
    ReplaySingles,
    /// From post to arrival at a live tail
    Latency,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    pub(crate) work: Work,
    /// The posters or tails, where the work has several.
    pub(crate) clients: usize,
    pub(crate) messages: usize,
    pub(crate) bytes: usize,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Measure {
    pub(crate) per_second: f64,
    /// Microseconds to an acknowledgement or an arrival, where single messages are timed.
    pub(crate) p50_us: Option<f64>,
    pub(crate) p99_us: Option<f64>,
}

impl Measure {
    fn new(count: usize, taken: Duration, mut times: Vec<Duration>) -> Self {
        times.sort();
        let percentile = |rank: usize| {
            let time = times.get(times.len() * rank / 100)?;
            Some(time.as_secs_f64() * 1e6)
        };
        Self {
            per_second: count as f64 / taken.as_secs_f64(),
            p50_us: percentile(50),
            p99_us: percentile(99),
        }
    }
}

impl Load {
    /// Runs on a stream of its own, and removes that.
    pub(crate) async fn run(self, system: &impl System) -> Result<Measure> {
        let stream = format!("bench-{:08x}", rand::random::<u32>());
        let measure = self
            .measure(system.open(&stream, self.clients + 1).await?)
            .await;
        let removed = system.remove(&stream).await;

        let measure = measure?;
        removed?;
        Ok(measure)
    }

    /// Runs the work. One of the connections is for the reader, or for the poster that tails follow.
    async fn measure<C: Connection>(self, mut connections: Vec<C>) -> Result<Measure> {
        let other = connections.swap_remove(0);
        match self.work {
            Work::Tails | Work::Latency => self.measure_tails(other, connections).await,
            _ => self.measure_posts(connections, other).await,
        }
    }

    /// Posts all, reads all back, and times whichever of the two the work is about.
    async fn measure_posts<C: Connection>(self, mut posters: Vec<C>, reader: C) -> Result<Measure> {
        let start = Instant::now();
        let times = if matches!(self.work, Work::Pipeline | Work::Replay) {
            together([self.pipeline(posters.swap_remove(0))]).await?
        } else {
            let shares = posters.into_iter().enumerate();
            together(shares.map(|(first, poster)| self.post(poster, first))).await?
        };
        let posting = start.elapsed();

        let start = Instant::now();
        together([async move { self.read(reader.follow().await?).await }]).await?;
        let reading = start.elapsed();

        if matches!(self.work, Work::Post | Work::Pipeline) {
            Ok(Measure::new(self.messages, posting, times))
        } else {
            Ok(Measure::new(self.messages, reading, Vec::new()))
        }
    }

    async fn measure_tails<C: Connection>(self, poster: C, tails: Vec<C>) -> Result<Measure> {
        let deliveries = self.messages * tails.len();
        let tails = try_join_all(tails.into_iter().map(Connection::follow)).await?;

        let start = Instant::now();
        let posting = async move {
            match self.work {
                Work::Tails => self.pipeline(poster).await,
                _ => Self { clients: 1, ..self }.post(poster, 0).await,
            }
        };
        let reading = together(tails.into_iter().map(|tail| self.read(tail)));
        let (times, _) = tokio::try_join!(reading, together([posting]))?;
        Ok(Measure::new(deliveries, start.elapsed(), times))
    }

    /// Posts all without waiting. No single message is timed.
    async fn pipeline(self, mut poster: impl Connection) -> Result<Vec<Duration>> {
        let bodies = (0..self.messages).map(move |number| self.body(number));
        poster.pipeline(bodies).await?;
        Ok(Vec::new())
    }

    /// One poster's share, with the time that each took.
    async fn post(self, mut link: impl Connection, first: usize) -> Result<Vec<Duration>> {
        let mut times = Vec::new();
        for number in (first..self.messages).step_by(self.clients) {
            let start = Instant::now();
            link.post(self.body(number)).await?;
            times.push(start.elapsed());
        }
        Ok(times)
    }

    /// Checks that each message comes once, whole and in its poster's order; for [`Work::Latency`], says how late.
    async fn read(self, stamps: BoxStream<'static, Result<Stamp>>) -> Result<Vec<Duration>> {
        let posters = if matches!(self.work, Work::Post | Work::ReplaySingles) {
            self.clients
        } else {
            1
        };
        // For each poster, the number of its next message.
        let mut due = Vec::from_iter(0..posters);
        let mut times = Vec::new();

        let mut ready = stamps.take(self.messages).ready_chunks(256);
        while let Some(some) = timeout(PATIENCE, ready.next())
            .await
            .map_err(|_| lost("no more came"))?
        {
            for stamp in some {
                let Stamp { number, made, size } = stamp?;
                if size != self.bytes || due[number % posters] != number {
                    return Err(lost("one came twice, out of order, or cut short"));
                }
                due[number % posters] += posters;

                if self.work == Work::Latency {
                    times.push(EPOCH.elapsed() - made);
                }
            }
        }

        if due.iter().any(|&next| next < self.messages) {
            Err(lost("the stream ended"))
        } else {
            Ok(times)
        }
    }

    pub(crate) fn body(self, number: usize) -> Vec<u8> {
        let mut body = vec![FILLER; self.bytes];
        let stamp = [number as u64, EPOCH.elapsed().as_nanos() as u64].map(u64::to_be_bytes);
        data_encoding::HEXLOWER.encode_mut(stamp.as_flattened(), &mut body[..LEAST_BYTES]);
        body
    }
}

/// Runs each as a task of its own, and gathers their times.
async fn together<F>(parts: impl IntoIterator<Item = F>) -> Result<Vec<Duration>>
where
    F: Future<Output = Result<Vec<Duration>>> + Send + 'static,
{
    let mut tasks: tokio::task::JoinSet<_> = parts.into_iter().collect();
    let mut times = Vec::new();
    while let Some(ended) = tasks.join_next().await {
        times.extend(ended.map_err(|error| Code::Other.error(error.to_string()))??);
    }
    Ok(times)
}

fn lost(how: &str) -> Error {
    Code::Damaged.error(format!("what was acknowledged cannot be read back: {how}"))
}
