//! The requests that a hub has yet to answer, in the order in which they were made.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use serde::Serialize;
use termlink_protocol::Result;
use termlink_protocol::api::{Call, Cancel, Op};
use termlink_protocol::frame::{Frame, Reply};
use termlink_protocol::limits::{Limit, REQUEST_BYTES};
use tokio::sync::{Notify, oneshot};

use super::epoch::AsOf;
use crate::lock;

#[derive(Debug, Default)]
pub(crate) struct Queue {
    requests: Mutex<Requests>,
    /// Signals that there is a request to send.
    pub(super) grown: Notify,
}

impl Queue {
    /// Queues a request behind all earlier ones. With no `as_of`, it holds in any epoch.
    pub(crate) fn request(
        self: &Arc<Self>,
        op: impl Borrow<Op>,
        payload: &[u8],
        as_of: Option<AsOf>,
    ) -> Result<Ticket> {
        let (reply, answer) = oneshot::channel();
        let id = self.push(op.borrow(), payload, as_of, Some(reply))?;
        Ok(Ticket {
            queue: self.clone(),
            id,
            answer,
        })
    }

    /// Has requests refused here that would make the hub end the connection.
    pub(super) fn set_frame_limit(&self, bytes: usize) {
        lock(&self.requests).frame_limit = Some(bytes);
    }

    /// Queues a request whose reply does not matter.
    pub(crate) fn send_and_forget(&self, request: impl Call) {
        let _ = self.push(&request.into(), &[], None, None);
    }

    /// The first request after `last_sent`, which now counts as sent.
    pub(super) fn next_to_send(&self, last_sent: u64) -> Option<Sending> {
        let mut requests = lock(&self.requests);
        let (&id, request) = requests.open.range_mut(last_sent + 1..).next()?;
        request.sends += 1;
        let sending = Sending {
            id,
            frame: request.frame.clone(),
            as_of: request.as_of.clone(),
        };

        // A request that waits for a reply is kept, in case it must be sent again.
        if request.reply.is_none() {
            requests.open.remove(&id);
        }
        Some(sending)
    }

    /// Hands a reply to the caller that waits for it, if there still is one.
    pub(super) fn answer(&self, reply: Reply, payload: Bytes, as_of: AsOf) {
        if let Some(request) = self.take(reply.id)
            && let Some(caller) = request.reply
        {
            let _ = caller.send(Answer {
                reply,
                payload,
                was_resent: request.sends > 1,
                as_of,
            });
        }
    }

    fn push(
        &self,
        op: &Op,
        payload: &[u8],
        as_of: Option<AsOf>,
        reply: Option<oneshot::Sender<Answer>>,
    ) -> Result<u64> {
        let mut requests = lock(&self.requests);
        let id = requests.last_id + 1;
        let frame = Frame::new(&Numbered { id, op }, payload)?;
        Limit::Frame.check("bytes in the request", frame.size(), REQUEST_BYTES)?;
        if let Some(limit) = requests.frame_limit {
            Limit::Frame.check("bytes in the frame", frame.size(), limit)?;
        }

        let request = OpenRequest {
            frame,
            as_of,
            sends: 0,
            reply,
        };
        requests.last_id = id;
        requests.open.insert(id, request);
        self.grown.notify_one();
        Ok(id)
    }

    fn take(&self, id: u64) -> Option<OpenRequest> {
        lock(&self.requests).open.remove(&id)
    }
}

/// A request on its way to the hub.
pub(super) struct Sending {
    pub(super) id: u64,
    pub(super) frame: Frame,
    pub(super) as_of: Option<AsOf>,
}

/// A queued request. Dropping it withdraws the request, as far as that is still possible.
pub(crate) struct Ticket {
    queue: Arc<Queue>,
    pub(super) id: u64,
    pub(crate) answer: oneshot::Receiver<Answer>,
}

impl Ticket {
    /// Stops the request from being sent, and says whether the hub may already have it.
    pub(crate) fn withdraw(&self) -> bool {
        let Some(request) = self.queue.take(self.id) else {
            return true;
        };

        let was_sent = request.sends > 0;
        if was_sent {
            self.queue.send_and_forget(Cancel { request: self.id });
        }
        was_sent
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.withdraw();
    }
}

/// What the hub sent back for a request.
#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) reply: Reply,
    pub(crate) payload: Bytes,
    /// Whether an earlier sending went unanswered.
    pub(crate) was_resent: bool,
    /// The point in the hub's history at which the answer came.
    pub(crate) as_of: AsOf,
}

/// A request as it goes into its frame. The operation is borrowed, since it may be asked again.
#[derive(Serialize)]
struct Numbered<'a> {
    id: u64,
    #[serde(flatten)]
    op: &'a Op,
}

#[derive(Debug, Default)]
struct Requests {
    last_id: u64,
    frame_limit: Option<usize>,
    open: BTreeMap<u64, OpenRequest>,
}

#[derive(Debug)]
struct OpenRequest {
    frame: Frame,
    as_of: Option<AsOf>,
    sends: u32,
    /// None for a request that is sent once and not waited for.
    reply: Option<oneshot::Sender<Answer>>,
}
