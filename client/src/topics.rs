//! Making, listing and checking topics.

use std::path::PathBuf;
use std::time::Duration;

use termlink_protocol::api::{self, TopicInfo, TopicSettings, TopicSummary};
use termlink_protocol::frame::TAIL_ROUTE;
use termlink_protocol::invariant::Violation;
use termlink_protocol::{Millis, Result, Topic};

use crate::{Client, blocking, files, millis};

impl Client {
    /// Makes a topic, and says whether it is new.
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
        self.call(api::ListTopics {}).await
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

        let mut ca_file = None;
        if let Some(pem) = ca {
            let path = self.membership().dir().join("ca.pem");
            ca_file = Some(path.clone());
            blocking::run_brief(move || files::write(&path, pem.as_bytes())).await?;
        }

        let mut url = format!("{}{TAIL_ROUTE}?token={token}", self.endpoint().url());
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
    /// The `wss://` address, with its token.
    pub url: String,
    /// The certificate authority to trust; none if the hub uses its operator's certificate.
    pub ca_file: Option<PathBuf>,
    /// When the token stops working.
    pub expires: Millis,
}
