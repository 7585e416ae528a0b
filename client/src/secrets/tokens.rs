//! Tokens that anyone can tell by their prefix and their length.

use std::ops::{Range, RangeInclusive};

use super::{Match, is_base64, is_in_word, run_length};

/// The token with which `word` starts.
pub(super) fn starting(bytes: &[u8], word: Range<usize>) -> Option<Match> {
    let text = &bytes[word.clone()];
    for format in FORMATS {
        for prefix in format.prefixes {
            let Some(rest) = text.strip_prefix(prefix.as_bytes()) else {
                continue;
            };

            let body = &rest[..run_length(rest, format.alphabet)];
            if format.length.contains(&body.len()) && !is_placeholder(body) {
                let end = word.start + prefix.len() + body.len();
                return Some(Match::new(format.kind, word.start..end));
            }
        }
    }
    None
}

/// The secret half of an AWS key has no prefix, so only the name in front of it tells.
pub(super) fn after_label(bytes: &[u8], word: Range<usize>) -> Option<Match> {
    let text = &bytes[word.clone()];
    let ends_with = |label: &str| {
        let start = text.len().saturating_sub(label.len());
        text[start..].eq_ignore_ascii_case(label.as_bytes())
    };
    if !AWS_LABELS.into_iter().any(ends_with) {
        return None;
    }

    let start = word.end + run_length(&bytes[word.end..], |byte| b" \t=:\"'\\".contains(byte));
    let value = bytes[start..].iter().take(AWS_SECRET_BYTES + 1);
    let end = start + value.take_while(|byte| is_base64(byte)).count();
    let is_key = end - start == AWS_SECRET_BYTES && !is_placeholder(&bytes[start..end]);
    is_key.then(|| Match::new("an AWS secret key", start..end))
}

/// Whether this is what a manual or a test writes where a token would stand.
pub(super) fn is_placeholder(body: &[u8]) -> bool {
    let has = |part: &&str| {
        let mut places = body.windows(part.len());
        places.any(|place| place.eq_ignore_ascii_case(part.as_bytes()))
    };

    // Such as `put-your-token-here`.
    let is_phrase = body.iter().any(|byte| b"-_".contains(byte))
        && (!body.iter().any(u8::is_ascii_uppercase) || !body.iter().any(u8::is_ascii_lowercase))
        && !body.iter().any(u8::is_ascii_digit);
    let is_one_character = body.iter().all(|byte| *byte == body[0]);
    is_phrase || is_one_character || PLACEHOLDERS.iter().any(has)
}

struct Format {
    kind: &'static str,
    prefixes: &'static [&'static str],
    /// The characters that follow the prefix, and how many there are.
    alphabet: fn(&u8) -> bool,
    length: RangeInclusive<usize>,
}

impl Format {
    /// A token of letters and digits.
    const fn plain(
        kind: &'static str,
        prefixes: &'static [&'static str],
        length: RangeInclusive<usize>,
    ) -> Self {
        Self {
            kind,
            prefixes,
            alphabet: u8::is_ascii_alphanumeric,
            length,
        }
    }

    /// A token that may also have `-` and `_`.
    const fn dashed(
        kind: &'static str,
        prefixes: &'static [&'static str],
        length: RangeInclusive<usize>,
    ) -> Self {
        Self {
            kind,
            prefixes,
            alphabet: is_in_word,
            length,
        }
    }
}

#[rustfmt::skip]
const FORMATS: &[Format] = &[
    Format::plain("a GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], 36..=251),
    Format::dashed("a GitHub token", &["github_pat_"], 82..=244),
    Format::dashed("a GitLab token", &["glpat-", "gldt-", "glrt-", "glptt-"], 20..=300),
    Format::plain("an AWS access key", &["AKIA"], 16..=16),
    Format::dashed("a Slack token", &["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xapp-"], 32..=300),
    Format::dashed("an Anthropic key", &["sk-ant-"], 80..=300),
    Format::dashed("an OpenAI key", &["sk-proj-", "sk-svcacct-", "sk-admin-"], 48..=300),
    Format::plain("an OpenAI key", &["sk-"], 48..=48),
    Format::dashed("a Google API key", &["AIza"], 35..=35),
    Format::dashed("a Google client secret", &["GOCSPX-"], 28..=28),
    Format::plain("a Stripe key", &["sk_live_", "rk_live_"], 24..=247),
    Format::plain("an npm token", &["npm_"], 36..=36),
    Format::dashed("a PyPI token", &["pypi-AgE"], 60..=2000),
    Format::plain("a Hugging Face token", &["hf_"], 34..=34),
    Format::dashed("a Docker Hub token", &["dckr_pat_"], 27..=64),
    Format::dashed("a Tailscale key", &["tskey-"], 40..=100),
    Format::plain("an age key", &["AGE-SECRET-KEY-1"], 58..=58),
    Format::dashed("a gateway's token", &["tlg_"], 77..=77),
    Format::dashed("a console's secret", &["tlp_", "tld_"], 77..=77),
    Format::plain("a console's secret", &["tlc_"], 32..=32),
];

/// Each is long enough that a real token almost never holds it by chance.
const PLACEHOLDERS: [&str; 6] = [
    "example",
    "xxxxx",
    "redacted",
    "abcdefgh",
    "12345678",
    "0000000000",
];

const AWS_LABELS: [&str; 3] = ["secret_access_key", "secret-access-key", "SecretAccessKey"];
const AWS_SECRET_BYTES: usize = 40;
