//! Adding up the tokens and the cost that an agent reports.

use super::messages::{Cost, Tokens};

#[derive(Default)]
pub(super) struct Meter {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    session_cost_usd: Option<f64>,
}

impl Meter {
    /// Adds the tokens of one prompt. Cached tokens count as input, and thoughts as output.
    pub(super) fn add_tokens(&mut self, tokens: &Tokens) {
        let (input, output) = input_and_output(tokens);
        self.input_tokens = Some(input.saturating_add(self.input_tokens.unwrap_or(0)));
        self.output_tokens = Some(output.saturating_add(self.output_tokens.unwrap_or(0)));
    }

    /// Takes the cost of the whole session so far. No rate of exchange is guessed.
    pub(super) fn set_cost(&mut self, cost: &Cost) {
        if cost.currency == "USD" && cost.amount >= 0.0 {
            self.session_cost_usd = Some(cost.amount);
        }
    }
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
