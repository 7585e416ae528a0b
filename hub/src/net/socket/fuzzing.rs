//! The fuzzer's way into the [`Reader`], and the property tests that take the same way.

use futures_util::FutureExt;
use termlink_protocol::frame::Frame;
use tokio::sync::watch;

use super::Reader;

/// Reads `bytes` as what a client sends on a WebSocket, and returns the messages before the first
/// error. Panics if the reader lets through a message that is larger than its limit.
#[cfg_attr(
    test,
    allow(unreachable_pub, reason = "only a fuzzer's build exports it")
)]
pub fn read_messages(bytes: &[u8]) -> Vec<Frame> {
    let (ping, _) = watch::channel(Vec::new());
    let mut reader = Reader::new(bytes, MESSAGE_BYTES, ping, None);

    let mut messages = Vec::new();
    while let Ok(message) = reader
        .receive()
        .now_or_never()
        .expect("a slice never waits")
    {
        assert!(message.size() <= MESSAGE_BYTES);
        messages.push(message);
    }
    messages
}

/// More than 64 KiB, so that a message may have the longest kind of header.
const MESSAGE_BYTES: usize = 70_000;

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use tokio_tungstenite::tungstenite::protocol::frame::Frame as WireFrame;
    use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn fragments_with_pings_between_them_are_one_message(
            fragments in vec(vec(any::<u8>(), 0..300), 1..5),
            mask: [u8; 4],
        ) {
            let whole = Frame::Binary(fragments.concat().into());
            prop_assert_eq!(read_messages(&encode(&fragments, mask)), [whole]);
        }

        #[test]
        fn a_message_that_is_cut_short_is_not_read(
            fragments in vec(vec(any::<u8>(), 0..300), 1..5),
            cut: prop::sample::Index,
        ) {
            let bytes = encode(&fragments, [1, 2, 3, 4]);
            prop_assert!(read_messages(&bytes[..cut.index(bytes.len())]).is_empty());
        }

        #[test]
        fn noise_yields_no_more_than_was_sent(bytes in vec(any::<u8>(), 0..600)) {
            let read: usize = read_messages(&bytes).iter().map(Frame::size).sum();
            prop_assert!(read <= bytes.len());
        }
    }

    #[test]
    fn fragments_count_together_against_the_limit() {
        let largest = vec![7; MESSAGE_BYTES];
        let fits = encode(&[largest.clone(), Vec::new()], [1, 2, 3, 4]);
        let too_large = encode(&[largest, vec![7]], [1, 2, 3, 4]);

        assert_eq!(read_messages(&fits).len(), 1);
        assert!(read_messages(&too_large).is_empty());
    }

    /// One binary message, with a ping before each of its fragments.
    fn encode(fragments: &[Vec<u8>], mask: [u8; 4]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (index, fragment) in fragments.iter().enumerate() {
            let kind = if index == 0 {
                Data::Binary
            } else {
                Data::Continue
            };
            let is_final = index + 1 == fragments.len();
            let data = WireFrame::message(fragment.clone(), OpCode::Data(kind), is_final);

            for mut frame in [WireFrame::ping(vec![1]), data] {
                frame.header_mut().mask = Some(mask);
                frame.format(&mut bytes).unwrap();
            }
        }
        bytes
    }
}
