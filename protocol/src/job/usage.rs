//! What a job has used, and what it does at a usage limit.

use std::fmt;
use std::ops::Add;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Code, Error, Result};

/// Tokens and cost, as a harness reports them. What it does not report is null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Usage {
    /// The tokens that the model has read, those from its cache included.
    pub input_tokens: Option<u64>,
    /// The tokens that the model has written.
    pub output_tokens: Option<u64>,
    /// The cost in US dollars.
    #[cfg_attr(feature = "schemars", schemars(with = "Option<f64>"))]
    pub cost_usd: Option<Usd>,
}

impl Usage {
    /// Whether nothing is known.
    pub fn is_unknown(&self) -> bool {
        *self == Self::default()
    }

    /// The higher of each figure.
    #[must_use]
    pub fn at_least(self, other: Self) -> Self {
        self.combine(other, Ord::max)
    }

    /// What a running total has grown by. A figure that has fallen was counted anew.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, |now, before| {
            now.map(|now| now.checked_sub(before.unwrap_or(0)).unwrap_or(now))
        })
    }

    fn combine(self, other: Self, each: impl Fn(Option<u64>, Option<u64>) -> Option<u64>) -> Self {
        let micros = |usage: Self| usage.cost_usd.map(|cost| cost.0);
        Self {
            input_tokens: each(self.input_tokens, other.input_tokens),
            output_tokens: each(self.output_tokens, other.output_tokens),
            cost_usd: each(micros(self), micros(other)).map(Usd),
        }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, |one, other| {
            one.into_iter().chain(other).reduce(u64::saturating_add)
        })
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.input_tokens.map(|count| format!("{count} tokens in")),
            self.output_tokens
                .map(|count| format!("{count} tokens out")),
            self.cost_usd.map(|cost| cost.to_string()),
        ];
        f.write_str(&Vec::from_iter(parts.into_iter().flatten()).join(", "))
    }
}

/// An amount of US dollars. It is kept in millionths, so that sums are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Usd(u64);

impl Usd {
    /// What is left of this amount after `spent`, if anything is.
    pub fn left_after(self, spent: Self) -> Option<Self> {
        (self > spent).then(|| Self(self.0 - spent.0))
    }
}

impl From<f64> for Usd {
    fn from(dollars: f64) -> Self {
        Self((dollars * MILLIONTHS).round() as u64)
    }
}

impl From<Usd> for f64 {
    fn from(amount: Usd) -> Self {
        amount.0 as Self / MILLIONTHS
    }
}

impl FromStr for Usd {
    type Err = Error;

    /// Takes an amount above 0, such as `5` or `$0.50`.
    fn from_str(text: &str) -> Result<Self> {
        let dollars = text.trim_start_matches('$').parse::<f64>().ok();
        let amount = dollars
            .filter(|dollars| dollars.is_finite())
            .map(Self::from);
        amount.filter(|amount| amount.0 > 0).ok_or_else(|| {
            Code::Invalid
                .error(format!("{text:?} is no amount of dollars above 0"))
                .hint("Write it as 5 or 0.50.")
        })
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = f64::from(*self);
        if dollars < 0.1 {
            return write!(f, "${dollars}");
        }
        write!(f, "${dollars:.2}")
    }
}

/// What a job does when its agent's account reaches a usage limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum OnLimit {
    /// It waits for the reset, and goes on in the same session.
    #[default]
    Wait,
    /// It is offered to the other agents with its tag, with its code and its conversation so far.
    Pass,
    /// It fails.
    Fail,
}

impl OnLimit {
    /// Reads it from a brief's metadata.
    pub fn of(brief: &crate::Metadata) -> Result<Self> {
        brief
            .get(super::meta::ON_LIMIT)
            .map_or(Ok(Self::Wait), |text| text.parse())
    }
}

impl FromStr for OnLimit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        [Self::Wait, Self::Pass, Self::Fail]
            .into_iter()
            .find(|choice| text.eq_ignore_ascii_case(&choice.to_string()))
            .ok_or_else(|| Code::Invalid.error("at a usage limit, a job can wait, pass or fail"))
    }
}

impl fmt::Display for OnLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

const MILLIONTHS: f64 = 1e6;

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(input: u64) -> Usage {
        Usage {
            input_tokens: Some(input),
            ..Usage::default()
        }
    }

    #[test]
    fn a_sum_keeps_what_no_one_has_reported_unknown() {
        assert_eq!(tokens(2) + Usage::default() + tokens(3), tokens(5));
    }

    #[test]
    fn a_running_total_counts_once() {
        assert_eq!(tokens(7).since(tokens(5)), tokens(2));
        assert_eq!(tokens(3).since(tokens(5)), tokens(3));
        assert!(Usage::default().since(tokens(5)).is_unknown());
    }

    #[test]
    fn amounts() {
        assert_eq!("$0.5".parse::<Usd>().unwrap().to_string(), "$0.50");
        for text in ["0", "-1", "NaN", "inf", "5 EUR", ""] {
            assert!(text.parse::<Usd>().is_err(), "{text}");
        }
    }
}
