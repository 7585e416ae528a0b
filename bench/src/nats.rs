//! NATS JetStream with file storage, through the `async-nats` crate.

use std::collections::VecDeque;

use async_nats::jetstream::consumer::push::OrderedConfig;
use async_nats::jetstream::{self, Context};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use termlink_client::Result;

use crate::foreign;
use crate::load::{Connection, Stamp, System};

/// How many messages a pipelined poster leaves unanswered.
const WINDOW: usize = 4096;

pub(crate) struct Nats(pub(crate) u16);

pub(crate) struct NatsConnection(Context, async_nats::Subject);

impl Nats {
    async fn connect(&self) -> Result<Context> {
        let client = async_nats::connect(format!("127.0.0.1:{}", self.0))
            .await
            .map_err(foreign)?;
        Ok(jetstream::ContextBuilder::new()
            .timeout(std::time::Duration::from_secs(60))
            .build(client))
    }
}

impl System for Nats {
    type Connection = NatsConnection;

    async fn open(&self, stream: &str, links: usize) -> Result<Vec<NatsConnection>> {
        self.connect()
            .await?
            .create_stream(stream)
            .await
            .map_err(foreign)?;
        let link = async |_| Ok(NatsConnection(self.connect().await?, stream.into()));
        stream::iter(0..links).then(link).try_collect().await
    }

    async fn remove(&self, stream: &str) -> Result<()> {
        self.connect()
            .await?
            .delete_stream(stream)
            .await
            .map(drop)
            .map_err(foreign)
    }
}

impl Connection for NatsConnection {
    async fn post(&mut self, body: Vec<u8>) -> Result<()> {
        let sent = self
            .0
            .publish(self.1.clone(), body.into())
            .await
            .map_err(foreign)?;
        sent.await.map(drop).map_err(foreign)
    }

    async fn pipeline(&mut self, bodies: impl Iterator<Item = Vec<u8>> + Send) -> Result<()> {
        let mut unanswered = VecDeque::with_capacity(WINDOW);
        for body in bodies {
            unanswered.push_back(
                self.0
                    .publish(self.1.clone(), body.into())
                    .await
                    .map_err(foreign)?,
            );
            if unanswered.len() == WINDOW
                && let Some(oldest) = unanswered.pop_front()
            {
                oldest.await.map_err(foreign)?;
            }
        }
        for post in unanswered {
            post.await.map_err(foreign)?;
        }
        Ok(())
    }

    /// An ordered push consumer, which needs no acknowledgements.
    async fn follow(self) -> Result<BoxStream<'static, Result<Stamp>>> {
        let config = OrderedConfig {
            deliver_subject: self.0.client().new_inbox(),
            ..OrderedConfig::default()
        };
        let consumer = self
            .0
            .create_consumer_on_stream(config, self.1.as_str())
            .await
            .map_err(foreign)?;
        let messages = consumer.messages().await.map_err(foreign)?;
        Ok(messages
            .map(|message| Stamp::of(&message.map_err(foreign)?.payload))
            .boxed())
    }
}
