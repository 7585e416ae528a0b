//! One turn's conversation with an agent.

use std::path::Path;
use std::time::Duration;

use data_encoding::BASE64;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Turn;
use super::permissions::{Permission, Permissions, TITLE_CHARS, send_outcome};
use super::rpc::{Incoming, Rpc};
use super::tool_calls::ToolCalls;
use crate::harness::headless::Answer;
use crate::text::preview;
use crate::worker::approvals::Approver;
use crate::worker::progress::Progress;

pub(super) struct Session<'a> {
    rpc: Rpc<'a>,
    progress: &'a Progress,
    permissions: Permissions<'a>,
    answer: Answer,
    /// The id of the prompt's request while that is open. Any update before it is only history.
    prompt: Option<u64>,
    /// Whether the next text begins a new message, as it does after a tool call.
    is_between_messages: bool,
    tool_calls: ToolCalls,
}

impl<'a> Session<'a> {
    pub(super) fn new(rpc: Rpc<'a>, progress: &'a Progress, approver: &'a Approver<'a>) -> Self {
        Self {
            rpc,
            progress,
            permissions: Permissions::new(approver, progress),
            answer: Answer::default(),
            prompt: None,
            is_between_messages: false,
            tool_calls: ToolCalls::default(),
        }
    }

    pub(super) async fn take_turn(&mut self, text: &str, turn: &Turn) {
        match self.prompt(text, turn).await {
            Ok(()) => self.answer.finished = true,
            Err(reason) => self.answer.error = Some(reason),
        }
        self.prompt = None;
    }

    /// Tells the agent to stop, if it is in the middle of its turn, and waits until it has.
    pub(super) async fn cancel(&mut self) -> Result<(), String> {
        let Some(prompt) = self.prompt.take() else {
            return Ok(());
        };

        let params = json!({ "sessionId": self.answer.session });
        let cancel = json!({ "method": "session/cancel", "params": params });
        self.rpc.send(cancel).await?;
        self.permissions.cancel_all(&mut self.rpc).await?;
        self.permissions.withdraw(TURN_IS_OVER).await;
        self.response(prompt).await.map(drop)
    }

    pub(super) async fn close(mut self) -> Answer {
        self.permissions.withdraw(TURN_IS_OVER).await;
        self.answer.denied_tools = self.permissions.denied;
        self.rpc.close().await;
        self.answer
    }

    async fn prompt(&mut self, text: &str, turn: &Turn) -> Result<(), String> {
        let capabilities = self.initialize().await?;
        let session = self.open(turn, &capabilities).await?;
        self.answer.session = Some(session.clone());

        // The text names each file by its path, which serves an agent that takes no images.
        let mut blocks = vec![json!({ "type": "text", "text": text })];
        if capabilities["promptCapabilities"]["image"] == true {
            blocks.extend(turn.images.iter().filter_map(|path| image_block(path)));
        }

        let params = json!({ "sessionId": session, "prompt": blocks });
        let id = self.rpc.request("session/prompt", params).await?;
        self.prompt = Some(id);
        match self.response(id).await?["stopReason"].as_str() {
            Some("end_turn") => Ok(()),
            reason => Err(format!(
                "its turn was cut short: {}",
                reason.unwrap_or("no reason")
            )),
        }
    }

    /// Returns the agent's capabilities. It is offered no file or terminal services.
    async fn initialize(&mut self) -> Result<Value, String> {
        let params = json!({
            "protocolVersion": 1,
            "clientCapabilities": {},
            "clientInfo": { "name": "termlink", "version": env!("CARGO_PKG_VERSION") },
        });
        let mut hello = timeout(START_TIME, self.call("initialize", params))
            .await
            .map_err(|_| "it did not answer; does it speak the Agent Client Protocol?")??;

        let version = &hello["protocolVersion"];
        if *version != 1 {
            return Err(format!(
                "it speaks version {version} of the protocol, and not 1"
            ));
        }
        Ok(hello["agentCapabilities"].take())
    }

