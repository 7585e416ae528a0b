//! What termlink says to a model. A notice never holds a peer's text.
//!
//! Each is worded as facts, since a harness may take an order for prompt injection.

use termlink_client::MessageId;
use termlink_client::api::Claim;
use termlink_client::job::JobId;
use termlink_client::protocol::span;
use termlink_client::{Address, ClaimPath, Error, Millis};

use crate::harness::hooks::NOTICE_MARK;
use crate::text::{counted, joined};

/// It may be typed into a terminal, so it has nothing that a shell would act on. It alone also goes
/// to programs that have no tools.
pub(crate) fn mail(unread: u64) -> String {
    format!(
        "{NOTICE_MARK} Unread mail from peers: {}. The termlink inbox tool reads it, and the reply \
         tool answers a message by its id. Without those tools, the command is: termlink agent inbox",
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
         with the termlink job_report tool, also if the job is blocked.",
        joined(jobs)
    )
}

pub(super) fn reply_owed(questions: &[MessageId]) -> String {
    format!(
        "{NOTICE_MARK} The question in message {} has had no reply, and its sender cannot see this \
         screen. One can be sent with the termlink reply tool.",
        joined(questions)
    )
}

/// The claim's note is left out. Its path is safe, since it is the start of the agent's own.
pub(super) fn claimed(file: &ClaimPath, claim: &Claim, now: Millis) -> String {
    let Claim { path, holder, .. } = claim;
    format!(
        "{NOTICE_MARK} This session has edited {file}, and {holder} has claimed {path} for up to {} \
         more. The edit stands, but the two may conflict. The claims and their notes \
         are listed by the termlink claim tool, with the action list.",
        span(claim.expires.saturating_sub(now))
    )
}

/// The path is left out, since the other agent has chosen it.
pub(super) fn claim_taken(claim: &Claim) -> String {
    format!(
        "{NOTICE_MARK} A claim of this session went to {} while this host was offline. Further edits \
         there may conflict. The claims are listed by the termlink claim tool, with the action list.",
        claim.holder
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
