//! MCP over Streamable HTTP: the tools of `termlink mcp` that a token allows. It keeps no sessions.

use std::sync::{Arc, LazyLock, OnceLock};

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, JsonObject, ListToolsResult, PaginatedRequestParams,
    ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use termlink_client::protocol::json;
use termlink_client::protocol::limits::{JSON_MESSAGE_BYTES, JSON_VALUES};
use termlink_client::{Client, Result};

use super::api::{readable_message, require_replying};
use super::caller::Caller;
use super::exchange::Exchange;
use super::failure::Failure;
use super::operation::ANSWER_TIME;
use super::reply::ShownMail;
use crate::app::scope::{Permission, Scope, out_of_scope};
use crate::mcp::spec::{Needs, Subject};
use crate::mcp::{self, Done, Toolbox};

pub(super) async fn respond(mut exchange: Exchange, request: Request) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let body = exchange
        .read_body(&head.headers, body, JSON_MESSAGE_BYTES)
        .await?;
    json::check(&body, JSON_VALUES)?;
    exchange.usage.receipts.settled().await;

    // The gateway's guard has checked the host and the origin.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(JSON_MESSAGE_BYTES);
    let server = Server {
        caller: exchange.caller.clone(),
        shown: Arc::default(),
    };
    let shown = server.shown.clone();
    let service = StreamableHttpService::new(
        move || Ok(server.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );

    let request = Request::from_parts(head, Body::from(body));
    let mut response = service.handle(request).await.map(Body::new);
    if let Some(mail) = shown.get() {
        response = mail.clone().mark_after(response);
    }
    Ok(exchange.respond(response)?)
}

/// Serves one request.
#[derive(Clone)]
struct Server {
    caller: Caller,
    shown: Arc<OnceLock<ShownMail>>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        mcp::server_info()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let mut tools = TOOLS.list();
        tools.retain(|tool| require_tool(&self.caller.scope, tool).is_ok());
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = TOOLS.find(&request.name)?;
        let work = self.call(tool, request.arguments.unwrap_or_default());
        Ok(mcp::respond(&context, work).await)
    }
}

impl Server {
    async fn call(&self, tool: &Tool, arguments: JsonObject) -> Result<Done> {
        let scope = &self.caller.scope;
        let spec = Toolbox::spec(tool);
        require_tool(scope, tool)?;
        let client = self.caller.client(ANSWER_TIME).await?;

        let arguments = TOOLS.prepare(tool, arguments)?;
        require_subject(scope, &client, spec.subject, &arguments).await?;
        let is_change = spec.sends(&arguments);
        let mut done = mcp::run_tool(&client, &tool.name, arguments).await?;
        let mut result: Value = serde_json::from_str(&done.json).unwrap_or_default();
        point_to_downloads(&mut result);

        // A wait may have outlasted the token. What was sent stays sent, and the caller must know.
        if let Err(ended) = self.caller.recheck() {
            let Some(fields) = result.as_object_mut().filter(|_| is_change) else {
                return Err(ended);
            };
            fields.remove("answer");
            done.read.clear();
        }

        done.json = result.to_string();
        let ids = done.read.clone();
        let _ = self.shown.set(ShownMail { client, ids });
        Ok(done)
    }
}

fn require_tool(scope: &Scope, tool: &Tool) -> Result<()> {
    match Toolbox::spec(tool).needs {
        Needs::AnyOf(permissions) => scope.require_any(permissions),
        Needs::ReadingAll => scope.require_reading_all(),
        Needs::ThisHost => Err(out_of_scope(format!(
            "the gateway does not offer {}",
            tool.name
        ))),
    }
}

/// Checks the topic or the message that a call names.
async fn require_subject(
    scope: &Scope,
    client: &Client,
    subject: Subject,
    arguments: &JsonObject,
) -> Result<()> {
    let text = |name: &str| {
        let given = arguments.get(name).and_then(|value| value.as_str());
        given.filter(|text| !text.is_empty())
    };

    match (subject, text("topic"), text("id")) {
        (Subject::TopicToPost, Some(topic), _) => scope.require_posting(&topic.parse()?),
        (Subject::TopicToRead, Some(topic), _) => scope.require_reading(&topic.parse()?),
        (Subject::Message | Subject::MessageOrInbox, _, Some(id)) => {
            readable_message(scope, client, id).await.map(drop)
        }
        (Subject::MessageToAnswer, _, Some(id)) => {
            require_replying(scope, client, id).await.map(drop)
        }
        (Subject::MessageOrInbox, _, None) => scope.require_any(&[Permission::Contact]),
        _ => Ok(()),
    }
}

/// Replaces each attachment's path on this host with the route that downloads it.
fn point_to_downloads(result: &mut Value) {
    for field in ["messages", "answer"] {
        let messages = match result.get_mut(field) {
            Some(Value::Array(list)) => list.iter_mut().collect(),
            one => Vec::from_iter(one),
        };
        for message in messages {
            let id = message["id"].as_str().unwrap_or_default().to_owned();
            let files = message.get_mut("attachments").and_then(Value::as_array_mut);
            for (index, file) in files.into_iter().flatten().enumerate() {
                file["path"] = Value::Null;
                file["download"] = format!("/v1/messages/{id}/files/{index}").into();
            }
        }
    }
}

static TOOLS: LazyLock<Toolbox> = LazyLock::new(Toolbox::for_remote_callers);
