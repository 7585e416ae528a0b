//! JSON-RPC with an agent, one message on each line of its stdin and stdout.

use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use termlink_client::protocol::limits::JSON_LINE_BYTES;
use tokio::process::ChildStdout;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use crate::harness::headless::event_in;
use crate::sys::supervisor::Input;
use crate::worker::run::Capture;

/// Errors are reasons to give the job's requester.
pub(super) struct Rpc<'a> {
    stdin: Input,
    lines: FramedRead<ChildStdout, AnyDelimiterCodec>,
    capture: &'a Capture,
    last_id: u64,
}

/// A request, a notification or a response.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Incoming {
    pub(super) id: Value,
    pub(super) method: Option<String>,
    pub(super) params: Value,
    pub(super) result: Value,
    pub(super) error: Value,
}

impl<'a> Rpc<'a> {
    pub(super) fn new(stdin: Input, stdout: ChildStdout, capture: &'a Capture) -> Self {
        let codec =
            AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), JSON_LINE_BYTES);
        Self {
            stdin,
            lines: FramedRead::new(stdout, codec),
            capture,
            last_id: 0,
        }
    }

    /// Sends a request, and returns the id that its response will have.
    pub(super) async fn request(&mut self, method: &str, params: Value) -> Result<u64, String> {
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params }))
            .await?;
        Ok(self.last_id)
    }

    pub(super) async fn send(&mut self, mut message: Value) -> Result<(), String> {
        message["jsonrpc"] = json!("2.0");
        let written = self.stdin.write(&format!("{message}\n")).await;
        written.map_err(|_| CLOSED.to_owned())
    }

    /// The next message. It is safe to cancel.
    pub(super) async fn receive(&mut self) -> Result<Incoming, String> {
        loop {
            let line = self.lines.next().await.ok_or(CLOSED)?;
            let line = line.map_err(|error| format!("its output cannot be read: {error}"))?;
            self.capture.count(line.len() + 1);

            // Some agents print a banner or a warning on stdout.
            let line = String::from_utf8_lossy(&line);
            match event_in(&line).map(serde_json::from_value) {
                Some(Ok(message)) => return Ok(message),
                // It may have been a blocker, or the end of the turn.
                _ if line.contains("\"jsonrpc\"") && line.starts_with('{') => {
                    return Err("one of its messages is not valid JSON".to_owned());
                }
                _ => {}
            }
        }
    }

    pub(super) async fn close(self) {
        // This fails only if the agent has ended already.
        let _ = self.stdin.close().await;
    }
}

pub(super) const CLOSED: &str =
    "it stopped before it had answered, and may not speak the Agent Client Protocol";
