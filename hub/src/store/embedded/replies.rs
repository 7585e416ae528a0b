//! How the writer's replies get back to the async runtime.
//!
//! A wake-up from another thread makes tokio rouse one worker, and that one a second. An event on
//! a socket rouses only the worker that waits for I/O. So the writer leaves a group's replies here
//! and writes one byte, and a task hands them all out.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use termlink_protocol::Result;
use tokio::io::AsyncReadExt;

use super::writer::Reply;
use crate::store::Outcome;
use crate::util::lock;

/// The replies that wait for [`hand_out`](Self::hand_out), while that runs.
#[derive(Default)]
pub(super) struct Replies(Mutex<Option<Mailbox>>);

struct Mailbox {
    waiting: Vec<Answer>,
    bell: UnixStream,
}

/// A commit's outcome, and where it goes.
pub(super) type Answer = (Result<Outcome>, Reply<Outcome>);

impl Replies {
    /// Sends `answers` in order. A store that serves no hub has no task for that, and sends them here.
    pub(super) fn send(&self, answers: Vec<Answer>) {
        let mut mailbox = lock(&self.0);
        let Some(Mailbox { waiting, bell }) = &mut *mailbox else {
            return send_all(answers);
        };

        let has_rung = !waiting.is_empty();
        waiting.extend(answers);
        if !has_rung && bell.write_all(&[0]).is_err() {
            send_all(std::mem::take(waiting));
        }
    }

    /// Hands out replies until this future is dropped.
    pub(super) async fn hand_out(&self) -> io::Result<()> {
        let (bell, ear) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        ear.set_nonblocking(true)?;
        let mut ear = tokio::net::UnixStream::from_std(ear)?;

        *lock(&self.0) = Some(Mailbox {
            waiting: Vec::new(),
            bell,
        });
        let _close = CloseOnDrop(self);

        while ear.read(&mut [0; 16]).await? > 0 {
            let waiting = lock(&self.0)
                .as_mut()
                .map(|mailbox| std::mem::take(&mut mailbox.waiting));
            send_all(waiting.unwrap_or_default());
        }
        Ok(())
    }
}

/// Leaves no reply behind when the task ends.
struct CloseOnDrop<'a>(&'a Replies);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(mailbox) = lock(&self.0.0).take() {
            send_all(mailbox.waiting);
        }
    }
}

fn send_all(answers: Vec<Answer>) {
    for (outcome, reply) in answers {
        // The caller may have gone.
        let _ = reply.send(outcome);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_reply_that_waits_when_the_task_ends_is_still_sent() {
        let replies = Replies::default();
        let mut task = Box::pin(replies.hand_out());
        assert!(task.as_mut().now_or_never().is_none());

        let (reply, mut answer) = oneshot::channel();
        replies.send(vec![(Ok(Outcome::Stale), reply)]);
        assert!(answer.try_recv().is_err());
        drop(task);

        assert_eq!(answer.try_recv(), Ok(Ok(Outcome::Stale)));
    }
}
