//! Making a request and waiting for its answer, for as long as the caller's patience lasts.

use std::time::Duration;

use bytes::Bytes;
use termlink_protocol::api::{Call, Op};
use termlink_protocol::{Code, Detail, Error, Message, Record, Result};
use tokio::time::{Instant, timeout_at};

use crate::Client;
use crate::send::outbox::is_rate_limit;
use crate::transport::backoff::Backoff;
use crate::transport::epoch::AsOf;
use crate::transport::queue::Answer;

impl Client {
    /// Makes any request of the [`api`](crate::api) whose reply comes with no payload.
    ///
    /// Some replies, such as that to [`Read`](crate::api::Read), bring messages or a file's bytes along. This
    /// method leaves such a payload out, and logs a warning. To get it, use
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
        Ok(self.call_with_payload(request).await?.into_reply())
    }

    /// Like [`call`](Self::call), for a request that waits for something to happen. Only
    /// [`Patience::Until`] limits it, so it outlasts a broken link and a failing database.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, MessageId, Result, api};
    /// # async fn example(client: Client, message: MessageId) -> Result<()> {
    /// let until = Some(api::Stage::Read);
    /// let receipts = client.wait(api::Track { message, until }).await?;
    /// # Ok(()) }
    /// ```
    pub async fn wait<C: Call>(&self, request: C) -> Result<C::Reply> {
        Ok(self.wait_with_payload(request).await?.into_reply())
    }

    /// Makes any request of the [`api`](crate::api), and returns its reply with the payload.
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

    /// Sends a request with a payload, and returns the reply with its payload.
    /// `waits` says that the hub answers only once something has happened.
    pub(crate) async fn exchange<C: Call>(
        &self,
        request: C,
        payload: &[u8],
        waits: bool,
    ) -> Result<(C::Reply, Bytes)> {
        let answer = self.ask(request, payload, waits).await?;
        Ok((answer.reply, answer.payload))
    }

    /// Like [`exchange`](Self::exchange), for a reply that holds a cursor.
    pub(crate) async fn dated_exchange<C: Call>(
        &self,
        request: C,
        waits: bool,
    ) -> Result<Dated<C::Reply>> {
        self.ask(request, &[], waits).await
    }

    /// Makes a request, and makes it again for as long as the caller's patience lasts while the
    /// hub's queries fail. Every request is safe to repeat.
    async fn ask<C: Call>(
        &self,
        request: C,
        payload: &[u8],
        waits: bool,
    ) -> Result<Dated<C::Reply>> {
        let op = request.into();
        let deadline = self.deadline(waits);
        let mut backoff = Backoff::default();
        let mut has_warned = false;

        loop {
            let answer = self.enqueue_op::<C>(&op, payload, waits).await?.await?;
            let as_of = answer.as_of.clone();
            let failure = match answer.outcome::<C>() {
                Ok((reply, payload)) => {
                    return Ok(Dated {
                        reply,
                        payload,
                        as_of,
                    });
                }
                Err(error) if error.cause() == Some(&Detail::QueryFailed) => error,
                Err(error) => return Err(error),
            };

            if !has_warned {
                tracing::warn!("{failure}; trying again");
                has_warned = true;
            }
            if !backoff.wait(deadline).await {
                return Err(failure);
            }
        }
    }

    /// Returns once the request has its place in the order. The result waits for its answer.
    pub(crate) async fn enqueue<C: Call>(
        &self,
        request: C,
        payload: &[u8],
        waits: bool,
    ) -> Result<impl Future<Output = Result<Answer>> + use<C>> {
        self.enqueue_op::<C>(&request.into(), payload, waits).await
    }

    async fn enqueue_op<C: Call>(
        &self,
        op: &Op,
        payload: &[u8],
        waits: bool,
    ) -> Result<impl Future<Output = Result<Answer>> + use<C>> {
        let deadline = self.deadline(waits);
        let as_of = self.origin_of_request();

        let permit = tokio::select! {
            biased;
            permit = self.inner.open_requests.clone().acquire_owned() => permit,
            cause = self.give_up(deadline, waits) => return Err(cause),
        };
        let mut ticket = self.inner.driver.queue.request(op, payload, Some(as_of))?;

        let client = self.clone();
        Ok(async move {
            let _permit = permit;
            let cause = tokio::select! {
                biased;
                answer = &mut ticket.answer => {
                    return answer.map_err(|_| Code::Other.error("the request was dropped"));
                }
                cause = client.give_up(deadline, waits) => cause,
            };

            let hub_may_have_it = ticket.withdraw();
            if hub_may_have_it && C::STORES {
                return Err(outcome_unknown(&cause));
            }
            Err(cause)
        })
    }

    fn deadline(&self, waits: bool) -> Option<Instant> {
        match self.patience {
            Patience::Each(_) if waits => None,
            patience => patience.deadline(),
        }
    }

    /// Returns, with the reason, when an answer can be waited for no longer.
    async fn give_up(&self, deadline: Option<Instant>, waits: bool) -> Error {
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
        if waits {
            Code::TimedOut.error("the time ran out")
        } else {
            Code::HubUnreachable.error("the hub did not answer in time")
        }
    }
}

