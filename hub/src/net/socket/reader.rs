//! Reading a WebSocket's messages in two steps, so that room can be reserved between them.

use std::fmt::Display;
use std::io::Cursor;

use termlink_protocol::frame::Frame;
use termlink_protocol::{Code, Error, Limit};
use tokio::io::{AsyncRead, AsyncReadExt, ReadHalf};
use tokio::sync::watch;
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use super::{Ended, Stream, stalled, transfer};
use crate::service::limits::memory::Account;

/// After an error, or if a call is dropped before it returns, only [`skip_rest`](Self::skip_rest)
/// may follow.
pub(in crate::net) struct Reader<R = ReadHalf<Stream>> {
    input: R,
    message_bytes: usize,
    /// The payload of the latest ping, for the writer to answer.
    ping: watch::Sender<Vec<u8>>,
    account: Option<Account>,
}

/// The header of one WebSocket frame. A message is one frame, or several fragments.
pub(in crate::net) struct Header {
    opcode: OpCode,
    is_final: bool,
    mask: [u8; 4],
    length: usize,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub(super) fn new(
        input: R,
        message_bytes: usize,
        ping: watch::Sender<Vec<u8>>,
        account: Option<Account>,
    ) -> Self {
        Self {
            input,
            message_bytes,
            ping,
            account,
        }
    }

    /// Reads the next message, on a socket whose messages are too small to reserve room for.
    pub(in crate::net) async fn receive(&mut self) -> Result<Frame, Ended> {
        let (header, _) = self.next_message().await?;
        self.read_message(header).await
    }

    /// Waits for a message, and returns its first header with the most bytes that it may have.
    pub(in crate::net) async fn next_message(&mut self) -> Result<(Header, usize), Ended> {
        let header = self.next_data_header().await?;
        self.check_length(header.length)?;

        let mut most_bytes = header.length;
        if !header.is_final {
            most_bytes = self.message_bytes;
        }
        Ok((header, most_bytes))
    }

    /// Reads the message that begins with `first`.
    pub(in crate::net) async fn read_message(&mut self, first: Header) -> Result<Frame, Ended> {
        let mut payload = Vec::with_capacity(first.length);
        self.read_payload(&first, &mut payload).await?;
        if !first.is_final {
            // Few clients fragment, so the others do not carry this future around.
            Box::pin(self.read_fragments(&mut payload)).await?;
        }

        match first.opcode {
            OpCode::Data(Data::Binary) => Ok(Frame::Binary(payload.into())),
            OpCode::Data(Data::Text) => {
                let text = String::from_utf8(payload).map_err(unreadable)?;
                Ok(Frame::Text(text))
            }
            _ => Err(unreadable("it continues no message").into()),
        }
    }

    /// Ignores all further input, and returns when the client has gone.
    pub(super) async fn skip_rest(&mut self) {
        let _ = tokio::io::copy(&mut self.input, &mut tokio::io::sink()).await;
    }

    /// Reads the rest of a fragmented message, in steps, so that tiny fragments cannot hide a stall.
    async fn read_fragments(&mut self, payload: &mut Vec<u8>) -> Result<(), Ended> {
        let account = self.account.clone();
        let mut step_end = payload.len() + STEP_BYTES;
        let mut stall = Box::pin(stalled(account.as_ref()));

        loop {
            let header = tokio::select! {
                biased;
                header = self.next_data_header() => header?,
                error = &mut stall => return Err(error.into()),
            };
            if header.opcode != OpCode::Data(Data::Continue) {
                return Err(unreadable("it begins in the middle of another").into());
            }

            self.check_length(payload.len().saturating_add(header.length))?;
            self.read_payload(&header, payload).await?;
            if header.is_final {
                return Ok(());
            }

            if payload.len() >= step_end {
                step_end = payload.len() + STEP_BYTES;
                stall.set(stalled(account.as_ref()));
            }
        }
    }

    async fn read_payload(&mut self, header: &Header, payload: &mut Vec<u8>) -> Result<(), Ended> {
        let start = payload.len();
        payload.resize(start + header.length, 0);

        for step in payload[start..].chunks_mut(STEP_BYTES) {
            transfer(self.account.as_ref(), self.input.read_exact(step)).await?;
            unmask(step, header.mask);
        }
        Ok(())
    }

    /// The next header that belongs to a message. Control frames before it are dealt with.
    async fn next_data_header(&mut self) -> Result<Header, Ended> {
        loop {
            let header = self.read_header().await?;
            let OpCode::Control(control) = header.opcode else {
                return Ok(header);
            };
            if !header.is_final || header.length > CONTROL_BYTES {
                return Err(unreadable("a control frame is fragmented or too long").into());
            }

            let mut payload = Vec::new();
            self.read_payload(&header, &mut payload).await?;
            match control {
                Control::Close => return Err(Ended::ClientGone),
                Control::Ping => drop(self.ping.send_replace(payload)),
                Control::Pong | Control::Reserved(_) => {}
            }
        }
    }

    async fn read_header(&mut self) -> Result<Header, Ended> {
        let mut bytes = [0; LONGEST_HEADER_BYTES];
        let mut filled = 0;

        // A client's header has 6, 8 or 14 bytes, and no byte after it may be read here.
        for size in [2, 6, 8, LONGEST_HEADER_BYTES] {
            let read = self.input.read_exact(&mut bytes[filled..size]).await;
            read.map_err(|_| Ended::ClientGone)?;
            filled = size;

            if bytes[1] & MASKED_BIT == 0 {
                break;
            }
            let parsed = FrameHeader::parse(&mut Cursor::new(&bytes[..filled]));
            if let Some((header, length)) = parsed.map_err(unreadable)? {
                return Ok(Header::check(&header, length)?);
            }
        }
        Err(unreadable("it is not masked").into())
    }

    fn check_length(&self, length: usize) -> Result<(), Error> {
        let limit = self.message_bytes;
        if length <= limit {
            return Ok(());
        }

        Err(Limit::Frame.error(
            limit,
            format!("bytes in the frame: {length}, this hub's limit is {limit}"),
        ))
    }
}

impl Header {
    fn check(header: &FrameHeader, length: u64) -> Result<Self, Error> {
        if header.rsv1 || header.rsv2 || header.rsv3 {
            return Err(unreadable("it uses an extension"));
        }

        Ok(Self {
            opcode: header.opcode,
            is_final: header.is_final,
            mask: header.mask.unwrap_or_default(),
            length: usize::try_from(length).unwrap_or(usize::MAX),
        })
    }
}

/// Undoes a client's masking of `bytes`, which start at a multiple of four in their frame.
fn unmask(bytes: &mut [u8], mask: [u8; 4]) {
    let wide_mask = u128::from_ne_bytes(std::array::from_fn(|index| mask[index % 4]));

    let (words, rest) = bytes.as_chunks_mut();
    for word in words {
        *word = (u128::from_ne_bytes(*word) ^ wide_mask).to_ne_bytes();
    }
    for (index, byte) in rest.iter_mut().enumerate() {
        *byte ^= mask[index % 4];
    }
}

fn unreadable(cause: impl Display) -> Error {
    Code::Malformed.error(format!("unreadable frame: {cause}"))
}

/// A client has stalled if it takes too long over so many bytes.
const STEP_BYTES: usize = 16 << 10;
/// The longest payload of a ping, a pong or a close frame.
const CONTROL_BYTES: usize = 125;
const LONGEST_HEADER_BYTES: usize = 14;
/// The bit in a header's second byte that every client must set.
const MASKED_BIT: u8 = 0x80;
