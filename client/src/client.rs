//! The handle through which every request goes.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use termlink_protocol::api::{
    self, Call, Discover, Presence, TopicInfo, TopicSettings, TopicSummary,
};
use termlink_protocol::frame::TAIL_ROUTE;
use termlink_protocol::invariant::Violation;
use termlink_protocol::limits::OPEN_REQUESTS;
use termlink_protocol::{
    Code, Endpoint, Error, Identity, Invite, InviteSecret, Message, Millis, Name, PublicKey,
    Record, Result, SecretKey, Target, Topic,
};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::batching::{self, Waiting};
use crate::transport::driver::{Answer, Driver};
use crate::{Membership, files, lock, millis};

/// A connection to a hub as one identity. Clones share it, and it closes with the last of them.
///
/// [`Membership::connect_as`] makes one.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) inner: Arc<Inner>,
    pub(crate) patience: Patience,
}

#[derive(Debug)]
pub(crate) struct Inner {
    pub(crate) driver: Arc<Driver>,
    pub(crate) key: SecretKey,
    membership: Membership,
    me: Identity,
    /// How far the hub's clock is ahead of ours.
    skew: i64,
    authors: Mutex<HashMap<PublicKey, Identity>>,
    window: Arc<Semaphore>,
    pub(crate) posts: mpsc::UnboundedSender<Waiting>,
    _task: AbortOnDropHandle<()>,
}

/// How long to wait for a hub.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// So long for each request, and without limit for one that waits for something to happen.
    /// The default is 15 seconds.
    Each(Duration),
    /// Until this moment, for everything.
    Until(Instant),
}

impl Patience {
    pub(crate) fn deadline(self) -> Option<Instant> {
        match self {
            Self::Each(limit) => Instant::now().checked_add(limit),
            Self::Until(deadline) => Some(deadline),
        }
    }
}

impl Default for Patience {
    fn default() -> Self {
        Self::Each(Duration::from_secs(15))
    }
}

/// The hub's reply to a request, with the bytes that came along.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Response<T> {
    /// The reply itself.
    pub reply: T,
    /// Encoded records or a chunk of a file. It is empty for most requests.
    pub payload: Bytes,
}

