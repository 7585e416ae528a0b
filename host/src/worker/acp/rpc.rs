//! JSON-RPC with an agent, one message on each line of its stdin and stdout.

use std::fmt;

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use termlink_client::protocol::limits::JSON_LINE_BYTES;
use tokio::process::ChildStdout;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use super::messages::Request;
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
    pub(super) async fn request(&mut self, params: &impl Request) -> Result<u64, String> {
        self.last_id += 1;
        let id = self.last_id;
        let method = params.method();
        self.send(Outgoing::Request { id, method, params }).await?;
        Ok(id)
    }

    pub(super) async fn notify(
        &mut self,
        method: &str,
        params: impl Serialize,
    ) -> Result<(), String> {
        self.send(Outgoing::Notification { method, params }).await
    }

    pub(super) async fn respond(
        &mut self,
        id: Value,
        result: impl Serialize,
    ) -> Result<(), String> {
        self.send(Outgoing::Response { id, result }).await
    }

    /// Responds with an error. A notification has no `id`, and gets no response.
    pub(super) async fn refuse(
        &mut self,
        id: Value,
        code: i64,
        message: String,
    ) -> Result<(), String> {
        if id.is_null() {
            return Ok(());
        }
        let error = RpcError {
            code,
            message,
            data: Value::Null,
        };
        let refusal: Outgoing<'_, ()> = Outgoing::Refusal { id, error };
        self.send(refusal).await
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

    async fn send(&mut self, message: Outgoing<'_, impl Serialize>) -> Result<(), String> {
        let envelope = Envelope {
            jsonrpc: "2.0",
            message,
        };
        let mut line = serde_json::to_string(&envelope).expect("a message is JSON");
        line.push('\n');
        self.stdin.write(&line).await.map_err(|_| CLOSED.to_owned())
    }
}

/// A request, a notification or a response.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Incoming {
    pub(super) id: Value,
    pub(super) method: Option<String>,
    pub(super) params: Value,
    pub(super) result: Value,
    error: Value,
}

impl Incoming {
    /// What a response says. An error of the wrong shape is still an error.
    pub(super) fn into_result(self) -> Result<Value, RpcError> {
        if self.error.is_null() {
            return Ok(self.result);
        }
        Err(RpcError::deserialize(&self.error).unwrap_or_else(|_| self.error.to_string().into()))
    }
}

/// Why a request has failed.
#[derive(Deserialize, Serialize)]
pub(super) struct RpcError {
    pub(super) code: i64,
    message: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    data: Value,
}

impl RpcError {
    pub(super) const AUTHENTICATION_REQUIRED: i64 = -32000;
    pub(super) const METHOD_NOT_FOUND: i64 = -32601;
    pub(super) const INVALID_PARAMS: i64 = -32602;
    const INTERNAL: i64 = -32603;
}

impl From<String> for RpcError {
    fn from(message: String) -> Self {
        Self {
            code: Self::INTERNAL,
            message,
            data: Value::Null,
        }
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)?;
        if !self.data.is_null() {
            write!(out, " {}", self.data)?;
        }
        if self.code == Self::AUTHENTICATION_REQUIRED {
            out.write_str(
                ". Log in to that agent on the worker's host, or give the worker its API key",
            )?;
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct Envelope<T> {
    jsonrpc: &'static str,
    #[serde(flatten)]
    message: T,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Outgoing<'a, T> {
    Request { id: u64, method: &'a str, params: T },
    Notification { method: &'a str, params: T },
    Response { id: Value, result: T },
    Refusal { id: Value, error: RpcError },
}

pub(super) const CLOSED: &str =
    "it stopped before it had answered, and may not speak the Agent Client Protocol";
