//! Asking a person at a terminal whether an answer is meant for what they have just been shown.

use std::io::{self, IsTerminal, Write};

use termlink_client::{Client, Code, Result};

use super::context::Context;

/// Whether a person is at a terminal, and says yes to `prompt` there.
pub(super) fn person_says_yes(cx: &Context<'_>, client: &Client, prompt: &str) -> Result<bool> {
    // Some harnesses give an agent's commands a terminal, at which no one would answer.
    let is_a_person = client.identity().address.agent.is_none();
    let is_at_terminal = io::stdin().is_terminal() && io::stderr().is_terminal();
    if !is_a_person || !is_at_terminal || cx.out.json {
        return Ok(false);
    }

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