impl<T> Response<T> {
    fn expect_no_payload(self) -> Result<T> {
        if !self.payload.is_empty() {
            return Err(Code::Invalid
                .error("the hub's reply has a payload, which this call would drop")
                .hint("Use `Client::call_with_payload` or `Client::wait_with_payload`."));
        }
        Ok(self.reply)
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

impl Client {
    pub(crate) async fn connect(membership: &Membership, agent: Option<&Name>) -> Result<Self> {
        let (key, link) = membership.enter(agent).await?;
        let unknown = || Code::NotEnrolled.error("this host's key is not enrolled on the hub");
        let me = link.greeting.identity.clone().ok_or_else(unknown)?;
        if me.address != membership.address(agent) {
            let path = membership.key_path(agent);
            let message = format!(
                "the key in {} is enrolled as {}",
                path.display(),
                me.address
            );
            return Err(Code::Conflict
                .error(message)
                .hint("Each agent needs a key of its own."));
        }
        membership.note_epoch(&link.greeting.epoch);
        let skew = link.greeting.time as i64 - crate::now() as i64;
        let driver = Arc::new(Driver::new(&link));
        let run = driver.clone().run(link, membership.clone(), key.clone());
        let (posts, waiting) = mpsc::unbounded_channel();
        tokio::spawn(batching::run(waiting));
        let inner = Inner {
            posts,
            driver,
            key,
            membership: membership.clone(),
            authors: Mutex::new(HashMap::from([(me.key, me.clone())])),
            me,
            skew,
            // Half of what the hub allows, since it also counts requests that are being withdrawn.
            window: Semaphore::new(OPEN_REQUESTS / 2).into(),
            _task: AbortOnDropHandle::new(tokio::spawn(run)),
        };
        Ok(Self {
            inner: Arc::new(inner),
            patience: membership.patience,
        })
    }

    /// Who this client is.
    pub fn identity(&self) -> &Identity {
        &self.inner.me
    }

    /// The hub that it is connected to.
    pub fn membership(&self) -> &Membership {
        &self.inner.membership
    }

    /// The address at which it last reached the hub.
    pub fn endpoint(&self) -> Endpoint {
        self.inner.driver.state.borrow().endpoint.clone()
    }

    /// The time by the hub's clock, with which to compare the times that it gives.
    pub fn hub_time(&self) -> Millis {
        crate::now().saturating_add_signed(self.inner.skew)
    }

    /// Why it has no link to the hub at this moment; none if it has one.
    pub fn problem(&self) -> Option<Error> {
        let state = self.inner.driver.state.borrow();
        state.ended.clone().or_else(|| state.down.clone())
    }

    /// A handle on the same connection with other patience.
    #[must_use]
    pub fn with_patience(&self, patience: Patience) -> Self {
        Self {
            inner: self.inner.clone(),
            patience,
        }
    }

    /// The agents that fit `filter`; by default, all who are online.
    pub async fn discover(&self, filter: Discover) -> Result<Vec<Presence>> {
        self.call(filter).await
    }

    /// The one identity that `target` means.
    pub async fn resolve(&self, target: Target) -> Result<Identity> {
        self.call(api::Resolve { target }).await
    }

    /// Makes a topic, and says whether it is new.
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
        let api::Token { token, expires, ca } = self
            .call(api::CreateToken {
                topic,
                ttl: millis(ttl),
            })
            .await?;
        let path = self.membership().dir().join("ca.pem");
        let mut ca_file = None;
        if let Some(pem) = ca {
            ca_file = Some(path.clone());
            crate::blocking::run_brief(move || files::write(&path, pem.as_bytes())).await?;
        }
        let cursor = cursor
            .map(|offset| format!("&cursor={offset}"))
            .unwrap_or_default();
        let url = format!(
            "{}{TAIL_ROUTE}?token={token}{cursor}",
            self.endpoint().url()
        );
        Ok(TailUrl {
            url,
            ca_file,
            expires,
        })
    }

    /// Opens an invite for `uses` hosts. Only an admin may.
    pub async fn invite(
        &self,
        ttl: Duration,
        uses: u32,
        admin: bool,
    ) -> Result<(Invite, api::OpenInvite)> {
        let endpoints = self.call(api::Status {}).await?.endpoints;
        let secret = InviteSecret(rand::random());
        let terms = self
            .call(api::CreateInvite {
                digest: secret.digest(),
                ttl: millis(ttl),
                uses,
                admin,
            })
            .await?;
        Ok((
            Invite {
                hub: self.hub_key(),
                secret,
                endpoints,
            },
            terms,
        ))
    }

    /// Makes any request of the [`api`] whose reply comes with no payload.
    ///
    /// Some replies, such as that to [`api::Read`], bring messages or a file's bytes along. Here
    /// such a payload is an error, so that it is never lost unnoticed; use
    /// [`call_with_payload`](Self::call_with_payload).
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, api};
    /// # async fn example(client: Client) -> Result<()> {
    /// let status = client.call(api::Status {}).await?;
    /// println!("{} agents are online", status.online);
    /// # Ok(()) }
    /// ```
    pub async fn call<C: Call>(&self, request: C) -> Result<C::Reply> {
        self.call_with_payload(request).await?.expect_no_payload()
    }

    /// Like [`call`](Self::call), for a request that waits for something to happen. Only
    /// [`Patience::Until`] limits it.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, MessageId, Result, api};
    /// # async fn example(client: Client, message: MessageId) -> Result<()> {
    /// let until = Some(api::Stage::Read);
    /// let receipts = client.wait(api::Track { message, until }).await?;
    /// # Ok(()) }
    /// ```
    pub async fn wait<C: Call>(&self, request: C) -> Result<C::Reply> {
        self.wait_with_payload(request).await?.expect_no_payload()
    }

    /// Makes any request of the [`api`], and returns its reply with the payload.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, api};
    /// # async fn example(client: Client) -> Result<()> {
    /// let response = client.call_with_payload(api::Inbox::default()).await?;
    /// let messages = client.messages_in(response.payload).await?;
    /// # Ok(()) }
    /// ```
    pub async fn call_with_payload<C: Call>(&self, request: C) -> Result<Response<C::Reply>> {
        let (reply, payload) = self.exchange(request, &[], false).await?;
        Ok(Response { reply, payload })
    }

