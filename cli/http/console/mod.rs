//! The console: a web page on the gateway's API, which acts as the person who runs it.
//!
//! A browser on this machine shows a secret in the address. A paired device, which comes through a
//! reverse proxy, shows a cookie.

mod api;
pub(crate) mod devices;
mod files;
mod public_url;

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use termlink_client::{Client, Code};
use tokio::net::TcpListener;

use self::devices::{Devices, SIGN_IN_TIME};
pub(crate) use self::public_url::PublicUrl;
use crate::http::gateway::caller::Caller;
use crate::http::gateway::exchange::Usage;
use crate::http::gateway::failure::Failure;
use crate::http::gateway::memory::Budget;
use crate::http::gateway::receipts::Peer;
use crate::http::gateway::secrets::digest;
use crate::http::gateway::{reply, server};

pub(crate) struct Console {
    client: Client,
    /// The secret goes in the path. A browser would send a cookie to every port of this machine.
    secret: String,
    /// Where paired devices reach the console, if they may.
    public_url: Option<PublicUrl>,
    devices: Devices,
    usage: Usage,
}

impl Console {
    pub(crate) fn new(client: Client, public_url: Option<PublicUrl>) -> Self {
        let peer = match public_url {
            Some(_) => Peer::Proxy,
            None => Peer::Client,
        };
        Self {
            devices: Devices::of(client.membership()),
            client,
            secret: format!("{SECRET_PREFIX}{:032x}", rand::random::<u128>()),
            public_url,
            usage: Usage::new(&Budget::new(), peer),
        }
    }

    pub(crate) fn path(&self) -> String {
        format!("/{}/", self.secret)
    }

    pub(crate) async fn serve(self, listener: TcpListener) -> Infallible {
        let page = api::routes()
            .route("/", get(async || files::file("index.html")))
            .route(
                "/{name}",
                get(async |Path(name): Path<String>| files::file(&name)),
            );
        let routes = Router::new()
            .fallback_service(page)
            .layer(from_fn_with_state(Arc::new(self), admit));
        server::serve(listener, routes).await
    }

    /// What follows the secret in a request's address, if it comes from the console's own page.
    fn path_after_secret(&self, request: &Request) -> Option<String> {
        let headers = request.headers();
        let address = request.uri().path_and_query()?.as_str();
        let (secret, rest) = address.strip_prefix('/')?.split_once('/')?;

        let is_own_page = server::names_loopback(headers) && !server::is_cross_origin(headers);
        (digest(secret) == digest(&self.secret) && is_own_page).then(|| format!("/{rest}"))
    }

    async fn serve_device(
        &self,
        url: &PublicUrl,
        request: Request,
        next: Next,
    ) -> Result<Response, Failure> {
        require_own_origin(url, &request)?;
        let address = request.uri().path_and_query().map_or("/", |it| it.as_str());
        let path = url.route_in(address).to_owned();

        if path.trim_end_matches('?') == SIGN_IN_ROUTE && request.method() == Method::POST {
            return self.sign_in(url, request.headers());
        }

        // The page's own files hold nothing private.
        let name = path
            .trim_start_matches('/')
            .split('?')
            .next()
            .unwrap_or_default();
        if name.is_empty() || files::exists(name) {
            return Ok(pass_on(request, &path, None, next).await);
        }

        let secret = cookie(request.headers()).unwrap_or_default().to_owned();
        let devices = self.devices.clone();
        devices.check(&secret)?;
        let caller = Caller::at_console(self.client.clone(), move || devices.check(&secret));
        Ok(pass_on(request, &path, Some(caller), next).await)
    }

    /// The pairing code comes in a header, so that no proxy's log has it.
    fn sign_in(&self, url: &PublicUrl, headers: &HeaderMap) -> Result<Response, Failure> {
        let code = headers.get(PAIRING_HEADER).and_then(|it| it.to_str().ok());
        let secret = self.devices.sign_in(code.unwrap_or_default())?;

        let cookie = format!(
            "{COOKIE}={secret}; Path={}; Max-Age={}; Secure; HttpOnly; SameSite=Strict",
            url.prefix,
            SIGN_IN_TIME.as_secs()
        );
        let done = reply::json(r#"{"ok":true}"#.to_owned());
        Ok(([(header::SET_COOKIE, cookie)], done).into_response())
    }
}

async fn admit(State(console): State<Arc<Console>>, mut request: Request, next: Next) -> Response {
    request.extensions_mut().insert(console.usage.clone());
    if let Some(path) = console.path_after_secret(&request) {
        let caller = Caller::at_console(console.client.clone(), || Ok(()));
        return pass_on(request, &path, Some(caller), next).await;
    }

    let Some(url) = &console.public_url else {
        let advice = "Open the whole link that `termlink console` printed.";
        return files::response(StatusCode::FORBIDDEN, "text/plain", advice);
    };
    console
        .serve_device(url, request, next)
        .await
        .into_response()
}

async fn pass_on(mut request: Request, path: &str, caller: Option<Caller>, next: Next) -> Response {
    let Ok(uri) = path.parse() else {
        return StatusCode::BAD_REQUEST.into_response();
    };

    *request.uri_mut() = uri;
    if let Some(caller) = caller {
        request.extensions_mut().insert(caller);
    }
    next.run(request).await
}

/// A browser adds the cookie by itself, so only the console's own page may change anything.
fn require_own_origin(url: &PublicUrl, request: &Request) -> Result<(), Failure> {
    let is_own = match request.headers().get(header::ORIGIN) {
        Some(origin) => *origin == url.origin,
        None => request.method().is_safe(),
    };
    if is_own {
        return Ok(());
    }

    let error = Code::Forbidden.error(format!("the request does not come from {url}"));
    Err(error
        .hint("Open the console at that address, which is its `--url`.")
        .into())
}

fn cookie(headers: &HeaderMap) -> Option<&str> {
    let lines = headers.get_all(header::COOKIE).iter();
    let mut pairs = lines
        .filter_map(|line| line.to_str().ok())
        .flat_map(|line| line.split(';'));
    pairs.find_map(|pair| pair.trim().strip_prefix(COOKIE)?.strip_prefix('='))
}

const SIGN_IN_ROUTE: &str = "/console/sign-in";
const PAIRING_HEADER: &str = "termlink-pairing";
/// With this prefix, a browser takes the cookie only over HTTPS.
const COOKIE: &str = "__Secure-termlink";

/// How the secret in the console's link starts, which tells it from a hash.
pub(crate) const SECRET_PREFIX: &str = "tlc_";
