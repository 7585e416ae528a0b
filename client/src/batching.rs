//! Posts that wait at the same moment share a batch, and so a signature and a round trip.

use futures_util::{StreamExt, stream};
use termlink_protocol::api::{Delivered, Post};
use termlink_protocol::limits::BATCH_MESSAGES;
use termlink_protocol::{Code, Draft, Result, Topic, meta};
use tokio::sync::{mpsc, oneshot};

use crate::{Client, Destination, Outgoing};

/// A batch takes no more once it is this large.
const FULL_BYTES: usize = 256 << 10;
/// How many batches may be unanswered. Later posts gather meanwhile.
const IN_FLIGHT: usize = 16;

#[derive(Debug)]
pub(crate) struct Waiting {
    client: Client,
    topic: Topic,
    draft: Draft,
    reply: oneshot::Sender<Result<Delivered>>,
}

impl Client {
    /// Posts one message to a topic.
    ///
    /// The call queues it, so posts are stored in the order of the calls. Many that wait at once go
    /// in few batches: the way to post fast is not to await each before making the next. If the
    /// future is dropped, the message may or may not be stored.
    pub fn post(
        &self,
        topic: Topic,
        draft: Draft,
    ) -> impl Future<Output = Result<Delivered>> + Send + use<> {
        let (reply, answer) = oneshot::channel();
        match draft.ready() {
            Ok(draft) => {
                _ = self.inner.posts.send(Waiting {
                    client: self.clone(),
                    topic,
                    draft,
                    reply,
                })
            }
            Err(error) => _ = reply.send(Err(error)),
        }
        async {
            answer
                .await
                .unwrap_or_else(|_| Err(Code::OutcomeUnknown.error("the client has stopped")))
        }
    }
}

/// Runs until the last handle of the client is gone.
pub(crate) async fn run(mut posts: mpsc::UnboundedReceiver<Waiting>) {
    let rounds = stream::poll_fn(|context| {
        let mut round = Vec::new();
        posts
            .poll_recv_many(context, &mut round, BATCH_MESSAGES)
            .map(|count| (count > 0).then_some(round))
    });
    // One at a time until each is queued, which keeps their order.
    let queued = rounds
        .flat_map(|round| stream::iter(batches(round)))
        .then(queue);
    queued
        .for_each_concurrent(IN_FLIGHT, |answered| answered)
        .await;
}

fn batches(round: Vec<Waiting>) -> Vec<Vec<Waiting>> {
    let mut batches: Vec<(usize, Vec<Waiting>)> = Vec::new();
    for post in round.into_iter().filter(|post| !post.reply.is_closed()) {
        // What the hub may refuse for reasons of its own must not take others with it.
        let alone = post.draft.msg_type == Draft::REDACTION
            || [meta::IN_REPLY_TO, meta::MENTIONS, meta::ATTACHMENTS]
                .iter()
                .any(|&key| post.draft.metadata.contains_key(key));
        let size = if alone {
            FULL_BYTES
        } else {
            post.draft.encoded_len()
        };
        match batches
            .iter_mut()
            .rfind(|(_, batch)| batch[0].topic == post.topic)
        {
            Some((bytes, batch))
                if *bytes + size < FULL_BYTES
                    && batch[0].client.patience == post.client.patience =>
            {
                *bytes += size;
                batch.push(post);
            }
            _ => batches.push((size, vec![post])),
        }
    }
    batches.into_iter().map(|(_, batch)| batch).collect()
}

/// Signs and queues a batch, and returns the rest: telling each post of its outcome.
async fn queue(batch: Vec<Waiting>) -> impl Future<Output = ()> {
    let (client, name) = (batch[0].client.clone(), batch[0].topic.clone());
    let (drafts, replies): (_, Vec<_>) = batch
        .into_iter()
        .map(|post| (post.draft, post.reply))
        .unzip();
    let outgoing = Outgoing::new(
        Destination::Topic {
            name,
            create: false,
        },
        drafts,
    );
    let queued = async {
        client
            .enqueue(
                Post::default(),
                &client.sign(&outgoing).await?.to_bytes()?,
                false,
            )
            .await
    }
    .await;
    async move {
        let outcome = async { queued?.await?.outcome::<Post>() }.await;
        for (before_last, reply) in (0..replies.len() as u64).rev().zip(replies) {
            let _ = reply.send(match &outcome {
                Ok((last, _)) => Ok(Delivered {
                    offset: last.offset.saturating_sub(before_last),
                    ..last.clone()
                }),
                Err(error) if error.code == Code::OutcomeUnknown => Err(error
                    .clone()
                    .hint("Read the topic to learn more. `Client::send` can be repeated safely.")),
                Err(error) => Err(error.clone()),
            });
        }
    }
}
