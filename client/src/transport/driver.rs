//! The task that owns a client's connection. It sends requests in order, hands out replies, and
//! after a break reconnects and sends again all that is unanswered.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use termlink_protocol::api::{Cancel, Op};
use termlink_protocol::frame::{CONNECTION_ID, Frame, Reply, Request};
use termlink_protocol::limits::{self, HEARTBEAT, MISSED_HEARTBEATS, REQUEST_BYTES};
use termlink_protocol::{Code, Endpoint, Error, Result, SecretKey};
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::{Instant, interval_at, sleep};
use tokio_tungstenite::tungstenite::Message;

use crate::home::membership::RESTORED;
use crate::transport::connection::{self, Link, broken};
use crate::{Membership, lock};

const FIRST_RETRY: Duration = Duration::from_millis(50);
/// Well under the grace that a contact gives a returning peer.
const LONGEST_RETRY: Duration = Duration::from_secs(3);

/// What the handles and the task share.
#[derive(Debug)]
pub(crate) struct Driver {
    requests: Mutex<Requests>,
    queued: Notify,
    pub(crate) state: watch::Sender<State>,
}

#[derive(Clone, Debug)]
pub(crate) struct State {
    /// The address of the latest link.
    pub(crate) endpoint: Endpoint,
    /// How many links came before it.
    pub(crate) generation: u64,
    /// Why there is no link now.
    pub(crate) down: Option<Error>,
    /// Why there will be none again.
    pub(crate) ended: Option<Error>,
}

#[derive(Debug, Default)]
struct Requests {
    last_id: u64,
    open: BTreeMap<u64, Open>,
}

#[derive(Debug)]
struct Open {
    frame: Frame,
    sends: u32,
    /// None for a request that is sent once and not waited for.
    reply: Option<oneshot::Sender<Answer>>,
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) reply: Reply,
    pub(crate) attached: Bytes,
    /// Whether an earlier sending went unanswered.
    pub(crate) was_resent: bool,
}

impl Driver {
    pub(crate) fn new(link: &Link) -> Self {
        let state = State {
            endpoint: link.endpoint.clone(),
            generation: 0,
            down: None,
            ended: None,
        };
        Self {
            requests: Mutex::default(),
            queued: Notify::new(),
            state: watch::Sender::new(state),
        }
    }

    /// Queues a request behind all earlier ones.
    pub(crate) fn request(self: &Arc<Self>, op: Op, attached: &[u8]) -> Result<Ticket> {
        let (reply, answer) = oneshot::channel();
        Ok(Ticket {
            driver: self.clone(),
            id: self.queue(op, attached, Some(reply))?,
            answer,
        })
    }

    /// Queues a request whose reply does not matter.
    pub(crate) fn tell(&self, op: impl Into<Op>) {
        let _ = self.queue(op.into(), &[], None);
    }

    /// Returns once the hub has turned this client away for good.
    pub(crate) async fn ended(&self) -> Error {
        let mut state = self.state.subscribe();
        loop {
            if let Some(reason) = state.borrow_and_update().ended.clone() {
                return reason;
            }
            let _ = state.changed().await;
        }
    }

    pub(crate) async fn run(
        self: Arc<Self>,
        mut link: Link,
        membership: Membership,
        key: SecretKey,
    ) {
        let mut delay = FIRST_RETRY;
        let reason = loop {
            let (epoch, opened) = (link.greeting.epoch.clone(), Instant::now());
            let Err(lost) = self.serve(link).await;
            if opened.elapsed() > LONGEST_RETRY {
                delay = FIRST_RETRY;
            }
            link = match self.reconnect(lost, &mut delay, &membership, &key).await {
                Ok(link) => link,
                Err(reason) => break reason,
            };
            tracing::info!("connected to the hub again");
            if link.greeting.epoch != epoch {
                tracing::warn!("{RESTORED}");
            }
            self.state.send_modify(|state| {
                (state.endpoint, state.down) = (link.endpoint.clone(), None);
                state.generation += 1;
            });
        };
        self.state.send_modify(|state| state.ended = Some(reason));
    }

