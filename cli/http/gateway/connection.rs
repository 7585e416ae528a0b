//! One client's connection: ending it, and learning whether the client has read all that it was sent.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::{Sleep, sleep, timeout};
use tokio_util::sync::CancellationToken;

/// A request's handle on its connection.
#[derive(Clone, Default)]
pub(super) struct Connection {
    aborted: CancellationToken,
    awaits_close: Arc<Mutex<Option<oneshot::Sender<()>>>>,
}

impl Connection {
    /// Ends the connection, even in the middle of a response that its client does not read.
    pub(super) fn abort(&self) {
        self.aborted.cancel();
    }

    /// Gets a value if the client closes the connection with nothing left unread.
    pub(super) fn closed_in_good_order(&self) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.replace_waiter(Some(sender));
        receiver
    }

    pub(super) async fn unless_aborted<T>(&self, serving: impl Future<Output = T>) -> Option<T> {
        self.aborted.run_until_cancelled(serving).await
    }

    /// Closes the socket, once serving it has had this `outcome`.
    pub(super) async fn close(&self, mut socket: Socket, outcome: Option<hyper::Result<()>>) {
        let waiter = self.replace_waiter(None);
        if outcome.is_none() || socket.has_failed {
            // The system then drops what it still holds for a client that does not read.
            let _ = socket.stream.set_zero_linger();
        } else if let (Some(Ok(())), Some(waiter)) = (outcome, waiter)
            && socket.is_closed_in_good_order().await
        {
            let _ = waiter.send(());
        }
    }

    fn replace_waiter(&self, waiter: Option<oneshot::Sender<()>>) -> Option<oneshot::Sender<()>> {
        let mut slot = self
            .awaits_close
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut slot, waiter)
    }
}

/// A socket whose writes fail once the client has stopped reading for [`STALL_TIME`].
pub(super) struct Socket {
    stream: TcpStream,
    stall: Option<Pin<Box<Sleep>>>,
    /// The system reports a reset only once, perhaps to a caller who ignores it.
    has_failed: bool,
}

impl Socket {
    pub(super) fn new(stream: TcpStream) -> Self {
        let _ = stream.set_nodelay(true);
        Self {
            stream,
            stall: None,
            has_failed: false,
        }
    }

    /// The system of a client that closes with bytes unread sends a reset, and not an end of file.
    async fn is_closed_in_good_order(&mut self) -> bool {
        let mut ignored = tokio::io::sink();
        let draining = tokio::io::copy(&mut self.stream, &mut ignored);
        let has_ended = matches!(timeout(STALL_TIME, draining).await, Ok(Ok(_)));

        has_ended && matches!(self.stream.take_error(), Ok(None))
    }

    fn watch_write(
        &mut self,
        cx: &mut Context<'_>,
        written: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if let Poll::Ready(result) = written {
            self.stall = None;
            self.has_failed |= result.is_err();
            return Poll::Ready(result);
        }

        let stall = self
            .stall
            .get_or_insert_with(|| Box::pin(sleep(STALL_TIME)));
        ready!(stall.as_mut().poll(cx));
        self.has_failed = true;
        Poll::Ready(Err(ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let result = ready!(Pin::new(&mut self.stream).poll_read(cx, buffer));
        self.has_failed |= result.is_err();
        Poll::Ready(result)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, pieces);
        self.watch_write(cx, written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

/// How long a client may leave a response unread.
const STALL_TIME: Duration = Duration::from_secs(30);
