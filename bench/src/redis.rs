//! Redis Streams, through the `redis` crate.

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, cmd};
use termlink_client::Result;
use tokio_util::task::AbortOnDropHandle;

use crate::foreign;
use crate::load::{Connection, Stamp, System};

/// The commands in one pipeline, and how many pipelines are unanswered.
const PIPELINE: usize = 1024;
const PIPELINES: usize = 4;
const PAGE: usize = 2000;

/// Each has an id, and one field with its value.
type Entries = Vec<(String, (String, Vec<u8>))>;

/// The server at this URL.
pub(crate) struct Redis(pub(crate) String);

pub(crate) struct RedisConnection(MultiplexedConnection, String);

impl System for Redis {
    type Connection = RedisConnection;

    async fn open(&self, stream: &str, links: usize) -> Result<Vec<RedisConnection>> {
        let client = redis::Client::open(self.0.as_str()).map_err(foreign)?;
        let patient = AsyncConnectionConfig::new().set_response_timeout(None);
        let link = async |_| {
            let connection = client
                .get_multiplexed_async_connection_with_config(&patient)
                .await;
            Ok(RedisConnection(
                connection.map_err(foreign)?,
                stream.to_owned(),
            ))
        };
        stream::iter(0..links).then(link).try_collect().await
    }

    async fn remove(&self, stream: &str) -> Result<()> {
        cmd("DEL")
            .arg(stream)
            .exec_async(&mut self.open(stream, 1).await?[0].0)
            .await
            .map_err(foreign)
    }
}

impl RedisConnection {
    fn fetch(mut self, after: String) -> AbortOnDropHandle<Result<(Self, Entries)>> {
        let mut read = cmd("XREAD");
        read.arg("COUNT")
            .arg(PAGE)
            .arg("BLOCK")
            .arg(0)
            .arg("STREAMS")
            .arg(&self.1)
            .arg(after);
        AbortOnDropHandle::new(tokio::spawn(async move {
            let ((_, entries),): ((String, Entries),) =
                read.query_async(&mut self.0).await.map_err(foreign)?;
            Ok((self, entries))
        }))
    }

    fn add(&self, body: &[u8]) -> Cmd {
        let mut add = cmd("XADD");
        add.arg(&self.1).arg("*").arg("b").arg(body);
        add
    }
}

impl Connection for RedisConnection {
    async fn post(&mut self, body: Vec<u8>) -> Result<()> {
        self.add(&body)
            .exec_async(&mut self.0)
            .await
            .map_err(foreign)
    }

    async fn pipeline(&mut self, bodies: impl Iterator<Item = Vec<u8>> + Send) -> Result<()> {
        let sent = stream::iter(bodies).chunks(PIPELINE).map(|some| {
            let mut pipeline = redis::pipe();
            let mut connection = self.0.clone();
            some.iter()
                .for_each(|body| _ = pipeline.add_command(self.add(body)).ignore());
            async move { pipeline.exec_async(&mut connection).await.map_err(foreign) }
        });
        sent.buffered(PIPELINES).try_collect().await
    }

    async fn follow(self) -> Result<BoxStream<'static, Result<Stamp>>> {
        let pages = stream::try_unfold(self.fetch("0".to_owned()), async |fetching| {
            let (link, entries) = fetching.await.map_err(foreign)??;
            // The next page is on its way while this one is used.
            let next = link.fetch(entries.last().map(|(id, _)| id.clone()).unwrap_or_default());
            tokio::task::yield_now().await;
            let stamps = entries.into_iter().map(|(_, (_, body))| Stamp::of(&body));
            Result::Ok(Some((stream::iter(stamps), next)))
        });
        Ok(pages.try_flatten().boxed())
    }
}
