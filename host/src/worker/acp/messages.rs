//! The protocol's messages, with only the fields that a worker uses.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use termlink_client::job::approval::Choice;

/// The parameters of a request to the agent.
pub(super) trait Request: Serialize {
    type Response: DeserializeOwned;

    fn method(&self) -> &'static str;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Initialize {
    pub(super) protocol_version: u32,
    pub(super) client_capabilities: ClientCapabilities,
    pub(super) client_info: ClientInfo,
}

impl Request for Initialize {
    type Response = Initialized;

    fn method(&self) -> &'static str {
        "initialize"
    }
}

/// A worker offers no file or terminal services.
#[derive(Serialize)]
pub(super) struct ClientCapabilities {}

#[derive(Serialize)]
pub(super) struct ClientInfo {
    pub(super) name: &'static str,
    pub(super) version: &'static str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Initialized {
    pub(super) protocol_version: u32,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) agent_capabilities: Capabilities,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) auth_methods: Vec<AuthMethod>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Capabilities {
    #[serde(deserialize_with = "or_default")]
    pub(super) load_session: bool,
    #[serde(rename = "promptCapabilities", deserialize_with = "or_default")]
    pub(super) prompt: PromptCapabilities,
    #[serde(rename = "sessionCapabilities", deserialize_with = "or_default")]
    pub(super) session: SessionCapabilities,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PromptCapabilities {
    pub(super) image: bool,
    pub(super) embedded_context: bool,
}

/// An agent offers each of these with an object.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SessionCapabilities {
    pub(super) resume: Option<IgnoredAny>,
    pub(super) additional_directories: Option<IgnoredAny>,
}

/// A way to log in.
#[derive(Deserialize)]
pub(super) struct AuthMethod {
    pub(super) id: String,
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
    /// The variables that a method of the type `env_var` reads.
    #[serde(default, deserialize_with = "or_default")]
    pub(super) vars: Vec<AuthVariable>,
    #[serde(default, rename = "_meta", deserialize_with = "or_default")]
    pub(super) meta: AuthMeta,
}

#[derive(Deserialize)]
pub(super) struct AuthVariable {
    pub(super) name: String,
    #[serde(default)]
    pub(super) optional: bool,
}

/// How Codex and Gemini mark the method that takes an API key.
#[derive(Default, Deserialize)]
pub(super) struct AuthMeta {
    #[serde(rename = "api-key")]
    pub(super) api_key: Option<ApiKey>,
}

#[derive(Deserialize)]
pub(super) struct ApiKey {
    pub(super) provider: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Authenticate<'a> {
    pub(super) method_id: &'a str,
}

impl Request for Authenticate<'_> {
    type Response = IgnoredAny;

    fn method(&self) -> &'static str {
        "authenticate"
    }
}

/// Makes a session, or takes one up.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OpenSession<'a> {
    #[serde(skip)]
    pub(super) opening: Opening,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) session_id: Option<&'a str>,
    pub(super) cwd: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) additional_directories: Vec<String>,
    pub(super) mcp_servers: [(); 0],
}

impl Request for OpenSession<'_> {
    type Response = Option<OpenedSession>;

    fn method(&self) -> &'static str {
        match self.opening {
            Opening::New => "session/new",
            Opening::Resume => "session/resume",
            Opening::Load => "session/load",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Opening {
    New,
    Resume,
    /// Like `Resume`, but the agent replays the session's history.
    Load,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OpenedSession {
    pub(super) session_id: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Prompt<'a> {
    pub(super) session_id: &'a str,
    pub(super) prompt: Vec<Block>,
}

impl Request for Prompt<'_> {
    type Response = Prompted;

    fn method(&self) -> &'static str {
        "session/prompt"
    }
}

/// A part of a prompt. Binary data is in base64.
#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
pub(super) enum Block {
    Text {
        text: String,
    },
    Image {
        mime_type: &'static str,
        data: String,
    },
    Resource {
        resource: Resource,
    },
    ResourceLink {
        uri: String,
        name: String,
    },
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(super) enum Resource {
    Text {
        uri: String,
        text: String,
    },
    Blob {
        uri: String,
        mime_type: &'static str,
        blob: String,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Prompted {
    pub(super) stop_reason: String,
    #[serde(default, deserialize_with = "or_default")]
    pub(super) usage: Option<Tokens>,
}

impl Prompted {
    pub(super) const END_TURN: &str = "end_turn";
    pub(super) const CANCELLED: &str = "cancelled";
}

/// The tokens of one prompt.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Tokens {
    pub(super) total_tokens: u64,
    pub(super) input_tokens: u64,
    pub(super) output_tokens: u64,
    pub(super) thought_tokens: Option<u64>,
    pub(super) cached_read_tokens: Option<u64>,
    pub(super) cached_write_tokens: Option<u64>,
}

/// The parameters of `session/cancel`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CancelPrompt<'a> {
    pub(super) session_id: &'a str,
}

/// The parameters of `$/cancel_request`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CancelRequest {
    pub(super) request_id: Value,
}

/// The parameters of `session/update`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SessionUpdate {
    pub(super) session_id: Option<String>,
    pub(super) update: Update,
}

#[derive(Deserialize)]
#[serde(
    tag = "sessionUpdate",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
pub(super) enum Update {
    AgentMessageChunk {
        #[serde(default, deserialize_with = "or_default")]
        message_id: Option<String>,
        content: Content,
    },
    ToolCall(ToolCallFields),
    #[serde(rename = "tool_call_update")]
    ToolCallChange(ToolCallFields),
    #[serde(rename = "usage_update")]
    Usage {
        cost: Option<Cost>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub(super) struct Content {
    /// Empty if the content is no text.
    #[serde(default)]
    pub(super) text: String,
}

/// What a session has cost so far.
#[derive(Deserialize)]
pub(super) struct Cost {
    pub(super) amount: f64,
    pub(super) currency: String,
}

/// What is new about a tool call. An approver is shown each value, whatever its shape.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ToolCallFields {
    pub(super) tool_call_id: String,
    #[serde(deserialize_with = "or_default")]
    pub(super) status: ToolStatus,
    pub(super) title: Value,
    pub(super) raw_input: Value,
    pub(super) locations: Value,
    pub(super) content: Value,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(super) enum ToolStatus {
    #[default]
    Pending,
    InProgress,
    Completed,
    Failed,
}

/// The parameters of `session/request_permission`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RequestPermission {
    pub(super) tool_call: ToolCallFields,
    pub(super) options: Vec<Choice>,
}

#[derive(Serialize)]
pub(super) struct PermissionResponse<'a> {
    pub(super) outcome: Outcome<'a>,
}

#[derive(Serialize)]
#[serde(
    tag = "outcome",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
pub(super) enum Outcome<'a> {
    Selected { option_id: &'a str },
    Cancelled,
}

/// The protocol has a client ignore an optional field that it cannot read.
fn or_default<'de, D, T>(from: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned + Default,
{
    let value = Value::deserialize(from)?;
    Ok(serde_json::from_value(value).unwrap_or_default())
}
