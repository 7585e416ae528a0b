//! A termlink hub under load, through the client crate as any program would use it.

use std::collections::VecDeque;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use termlink_client::api::TopicSettings;
use termlink_client::{Client, Draft, Membership, Result, Subscribe, Topic};

use super::{Connection, Stamp, System};

/// How many posts a pipelined poster leaves unanswered.
const WINDOW: usize = 4096;

pub(crate) struct Hub(pub(crate) Membership);

impl System for Hub {
    type Connection = (Client, Topic);

    async fn open(&self, stream: &str, links: usize) -> Result<Vec<Self::Connection>> {
        let topic: Topic = stream.parse()?;
        let settings = TopicSettings {
            description: "made by `termlink bench`".to_owned(),
            private: true,
            ..TopicSettings::default()
        };
        self.0
            .connect()
            .await?
            .topics()
            .create(topic.clone(), settings)
            .await?;

        let link = async |_| Ok((self.0.connect().await?, topic.clone()));
        stream::iter(0..links)
            .map(link)
            .buffered(8)
            .try_collect()
            .await
    }

    async fn remove(&self, stream: &str) -> Result<()> {
        let client = self.0.connect().await?;
        client.topics().delete(stream.parse()?).await
    }
}

impl Connection for (Client, Topic) {
    async fn post(&mut self, body: Vec<u8>) -> Result<()> {
        self.0
            .post(self.1.clone(), Draft::note(body))
            .await
            .map(drop)
    }

    async fn pipeline(&mut self, bodies: impl Iterator<Item = Vec<u8>> + Send) -> Result<()> {
        let (client, topic) = &*self;
        let mut unanswered = VecDeque::with_capacity(WINDOW);
        for body in bodies {
            unanswered.push_back(client.post(topic.clone(), Draft::note(body)));
            if unanswered.len() == WINDOW
                && let Some(oldest) = unanswered.pop_front()
            {
                oldest.await?;
            }
        }
        for post in unanswered {
            post.await?;
        }
        Ok(())
    }

    async fn follow(self) -> Result<BoxStream<'static, Result<Stamp>>> {
        let messages = self.0.subscribe(Subscribe::to(self.1).follow()).await?;
        Ok(messages
            .map(|message| Stamp::of(message?.payload.bytes()))
            .boxed())
    }
}