/// How long to wait for a hub.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// Wait this long for each request, and without limit for one that waits for something to
    /// happen. The default is 15 seconds.
    Each(Duration),
    /// Wait until this moment, for everything.
    Until(Instant),
}

impl Patience {
    /// When a request that starts now must end; none if that is too far off to tell.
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
    /// A caller may want the reply alone, such as a page's next offset, so a payload is no error.
    fn into_reply(self) -> T {
        if !self.payload.is_empty() {
            tracing::warn!(
                "the payload of the hub's reply was dropped; `Client::call_with_payload` returns it"
            );
        }
        self.reply
    }
}

/// A reply, and the point in the hub's history for which it holds.
pub(crate) struct Dated<T> {
    pub(crate) reply: T,
    pub(crate) payload: Bytes,
    pub(crate) as_of: AsOf,
}

impl Answer {
    /// The reply to a request of type `C`, and its payload.
    pub(crate) fn outcome<C: Call>(self) -> Result<(C::Reply, Bytes)> {
        match self.reply.outcome() {
            Ok(reply) => Ok((reply, self.payload)),
            Err(refusal) if self.was_resent && C::STORES => Err(refusal_after_resend(refusal)),
            Err(refusal) => Err(refusal),
        }
    }
}

/// What a refusal means if the request had been sent before with no answer.
///
/// That first sending may still be on its way, or on a disk that the hub cannot use just now. So a
/// refusal whose cause can come and go does not prove that nothing was stored.
pub(crate) fn refusal_after_resend(refusal: Error) -> Error {
    let comes_and_goes = is_rate_limit(&refusal)
        || matches!(
            refusal.code,
            Code::Io
                | Code::PeerOffline
                | Code::UnknownTopic
                | Code::Forbidden
                | Code::HubUnreachable
                | Code::NetworkDenied
                | Code::WrongHub
        );
    if comes_and_goes {
        return outcome_unknown(&refusal);
    }
    refusal
}

fn outcome_unknown(cause: &Error) -> Error {
    Code::OutcomeUnknown.error(format!(
        "the request was sent, and may or may not be stored: {cause}"
    ))
}

#[cfg(test)]
mod tests {
    use termlink_protocol::Limit;

    use super::*;

    #[test]
    fn after_a_resend_only_a_lasting_refusal_means_that_nothing_was_stored() {
        let too_fast = Limit::Rate.error(1, "too fast");
        for passing in [too_fast, Code::HubUnreachable.error("no hub")] {
            assert_eq!(refusal_after_resend(passing).code, Code::OutcomeUnknown);
        }

        let too_large = Limit::Body.error(1, "too large");
        assert_eq!(refusal_after_resend(too_large).code, Code::OverLimit);
    }
}
