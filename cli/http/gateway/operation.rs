//! What a route of the API is made of. The router and the OpenAPI description are both built from
//! this, so they cannot drift apart.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{RawPathParams, Request};
use axum::http::{HeaderMap, Method};
use axum::response::Response;
use axum::routing::{MethodFilter, MethodRouter, on};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use termlink_client::protocol::limits::BODY_BYTES;
use termlink_client::{BatchId, Client, Code, Result, Timeout};
use tokio::time::Instant;

use super::caller::Caller;
use super::exchange::{Exchange, Usage};
use super::failure::Failure;
use super::guard::TICKET;
use super::reply::Reply;
use crate::app::input;
use crate::app::scope::{Permission, Scope};

/// One route. The type's fields are the parameters of its path and its query, and its doc comments
/// are its description.
pub(crate) trait Operation: DeserializeOwned + JsonSchema + Send + 'static {
    const ROUTE: Route;
    type Output: Serialize + JsonSchema + Send;

    fn run(self, call: Call) -> impl Future<Output = Outcome<Self::Output>> + Send;
}

pub(crate) type Outcome<T> = Result<Reply<T>, Failure>;

pub(crate) struct Route {
    pub(super) method: Method,
    pub(super) path: &'static str,
    /// A token needs one of these, if there are any. The operation checks the topics it touches.
    pub(super) permissions: &'static [Permission],
    /// What the request's body is, if it has one.
    pub(super) body: Option<&'static str>,
    /// Whether a repeat with the same `Idempotency-Key` stores nothing more.
    pub(super) is_repeatable: bool,
    /// The type of a response that is not JSON.
    pub(super) other_media_type: Option<&'static str>,
}

impl Route {
    pub(crate) const GET: Self = Self::new(Method::GET);
    pub(crate) const POST: Self = Self::new(Method::POST);

    const fn new(method: Method) -> Self {
        Self {
            method,
            path: "",
            permissions: &[],
            body: None,
            is_repeatable: false,
            other_media_type: None,
        }
    }

    pub(crate) const fn at(mut self, path: &'static str) -> Self {
        self.path = path;
        self
    }

    pub(super) const fn needs(mut self, permissions: &'static [Permission]) -> Self {
        self.permissions = permissions;
        self
    }

    pub(crate) const fn body(mut self, description: &'static str) -> Self {
        self.body = Some(description);
        self
    }

    pub(super) const fn repeatable(mut self) -> Self {
        self.is_repeatable = true;
        self
    }

    pub(super) const fn also_gives(mut self, media_type: &'static str) -> Self {
        self.other_media_type = Some(media_type);
        self
    }
}

/// A request, besides its parameters.
pub(crate) struct Call {
    pub(super) caller: Caller,
    pub(super) usage: Usage,
    pub(super) headers: HeaderMap,
    pub(crate) body: Bytes,
    timeout: Option<Duration>,
    began: Instant,
}

impl Call {
    pub(super) fn scope(&self) -> &Scope {
        &self.caller.scope
    }

    pub(crate) async fn client(&self) -> Result<Client> {
        let patience = self.timeout.map_or(ANSWER_TIME, |it| it.min(ANSWER_TIME));
        self.caller.client(patience).await
    }

    /// `client` with the patience for a wait.
    pub(crate) fn waiting(&self, client: &Client) -> Client {
        let deadline = self.began + self.timeout.unwrap_or(WAIT_TIME);
        client.with_timeout(Timeout::Until(deadline))
    }

    pub(crate) fn idempotency_key(&self) -> Result<Option<BatchId>> {
        let Some(value) = self.headers.get(IDEMPOTENCY_KEY) else {
            return Ok(None);
        };

        match value.to_str() {
            // An unset shell variable would otherwise give all messages one id.
            Ok(key) if !key.is_empty() => Ok(Some(BatchId::named(key))),
            _ => Err(Code::Invalid
                .error(format!("{IDEMPOTENCY_KEY} is empty, or is not ASCII"))
                .hint("Give each message a key of its own.")),
        }
    }

    /// The body, for what must be text.
    pub(crate) fn text(&self) -> Result<String> {
        input::utf8(input::legible(self.body.to_vec())?)
    }
}

/// An operation that has its parameters. It hides the operation's type, so that what all
/// operations share is compiled once.
pub(super) type Prepared =
    Box<dyn FnOnce(Call) -> BoxFuture<'static, Result<Response, Failure>> + Send>;

/// Reads an operation from its own parameters, which are written as a query.
pub(super) fn prepare<O: Operation>(query: &str) -> Result<Prepared> {
    let parameters = serde_html_form::Deserializer::from_bytes(query.as_bytes());
    let operation: O = serde_path_to_error::deserialize(parameters)
        .map_err(|error| Code::Invalid.error(format!("bad parameter: {error}")))?;

    Ok(Box::new(|call| {
        async { Ok(operation.run(call).await?.into_response()?) }.boxed()
    }))
}

pub(super) fn handler(route: Route, prepare: fn(&str) -> Result<Prepared>) -> MethodRouter {
    let method = MethodFilter::try_from(route.method.clone()).expect("a route is GET or POST");
    let route = Arc::new(route);
    on(method, move |exchange, path, request| {
        respond(route, prepare, exchange, path, request)
    })
}

async fn respond(
    route: Arc<Route>,
    prepare: fn(&str) -> Result<Prepared>,
    mut exchange: Exchange,
    path: Result<RawPathParams, RawPathParamsRejection>,
    request: Request,
) -> Result<Response, Failure> {
    let caller = exchange.caller.clone();
    caller.scope.require_any(route.permissions)?;

    let path = path.map_err(|refusal| Code::Invalid.error(refusal.body_text()))?;
    let (head, body) = request.into_parts();
    let (parameters, timeout) = split_parameters(&path, head.uri.query().unwrap_or_default())?;
    let run = prepare(&parameters)?;
    let call = Call {
        caller: caller.clone(),
        usage: exchange.usage.clone(),
        body: exchange.read_body(&head.headers, body, BODY_BYTES).await?,
        headers: head.headers,
        timeout,
        began: Instant::now(),
    };

    let response = if route.method == Method::GET {
        exchange.usage.receipts.settled().await;
        caller.while_allowed(run(call)).await??
    } else {
        // Once a change is under way, its caller must learn how it ended.
        caller.recheck()?;
        run(call).await?
    };
    Ok(exchange.respond(response)?)
}

/// The operation's own parameters, and the `timeout` that every route takes.
fn split_parameters(path: &RawPathParams, query: &str) -> Result<(String, Option<Duration>)> {
    let mut own = form_urlencoded::Serializer::new(String::new());
    own.extend_pairs(path);

    let mut timeout = None;
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        if name == TIMEOUT {
            timeout = Some(input::duration(&value)?.clamp(SHORTEST_WAIT, LONGEST_WAIT));
        } else if name != TICKET {
            own.append_pair(&name, &value);
        }
    }

    Ok((own.finish(), timeout))
}

pub(super) const IDEMPOTENCY_KEY: &str = "Idempotency-Key";
pub(super) const TIMEOUT: &str = "timeout";

/// How long a request waits for each answer of the hub.
pub(super) const ANSWER_TIME: Duration = Duration::from_secs(15);
/// This is under the 60 s after which nginx gives up on a response.
const WAIT_TIME: Duration = Duration::from_secs(45);
/// With less, even a healthy hub would seem to be away.
const SHORTEST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
