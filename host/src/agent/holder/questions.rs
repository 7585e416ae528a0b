//! The questions that the agent has read, and has not answered.

use std::convert::Infallible;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use termlink_client::api::{Stage, Track};
use termlink_client::{Client, Message, MessageId, Result};

use super::{Shared, until, update};

#[derive(Default)]
pub(super) struct Questions {
    /// The mail that the agent has been shown, and that has yet to be looked at.
    pub(super) seen: Vec<MessageId>,
    /// The questions that it has not been reminded of.
    pub(super) open: Vec<MessageId>,
    /// Those that it has been reminded of.
    pub(super) reminded: Vec<MessageId>,
}

/// Keeps the open questions up to date. A failure only loses a reminder.
pub(super) async fn follow(client: &Client, shared: &Shared) -> Infallible {
    update(shared, |state| {
        state.questions.seen.append(&mut state.questions.open)
    });
    let mut following = FuturesUnordered::new();
    loop {
        for id in update(shared, |state| std::mem::take(&mut state.questions.seen)) {
            if following.len() < QUESTIONS {
                following.push(follow_one(client, shared, id));
            }
        }
        tokio::select! {
            () = until(shared, |state| !state.questions.seen.is_empty()) => {}
            Some(_) = following.next() => {}
        }
    }
}

async fn follow_one(client: &Client, shared: &Shared, id: MessageId) -> Result<()> {
    let track = |until| Track { message: id, until };
    let (message, receipts) =
        tokio::try_join!(client.messages().get(id), client.call(track(None)))?;
    if !is_question(client, &message)
        || receipts
            .iter()
            .any(|receipt| receipt.state == Stage::Answered)
    {
        return Ok(());
    }

    update(shared, |state| {
        let Questions { open, reminded, .. } = &mut state.questions;
        if !open.contains(&id) && !reminded.contains(&id) {
            open.push(id);
        }
    });
    let answered = client.wait(track(Some(Stage::Answered))).await;
    update(shared, |state| {
        state.questions.open.retain(|&open| open != id)
    });
    answered.map(drop)
}

/// Whether it is a private message to this agent with a word that ends in a question mark.
fn is_question(client: &Client, message: &Message) -> bool {
    let me = client.identity().fingerprint();
    let asks = |word: &str| {
        word.len() > 1
            && word
                .trim_end_matches(['*', '"', ')', '_'])
                .ends_with(['?', '？'])
    };
    message.sender_id != me
        && message.topic.other_side(me).is_some()
        && message.text().split_whitespace().any(asks)
}

/// How many questions are followed at once.
const QUESTIONS: usize = 32;
