//! One turn's conversation with an agent.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::task::yield_now;
use tokio::time::timeout;

use super::messages::{
    AuthMethod, Authenticate, Block, CancelPrompt, CancelRequest, ClientCapabilities, ClientInfo,
    Initialize, Initialized, OpenSession, Opening, Prompt, Prompted, Request, RequestPermission,
    SessionUpdate, ToolStatus, Update,
};
use super::permissions::{Permission, Permissions, send_outcome};
use super::reply::Reply;
use super::rpc::{Incoming, Rpc, RpcError};
use super::tool_calls::ToolCalls;
use super::{Turn, files, login, usage};
use crate::harness::headless::Answer;
use crate::worker::approvals::Approver;
use crate::worker::progress::Progress;

pub(super) struct Session<'a> {
    rpc: Rpc<'a>,
    progress: &'a Progress,
    permissions: Permissions<'a>,
    answer: Answer,
    /// The id of the prompt's request while that is open. Any update before it is only history.
    prompt: Option<u64>,
    reply: Reply,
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
            reply: Reply::default(),
            tool_calls: ToolCalls::default(),
        }
    }

    pub(super) async fn take_turn(&mut self, text: &str, turn: &Turn) {
        match self.converse(text, turn).await {
            Ok(()) => self.answer.finished = true,
            Err(error) => self.answer.error = Some(error.to_string()),
        }
        self.prompt = None;
    }

    /// Tells the agent to stop, if it is in the middle of its turn, and waits until it has.
    pub(super) async fn cancel(&mut self) -> Result<(), RpcError> {
        let (Some(prompt), Some(session_id)) = (self.prompt.take(), &self.answer.session) else {
            return Ok(());
        };

        self.rpc
            .notify("session/cancel", CancelPrompt { session_id })
            .await?;
        self.permissions
            .cancel_all(&mut self.rpc, TURN_IS_OVER)
            .await?;
        self.end_of_prompt(prompt).await.map(drop)
    }

    pub(super) async fn close(mut self) -> Answer {
        self.permissions.withdraw(TURN_IS_OVER).await;
        self.rpc.close().await;
        Answer {
            text: self.reply.text,
            denied_tools: self.permissions.denied,
            ..self.answer
        }
    }

    async fn converse(&mut self, text: &str, turn: &Turn) -> Result<(), RpcError> {
        let agent = self.initialize().await?;
        let session = self.open(turn, &agent).await?;
        self.answer.session = Some(session.clone());

        let mut blocks = vec![Block::Text {
            text: text.to_owned(),
        }];
        blocks.extend(files::blocks(&turn.files, &agent.agent_capabilities));
        let mut stop_reason = self.prompt(&session, blocks).await?;

        for _ in 0..GO_ON_PROMPTS {
            let Some(denial) = self.denial_that_stopped_it(&stop_reason) else {
                break;
            };
            self.permissions
                .cancel_all(&mut self.rpc, TURN_IS_OVER)
                .await?;
            self.reply.note_tool_call();

            let text = format!("A tool call was not allowed: {denial}. {GO_ON}");
            stop_reason = self.prompt(&session, vec![Block::Text { text }]).await?;
        }

        if stop_reason != Prompted::END_TURN {
            return Err(format!("its turn was cut short: {stop_reason}").into());
        }
        Ok(())
    }

    /// Some agents end their turn at a denial, and expect their user to say what to do instead.
    fn denial_that_stopped_it(&mut self, stop_reason: &str) -> Option<String> {
        let denial = self.permissions.last_denial.take()?;
        let has_stopped = match stop_reason {
            Prompted::END_TURN => self.reply.ends_with_tool_call(),
            Prompted::CANCELLED => true,
            _ => false,
        };
        has_stopped.then_some(denial)
    }

    async fn initialize(&mut self) -> Result<Initialized, RpcError> {
        let hello = Initialize {
            protocol_version: PROTOCOL_VERSION,
            client_capabilities: ClientCapabilities {},
            client_info: ClientInfo {
                name: "termlink",
                version: env!("CARGO_PKG_VERSION"),
            },
        };
        let agent = timeout(START_TIME, self.call(&hello)).await.map_err(|_| {
            "it did not answer; does it speak the Agent Client Protocol?".to_owned()
        })??;

        let version = agent.protocol_version;
        if version != PROTOCOL_VERSION {
            return Err(format!(
                "it speaks version {version} of the protocol, and not {PROTOCOL_VERSION}"
            )
            .into());
        }
        Ok(agent)
    }

    /// Makes a session or takes the earlier one up, and returns its id.
    async fn open(&mut self, turn: &Turn, agent: &Initialized) -> Result<String, RpcError> {
        let capabilities = &agent.agent_capabilities;
        let opening = match turn.session {
            None => Opening::New,
            Some(_) if capabilities.session.resume.is_some() => Opening::Resume,
            Some(_) if capabilities.load_session => Opening::Load,
            Some(_) => return Err(NO_FOLLOW_UPS.to_owned().into()),
        };

        let mut additional_directories = Vec::new();
        if capabilities.session.additional_directories.is_some() && turn.files_dir.is_dir() {
            additional_directories.push(turn.files_dir.to_string_lossy().into_owned());
        }
        let request = OpenSession {
            opening,
            session_id: turn.session.as_deref(),
            cwd: turn.working_dir.to_string_lossy().into_owned(),
            additional_directories,
            mcp_servers: [],
        };
        let opened = self.call_logged_in(&request, &agent.auth_methods).await?;

        // Some agents go on replaying after their response, and an old report must not count.
        if opening == Opening::Load {
            while let Ok(message) = timeout(REPLAY_PAUSE, self.rpc.receive()).await {
                self.handle(message?).await?;
            }
        }

        let session = turn
            .session
            .clone()
            .or(opened.and_then(|opened| opened.session_id));
        session.ok_or_else(|| "it named no session".to_owned().into())
    }

    /// Like [`call`](Self::call), but logs in and tries once more if the agent asks for that.
    async fn call_logged_in<R: Request>(
        &mut self,
        request: &R,
        methods: &[AuthMethod],
    ) -> Result<R::Response, RpcError> {
        let refusal = match self.call(request).await {
            Err(error) if error.code == RpcError::AUTHENTICATION_REQUIRED => error,
            other => return other,
        };
        let Some(method) = login::unattended(methods) else {
            return Err(refusal);
        };

        let method_id = &method.id;
        if let Err(error) = self.call(&Authenticate { method_id }).await {
            return Err(format!("it could not log in by {method_id}: {error}").into());
        }
        self.call(request).await
    }

    /// Serves the agent until it has answered the prompt, and returns why it stopped.
    async fn prompt(&mut self, session_id: &str, prompt: Vec<Block>) -> Result<String, RpcError> {
        let id = self.rpc.request(&Prompt { session_id, prompt }).await?;
        self.prompt = Some(id);
        let stop_reason = self.end_of_prompt(id).await;
        self.prompt = None;
        stop_reason
    }

    async fn end_of_prompt(&mut self, id: u64) -> Result<String, RpcError> {
        let prompted: Prompted = self.response(id).await?;
        if let Some(tokens) = &prompted.usage {
            self.progress.count(usage::of_prompt(tokens));
        }
        Ok(prompted.stop_reason)
    }

    async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, RpcError> {
        let id = self.rpc.request(request).await?;
        self.response(id).await
    }

    async fn response<T: DeserializeOwned>(&mut self, id: u64) -> Result<T, RpcError> {
        let result = self.serve_until_response(id).await?.into_result()?;
        serde_json::from_value(result)
            .map_err(|error| format!("its response cannot be read: {error}").into())
    }

    async fn serve_until_response(&mut self, id: u64) -> Result<Incoming, String> {
        loop {
            // One read can bring hundreds of lines, and the limits must be checked between them.
            yield_now().await;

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

            if message.method.is_none() && message.id == id {
                return Ok(message);
            }
            self.handle(message).await?;
        }
    }

    async fn handle(&mut self, message: Incoming) -> Result<(), String> {
        let Incoming {
            id, method, params, ..
        } = message;
        match method.as_deref() {
            Some("session/update") => {
                if let Ok(update) = serde_json::from_value(params) {
                    self.note_update(update);
                }
                Ok(())
            }
            Some("session/request_permission") => self.request_permission(id, params).await,
            Some("$/cancel_request") => match serde_json::from_value(params) {
                Ok(CancelRequest { request_id }) => {
                    self.permissions.cancel(&mut self.rpc, &request_id).await
                }
                Err(_) => Ok(()),
            },
            Some(_) => {
                self.rpc
                    .refuse(
                        id,
                        RpcError::METHOD_NOT_FOUND,
                        "Method not found".to_owned(),
                    )
                    .await
            }
            None => Ok(()),
        }
    }

    fn note_update(&mut self, SessionUpdate { session_id, update }: SessionUpdate) {
        // A subagent can have a session of its own, and its words are not the job's report.
        let is_ours = session_id.is_none() || session_id == self.answer.session;

        match update {
            Update::Usage { cost: Some(cost) } if is_ours => {
                self.progress.count(usage::of_session(&cost))
            }
            _ if self.prompt.is_none() => {}
            Update::AgentMessageChunk {
                message_id,
                content,
            } if is_ours => {
                if self.reply.push(message_id, &content.text) {
                    self.progress.end_line();
                }
                self.progress.append(&content.text);
            }
            Update::ToolCall(fields) => {
                self.reply.note_tool_call();
                let title = self
                    .tool_calls
                    .note(fields)
                    .short_title(&self.progress.scanner);
                self.progress.append_line(&format!("> {title}"));
            }
            Update::ToolCallChange(fields) => {
                if fields.status == ToolStatus::InProgress {
                    self.reply.note_tool_call();
                }
                self.tool_calls.note(fields);
            }
            _ => {}
        }
    }

    async fn request_permission(&mut self, id: Value, params: Value) -> Result<(), String> {
        if self.prompt.is_none() {
            return send_outcome(&mut self.rpc, id, None).await;
        }
        let RequestPermission { tool_call, options } = match serde_json::from_value(params) {
            Ok(request) => request,
            Err(error) => {
                self.progress
                    .append_line("? a request for permission that cannot be read");
                return self
                    .rpc
                    .refuse(id, RpcError::INVALID_PARAMS, error.to_string())
                    .await;
            }
        };

        self.reply.note_tool_call();
        let call = self.tool_calls.note(tool_call);
        self.permissions.add(Permission { id, call, options });
        Ok(())
    }
}

const PROTOCOL_VERSION: u32 = 1;
/// How long an agent may take to answer its first request. It may first have to be downloaded.
const START_TIME: Duration = Duration::from_secs(120);
/// A loaded session's history is over once the agent has been silent for this long.
const REPLAY_PAUSE: Duration = Duration::from_millis(300);
/// How often in one turn an agent is told to go on after a denial. Each time costs a request to its model.
const GO_ON_PROMPTS: usize = 10;
const GO_ON: &str = "Go on with the job without it, and do not try to get the same effect in another way. \
If the job cannot be done without it, report that as a blocker. End with your report.";
const NO_FOLLOW_UPS: &str = "it can neither load nor resume a session, so it takes no follow-ups";
const TURN_IS_OVER: &str = "the agent's turn is over";
