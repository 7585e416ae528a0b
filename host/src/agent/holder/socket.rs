//! The holder's Unix socket, and the lines of JSON that pass over it.
//!
//! A caller sends one [`Request`], and gets a notice or null. It confirms a notice once it has
//! passed it on, and only then does the mail count as notified.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use termlink_client::files::{self, IoContext};
use termlink_client::protocol::json;
use termlink_client::protocol::limits::{JSON_MESSAGE_BYTES, JSON_VALUES};
use termlink_client::{Address, Code, Error, MessageId, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use crate::agent::instance::Contact;
use crate::harness::dialog::Dialog;
use crate::harness::hooks::Moment;

/// What a hook, an MCP server or a command asks of a holder.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
pub enum Request {
    /// A hook has fired. It waits for the hub only if the holder has yet to try it.
    Event {
        /// What the hook's event means.
        moment: Moment,
        /// How to watch and wake the harness.
        contact: Contact,
        /// How long to wait for the hub.
        startup_wait: Duration,
        /// What else the event says.
        report: Report,
    },
    /// The session shows a dialog. The answer is a person's reply, or null.
    Dialog {
        /// How to watch the harness.
        contact: Contact,
        /// What it asks.
        dialog: Dialog,
        /// Whether the hook waits for a reply.
        waits: bool,
    },
    /// Asks whether an address is the agent's own person.
    IsOwnUser {
        /// The address.
        address: Address,
    },
    /// A background hook waits for the notice that wakes the idle agent.
    Wait,
    /// An MCP server keeps the session for as long as its connection lasts, or a hook has fired.
    Attach {
        /// How to watch and wake the harness.
        contact: Contact,
    },
    /// The agent has been shown this mail.
    Seen {
        /// The messages that need no notice any more.
        ids: Vec<MessageId>,
    },
}

/// What a hook's event says of the agent's work.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// The files that the tool call has changed.
    pub(crate) edited: Vec<PathBuf>,
    /// The model's last message in the turn.
    pub(crate) said: Option<String>,
    /// The error that has ended the turn.
    pub(crate) failure: Option<String>,
}

/// Connects to a holder, and sends it one request.
pub async fn send(socket: &Path, request: &Request) -> Result<Exchange> {
    let mut exchange = Exchange::new(UnixStream::connect(socket).await.at(socket)?);
    exchange.write(request).await?;
    Ok(exchange)
}

/// One end of a connection to a holder.
pub struct Exchange(BufReader<UnixStream>);

impl Exchange {
    fn new(stream: UnixStream) -> Self {
        Self(BufReader::new(stream))
    }

    /// Reads the holder's answer, which is the text for the agent if there is any.
    pub async fn notice(&mut self) -> Result<Option<String>> {
        self.read().await
    }

    /// Says that the notice was passed on, and waits until the holder has taken note.
    pub(crate) async fn confirm(mut self) -> Result<()> {
        self.write(&true).await?;
        self.closed().await;
        Ok(())
    }

    /// Returns once the other end has gone.
    pub(crate) async fn closed(&mut self) {
        let _ = self.0.fill_buf().await;
    }

    pub(crate) async fn read<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = Vec::new();
        let mut limited = (&mut self.0).take(JSON_MESSAGE_BYTES as u64);
        if limited.read_until(b'\n', &mut line).await.map_err(broken)? == 0 {
            return Err(broken("it has ended"));
        }

        json::check(&line, JSON_VALUES)?;
        serde_json::from_slice(&line).map_err(broken)
    }

    pub(crate) async fn write(&mut self, value: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(value).map_err(broken)? + "\n";
        self.0.write_all(line.as_bytes()).await.map_err(broken)
    }
}

/// A socket in a directory of its own, which only this user can enter.
pub(crate) struct Listener {
    // First, so that the path is gone before it stops answering.
    _dir: TempDir,
    socket: UnixListener,
    path: PathBuf,
}

impl Listener {
    pub(crate) fn bind(home: &Path) -> Result<Self> {
        let mut parent = home.join("run");
        if parent.as_os_str().len() > LONGEST_PARENT_BYTES {
            parent = PathBuf::from("/tmp");
        }
        files::make_dir(&parent)?;

        let mut builder = tempfile::Builder::new();
        builder
            .prefix("hold-")
            .permissions(Permissions::from_mode(0o700));
        let dir = builder.tempdir_in(&parent).at(&parent)?;

        let path = dir.path().join("socket");
        Ok(Self {
            socket: UnixListener::bind(&path).at(&path)?,
            path,
            _dir: dir,
        })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) async fn accept(&self) -> Result<Exchange> {
        let (stream, _) = self.socket.accept().await.at(&self.path)?;
        Ok(Exchange::new(stream))
    }
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Code::Io
        .error(format!("the session's holder did not answer: {cause}"))
        .hint("Try again; a new one is then started.")
}

/// A socket's whole path may have only about 100 bytes.
const LONGEST_PARENT_BYTES: usize = 80;
