//! What the HTTP routes share.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use termlink_protocol::{Code, Error};

pub(super) fn error_response(error: &Error) -> Response {
    let status = match error.code {
        Code::Invalid | Code::Malformed => StatusCode::BAD_REQUEST,
        Code::OverLimit | Code::HubUnreachable => StatusCode::SERVICE_UNAVAILABLE,
        Code::UnknownTopic => StatusCode::NOT_FOUND,
        Code::Forbidden | Code::BadSignature | Code::Revoked | Code::Retired => {
            StatusCode::FORBIDDEN
        }
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };

    let body = serde_json::json!({ "ok": false, "error": error }).to_string();
    (status, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}
