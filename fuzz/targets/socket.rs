//! Fuzzes the hub's WebSocket reader: headers, masks, fragments and control frames.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    termlink_hub::read_messages(bytes);
});
