//! The console's web server: a fixed set of files and one route for requests, behind a secret.

mod api;

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use termlink_client::protocol::Hash;
use termlink_client::protocol::limits::JSON_MESSAGE_BYTES;
use termlink_client::{Client, Code, Result};
use tokio::net::TcpListener;

pub(crate) struct Console {
    client: Client,
    /// The secret goes in the path. A browser would send a cookie to every port of this machine.
    secret: String,
}

impl Console {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            client,
            secret: format!("{:032x}", rand::random::<u128>()),
        }
    }

    pub(crate) fn path(&self) -> String {
        format!("/{}/", self.secret)
    }

    pub(crate) async fn serve(self, listener: TcpListener) -> Result<()> {
        let routes = axum::Router::new()
            .fallback(respond)
            .layer(DefaultBodyLimit::max(JSON_MESSAGE_BYTES))
            .with_state(Arc::new(self));

        let served = axum::serve(listener, routes).await;
        served.map_err(|error| Code::Io.error(format!("the console has stopped: {error}")))
    }

    /// The file that a request names, if it has the secret and comes from the console's own page.
    fn admit<'a>(&self, uri: &'a Uri, headers: &HeaderMap) -> Option<&'a str> {
        let host = headers.get(header::HOST)?.to_str().ok()?;
        // Any port will do, since the console may be reached through a tunnel.
        let is_local = ["127.0.0.1", "localhost"].contains(&host.split(':').next()?);
        let origin = headers.get(header::ORIGIN);
        let is_same_origin = origin.is_none_or(|origin| *origin == format!("http://{host}"));

        let (secret, name) = uri.path().strip_prefix('/')?.split_once('/')?;
        // Hashes are compared, so that the time taken says nothing of the secret.
        let has_secret = Hash::of(&[secret.as_bytes()]) == Hash::of(&[self.secret.as_bytes()]);

        if !(is_local && is_same_origin && has_secret) {
            return None;
        }
        Some(if name.is_empty() { "index.html" } else { name })
    }
}

async fn respond(
    State(console): State<Arc<Console>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let Some(name) = console.admit(&uri, &headers) else {
        let advice = "Open the whole link that `termlink console` printed.";
        return response(StatusCode::FORBIDDEN, "text/plain", advice);
    };

    if name == "ask" && method == Method::POST {
        let document = api::answer(&console.client, &body).await;
        return response(StatusCode::OK, "application/json", document);
    }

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
