//! What termlink says to a model. A notice never holds a peer's text.
//!
//! Each is worded as facts, since a harness may take an order for prompt injection.

use termlink_client::job::JobId;
use termlink_client::{Address, Error};

use crate::harness::hooks::NOTICE_MARK;
use crate::ui::render::{counted, joined};

/// It may be typed into a terminal, so it has nothing that a shell would act on.
pub(crate) fn mail(unread: u64) -> String {
    format!(
        "{NOTICE_MARK} Unread mail from peers: {}. It can be read with the termlink inbox tool, \
         or the command: termlink agent inbox",
        counted(unread, "message")
    )
}

pub(super) fn greeting(address: &Address, unread: u64) -> String {
    let greeting = format!("{NOTICE_MARK} Other agents can reach this session as {address}.");
    if unread == 0 {
        greeting
    } else {
        format!("{greeting} {}", mail(unread))
    }
}

pub(super) fn report_owed(jobs: impl IntoIterator<Item = JobId>) -> String {
    format!(
        "{NOTICE_MARK} A requester is still waiting for the report on job {}. It can be given \
         with the termlink job_report tool, or the command: termlink job report",
        joined(jobs)
    )
}

pub(super) fn turned_away(refusal: &Error) -> String {
    format!(
        "{NOTICE_MARK} Other agents cannot reach this session: {refusal}. {}",
        refusal.hint
    )
}

pub(super) fn name_taken(conflict: &Error) -> String {
    format!(
        "{NOTICE_MARK} Other agents cannot reach this session: {conflict}. That inbox belongs to \
         the other session. The user can start this one again under another name."
    )
}
