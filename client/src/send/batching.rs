//! Posts that wait at the same moment share a batch, and so a signature and a round trip.
//!
//! A post joins the [`WaitList`] when it is made. A task takes posts from there in order, and only
//! as fast as the hub answers. A place in the list belongs to the post's future, as a place among
//! a semaphore's waiters does. So the list is as long as the number of futures that the caller
//! keeps, and a caller who spawns posts without end must wait for [`Client::ready_to_post`].

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures_util::future::select_all;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use termlink_protocol::api::{Delivered, Post};
use termlink_protocol::frame::HubLimits;
use termlink_protocol::limits::BATCH_MESSAGES;
use termlink_protocol::{Code, Draft, Result, Topic, meta, metadata_len};
use tokio::sync::{Notify, oneshot};

use crate::request::Wait;
use crate::transport::failure::refusal_after_resend;
use crate::{Client, Destination, Outgoing, lock};

impl Client {
    /// Posts one message to a topic.
    ///
    /// Posts are stored in the order of the calls, however their futures are polled. Many that wait
    /// at once go in few batches, so the way to post fast is not to await each before the next.
    ///
    /// The client takes posts only as fast as the hub answers. Until then a post waits in its
    /// future, and dropping the future frees it. Once it is taken, a dropped post may or may not
    /// be stored. A caller who never awaits its posts should pace itself with
    /// [`ready_to_post`](Self::ready_to_post).
    ///
    /// It fails with [`Code::UnknownTopic`] if there is no such topic. A repeat after
    /// [`Code::OutcomeUnknown`] may store the message twice; [`send`](Self::send) avoids that.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Draft, Result, Topic};
    /// # async fn example(client: Client) -> Result<()> {
    /// let posts = ["one", "two"].map(|text| client.post(Topic::lobby(), Draft::note(text)));
    /// let delivered = futures_util::future::try_join_all(posts).await?;
    /// assert!(delivered[0].offset < delivered[1].offset);
    /// # Ok(()) }
    /// ```
    pub fn post(
        &self,
        topic: Topic,
        draft: Draft,
    ) -> impl Future<Output = Result<Delivered>> + Send + use<> {
        let (reply, outcome) = oneshot::channel();
        let place = draft.ready().map(|draft| {
            self.inner.posts.join(WaitingPost {
                client: self.clone(),
                topic,
                draft,
                reply,
            })
        });

        async move {
            let _place = place?;
            match outcome.await {
                Ok(outcome) => outcome,
                Err(_) => Err(Code::OutcomeUnknown.error("the client has stopped")),
            }
        }
    }

    /// Returns once less than a full batch of posts is waiting to be sent.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Draft, Topic};
    /// # async fn example(client: Client, lines: Vec<String>) {
    /// for line in lines {
    ///     client.ready_to_post().await;
    ///     tokio::spawn(client.post(Topic::lobby(), Draft::note(line)));
    /// }
    /// # }
    /// ```
    pub async fn ready_to_post(&self) {
        self.inner.posts.wait_for_room().await;
    }
}

/// The posts that have been made and not yet taken for sending, in the order of the calls.
#[derive(Debug, Default)]
pub(crate) struct WaitList {
    state: Mutex<WaitListState>,
    grown: Notify,
    shrunk: Notify,
}

#[derive(Debug, Default)]
struct WaitListState {
    posts: BTreeMap<u64, WaitingPost>,
    next_number: u64,
    /// Whether the sending task has ended, as it does with its runtime.
    is_closed: bool,
}

impl WaitList {
    /// The task that sends the posts. It runs until it is dropped.
    pub(crate) fn send_all(self: Arc<Self>) -> impl Future<Output = ()> {
        let groups = stream::unfold(CloseOnDrop(self), |list| async {
            let posts = list.0.take().await;
            Some((stream::iter(into_batches(posts)), list))
        });

        // Batches are submitted one at a time, which keeps their order. Their answers overlap.
        await_answers(groups.flatten().then(submit))
    }

    fn join(self: &Arc<Self>, post: WaitingPost) -> Place {
        let mut state = lock(&self.state);
        let number = state.next_number;
        state.next_number += 1;
        if !state.is_closed {
            state.posts.insert(number, post);
        }
        drop(state);

        self.grown.notify_one();
        Place {
            list: self.clone(),
            number,
        }
    }

    /// Waits until there are posts, and takes as many as one batch can hold.
    async fn take(&self) -> Vec<WaitingPost> {
        loop {
            let taken: Vec<_> = {
                let mut state = lock(&self.state);
                let oldest_first = std::iter::from_fn(|| state.posts.pop_first());
                let posts = oldest_first.map(|(_number, post)| post);
                posts.take(BATCH_MESSAGES).collect()
            };

            if !taken.is_empty() {
                self.shrunk.notify_waiters();
                return taken;
            }
            self.grown.notified().await;
        }
    }

    async fn wait_for_room(&self) {
        loop {
            // Listening starts before the check, so that no change falls between the two.
            let shrunk = self.shrunk.notified();
            if lock(&self.state).posts.len() < BATCH_MESSAGES {
                return;
            }
            shrunk.await;
        }
    }
}

/// A post's place in the list. Dropping it withdraws the post, unless that has been taken.
struct Place {
    list: Arc<WaitList>,
    number: u64,
}

impl Drop for Place {
    fn drop(&mut self) {
        let withdrawn = lock(&self.list.state).posts.remove(&self.number);
        if withdrawn.is_some() {
            self.list.shrunk.notify_waiters();
        }
    }
}

