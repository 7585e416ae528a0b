//! What `approve`, `deny` and `respond` do about a request that their user has not been shown.

use std::io::{self, IsTerminal, Write};

use termlink_client::{Client, Code, Result};

use crate::app::jobs::answering::Open;
use crate::app::output::note;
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

    // Some harnesses give an agent's commands a terminal, at which no one would answer.
    let is_a_person = client.identity().address.agent.is_none();
    let is_at_terminal = io::stdin().is_terminal() && io::stderr().is_terminal();
    if is_a_person && is_at_terminal && !cx.out.json && says_yes(prompt)? {
        return Ok(request);
    }

    cx.out.attach(&unseen);
    Err(unseen.error(&format!(
        "give it again with `--request {}`",
        unseen.request
    )))
}

fn says_yes(prompt: &str) -> Result<bool> {
    let ask = || {
        // A line that was typed ahead was not meant for this question.
        rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush)?;
        write!(
            io::stderr(),
            "You have not seen this before. {prompt} [y/N] "
        )?;

        let mut line = String::new();
        io::stdin().read_line(&mut line)?;
        io::Result::Ok(line)
    };

    let line = ask().map_err(|error| Code::Io.error(format!("cannot ask you: {error}")))?;
    Ok(matches!(line.trim().to_lowercase().as_str(), "y" | "yes"))
}
