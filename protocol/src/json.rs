//! Reading JSON from outside in bounded memory.
//!
//! Each reader bounds the bytes of its input. That is not enough, since a parsed value can take a
//! hundred times the room of its text. So the values are counted before any is built. A reader that
//! can refuse its input calls [`check`]. One that must take whatever a program prints calls [`fold`].

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::limits::JSON_VALUES;
use crate::{Limit, Result};

/// Fails with [`Limit::JsonValues`] if `json` holds more than `max` values. It may have comments.
pub fn check(json: &[u8], max: usize) -> Result<()> {
    // Each value takes a byte at least, so most input needs no look.
    if json.len() <= max {
        return Ok(());
    }
    Limit::JsonValues.check("values in the JSON", count(json), max)
}

/// How many values `json` holds inside its lists and objects.
pub fn count(json: &[u8]) -> usize {
    Count::of(json).values
}

/// Parses `json` into at most [`JSON_VALUES`] values. Half of a surrogate pair becomes U+FFFD.
///
/// A list or an object that does not fit is folded: it becomes a string that holds its JSON. The
/// largest parts are folded first, so the small fields beside a tool's large input stay readable.
pub fn fold(json: &RawValue) -> Value {
    let mut room = JSON_VALUES;
    fold_within(json, &mut room, SPLIT_LEVELS)
}

/// Like [`fold`], for text that may be no JSON at all.
pub fn parse_folded(text: &[u8]) -> Option<Value> {
    serde_json::from_slice(text).ok().map(fold)
}

/// Like [`fold`], for a field's `deserialize_with`.
pub fn deserialize_folded<'de, D: Deserializer<'de>>(from: D) -> Result<Value, D::Error> {
    Ok(fold(&Box::<RawValue>::deserialize(from)?))
}

/// Takes the values inside `json` out of `room`.
fn fold_within(json: &RawValue, room: &mut usize, levels: usize) -> Value {
    let text = json.get();
    let count = Count::of(text.as_bytes());

    // Parsing fails for nesting that is too deep.
    if count.values <= *room
        && let Ok(value) = serde_json::from_str(&without_lone_surrogates(text))
    {
        *room -= count.values;
        return value;
    }

    if count.members <= *room && levels > 0 {
        if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
            return Value::Array(fold_members(&items, room, levels - 1));
        }
        if let Ok(fields) = serde_json::from_str::<BTreeMap<String, &RawValue>>(text) {
            let members: Vec<_> = fields.values().copied().collect();
            let values = fold_members(&members, room, levels - 1);
            return Value::Object(Map::from_iter(fields.into_keys().zip(values)));
        }
    }
    Value::String(text.to_owned())
}

