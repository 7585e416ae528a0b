//! The console: a fixed set of files and the gateway's API, behind a secret.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use termlink_client::Client;
use termlink_client::protocol::Hash;
use tokio::net::TcpListener;

use crate::gateway::caller::Caller;
use crate::gateway::{api, server};

pub(crate) struct Console {
    caller: Caller,
    /// The secret goes in the path. A browser would send a cookie to every port of this machine.
    secret: String,
}

impl Console {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            caller: Caller::at_console(client),
            secret: format!("{:032x}", rand::random::<u128>()),
        }
    }

    pub(crate) fn path(&self) -> String {
        format!("/{}/", self.secret)
    }

    pub(crate) async fn serve(self, listener: TcpListener) -> Infallible {
        let page = api::console_routes()
            .route("/", get(async || file("index.html")))
            .route("/{name}", get(async |Path(name): Path<String>| file(&name)));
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

        // Hashes are compared, so that the time taken says nothing of the secret.
        let has_secret = Hash::of(&[secret.as_bytes()]) == Hash::of(&[self.secret.as_bytes()]);
        let is_own_page = server::names_loopback(headers) && !server::is_cross_origin(headers);
        (has_secret && is_own_page).then(|| format!("/{rest}"))
    }
}

async fn admit(State(console): State<Arc<Console>>, mut request: Request, next: Next) -> Response {
    let path = console.path_after_secret(&request);
    let Some(uri) = path.and_then(|path| path.parse().ok()) else {
        let advice = "Open the whole link that `termlink console` printed.";
        return response(StatusCode::FORBIDDEN, "text/plain", advice);
    };

    *request.uri_mut() = uri;
    request.extensions_mut().insert(console.caller.clone());
    next.run(request).await
}

fn file(name: &str) -> Response {
    match FILES.iter().find(|(known, _)| *known == name) {
        Some((_, content)) => response(StatusCode::OK, content_type(name), *content),
        None => response(
            StatusCode::NOT_FOUND,
            "text/plain",
            "There is no such page.",
        ),
    }
}

fn response(status: StatusCode, content_type: &str, content: impl IntoResponse) -> Response {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (status, headers, content).into_response()
}

fn content_type(file_name: &str) -> &'static str {
    match file_name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css",
        Some("js") => "text/javascript",
        Some("svg") => "image/svg+xml",
        _ => "text/plain",
    }
}

/// Lists the page's files, each with its content.
macro_rules! files {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("page/", $name)))),+] };
}

const FILES: [(&str, &str); 13] = files!(
    "index.html",
    "style.css",
    "icon.svg",
    "app.js",
    "hub.js",
    "dom.js",
    "composer.js",
    "message.js",
    "agents.js",
    "topics.js",
    "tail.js",
    "mail.js",
    "jobs.js"
);

/// No markup or script can come from anywhere but these files.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";
