//! Seeing one dialog through, from its hook to its answer here or at the screen.

use std::time::Duration;

use futures_util::future::BoxFuture;
use termlink_client::Result;
use termlink_client::protocol::dialog::Reply;
use tokio::time::{sleep, timeout};

use super::socket::Exchange;
use super::waits::End;
use super::{Shared, until, update};
use crate::agent::instance::Contact;
use crate::harness::dialog::{Dialog, Joined, OpenDialog, Shows};
use crate::harness::hooks::Conversation;

pub(super) async fn on_dialog(
    mut exchange: Exchange,
    shared: &Shared,
    contact: Contact,
    dialog: Dialog,
    waits: bool,
) -> Result<()> {
    let conversation = contact.conversation;
    if waits {
        match WaitingHook::once_shown(exchange, conversation).await {
            // An answer at the screen would go unnoticed, and a later one from afar would seem to count.
            Some(hook) if hook.shown == Shows::Unreadable => {
                _ = update(shared, |state| state.waits.open(&dialog, End::NextEvent))
            }
            Some(mut hook) => follow(shared, &dialog, &mut hook).await,
            None => {}
        }
        return Ok(());
    }

    exchange.write(&()).await?;
    let joined = match conversation
        .harness
        .adapter()
        .join_dialog(&conversation, dialog.clone())
    {
        Some(joining) => joining
            .await
            .inspect_err(|error| tracing::warn!("{error}"))
            .ok(),
        None => None,
    };
    match joined {
        Some(Joined::Open(dialog, mut open)) => follow(shared, &dialog, &mut *open).await,
        Some(Joined::NotShown) => {}
        None => _ = update(shared, |state| state.waits.open(&dialog, End::NextEvent)),
    }
    Ok(())
}

async fn follow(shared: &Shared, dialog: &Dialog, open: &mut dyn OpenDialog) {
    let id = update(shared, |state| state.waits.open(dialog, End::ByItsTask));
    let decided = until(shared, |state| {
        state.waits.reply_to(id).is_some() || !state.waits.is_open(id)
    });
    let reply = tokio::select! {
        biased;
        () = open.closed() => None,
        () = decided => shared.borrow().waits.reply_to(id),
    };

    let mut taken = None;
    if let Some((reply, offset)) = reply
        && open.answer(reply).await
    {
        taken = Some(offset);
    }
    update(shared, |state| {
        state.waits.close(id, taken);
        state.needs_check_in = true;
    });
}

/// A hook that waits beside the dialog. It ends when this is dropped.
struct WaitingHook {
    exchange: Exchange,
    conversation: Conversation,
    /// What the harness's records said while the dialog was open.
    shown: Shows,
}

impl WaitingHook {
    /// A hook starts before its dialog shows, and another hook may answer in its place.
    async fn once_shown(mut exchange: Exchange, conversation: Conversation) -> Option<Self> {
        let appearing = async {
            let mut looks = 0;
            loop {
                looks += 1;
                match conversation.harness.adapter().shows(&conversation) {
                    Shows::NoDialog => sleep(POLL).await,
                    Shows::Unreadable if looks < 3 => sleep(POLL).await,
                    shown => return shown,
                }
            }
        };
        let shown = tokio::select! {
            () = exchange.closed() => return None,
            shown = timeout(APPEARS_WITHIN, appearing) => shown.ok()?,
        };
        Some(Self {
            exchange,
            conversation,
            shown,
        })
    }
}

fn has_left_the_screen(conversation: &Conversation, shown: Shows) -> bool {
    // A record cannot be read while it is being rewritten.
    ![shown, Shows::Unreadable].contains(&conversation.harness.adapter().shows(conversation))
}

impl OpenDialog for WaitingHook {
    fn closed(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            while !has_left_the_screen(&self.conversation, self.shown)
                && timeout(POLL, self.exchange.closed()).await.is_err()
            {}
        })
    }

    fn answer(&mut self, reply: Reply) -> BoxFuture<'_, bool> {
        Box::pin(async move {
            !has_left_the_screen(&self.conversation, self.shown)
                && self.exchange.write(&reply).await.is_ok()
                && self.exchange.read::<bool>().await.unwrap_or(false)
        })
    }
}

const POLL: Duration = Duration::from_millis(250);

const APPEARS_WITHIN: Duration = Duration::from_secs(30);
