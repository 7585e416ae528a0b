//! Making, listing, checking and deleting topics. `audit` exports and redacts.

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
    /// Makes, lists, checks and deletes topics.
    pub fn topics(&self) -> Topics<'_> {
        Topics { client: self }
    }
}

/// The handle from [`Client::topics`].
#[derive(Clone, Copy, Debug)]
pub struct Topics<'a> {
    client: &'a Client,
}

impl Topics<'_> {
    /// Makes a topic, and says whether it is new. If a private topic had the name, it is private.
    ///
    /// If the future is dropped, the topic may or may not be made. Repeating the call is safe, also
    /// after [`Code::OutcomeUnknown`](crate::Code::OutcomeUnknown).
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, api::TopicSettings};
    /// # async fn example(client: Client) -> Result<()> {
    /// let settings = TopicSettings { private: true, ..TopicSettings::default() };
    /// let is_new = client.topics().create("releases".parse()?, settings).await?;
    /// # Ok(()) }
    /// ```
    pub async fn create(self, topic: Topic, settings: TopicSettings) -> Result<bool> {
        self.check_description(&settings.description).await?;
        self.client.call(api::CreateTopic { topic, settings }).await
    }

    /// Changes a topic's description or its retention, and returns the topic. Repeating it is safe.
    pub async fn set(self, request: api::SetTopic) -> Result<TopicSummary> {
        if let Some(description) = &request.description {
            self.check_description(description).await?;
        }
        self.client.call(request).await
    }

    async fn check_description(self, text: &str) -> Result<()> {
        let hub = self.client.membership();
        hub.refuse_secret("the description", text).await
    }

    /// The topics that this identity can see and whose names start with `prefix`, by name.
    pub async fn list(self, prefix: &str) -> Result<Vec<TopicSummary>> {
        let page = |after| PageTopics {
            prefix: prefix.to_owned(),
            after,
        };
        let mut topics = self.client.all_pages(page).await?;
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(topics)
    }

    /// Deletes a topic with its messages and their files. Repeating it is safe.
    pub async fn delete(self, topic: Topic) -> Result<()> {
        let deletion = BatchId::new(now(), rand::random());
        self.client
            .call(DeleteTopicOnce::new(topic, deletion))
            .await
    }

    /// A topic's size, senders and receipts.
    pub async fn describe(self, topic: Topic) -> Result<TopicInfo> {
        self.client.call(api::Describe { topic }).await
    }

    /// Has the hub check a topic's stored records, and returns the invariants that fail.
    pub async fn verify(self, topic: Topic) -> Result<Vec<Violation>> {
        self.client.wait(api::Verify { topic }).await
    }

    /// An address at which any program can tail `topic`, from `cursor` or else from then on.
    pub async fn tail_url(
        self,
        topic: Topic,
        cursor: Option<u64>,
        ttl: Duration,
    ) -> Result<TailUrl> {
        let ttl = millis(ttl);
        let api::Token { token, expires, ca } =
            self.client.call(api::CreateToken { topic, ttl }).await?;

        let endpoint = self.client.endpoint();
        let mut ca_file = None;
        if let Some(pem) = ca
            && !endpoint.is_reverse_proxy()
        {
            let path = self.client.membership().dir().join("ca.pem");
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
