//! Lets a short command use the connection that its agent's session already holds, which saves it
//! the round trips of a handshake.
//!
//! The session serves the hub's protocol on a Unix socket that only its user can reach. At any
//! doubt it hangs up, and the command then dials the hub and repeats what is unanswered, as it does
//! after any break.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use futures_util::future::{AbortHandle, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize};
use termlink_protocol::api::{Identify, Op};
use termlink_protocol::frame::{Frame, Greeting, Request};
use termlink_protocol::{Endpoint, Result};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_util::io::InspectReader;

use super::connection::{Connection, Io, Socket, broken, receive, socket_error, to_message};
use super::driver::Driver;
use super::handshake::READ_BUFFER_BYTES;
use super::queue::Answer;
use crate::{Client, Internal};

/// What a session tells a command first.
#[derive(Serialize, Deserialize)]
struct Welcome {
    greeting: Greeting,
    endpoint: Endpoint,
    proxy: Option<String>,
    most_clock_skew: i64,
}

impl Internal<'_> {
    /// Carries the requests of this identity's short commands, for as long as it is polled.
    /// If another process does so already, this waits to take its place.
    pub async fn share_connection(self) -> Infallible {
        let me = self.client.identity().fingerprint();
        let mut commands = JoinSet::new();
        let listener = loop {
            match Listener::bind(self.client.membership().relay_socket(me)).await {
                Some(listener) => break listener,
                None => sleep(BIND_AGAIN).await,
            }
        };

        loop {
            match listener.socket.accept().await {
                Ok((stream, _)) => _ = commands.spawn(serve(self.client.clone(), stream)),
                Err(_) => sleep(BIND_AGAIN).await,
            }
            while commands.try_join_next().is_some() {}
        }
    }
}

/// A connection through the session at `path`, if that is running and is in touch with the hub.
pub(crate) async fn connect(path: &Path) -> Option<Connection> {
    let stream = UnixStream::connect(path).await.ok()?;
    let heard = Arc::new(AtomicBool::new(true));
    let flag = heard.clone();
    let stream = InspectReader::new(stream, move |_| {
        flag.store(true, std::sync::atomic::Ordering::Relaxed);
    });

    let mut socket = websocket(stream, Role::Client).await;
    let frame = timeout(WELCOME_TIME, receive(&mut socket))
        .await
        .ok()?
        .ok()?;
    let (welcome, _) = frame.open::<Welcome>().ok()?;
    Some(Connection {
        socket,
        endpoint: welcome.endpoint,
        proxy: welcome.proxy,
        greeting: welcome.greeting,
        most_clock_skew: welcome.most_clock_skew,
        heard,
    })
}

async fn serve(client: Client, stream: UnixStream) -> Result<Infallible> {
    let driver = &client.inner.driver;
    let mut changes = driver.state.subscribe();
    let state = changes.borrow_and_update().clone();
    if let Some(problem) = client.internal().problem() {
        return Err(problem);
    }

    let mut welcome = Welcome {
        greeting: state.greeting,
        endpoint: state.endpoint,
        proxy: state.proxy,
        most_clock_skew: state.most_clock_skew,
    };
    welcome.greeting.time = client.hub_time();
    let mut socket = websocket(stream, Role::Server).await;
    send(&mut socket, Frame::new(&welcome, &[])?).await?;

    tokio::select! {
        biased;
        _ = changes.changed() => Err(broken("the session's own link has changed")),
        silent = require_answer(&client) => silent,
        ended = carry_requests(driver, &mut socket) => ended,
    }
}

/// Fails if the hub does not answer soon. A link that has died in silence, as when a laptop wakes,
/// must not hold up a command that could dial anew.
async fn require_answer(client: &Client) -> Result<Infallible> {
    let fingerprint = client.identity().fingerprint();
    let request = Op::from(Identify { fingerprint });
    let mut probe = client.inner.driver.queue.request(request, &[], None)?;

    let _ = timeout(PROBE_TIME, &mut probe.answer)
        .await
        .map_err(broken)?;
    std::future::pending().await
}

async fn carry_requests(driver: &Driver, socket: &mut Socket) -> Result<Infallible> {
    let mut open = FuturesUnordered::new();
    let mut abort_handles = HashMap::<u64, AbortHandle>::new();

    loop {
        tokio::select! {
            Some(finished) = open.next() => {
                // A request that was canceled gets no reply.
                let Ok((id, answer)) = finished else { continue };
                abort_handles.remove(&id);
                send(socket, reply_frame(id, answer)?).await?;
            }
            frame = receive(socket) => {
                let (Request { id, op }, payload) = Request::open(&frame?)?;
                match op {
                    Op::Cancel(cancel) => {
                        if let Some(handle) = abort_handles.remove(&cancel.request) {
                            handle.abort();
                        }
                        continue;
                    }
                    // These belong to the connection that they come on.
                    Op::Register(_) | Op::Unregister(_) => {
                        return Err(broken("a session cannot be shared"));
                    }
                    _ if open.len() >= OPEN_REQUESTS => return Err(broken("too many requests")),
                    _ => {}
                }

                let mut ticket = driver.queue.request(op, &payload, Some(driver.now()))?;
                let (answered, handle) = abortable(async move {
                    let answer = (&mut ticket.answer).await.ok();
                    // The ticket lives until now, since dropping it withdraws the request.
                    drop(ticket);
                    (id, answer)
                });
                abort_handles.insert(id, handle);
                open.push(answered);
            }
        }
    }
}

/// A command must know if its request went out twice, so it gets only a first sending's answer.
fn reply_frame(id: u64, answer: Option<Answer>) -> Result<Frame> {
    let answer = answer.filter(|answer| !answer.was_resent);
    let mut answer = answer.ok_or_else(|| broken("the request was sent again"))?;
    answer.reply.id = id;
    Frame::new(&answer.reply, &answer.payload)
}

async fn send(socket: &mut Socket, frame: Frame) -> Result<()> {
    socket.send(to_message(frame)).await.map_err(socket_error)
}

async fn websocket(stream: impl Io + 'static, role: Role) -> Socket {
    let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER_BYTES);
    WebSocketStream::from_raw_socket(Box::new(stream) as Box<dyn Io>, role, Some(config)).await
}

/// A socket whose file goes with it.
struct Listener {
    socket: UnixListener,
    path: PathBuf,
}

impl Listener {
    async fn bind(path: PathBuf) -> Option<Self> {
        if UnixStream::connect(&path).await.is_ok() {
            return None;
        }

        crate::files::make_dir(path.parent().unwrap_or(Path::new("."))).ok()?;
        // A session that was killed has left its file.
        let _ = std::fs::remove_file(&path);
        let socket = UnixListener::bind(&path).ok()?;
        Some(Self { socket, path })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// A session may be suspended along with its harness.
const WELCOME_TIME: Duration = Duration::from_millis(100);
const PROBE_TIME: Duration = Duration::from_secs(2);
const BIND_AGAIN: Duration = Duration::from_secs(10);
/// A command with more would crowd out the session's own.
const OPEN_REQUESTS: usize = 64;