    /// Makes a session or takes the earlier one up, and returns its id.
    async fn open(&mut self, turn: &Turn, capabilities: &Value) -> Result<String, String> {
        let mut params = json!({ "cwd": turn.working_dir.to_string_lossy(), "mcpServers": [] });
        let Some(session) = &turn.session else {
            let made = self.call("session/new", params).await?;
            let id = made["sessionId"].as_str().ok_or("it named no session")?;
            return Ok(id.to_owned());
        };

        params["sessionId"] = json!(session);
        if capabilities["sessionCapabilities"]["resume"].is_object() {
            self.call("session/resume", params).await?;
        } else if capabilities["loadSession"] == true {
            self.call("session/load", params).await?;
            // Some agents go on replaying after their response, and an old report must not count.
            while let Ok(message) = timeout(REPLAY_PAUSE, self.rpc.receive()).await {
                self.handle(message?).await?;
            }
        } else {
            return Err(
                "it can neither load nor resume a session, so it takes no follow-ups".into(),
            );
        }
        Ok(session.clone())
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<Value, String> {
        let id = self.rpc.request(method, params).await?;
        self.response(id).await
    }

    /// Serves the agent until it responds to the request `id`.
    async fn response(&mut self, id: u64) -> Result<Value, String> {
        loop {
            self.permissions.ask_next(&mut self.rpc).await?;
            // The agent's lines come first, so that no answer goes to a request it has withdrawn.
            let message = tokio::select! {
                biased;
                message = self.rpc.receive() => message?,
                verdict = self.permissions.verdict() => {
                    self.permissions.respond(&mut self.rpc, verdict).await?;
                    continue;
                }
            };

            if message.method.is_some() || message.id != id {
                self.handle(message).await?;
            } else if message.error.is_null() {
                return Ok(message.result);
            } else {
                return Err(explain(&message.error));
            }
        }
    }

    async fn handle(&mut self, message: Incoming) -> Result<(), String> {
        match message.method.as_deref() {
            Some("session/update") if self.prompt.is_some() => {
                self.note_update(&message.params["update"]);
                Ok(())
            }
            Some("session/request_permission") if self.prompt.is_some() => {
                let permission = self.permission(message.id, &message.params);
                self.permissions.add(permission);
                Ok(())
            }
            Some("session/request_permission") => {
                send_outcome(&mut self.rpc, message.id, None).await
            }
            Some("$/cancel_request") => {
                let id = &message.params["requestId"];
                self.permissions.cancel(&mut self.rpc, id).await
            }
            Some(_) if !message.id.is_null() => {
                let error = json!({ "code": METHOD_NOT_FOUND, "message": "Method not found" });
                self.rpc
                    .send(json!({ "id": message.id, "error": error }))
                    .await
            }
            _ => Ok(()),
        }
    }

    fn note_update(&mut self, update: &Value) {
        match update["sessionUpdate"].as_str() {
            Some("agent_message_chunk") => {
                let chunk = update["content"]["text"].as_str().unwrap_or_default();
                self.progress.append(chunk);

                // The report is in the last message.
                let text = self.answer.text.get_or_insert_default();
                if !chunk.trim().is_empty() && std::mem::take(&mut self.is_between_messages) {
                    text.clear();
                }
                text.push_str(chunk);
            }
            Some("tool_call") => {
                self.is_between_messages = true;
                let title = self.tool_calls.note(update).title();
                let title = self.progress.scanner.mask(&title);
                self.progress
                    .append_line(&format!("> {}", preview(&title, TITLE_CHARS)));
            }
            Some("tool_call_update") => {
                self.is_between_messages |= update["status"] == "in_progress";
                self.tool_calls.note(update);
            }
            _ => {}
        }
    }

    fn permission(&mut self, id: Value, params: &Value) -> Permission {
        self.is_between_messages = true;
        let offered = params["options"].as_array().into_iter().flatten();
        let options = offered.filter_map(|option| serde_json::from_value(option.clone()).ok());

        let call = self.tool_calls.note(&params["toolCall"]);
        Permission {
            id,
            title: call.title(),
            details: call.details(),
            options: options.collect(),
        }
    }
}

fn image_block(path: &Path) -> Option<Value> {
    if path.metadata().ok()?.len() > IMAGE_BYTES {
        return None;
    }

    let format = path.extension()?.to_str()?.replace("jpg", "jpeg");
    let data = BASE64.encode(&std::fs::read(path).ok()?);
    Some(json!({ "type": "image", "mimeType": format!("image/{format}"), "data": data }))
}

fn explain(error: &Value) -> String {
    let mut reason = error["message"].as_str().unwrap_or("an error").to_owned();
    if !error["data"].is_null() {
        reason += &format!(" {}", error["data"]);
    }
    if error["code"] == AUTHENTICATION_REQUIRED {
        reason += ". Log in to that agent on the worker's host";
    }
    reason
}

const METHOD_NOT_FOUND: i32 = -32601;
const AUTHENTICATION_REQUIRED: i32 = -32000;
/// How long an agent may take to answer its first request. It may first have to be downloaded.
const START_TIME: Duration = Duration::from_secs(120);
/// A loaded session's history is over once the agent has been silent for this long.
const REPLAY_PAUSE: Duration = Duration::from_millis(300);
/// Models take no larger images. The agent still gets the path of such a file.
const IMAGE_BYTES: u64 = 10 << 20;
const TURN_IS_OVER: &str = "the agent's turn is over";
