//! Answering the hooks and commands that connect to the holder's socket.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use termlink_client::Result;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::dialogs::on_dialog;
use super::socket::{Exchange, Listener, Report, Request};
use super::state::{Notice, State};
use super::{Shared, until, update};
use crate::agent::instance::Contact;
use crate::harness::hooks::Moment;

pub(super) async fn serve(listener: &Listener, shared: &Shared) -> Infallible {
    let mut callers = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok(exchange) => _ = callers.spawn(answer(exchange, shared.clone())),
            Err(_) => sleep(ACCEPT_RETRY).await,
        }
        while callers.try_join_next().is_some() {}
    }
}

async fn answer(mut exchange: Exchange, shared: Shared) -> Result<()> {
    match exchange.read().await? {
        Request::Event {
            moment,
            contact,
            startup_wait,
            report,
        } => {
            let _ = timeout(startup_wait, until(&shared, State::has_started)).await;
            on_event(exchange, &shared, moment, contact, report).await
        }
        Request::Dialog {
            contact,
            dialog,
            waits,
        } => on_dialog(exchange, &shared, contact, dialog, waits).await,
        Request::IsOwnUser { address } => {
            let is_own = shared.borrow().own_user.contains(&address);
            exchange.write(&is_own).await
        }
        Request::Wait => on_wait(exchange, &shared).await,
        Request::Attach { contact } => on_attach(exchange, &shared, contact).await,
        Request::Seen { ids } => {
            update(&shared, |state| {
                state.mail.note_known(&ids, Instant::now());
                state.questions.seen.extend(&ids);
                state.needs_check_in = true;
            });
            exchange.write(&()).await
        }
    }
}

async fn on_event(
    exchange: Exchange,
    shared: &Shared,
    moment: Moment,
    contact: Contact,
    report: Report,
) -> Result<()> {
    let _ = timeout(
        INCOMING_GRACE,
        until(shared, |state| state.arrivals_shown == state.arrivals),
    )
    .await;

    let notice = update(shared, |state| {
        for file in &report.edited {
            state.claims.note_edit(file);
        }
        let notice = state.on_event(moment, contact, Instant::now());
        if let Some(said) = &report.said {
            state.note_said(said);
        }
        if let Some(error) = &report.failure {
            state.note_failure(error, Instant::now());
        }
        notice
    });
    deliver(exchange, shared, notice).await
}

async fn on_wait(mut exchange: Exchange, shared: &Shared) -> Result<()> {
    let number = update(shared, |state| {
        state.latest_waiter += 1;
        state.has_waiter = true;
        state.wakeable = Some(true);
        state.latest_waiter
    });

    let due = until(shared, |state| {
        state.latest_waiter != number || state.reason_to_wake().is_some()
    });
    let is_connected = tokio::select! {
        biased;
        () = exchange.closed() => false,
        () = due => true,
    };

    let notice = update(shared, |state| {
        if state.latest_waiter != number {
            return None;
        }
        state.has_waiter = false;
        is_connected.then(|| state.wake(Instant::now()))
    });
    deliver(exchange, shared, notice).await
}

async fn on_attach(mut exchange: Exchange, shared: &Shared, contact: Contact) -> Result<()> {
    update(shared, |state| {
        *state.attached.get_or_insert(0) += 1;
        // A hook knows more about the session than an MCP server does.
        state.contact.get_or_insert(contact);
    });

    until(shared, |state| state.has_tried_hub).await;
    if exchange.write(&()).await.is_ok() {
        exchange.closed().await;
    }
    update(shared, |state| {
        state.attached = state.attached.map(|count| count - 1)
    });
    Ok(())
}

async fn deliver(mut exchange: Exchange, shared: &Shared, notice: Option<Notice>) -> Result<()> {
    let Some(notice) = notice else {
        return exchange.write(&()).await;
    };

    let confirmed = async {
        exchange.write(&notice.text).await?;
        exchange.read::<bool>().await
    };
    if confirmed.await.unwrap_or(false) {
        update(shared, |state| state.confirm_notice(&notice));
    } else {
        update(shared, |state| state.withdraw_notice(&notice));
    }
    Ok(())
}

/// How long a hook waits for the details of mail that is known to be on its way. On a slower link
/// the next hook brings that mail.
const INCOMING_GRACE: Duration = Duration::from_millis(25);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