/// JavaScript writes such an escape when it cuts a text inside an emoji, and Rust has no such character.
fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };

    let mut mended = Cow::Borrowed(json);
    let mut next = 0;
    for (at, _) in json.match_indices('\\') {
        if at < next {
            continue;
        }
        next = at + 2;
        match (unit_at(at), unit_at(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => next = at + 12,
            (Some(0xd800..0xe000), _) => mended.to_mut().replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
    }
    mended
}

/// Shares `room` evenly. The shortest members go first, and leave what they do not need to the rest.
fn fold_members(members: &[&RawValue], room: &mut usize, levels: usize) -> Vec<Value> {
    *room -= members.len();
    let mut order: Vec<usize> = (0..members.len()).collect();
    order.sort_by_key(|&index| members[index].get().len());

    let mut values = vec![Value::Null; members.len()];
    for (done, index) in order.into_iter().enumerate() {
        let mut share = *room / (members.len() - done);
        *room -= share;
        values[index] = fold_within(members[index], &mut share, levels);
        *room += share;
    }
    values
}

/// What a look at the punctuation tells of a text. It never counts too little, even in bad JSON.
#[derive(Default)]
struct Count {
    /// The values inside lists and objects, at any depth, and the comments.
    values: usize,
    /// The values directly inside the outermost list or object.
    members: usize,
}

impl Count {
    fn of(json: &[u8]) -> Self {
        let mut count = Self::default();
        let mut depth = 0_usize;
        let mut rest = json;

        while let [byte, after @ ..] = rest {
            rest = after;
            match byte {
                b'"' => rest = after_string(rest),
                b'/' => {
                    count.values += 1;
                    rest = after_comment(rest);
                }
                b'[' | b'{' | b',' => {
                    depth += usize::from(*byte != b',');
                    count.values += 1;
                    count.members += usize::from(depth == 1);
                }
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        count
    }
}

/// What follows a string, given what follows its opening quote.
fn after_string(mut rest: &[u8]) -> &[u8] {
    loop {
        match rest {
            [] => return rest,
            [b'"', after @ ..] => return after,
            [b'\\', _, after @ ..] | [_, after @ ..] => rest = after,
        }
    }
}

/// What follows a comment, given what follows its first slash.
fn after_comment(rest: &[u8]) -> &[u8] {
    let (inside, end): (&[u8], &[u8]) = match rest {
        [b'/', inside @ ..] => (inside, b"\n"),
        [b'*', inside @ ..] => (inside, b"*/"),
        _ => return rest,
    };
    match inside.windows(end.len()).position(|window| window == end) {
        Some(length) => &inside[length + end.len()..],
        None => &[],
    }
}

/// How many levels of a document are taken apart at most. Each costs a pass over its text.
const SPLIT_LEVELS: usize = 6;

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn folded(value: &Value) -> Value {
        parse_folded(value.to_string().as_bytes()).unwrap()
    }

    fn values_in(value: &Value) -> usize {
        match value {
            Value::Array(items) => items.iter().map(|item| 1 + values_in(item)).sum(),
            Value::Object(fields) => fields.values().map(|field| 1 + values_in(field)).sum(),
            _ => 0,
        }
    }

    #[test]
    fn punctuation_in_strings_and_comments_is_no_value() {
        let json = br#"{"a": "\\", "b": "\",[{,,,", /* ", */ "c": [1, 2]} // ,,,"#;
        assert!(check(json, 7).is_ok());
        assert_eq!(check(json, 6).unwrap_err().limit(), Some(Limit::JsonValues));
    }

    #[test]
    fn a_quote_in_a_comment_hides_nothing() {
        assert!(check(br#"/* " */ [1, 2, 3, 4, 5]"#, 4).is_err());
    }

    #[test]
    fn only_half_a_surrogate_pair_is_replaced() {
        let line = br#"["\ud83d", "\ude00\ud83d\ude00", "\\ud83d"]"#;
        assert_eq!(
            parse_folded(line),
            Some(json!(["\u{fffd}", "\u{fffd}😀", "\\ud83d"]))
        );
    }

    #[test]
    fn what_fits_is_not_folded() {
        let event = json!({ "type": "result", "items": vec![json!({ "a": [1] }); 1000] });
        assert_eq!(folded(&event), event);
    }

    #[test]
    fn a_large_part_keeps_its_text_and_leaves_the_other_fields_readable() {
        let rows = json!(vec![json!({ "a": 0 }); 2 * JSON_VALUES]);
        let event = json!({ "a": { "input": rows, "tool": "Edit" }, "z": { "ok": [true] } });

        let expected = json!({
            "a": { "input": rows.to_string(), "tool": "Edit" },
            "z": { "ok": [true] },
        });
        assert_eq!(folded(&event), expected);
    }

    #[test]
    fn many_parts_that_each_fit_share_the_limit() {
        let part = json!(vec![0; JSON_VALUES / 2]);
        assert!(values_in(&folded(&json!(vec![part; 10]))) <= JSON_VALUES);
    }

    #[test]
    fn deep_nesting_leaves_the_other_fields_readable() {
        let deep = "[".repeat(100_000) + &"]".repeat(100_000);
        let line = format!(r#"{{"input": {deep}, "type": "result"}}"#);
        assert_eq!(parse_folded(line.as_bytes()).unwrap()["type"], "result");
    }
}
