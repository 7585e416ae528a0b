//! Fuzzes the header, groups and entries of a log segment.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    termlink_hub::store::exercise(bytes);
});