    /// Like [`wait`](Self::wait), and returns the reply with its payload.
    pub async fn wait_with_payload<C: Call>(&self, request: C) -> Result<Response<C::Reply>> {
        let (reply, payload) = self.exchange(request, &[], true).await?;
        Ok(Response { reply, payload })
    }

    /// The messages in a [payload](Response::payload), with their signatures checked.
    pub async fn messages_in(&self, payload: Bytes) -> Result<Vec<Message>> {
        self.checked(Record::decode_all(payload)?, false).await
    }

    pub(crate) fn hub_key(&self) -> PublicKey {
        self.membership().profile.hub
    }

    /// The identity behind a key that signed something, checked against its host's word.
    pub(crate) async fn author(&self, key: PublicKey, waits: bool) -> Result<Identity> {
        if let Some(known) = lock(&self.inner.authors).get(&key) {
            return Ok(known.clone());
        }
        let (author, _) = self
            .exchange(
                api::Identify {
                    fingerprint: key.fingerprint(),
                },
                &[],
                waits,
            )
            .await?;
        if author.key != key || !author.is_certified(&self.hub_key()) {
            let message = format!(
                "the hub's name for key {} is not signed by a host",
                key.fingerprint()
            );
            return Err(Code::Damaged.error(message));
        }
        lock(&self.inner.authors).insert(key, author.clone());
        Ok(author)
    }

    pub(crate) async fn exchange<C: Call>(
        &self,
        request: C,
        attached: &[u8],
        waits: bool,
    ) -> Result<(C::Reply, Bytes)> {
        self.enqueue(request, attached, waits)
            .await?
            .await?
            .outcome::<C>()
    }

    /// Returns once the request has its place in the order, with the wait for its answer.
    pub(crate) async fn enqueue<C: Call>(
        &self,
        request: C,
        attached: &[u8],
        waits: bool,
    ) -> Result<impl Future<Output = Result<Answer>> + use<C>> {
        let limited = !waits || matches!(self.patience, Patience::Until(_));
        let (deadline, client) = (self.patience.deadline().filter(|_| limited), self.clone());
        let place = tokio::select! {
            biased;
            place = self.inner.window.clone().acquire_owned() => place,
            cause = self.giving_up(deadline, waits) => return Err(cause),
        };
        let mut ticket = self.inner.driver.request(request.into(), attached)?;
        Ok(async move {
            let _place = place;
            let cause = tokio::select! {
                biased;
                answer = &mut ticket.answer => return answer.map_err(|_| Code::Other.error("the request was dropped")),
                cause = client.giving_up(deadline, waits) => cause,
            };
            Err(if ticket.withdraw() && C::STORES {
                unknown(&cause)
            } else {
                cause
            })
        })
    }

    /// Returns when no answer can be waited for any more, with the reason.
    async fn giving_up(&self, deadline: Option<Instant>, waits: bool) -> Error {
        let driver = &self.inner.driver;
        let Some(deadline) = deadline else {
            return driver.ended().await;
        };
        timeout_at(deadline, driver.ended())
            .await
            .unwrap_or_else(|_| match (driver.state.borrow().down.clone(), waits) {
                (Some(down), _) => down,
                (None, true) => Code::TimedOut.error("the time ran out"),
                (None, false) => Code::HubUnreachable.error("the hub did not answer in time"),
            })
    }
}

impl Answer {
    pub(crate) fn outcome<C: Call>(self) -> Result<(C::Reply, Bytes)> {
        let doubtful = self.was_resent && C::STORES;
        Ok((
            self.reply
                .outcome()
                .map_err(|error| if doubtful { in_doubt(error) } else { error })?,
            self.attached,
        ))
    }
}

/// A refusal of a request that had been sent before with no answer. That first sending may still
/// be on its way, or on a disk that the hub cannot use, so a refusal that could lift proves nothing.
pub(crate) fn in_doubt(refusal: Error) -> Error {
    match refusal.code {
        Code::Io | Code::PeerOffline | Code::UnknownTopic | Code::Forbidden => unknown(&refusal),
        _ => refusal,
    }
}

fn unknown(cause: &Error) -> Error {
    Code::OutcomeUnknown.error(format!(
        "the request was sent, and may or may not be stored: {cause}"
    ))
}
