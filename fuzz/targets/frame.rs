//! Fuzzes text and binary frames. A request that is read can be written and read again.

#![no_main]

use termlink_protocol::frame::{Frame, Reply, Request};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = Frame::Text(String::from_utf8_lossy(bytes).into_owned());
    let binary = Frame::Binary(bytes.to_vec().into());

    for frame in [text, binary] {
        let _ = frame.open::<Reply>();
        if let Ok((request, attached)) = Request::open(&frame) {
            let written = Frame::new(&request, &attached).unwrap();
            // The written form spells out defaults, so it may pass the limit on values.
            written.open::<Request>().unwrap();
        }
    }
});
