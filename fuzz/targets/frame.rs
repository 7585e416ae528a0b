//! Requests and replies, as text and as binary: a request that is read can be written and read again.

#![no_main]

use termlink_protocol::frame::{Frame, Reply, Request};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = Frame::Text(String::from_utf8_lossy(bytes).into_owned());
    for frame in [text, Frame::Binary(bytes.to_vec().into())] {
        let _ = frame.open::<Reply>();
        if let Ok((request, attached)) = frame.open::<Request>() {
            Frame::new(&request, &attached)
                .unwrap()
                .open::<Request>()
                .unwrap();
        }
    }
});