/// Fails the waiting posts when the sending task ends, so that none waits for ever.
struct CloseOnDrop(Arc<WaitList>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.is_closed = true;
        let abandoned = std::mem::take(&mut state.posts);
        drop(state);

        drop(abandoned);
        self.0.shrunk.notify_waiters();
    }
}

/// Where a post is told its outcome.
type ReplyTo = oneshot::Sender<Result<Delivered>>;

#[derive(Debug)]
struct WaitingPost {
    client: Client,
    topic: Topic,
    draft: Draft,
    reply: ReplyTo,
}

/// Posts that go to the hub under one signature.
struct PostBatch {
    client: Client,
    topic: Topic,
    drafts: Vec<Draft>,
    replies: Vec<ReplyTo>,
    limits: HubLimits,
    bytes: usize,
}

impl PostBatch {
    fn new(post: WaitingPost) -> Self {
        let limits = post.client.hub_limits();
        Self {
            bytes: room_for(&post.draft, limits),
            limits,
            client: post.client,
            topic: post.topic,
            drafts: vec![post.draft],
            replies: vec![post.reply],
        }
    }

    fn accepts(&self, post: &WaitingPost) -> bool {
        let largest = self.limits.batch.min(self.limits.frame);
        let full = FULL_BYTES.min(largest.saturating_sub(ENVELOPE_BYTES));

        self.bytes + room_for(&post.draft, self.limits) < full
            && self.client.timeout == post.client.timeout
    }

    fn push(&mut self, post: WaitingPost) {
        self.bytes += room_for(&post.draft, self.limits);
        self.drafts.push(post.draft);
        self.replies.push(post.reply);
    }
}

fn into_batches(posts: Vec<WaitingPost>) -> Vec<PostBatch> {
    let mut batches: Vec<PostBatch> = Vec::new();
    for post in posts {
        // Only a topic's latest batch may grow, or posts would change their order.
        match batches.iter_mut().rfind(|batch| batch.topic == post.topic) {
            Some(batch) if batch.accepts(&post) => batch.push(post),
            _ => batches.push(PostBatch::new(post)),
        }
    }
    batches
}

/// How much of a batch a draft takes. One that the hub may refuse for reasons of its own takes all
/// of it, so that no other post fails with it.
fn room_for(draft: &Draft, limits: HubLimits) -> usize {
    let is_too_large =
        draft.body.len() > limits.body || metadata_len(&draft.metadata) > limits.metadata;
    let checked_by_hub = [meta::IN_REPLY_TO, meta::MENTIONS, meta::ATTACHMENTS];
    let may_be_refused = is_too_large
        || draft.msg_type == Draft::REDACTION
        || checked_by_hub
            .iter()
            .any(|&key| draft.metadata.contains_key(key));

    if may_be_refused {
        FULL_BYTES
    } else {
        draft.encoded_len()
    }
}

/// Runs the futures that wait for the hub's answers, a few at a time.
///
/// `for_each_concurrent` would wake its own task for each, and the runtime a second thread for that.
async fn await_answers(submitted: impl Stream<Item = impl Future<Output = ()>>) {
    let mut submitted = pin!(submitted);
    let mut waiting = Vec::new();
    loop {
        let count = waiting.len();
        let first_answered = async { select_all(&mut waiting).await.1 };
        tokio::select! {
            biased;
            index = first_answered, if count > 0 => drop(waiting.remove(index)),
            Some(next) = submitted.next(), if count < BATCHES_IN_FLIGHT => waiting.push(Box::pin(next)),
            else => return,
        }
    }
}

/// Gives a batch its place among the requests. The future that it returns waits for the answer,
/// and tells each post its outcome.
async fn submit(batch: PostBatch) -> impl Future<Output = ()> {
    let to = Destination::Topic {
        name: batch.topic,
        create: false,
    };
    let outgoing = Outgoing::new(to, batch.drafts);
    let replies = batch.replies;

    let answer = enqueue(&batch.client, &outgoing).await;
    answer.map(|outcome| report(outcome, replies))
}

/// Signs a batch and queues its request. The future that it returns waits for the answer.
async fn enqueue(
    client: &Client,
    outgoing: &Outgoing,
) -> impl Future<Output = Result<Delivered>> + use<> {
    let enqueuing = async {
        let bytes = client.sign(outgoing).await?.to_bytes()?;
        client
            .enqueue(&Post::default().into(), &bytes, Wait::ForAnswer)
            .await
    };
    let pending = enqueuing.await;

    async move {
        let answer = pending?.await?;
        match answer.reply.outcome() {
            Err(refusal) if answer.was_resent => Err(refusal_after_resend(refusal)),
            outcome => outcome,
        }
    }
}

/// The hub answers with the offset of a batch's last message, from which the others follow.
fn report(outcome: Result<Delivered>, replies: Vec<ReplyTo>) {
    let outcome = match outcome {
        Err(error) if error.code == Code::OutcomeUnknown => {
            Err(error.hint("Read the topic to learn more. `Client::send` can be repeated safely."))
        }
        other => other,
    };

    let count = replies.len();
    for (index, reply) in replies.into_iter().enumerate() {
        let mut own = outcome.clone();
        if let Ok(delivered) = &mut own {
            let later_posts = (count - 1 - index) as u64;
            delivered.offset = delivered.offset.saturating_sub(later_posts);
        }
        let _ = reply.send(own);
    }
}

/// A batch takes no more once it is this large.
const FULL_BYTES: usize = 256 << 10;
/// The most that a batch's header and its request add to the drafts.
const ENVELOPE_BYTES: usize = 384;
/// How many batches may be unanswered. Later posts wait meanwhile.
const BATCHES_IN_FLIGHT: usize = 16;
