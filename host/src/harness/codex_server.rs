//! Codex's shared server, as one more of its clients. It speaks JSON-RPC over a WebSocket on a Unix socket.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use termlink_client::files::IoContext;
use termlink_client::protocol::dialog::Reply;
use termlink_client::protocol::json;
use termlink_client::{Code, Error, Result};
use tokio::net::UnixStream;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use super::dialog::{Dialog, Joined, OpenDialog};
use super::hooks::Conversation;

pub(super) async fn start_turn(
    conversation: &Conversation,
    thread: &str,
    text: &str,
) -> Result<()> {
    let turn = json!({"threadId": thread, "input": [{"type": "text", "text": text}]});
    Server::connect(conversation)
        .await?
        .call("turn/start", turn)
        .await
        .map(drop)
}

/// Finds the dialog of a thread. The server sends it to each client that resumes the thread.
pub(super) async fn join_dialog(
    conversation: &Conversation,
    thread: &str,
    announced: Dialog,
) -> Result<Joined> {
    let mut server = Server::connect(conversation).await?;
    server
        .call(
            "thread/resume",
            json!({"threadId": thread, "excludeTurns": true}),
        )
        .await?;

    let is_request =
        |message: &Value| message.get("id").is_some() && message["params"]["threadId"] == thread;
    let Ok(request) = timeout(APPEARS_WITHIN, server.find(is_request)).await else {
        return Ok(Joined::NotShown);
    };
    let Value::Object(mut request) = request? else {
        return Ok(Joined::NotShown);
    };
    let mut asked = request.remove("params").unwrap_or_default();

    let item = asked["itemId"].clone();
    let tool = match request.get("method").and_then(Value::as_str) {
        Some("item/commandExecution/requestApproval") => Some("Run"),
        Some("item/fileChange/requestApproval") => {
            asked["changes"] = server
                .changes_in(thread, &asked["itemId"])
                .await
                .unwrap_or_default()
                .into();
            (asked["changes"] != "").then_some("Change files")
        }
        _ => None,
    };
    if let Some(fields) = asked.as_object_mut() {
        fields.retain(|name, value| !value.is_null() && !BOOKKEEPING.contains(&name.as_str()));
    }

    let dialog = match tool {
        Some(tool) => Dialog::for_call(tool, &asked),
        None => Dialog {
            is_whole: false,
            ..announced
        },
    };
    let id = request.remove("id").unwrap_or_default();
    Ok(Joined::Open(
        dialog,
        Box::new(ServerDialog { server, id, item }),
    ))
}

struct ServerDialog {
    server: Server,
    /// The id of the server's request.
    id: Value,
    /// The id of the command or the change that it is about.
    item: Value,
}

impl ServerDialog {
    async fn resolved(&mut self) -> bool {
        let is_resolution = |message: &Value| {
            message["method"] == "serverRequest/resolved"
                && message["params"]["requestId"] == self.id
        };
        self.server.find(is_resolution).await.is_ok()
    }

    /// Waits for the item to end, and says whether it was refused.
    async fn is_declined(&mut self) -> bool {
        let ends_it = |message: &Value| {
            message["method"] == "turn/completed"
                || (message["method"] == "item/completed"
                    && message["params"]["item"]["id"] == self.item)
        };
        let end = self.server.find(ends_it).await.unwrap_or_default();
        end["method"] == "turn/completed" || end["params"]["item"]["status"] == "declined"
    }
}

impl OpenDialog for ServerDialog {
    fn closed(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async { _ = self.resolved().await })
    }

    fn answer(&mut self, reply: Reply) -> BoxFuture<'_, bool> {
        // Unlike `cancel`, `decline` lets the turn go on. Neither carries a reason.
        let decision = if reply == Reply::Allow {
            "accept"
        } else {
            "decline"
        };
        let response = json!({"id": self.id, "result": {"decision": decision}});
        Box::pin(async move {
            if self.server.send(&response).await.is_err() || !self.resolved().await {
                return false;
            }
            // The server does not say whose answer has counted, but the item shows which.
            match reply {
                Reply::Allow => timeout(REFUSAL_SHOWS_WITHIN, self.is_declined()).await != Ok(true),
                _ => self.is_declined().await,
            }
        })
    }
}

struct Server {
    socket: WebSocketStream<UnixStream>,
    /// What the server has sent of its own accord while a call waited.
    unread: VecDeque<Value>,
}

impl Server {
    async fn connect(conversation: &Conversation) -> Result<Self> {
        // The link's own path may be too long for a socket.
        let link = conversation
            .config_dir
            .join("app-server-control/app-server-control.sock");
        let stream = UnixStream::connect(link.canonicalize().at(&link)?)
            .await
            .at(&link)?;
        let (socket, _) = tokio_tungstenite::client_async("ws://localhost/", stream)
            .await
            .map_err(refused)?;

        let mut server = Self {
            socket,
            unread: VecDeque::new(),
        };
        let client = json!({"name": "termlink", "version": env!("CARGO_PKG_VERSION")});
        server
            .call("initialize", json!({"clientInfo": client}))
            .await?;
        Ok(server)
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.send(&json!({"id": method, "method": method, "params": params}))
            .await?;
        loop {
            let mut message = self.receive().await?;
            if message["id"] != method {
                self.unread.push_back(message);
            } else if let Some(error) = message.get("error") {
                return Err(refused(error));
            } else {
                return Ok(message["result"].take());
            }
        }
    }

    /// The next request or notification that `fits`.
    async fn find(&mut self, fits: impl Fn(&Value) -> bool) -> Result<Value> {
        loop {
            let message = match self.unread.pop_front() {
                Some(message) => message,
                None => self.receive().await?,
            };
            if fits(&message) {
                return Ok(message);
            }
        }
    }

    /// The diffs of an item in the thread's running turn, which a request names only by its id.
    async fn changes_in(&mut self, thread: &str, item: &Value) -> Option<String> {
        // No smaller request lists an item that is still in progress.
        let resumed = self
            .call("thread/resume", json!({"threadId": thread}))
            .await
            .ok()?;
        let turn = resumed["thread"]["turns"].as_array()?.last()?;
        let item = turn["items"]
            .as_array()?
            .iter()
            .find(|one| one["id"] == *item)?;

        let shown = |change: &Value| {
            Some(format!(
                "{} {}\n{}",
                change["path"].as_str()?,
                change["kind"],
                change["diff"].as_str()?
            ))
        };
        item["changes"].as_array()?.iter().map(shown).collect()
    }

    async fn send(&mut self, message: &Value) -> Result<()> {
        self.socket
            .send(Message::text(message.to_string()))
            .await
            .map_err(refused)
    }

    async fn receive(&mut self) -> Result<Value> {
        let frame = self
            .socket
            .next()
            .await
            .ok_or_else(|| refused("it hung up"))?;
        Ok(json::parse_folded(&frame.map_err(refused)?.into_data()).unwrap_or_default())
    }
}

pub(super) fn refused(cause: impl std::fmt::Display) -> Error {
    Code::Other.error(format!("Codex did not do as asked: {cause}"))
}

/// How soon after its hook a dialog is on the screen, if it comes at all.
const APPEARS_WITHIN: Duration = Duration::from_secs(30);

const REFUSAL_SHOWS_WITHIN: Duration = Duration::from_secs(1);

/// The fields of a request that say nothing about what is asked.
const BOOKKEEPING: [&str; 9] = [
    "kind",
    "threadId",
    "turnId",
    "itemId",
    "startedAtMs",
    "environmentId",
    "commandActions",
    "proposedExecpolicyAmendment",
    "availableDecisions",
];
