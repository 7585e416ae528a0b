//! What `approve`, `deny` and `respond` do about a request that their user has not been shown.

use termlink_client::{Client, Result};

use crate::app::jobs::answering::Open;
use crate::app::output::note;
use crate::commands::confirm::person_says_yes;
use crate::commands::context::Context;

/// The request, if it is known or a person at a terminal says yes to `prompt`. Else it is shown
/// with the refusal.
pub(super) fn confirm<T>(
    cx: &Context<'_>,
    client: &Client,
    open: Open<T>,
    prompt: &str,
) -> Result<T> {
    let (request, unseen) = match open {
        Open::Known(request) => return Ok(request),
        Open::Unseen(request, unseen) => (request, unseen),
    };
    if !cx.out.json {
        note(unseen.job.text(true));
    }

    if person_says_yes(cx, client, prompt)? {
        return Ok(request);
    }

    cx.out.attach(&unseen);
    Err(unseen.error(&format!(
        "give it again with `--request {}`",
        unseen.request
    )))
}
