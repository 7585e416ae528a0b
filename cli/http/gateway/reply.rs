//! Successful responses.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use termlink_client::Result;

pub(crate) use super::receipts::ShownMail;
use crate::app::output;

pub(crate) enum Reply<T> {
    /// The fields of a JSON document.
    Fields(T),
    /// The same, with the mail that is read once it has been received.
    WithMail(T, ShownMail),
    /// A stream or a file.
    Other(Response),
}

impl<T: Serialize> Reply<T> {
    pub(super) fn into_response(self) -> Result<Response> {
        Ok(match self {
            Self::Fields(fields) => json(output::success(&fields)?),
            Self::WithMail(fields, mail) => mail.mark_after(json(output::success(&fields)?)),
            Self::Other(response) => response,
        })
    }
}

pub(crate) fn json(document: String) -> Response {
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, document + "\n").into_response()
}
