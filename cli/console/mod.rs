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

pub(crate) struct Console {
    client: Client,
    /// In the path and not a cookie, which every port of this machine would be sent.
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
            .layer(DefaultBodyLimit::max(JSON_MESSAGE_BYTES));
        let served = axum::serve(listener, routes.with_state(Arc::new(self))).await;
        served.map_err(|error| Code::Io.error(format!("the console has stopped: {error}")))
    }

    /// The file that a request names, if it has the secret and comes from the console's own page.
    fn admit<'a>(&self, uri: &'a Uri, headers: &HeaderMap) -> Option<&'a str> {
        let host = headers.get(header::HOST)?.to_str().ok()?;
        // Any port, since the console may be reached through a tunnel.
        let local = ["127.0.0.1", "localhost"].contains(&host.split(':').next()?);
        let own = headers
            .get(header::ORIGIN)
            .is_none_or(|origin| *origin == format!("http://{host}"));
        let (secret, name) = uri.path().strip_prefix('/')?.split_once('/')?;
        // Hashes are compared, so that the time taken says nothing of the secret.
        let knows = Hash::of(&[secret.as_bytes()]) == Hash::of(&[self.secret.as_bytes()]);
        (local && own && knows).then_some(if name.is_empty() { "index.html" } else { name })
    }
}

async fn respond(
    State(console): State<Arc<Console>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (status, name, content) = match console.admit(&uri, &headers) {
        None => (
            StatusCode::FORBIDDEN,
            "",
            "Open the whole link that `termlink console` printed.".to_owned(),
        ),
        Some("ask") if method == Method::POST => (
            StatusCode::OK,
            ".json",
            api::answer(&console.client, &body).await,
        ),
        Some(name) => match FILES.iter().find(|(known, _)| *known == name) {
            Some((_, content)) => (StatusCode::OK, name, (*content).to_owned()),
            None => (
                StatusCode::NOT_FOUND,
                "",
                "There is no such page.".to_owned(),
            ),
        },
    };
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css",
        Some("js") => "text/javascript",
        Some("json") => "application/json",
        Some("svg") => "image/svg+xml",
        _ => "text/plain",
    };
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (status, headers, content).into_response()
}
