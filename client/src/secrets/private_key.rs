//! Private keys in PEM's, OpenSSH's and PGP's armour.
//!
//! Only the lines of base64 count. What stands between them may be anything short, such as a `\n`
//! of JSON, a diff's sign, a line number or a log's timestamp.

use std::ops::Range;

use super::{Match, is_base64, run_length};

/// The key whose header goes on at `position`, just after its [`BEGIN`].
pub(super) fn after_begin(bytes: &[u8], position: usize) -> Option<Match> {
    let rest = &bytes[position..];
    let label = &rest[..run_length(rest, is_in_label)];
    let name = label.strip_suffix(b" BLOCK").unwrap_or(label);
    if !name.ends_with(b" PRIVATE KEY") || !rest[label.len()..].starts_with(DASHES) {
        return None;
    }

    let mut end = position + label.len() + DASHES.len();
    let mut gap = 0;
    let mut parts = Vec::new();
    while let Some(line) = next_full_line(bytes, end) {
        gap = line.start - end;
        end = line.end;
        parts.push(line);
    }
    if parts.is_empty() {
        return None;
    }

    parts.extend(short_last_line(bytes, end + gap));
    Some(Match {
        kind: "a private key",
        parts,
    })
}

fn is_in_label(byte: &u8) -> bool {
    byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b' '
}

/// The next line of the body, unless the key ends first or the line is too far away.
fn next_full_line(bytes: &[u8], from: usize) -> Option<Range<usize>> {
    let mut position = from;
    while position < bytes.len() && position - from <= GAP_BYTES {
        let rest = &bytes[position..];
        if rest.starts_with(END) || rest.starts_with(BEGIN) {
            return None;
        }
        if rest[0] == b'\\' {
            position += 2;
            continue;
        }

        let (run, after) = rest.split_at(run_length(rest, is_base64));
        if is_full_line(run) {
            // A manual shows how a key starts, and leaves the rest out.
            let is_elided = after.starts_with(b"...") || after.starts_with("…".as_bytes());
            return (!is_elided).then_some(position..position + run.len());
        }
        position += run.len().max(1);
    }
    None
}

/// A hash has one case of letters, and so has a row of `x`.
fn is_full_line(run: &[u8]) -> bool {
    let is_mixed = run.iter().any(u8::is_ascii_uppercase) && run.iter().any(u8::is_ascii_lowercase);
    // OpenSSH's keys have lines that are mostly zeros, which base64 writes as `A`.
    run.len() >= LINE_BYTES && (is_mixed || run.starts_with(b"AAAA"))
}

/// The body's last line is shorter. It starts where one more full line would, and is one word.
fn short_last_line(bytes: &[u8], start: usize) -> Option<Range<usize>> {
    let rest = bytes.get(start..)?;
    let length = run_length(rest, is_base64);
    let after = rest[length..].strip_prefix(b" ").unwrap_or(&rest[length..]);

    let ends_line = after
        .first()
        .is_none_or(|byte| b"\r\n\\\"'-".contains(byte));
    (length > 0 && ends_line).then_some(start..start + length)
}

pub(super) const BEGIN: &[u8] = b"-----BEGIN";
const END: &[u8] = b"-----END";
const DASHES: &[u8] = b"-----";
/// The formats wrap their lines at 60 to 76 characters.
const LINE_BYTES: usize = 60;
/// There is room for the fields that an encrypted key or PGP has in front of the body.
pub(super) const GAP_BYTES: usize = 256;
