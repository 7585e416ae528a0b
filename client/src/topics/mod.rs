//! Making, listing, checking and deleting topics.

pub(crate) mod audit;

use std::path::PathBuf;
use std::time::Duration;

use termlink_protocol::api::{
    self, DeleteTopicOnce, PageTopics, TopicInfo, TopicSettings, TopicSummary,
};
use termlink_protocol::frame::TAIL_ROUTE;
use termlink_protocol::invariant::Violation;
use termlink_protocol::{BatchId, Millis, Result, Topic};

use crate::{Client, blocking, files, millis, now};

impl Client {
    /// Makes a topic, and says whether it is new. If a private topic had the name, it is private.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, api::TopicSettings};
    /// # async fn example(client: Client) -> Result<()> {
    /// let settings = TopicSettings { private: true, ..TopicSettings::default() };
    /// let is_new = client.create_topic("releases".parse()?, settings).await?;
    /// # Ok(()) }
    /// ```
    pub async fn create_topic(&self, topic: Topic, settings: TopicSettings) -> Result<bool> {
        self.call(api::CreateTopic { topic, settings }).await
    }

    /// The topics that this identity can see.
    pub async fn topics(&self) -> Result<Vec<TopicSummary>> {
        self.topics_with_prefix("").await
    }

    /// The topics that this identity can see and whose names start with `prefix`, by name.
    pub async fn topics_with_prefix(&self, prefix: &str) -> Result<Vec<TopicSummary>> {
        let page = |after| {
            let mut request = PageTopics::default();
            request.prefix = prefix.to_owned();
            request.after = after;
            request
        };
        let mut topics = self.all_pages(page).await?;
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(topics)
    }

    /// Deletes a topic with its messages and their files. Repeating it is safe.
    pub async fn delete_topic(&self, topic: Topic) -> Result<()> {
        let deletion = BatchId::new(now(), rand::random());
        self.call(DeleteTopicOnce::new(topic, deletion)).await
    }

    /// A topic's size, senders and receipts.
    pub async fn describe(&self, topic: Topic) -> Result<TopicInfo> {
        self.call(api::Describe { topic }).await
    }

    /// Has the hub check a topic's stored records, and returns the invariants that fail.
    pub async fn verify(&self, topic: Topic) -> Result<Vec<Violation>> {
        self.wait(api::Verify { topic }).await
    }

    /// An address at which any program can tail `topic`, from `cursor` or else from then on.
    pub async fn tail_url(
        &self,
        topic: Topic,
        cursor: Option<u64>,
        ttl: Duration,
    ) -> Result<TailUrl> {
        let ttl = millis(ttl);
        let api::Token { token, expires, ca } = self.call(api::CreateToken { topic, ttl }).await?;

        let endpoint = self.endpoint();
        let mut ca_file = None;
        if let Some(pem) = ca
            && !endpoint.is_reverse_proxy()
        {
            let path = self.membership().dir().join("ca.pem");
            ca_file = Some(path.clone());
            blocking::run_brief(move || files::write(&path, pem.as_bytes())).await?;
        }

        let mut url = format!("{}?token={token}", endpoint.websocket_url(TAIL_ROUTE));
        if let Some(offset) = cursor {
            url += &format!("&cursor={offset}");
        }

        Ok(TailUrl {
            url,
            ca_file,
            expires,
        })
    }
}

/// Where any WebSocket client can tail a topic.
#[derive(Clone, Debug, serde::Serialize)]
pub struct TailUrl {
    /// The WebSocket's address, with its token.
    pub url: String,
    /// The certificate authority to trust; none if the hub uses its operator's certificate, or is
    /// reached through a reverse proxy.
    pub ca_file: Option<PathBuf>,
    /// When the token stops working.
    pub expires: Millis,
}
