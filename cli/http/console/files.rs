//! The page's files, which are built into the program.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

pub(super) fn file(name: &str) -> Response {
    match FILES.iter().find(|(known, _)| *known == name) {
        Some((_, content)) => response(StatusCode::OK, content_type(name), *content),
        None => response(
            StatusCode::NOT_FOUND,
            "text/plain",
            "There is no such page.",
        ),
    }
}

pub(super) fn exists(name: &str) -> bool {
    FILES.iter().any(|(known, _)| *known == name)
}

pub(super) fn response(
    status: StatusCode,
    content_type: &str,
    content: impl IntoResponse,
) -> Response {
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
        Some("webmanifest") => "application/manifest+json",
        _ => "text/plain",
    }
}

/// Lists the page's files, each with its content.
macro_rules! files {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("page/", $name)))),+] };
}

const FILES: &[(&str, &str)] = &files!(
    "index.html",
    "style.css",
    "icon.svg",
    "app.webmanifest",
    "actions.js",
    "agents.js",
    "app.js",
    "composer.js",
    "dialog.js",
    "diff.js",
    "dom.js",
    "fleet.js",
    "hub.js",
    "job.js",
    "jobs.js",
    "log.js",
    "markdown.js",
    "message.js",
    "needs.js",
    "parts.js",
    "repositories.js",
    "review.js",
    "start.js",
    "tail.js",
    "text.js",
    "threads.js",
    "topics.js"
);

/// No markup or script can come from anywhere but these files.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    manifest-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
