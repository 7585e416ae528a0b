//! Turning a file's bytes into text. This is the one place that knows of byte order marks.

use std::borrow::Cow;

/// The text of a file as editors save it: UTF-8, or UTF-16 with a byte order mark.
///
/// The mark is dropped, and bytes that are not valid become U+FFFD.
///
/// ```
/// use termlink_protocol::text::decode;
///
/// assert_eq!(decode(b"\xEF\xBB\xBFhi"), "hi");
/// assert_eq!(decode(b"\xFF\xFEh\0i\0"), "hi");
/// ```
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let (text, _encoding, _had_errors) = encoding_rs::UTF_8.decode(bytes);
    text
}

/// Splits off a UTF-8 byte order mark, for signed bodies and in-place edits, which keep their bytes.
pub fn split_bom(bytes: &[u8]) -> (&[u8], &[u8]) {
    match encoding_rs::Encoding::for_bom(bytes) {
        Some((encoding, length)) if encoding == encoding_rs::UTF_8 => bytes.split_at(length),
        _ => (&[], bytes),
    }
}

/// Whether bytes that must be kept as they are start with a UTF-16 byte order mark.
pub fn is_utf16(bytes: &[u8]) -> bool {
    encoding_rs::Encoding::for_bom(bytes)
        .is_some_and(|(encoding, _)| encoding != encoding_rs::UTF_8)
}

/// Drops every byte order mark. A program's output has one for each file that it has printed.
pub(crate) fn without_boms(text: &str) -> String {
    text.replace('\u{feff}', "")
}