    async fn reconnect(
        &self,
        mut problem: Error,
        delay: &mut Duration,
        membership: &Membership,
        key: &SecretKey,
    ) -> Result<Link> {
        let mut told = None;
        while matches!(
            problem.code,
            Code::HubUnreachable | Code::NetworkDenied | Code::WrongHub | Code::Io
        ) {
            if told.replace(problem.code) != Some(problem.code) {
                tracing::warn!("{problem}; reconnecting");
            }
            self.state.send_modify(|state| state.down = Some(problem));
            // Jitter keeps a restarted hub from meeting all its clients at once.
            sleep(delay.mul_f64(rand::random_range(0.5..1.0))).await;
            *delay = LONGEST_RETRY.min(*delay * 2);
            // The addresses on disk may have changed.
            let current = Membership::load(membership.dir.clone(), membership.patience)
                .ok()
                .flatten();
            problem = match current.as_ref().unwrap_or(membership).dial(key, None).await {
                Ok(link) if link.greeting.identity.is_some() => return Ok(link),
                Ok(_) => Code::NotEnrolled.error("the hub no longer knows this key"),
                Err(error) => error,
            };
        }
        Err(problem)
    }

    async fn serve(&self, link: Link) -> Result<Infallible> {
        let (mut sink, mut stream) = link.socket.split();
        let write = async {
            let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
            let mut sent = 0;
            loop {
                while let Some(frame) = self.next_to_send(&mut sent) {
                    sink.feed(connection::message(frame))
                        .await
                        .map_err(connection::cut_off)?;
                }
                sink.flush().await.map_err(connection::cut_off)?;
                tokio::select! {
                    () = self.queued.notified() => {}
                    _ = heartbeat.tick() => sink.send(Message::Ping(Bytes::new())).await.map_err(broken)?,
                }
            }
        };
        let read = async {
            loop {
                let (reply, attached) = connection::receive(&mut stream).await?.open::<Reply>()?;
                if reply.id == CONNECTION_ID {
                    reply.outcome::<serde::de::IgnoredAny>()?;
                } else if let Some(Open {
                    reply: Some(to),
                    sends,
                    ..
                }) = self.take(reply.id)
                {
                    let _ = to.send(Answer {
                        reply,
                        attached,
                        was_resent: sends > 1,
                    });
                }
            }
        };
        let silence = async {
            let mut missed = 0;
            while missed < MISSED_HEARTBEATS {
                sleep(HEARTBEAT).await;
                missed = if link.heard.swap(false, Ordering::Relaxed) {
                    0
                } else {
                    missed + 1
                };
            }
            Err(broken("the hub has gone silent"))
        };
        tokio::select! { biased; lost = read => lost, lost = write => lost, lost = silence => lost }
    }

    fn queue(
        &self,
        op: Op,
        attached: &[u8],
        reply: Option<oneshot::Sender<Answer>>,
    ) -> Result<u64> {
        let mut requests = lock(&self.requests);
        let id = requests.last_id + 1;
        let frame = Frame::new(&Request { id, op }, attached)?;
        limits::check("bytes in the request", frame.size(), REQUEST_BYTES)?;
        requests.last_id = id;
        requests.open.insert(
            id,
            Open {
                frame,
                sends: 0,
                reply,
            },
        );
        self.queued.notify_one();
        Ok(id)
    }

    fn next_to_send(&self, sent: &mut u64) -> Option<Frame> {
        let mut requests = lock(&self.requests);
        let (&id, open) = requests.open.range_mut(*sent + 1..).next()?;
        (*sent, open.sends) = (id, open.sends + 1);
        match open.reply {
            Some(_) => Some(open.frame.clone()),
            None => requests.open.remove(&id).map(|open| open.frame),
        }
    }

    fn take(&self, id: u64) -> Option<Open> {
        lock(&self.requests).open.remove(&id)
    }
}

/// A queued request. Dropping it withdraws the request, as far as that is still possible.
pub(crate) struct Ticket {
    driver: Arc<Driver>,
    id: u64,
    pub(crate) answer: oneshot::Receiver<Answer>,
}

impl Ticket {
    /// Stops the request from being sent, and says whether the hub may already have it.
    pub(crate) fn withdraw(&self) -> bool {
        let Some(open) = self.driver.take(self.id) else {
            return true;
        };
        if open.sends > 0 {
            self.driver.tell(Cancel { request: self.id });
        }
        open.sends > 0
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.withdraw();
    }
}
