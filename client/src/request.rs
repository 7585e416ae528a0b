//! Making a request and waiting for its answer, until the caller's timeout runs out.
//!
//! Only encoding and decoding are generic. The rest would be compiled once for each request.

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use termlink_protocol::api::{Call, Op, Paged};
use termlink_protocol::{Code, Detail, Error, Result};
use tokio::time::{Instant, timeout_at};

use crate::transport::backoff::Backoff;
use crate::transport::epoch::AsOf;
use crate::transport::failure::{outcome_unknown, refusal_after_resend};
use crate::transport::queue::Answer;
use crate::{Client, Timeout};

impl Client {
    /// Makes any request of the [`api`](crate::api), and returns its reply.
    ///
    /// The messages or bytes that come along with some replies are left out. For those, use
    /// [`subscribe`](Self::subscribe) or a handle such as [`mail`](Self::mail).
    ///
    /// It fails with the hub's refusal, or as [any request can](crate#errors). If the future is
    /// dropped, the request is withdrawn, but the hub may have acted on it.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, api};
    /// # async fn example(client: Client) -> Result<()> {
    /// let status = client.call(api::Status {}).await?;
    /// println!("{} agents are online", status.online);
    /// # Ok(()) }
    /// ```
    pub async fn call<C: Call>(&self, request: C) -> Result<C::Reply> {
        self.ask(request.into(), &[], Wait::ForAnswer)
            .await?
            .reply
            .outcome()
    }

    /// Like [`call`](Self::call), for a request that waits for something to happen. Only
    /// [`Timeout::Until`] limits it, so it outlasts a broken link and a failing database.
    pub async fn wait<C: Call>(&self, request: C) -> Result<C::Reply> {
        self.ask(request.into(), &[], Wait::ForEvent)
            .await?
            .reply
            .outcome()
    }

    /// Sends a request with a payload, and returns the reply with its payload.
    pub(crate) async fn exchange<C: Call>(
        &self,
        request: C,
        payload: &[u8],
        wait: Wait,
    ) -> Result<Response<C::Reply>> {
        let answer = self.ask(request.into(), payload, wait).await?;
        Ok(Response {
            reply: answer.reply.outcome()?,
            payload: answer.payload,
            as_of: answer.as_of,
        })
    }

    /// Joins all pages of a list. `request` is given the `after` of each page.
    pub(crate) async fn all_pages<T, C>(
        &self,
        request: impl Fn(Option<String>) -> C,
    ) -> Result<Vec<T>>
    where
        C: Call<Reply = Paged<T>>,
    {
        let mut items = Vec::new();
        let mut after = None;

        loop {
            let page = self.call(request(after)).await?;
            items.extend(page.items);
            if page.next.is_none() {
                return Ok(items);
            }
            after = page.next;
        }
    }

    /// Returns the hub's answer unless that is a refusal. While the hub's queries fail, the request
    /// is made again until the timeout runs out. Every request is safe to repeat.
    fn ask<'a>(&'a self, op: Op, payload: &'a [u8], wait: Wait) -> BoxFuture<'a, Result<Answer>> {
        let deadline = self.deadline(wait);
        let mut backoff = Backoff::default();
        let mut has_warned = false;

        async move {
            loop {
                let answer = self.enqueue(&op, payload, wait).await?.await?;
                let failure = match answer.reply.refusal() {
                    None => return Ok(answer),
                    Some(refusal) if answer.was_resent && op.stores() => {
                        refusal_after_resend(refusal)
                    }
                    Some(refusal) => refusal,
                };
                if failure.cause() != Some(&Detail::QueryFailed) {
                    return Err(failure);
                }

                if !has_warned {
                    tracing::warn!("{failure}; trying again");
                    has_warned = true;
                }
                if !backoff.wait(deadline).await {
                    return Err(failure);
                }
            }
        }
        .boxed()
    }

    /// Returns once the request has its place in the order. The result waits for its answer.
    pub(crate) async fn enqueue(
        &self,
        op: &Op,
        payload: &[u8],
        wait: Wait,
    ) -> Result<impl Future<Output = Result<Answer>> + use<>> {
        let deadline = self.deadline(wait);
        let as_of = self.origin_of_request();

        let permit = tokio::select! {
            biased;
            permit = self.inner.open_requests.clone().acquire_owned() => permit,
            cause = self.time_out(deadline, wait) => return Err(cause),
        };
        let mut ticket = self.inner.driver.queue.request(op, payload, Some(as_of))?;

        let stores = op.stores();
        let client = self.clone();
        Ok(async move {
            let _permit = permit;
            let cause = tokio::select! {
                biased;
                answer = &mut ticket.answer => {
                    return answer.map_err(|_| Code::Other.error("the request was dropped"));
                }
                cause = client.time_out(deadline, wait) => cause,
            };

            let hub_may_have_it = ticket.withdraw();
            if hub_may_have_it && stores {
                return Err(outcome_unknown(&cause));
            }
            Err(cause)
        })
    }

    fn deadline(&self, wait: Wait) -> Option<Instant> {
        match self.timeout {
            Timeout::PerRequest(_) if wait == Wait::ForEvent => None,
            timeout => timeout.deadline(),
        }
    }

    /// Returns, with the reason, when an answer can be waited for no longer.
    async fn time_out(&self, deadline: Option<Instant>, wait: Wait) -> Error {
        let driver = &self.inner.driver;
        let Some(deadline) = deadline else {
            return driver.ended().await;
        };
        if let Ok(reason) = timeout_at(deadline, driver.ended()).await {
            return reason;
        }

        if let Some(outage) = driver.state.borrow().down.clone() {
            return outage;
        }
        if wait == Wait::ForEvent {
            Code::TimedOut.error("the time ran out")
        } else {
            Code::HubUnreachable.error("the hub did not answer in time")
        }
    }
}

/// What the caller of a request waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    /// An answer that the hub gives at once.
    ForAnswer,
    /// Something to happen. [`Timeout::PerRequest`] does not limit that, so it outlasts an outage.
    ForEvent,
}

impl Wait {
    /// For a request whose own field says whether the hub is to wait.
    pub(crate) fn for_event_if(hub_waits: bool) -> Self {
        if hub_waits {
            Self::ForEvent
        } else {
            Self::ForAnswer
        }
    }
}

/// The hub's reply to a request.
pub(crate) struct Response<T> {
    pub(crate) reply: T,
    /// Encoded records or a chunk of a file. It is empty for most requests.
    pub(crate) payload: Bytes,
    /// The point in the hub's history for which the reply holds.
    pub(crate) as_of: AsOf,
}
