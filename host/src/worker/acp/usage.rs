//! The tokens and the cost that an agent reports.

use termlink_client::job::{Usage, Usd};

use super::messages::{Cost, Tokens};
use crate::harness::usage::Spent;

/// What one prompt has used. Cached tokens count as input, and thoughts as output.
pub(super) fn of_prompt(tokens: &Tokens) -> Spent {
    let (input, output) = input_and_output(tokens);
    Spent::in_run(Usage {
        input_tokens: Some(input),
        output_tokens: Some(output),
        cost_usd: None,
    })
}

/// What the whole session has cost so far. Agents give 0 for a model whose price they do not know.
pub(super) fn of_session(cost: &Cost) -> Spent {
    let is_known = cost.currency == "USD" && cost.amount > 0.0;
    Spent::in_session(Usage {
        cost_usd: is_known.then(|| Usd::from(cost.amount)),
        ..Usage::default()
    })
}

/// Agents differ in whether input includes what was cached, and output the thoughts. The total tells.
fn input_and_output(tokens: &Tokens) -> (u64, u64) {
    let thoughts = tokens.thought_tokens.unwrap_or(0);
    let cached = tokens
        .cached_read_tokens
        .unwrap_or(0)
        .saturating_add(tokens.cached_write_tokens.unwrap_or(0));

    let (input, output) = (tokens.input_tokens, tokens.output_tokens);
    for input in [input.saturating_add(cached), input] {
        for output in [output.saturating_add(thoughts), output] {
            if input.checked_add(output) == Some(tokens.total_tokens) {
                return (input, output);
            }
        }
    }
    (input, output)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads a prompt that had 1,000 cached tokens and 3 of thought.
    fn read(input_tokens: u64, output_tokens: u64, total_tokens: u64) -> (u64, u64) {
        input_and_output(&Tokens {
            total_tokens,
            input_tokens,
            output_tokens,
            thought_tokens: Some(3),
            cached_read_tokens: Some(1000),
            cached_write_tokens: None,
        })
    }

    #[test]
    fn cached_tokens_and_thoughts_count_once_wherever_the_agent_puts_them() {
        for (input, output) in [(100, 7), (100, 10), (1100, 7), (1100, 10)] {
            assert_eq!(read(input, output, 1110), (1100, 10));
        }
    }

    #[test]
    fn nothing_is_added_that_the_total_does_not_explain() {
        assert_eq!(read(100, 10, 5), (100, 10));
    }
}
