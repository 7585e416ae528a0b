//! Writing a WebSocket's frames. Small ones share a write, and a large one is not copied.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use termlink_protocol::frame::Frame;
use termlink_protocol::limits::HEARTBEAT;
use tokio::io::{AsyncWriteExt, WriteHalf};
use tokio::sync::watch;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use super::{CloseCode, Ended, Stream, transfer};
use crate::service::limits::memory::Account;

/// Any call may be dropped before it returns. The next call first finishes a frame that was begun.
pub(in crate::net) struct Writer {
    output: WriteHalf<Stream>,
    /// Headers and small payloads that have yet to be written.
    buffer: BytesMut,
    /// The rest of a large payload, which follows `buffer`.
    large: Bytes,
    heartbeat: Interval,
    client_ping: watch::Receiver<Vec<u8>>,
    account: Option<Account>,
}

/// A ping or a pong that is due.
pub(in crate::net) struct KeepAlive(Control, Bytes);

impl Writer {
    pub(super) fn new(
        output: WriteHalf<Stream>,
        client_ping: watch::Receiver<Vec<u8>>,
        account: Option<Account>,
    ) -> Self {
        let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);

        Self {
            output,
            buffer: BytesMut::new(),
            large: Bytes::new(),
            heartbeat,
            client_ping,
            account,
        }
    }

    /// Sends a message at once.
    pub(in crate::net) async fn send(&mut self, frame: Frame) -> Result<(), Ended> {
        self.feed(frame).await?;
        self.flush().await
    }

    /// Adds a message to those that the next [`flush`](Self::flush) sends.
    pub(in crate::net) async fn feed(&mut self, frame: Frame) -> Result<(), Ended> {
        let (data, payload) = match frame {
            Frame::Text(text) => (Data::Text, text.into()),
            Frame::Binary(bytes) => (Data::Binary, bytes),
        };
        self.feed_frame(OpCode::Data(data), payload).await
    }

    /// Writes what is pending, unless that is little enough to share a write with more.
    pub(in crate::net) async fn make_room(&mut self) -> Result<(), Ended> {
        if self.large.is_empty() && self.buffer.len() < BUFFER_BYTES {
            return Ok(());
        }
        self.write_out().await
    }

    pub(in crate::net) async fn flush(&mut self) -> Result<(), Ended> {
        self.write_out().await?;
        transfer(self.account.as_ref(), self.output.flush()).await
    }

    /// Waits until a heartbeat is due, or the client has sent a ping.
    pub(in crate::net) async fn keep_alive_due(&mut self) -> KeepAlive {
        tokio::select! {
            _ = self.heartbeat.tick() => KeepAlive(Control::Ping, Bytes::new()),
            Ok(()) = self.client_ping.changed() => {
                let payload = self.client_ping.borrow_and_update().clone();
                KeepAlive(Control::Pong, payload.into())
            }
        }
    }

    pub(in crate::net) async fn keep_alive(&mut self, due: KeepAlive) -> Result<(), Ended> {
        let KeepAlive(control, payload) = due;
        self.feed_frame(OpCode::Control(control), payload).await?;
        self.flush().await
    }

    pub(super) async fn close(&mut self, code: CloseCode, reason: &str) -> Result<(), Ended> {
        let reason = &reason[..reason.floor_char_boundary(CLOSE_REASON_BYTES)];
        let mut payload = BytesMut::new();
        payload.put_u16(code.into());
        payload.put_slice(reason.as_bytes());

        self.feed_frame(OpCode::Control(Control::Close), payload.freeze())
            .await?;
        self.write_out().await?;
        transfer(self.account.as_ref(), self.output.shutdown()).await
    }

    async fn feed_frame(&mut self, opcode: OpCode, payload: Bytes) -> Result<(), Ended> {
        self.make_room().await?;

        let header = FrameHeader {
            opcode,
            ..FrameHeader::default()
        };
        header
            .format(payload.len() as u64, &mut (&mut self.buffer).writer())
            .expect("writing to memory cannot fail");

        if payload.len() < BUFFER_BYTES {
            self.buffer.put_slice(&payload);
        } else {
            self.large = payload;
        }
        Ok(())
    }

    /// Writes all that is pending, and frees its memory.
    async fn write_out(&mut self) -> Result<(), Ended> {
        let mut pending = (&mut self.buffer).chain(&mut self.large);
        while pending.has_remaining() {
            let write = self.output.write_buf(&mut pending);
            if transfer(self.account.as_ref(), write).await? == 0 {
                return Err(Ended::ClientGone);
            }
        }

        self.buffer = BytesMut::new();
        self.large = Bytes::new();
        Ok(())
    }
}

/// Small frames are gathered up to this size, and a payload of this size is large.
const BUFFER_BYTES: usize = 32 << 10;
/// The room for a reason in a close frame.
const CLOSE_REASON_BYTES: usize = 123;
