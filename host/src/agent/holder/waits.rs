//! What the session waits for, and telling its person through the hub.

use std::convert::Infallible;

use termlink_client::job::approval::{Choice, Request, RequestId};
use termlink_client::protocol::dialog::{Reply, WaitKind, WaitingFor};
use termlink_client::secrets::Scanner;
use termlink_client::{Client, Result, is_transient};

use super::{Shared, until, update};
use crate::harness::dialog::Dialog;

#[derive(Default)]
pub(super) struct Waits {
    /// Oldest first. Only the first is shown, as on the screen.
    open: Vec<Wait>,
    /// Those whose end the hub has yet to hear of, each with the offset of the answer that it took.
    closed: Vec<(RequestId, Option<u64>)>,
    pub(super) scanner: Scanner,
}

struct Wait {
    kind: WaitKind,
    request: Request,
    end: End,
    /// The hub's epoch when the request was posted, and its offset.
    posted: Option<(String, u64)>,
    /// The person's reply, and its offset.
    reply: Option<(Reply, u64)>,
}

/// What ends a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    /// The task that has opened it closes it.
    ByItsTask,
    /// The session's next event, or the end of its turn.
    NextEvent,
    /// The harness's records, once they show no dialog.
    OffTheScreen,
    /// A turn that does not fail, or a person's prompt.
    Success,
    /// The release of the mail that is held.
    MailReleased,
}

impl Waits {
    pub(super) fn open(&mut self, dialog: &Dialog, end: End) -> RequestId {
        let mut request = Request::new(
            RequestId(rand::random()),
            &self.scanner.mask(&dialog.title),
            0,
        );
        request.details = self.scanner.mask(&dialog.details).into_owned();
        request.questions = dialog.questions;
        if end == End::ByItsTask && dialog.is_whole {
            request.options.push(Choice::once());
        }

        let id = request.id;
        // What can be answered goes before what only needs a look.
        let place = self
            .open
            .partition_point(|wait| wait.end == End::ByItsTask || end != End::ByItsTask);
        self.open.insert(
            place,
            Wait {
                kind: dialog.kind,
                request,
                end,
                posted: None,
                reply: None,
            },
        );
        id
    }

    /// Ends a wait. `taken` is the offset of the reply that the session has taken.
    pub(super) fn close(&mut self, id: RequestId, taken: Option<u64>) {
        for wait in self.open.extract_if(.., |wait| wait.request.id == id) {
            if wait.posted.is_some() {
                self.closed.push((id, taken));
            }
        }
    }

    pub(super) fn close_all(&mut self, end: End) {
        while let Some(wait) = self.open.iter().find(|wait| wait.end == end) {
            self.close(wait.request.id, None);
        }
    }

    pub(super) fn has(&self, end: End) -> bool {
        self.open.iter().any(|wait| wait.end == end)
    }

    pub(super) fn is_open(&self, id: RequestId) -> bool {
        self.open.iter().any(|wait| wait.request.id == id)
    }

    pub(super) fn reply_to(&self, id: RequestId) -> Option<(Reply, u64)> {
        self.open
            .iter()
            .find(|wait| wait.request.id == id)?
            .reply
            .clone()
    }

    /// The wait that the hub has the request for.
    pub(super) fn shown(&self) -> Option<WaitingFor> {
        let wait = self.open.first().filter(|wait| wait.posted.is_some())?;
        Some(WaitingFor {
            kind: wait.kind,
            title: wait.request.title.clone(),
            request: wait.request.id,
        })
    }

    pub(super) fn first_id(&self) -> Option<RequestId> {
        self.open.first().map(|wait| wait.request.id)
    }

    fn get(&mut self, id: RequestId) -> Option<&mut Wait> {
        self.open.iter_mut().find(|wait| wait.request.id == id)
    }
}

/// Posts each wait and its end, and takes in the replies. It never fails, since mail must go on
/// without them.
pub(super) async fn publish(client: &Client, shared: &Shared) -> Infallible {
    loop {
        let first = shared.borrow().waits.first_id();
        let step = async {
            post_ends(client, shared).await?;
            match first {
                Some(id) => show(client, shared, id).await,
                None => Ok(()),
            }
        };

        match step.await {
            Err(error) if is_transient(&error) => tokio::time::sleep(RETRY).await,
            outcome => {
                if let Err(error) = outcome {
                    tracing::warn!("cannot tell the agent's person that it waits: {error}");
                }
                until(shared, |state| {
                    state.waits.first_id() != first || !state.waits.closed.is_empty()
                })
                .await;
            }
        }
    }
}

async fn post_ends(client: &Client, shared: &Shared) -> Result<()> {
    loop {
        let Some(&(id, taken)) = shared.borrow().waits.closed.first() else {
            return Ok(());
        };
        let posted = match taken {
            Some(offset) => client.dialogs().confirm(id, offset).await,
            None => {
                client
                    .dialogs()
                    .withdraw(
                        id,
                        "The session has gone on, as after an answer at its own screen.",
                    )
                    .await
            }
        };
        match posted {
            Err(error) if is_transient(&error) => return Err(error),
            _ => _ = update(shared, |state| state.waits.closed.remove(0)),
        }
    }
}

/// Posts a wait unless the hub has it, and returns once it has a reply or is no longer the first.
async fn show(client: &Client, shared: &Shared, id: RequestId) -> Result<()> {
    let found = update(shared, |state| {
        state
            .waits
            .get(id)
            .map(|wait| (wait.kind, wait.request.clone(), wait.posted.clone()))
    });
    let Some((kind, request, posted)) = found else {
        return Ok(());
    };

    let offset = match posted {
        Some((epoch, offset)) if epoch == client.epoch() => offset,
        _ => client.dialogs().ask(kind, &request).await?,
    };
    update(shared, |state| {
        match state.waits.get(id) {
            Some(wait) => wait.posted = Some((client.epoch(), offset)),
            None => state.waits.closed.push((id, None)),
        }
        state.needs_check_in = true;
    });
    if request.options.is_empty() {
        return Ok(());
    }

    tokio::select! {
        () = until(shared, |state| state.waits.first_id() != Some(id)) => {}
        reply = client.dialogs().wait_for_reply(kind, &request, offset) => {
            let reply = reply?;
            update(shared, |state| state.waits.get(id).map(|wait| wait.reply = Some(reply)));
        }
    }
    Ok(())
}

const RETRY: std::time::Duration = std::time::Duration::from_secs(1);
