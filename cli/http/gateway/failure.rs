//! An error as an HTTP response: the JSON that a command prints, with a fitting status.

use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::{Value, json};
use termlink_client::{Code, Detail, Error, Limit, is_transient};

use super::reply;
use crate::app::front_end::{self, FrontEnd};

pub(crate) const HTTP: FrontEnd = FrontEnd {
    hint_for,
    allow_offline: "`allow_offline=true`",
    everyone: "`everyone=true`",
    mention: |name| format!("`mention={name}`"),
    repeat_as: |id, _| format!("`Idempotency-Key: {id}`"),
    job_action: |action, id| match action {
        "get" => format!("`GET /v1/jobs/{id}`"),
        "wait" => format!("`GET /v1/jobs/{id}/wait`"),
        _ => format!("`POST /v1/jobs/{id}/{action}`"),
    },
};

pub(crate) struct Failure {
    status: StatusCode,
    pub(super) error: Error,
    /// What the caller must know besides, such as who did get a message.
    fields: Value,
}

impl Failure {
    pub(super) fn with_fields(error: Error, fields: &impl Serialize) -> Self {
        Self {
            fields: json!(fields),
            ..error.into()
        }
    }

    /// Whether the same request may succeed later.
    pub(super) fn may_pass(&self) -> bool {
        self.status == StatusCode::TOO_MANY_REQUESTS || is_transient(&self.error)
    }

    pub(super) fn document(&self) -> String {
        let mut document = self.fields.clone();
        document["ok"] = json!(false);
        document["error"] = json!(self.error);
        document.to_string()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            status: status_of(&error),
            error: error.worded(hint_for),
            fields: json!({}),
        }
    }
}

impl From<front_end::Failure> for Failure {
    fn from(failure: front_end::Failure) -> Self {
        Self::with_fields(failure.error, &failure.fields)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = reply::json(self.document());
        *response.status_mut() = self.status;

        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            // A topic is freed only when someone deletes it, or when a job expires.
            _ if self.error.limit() == Some(Limit::Topics) => Some((header::RETRY_AFTER, "60")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((header::RETRY_AFTER, "1"))
            }
            _ => None,
        };
        if let Some((name, value)) = advice {
            let value = HeaderValue::from_static(value);
            response.headers_mut().insert(name, value);
        }
        response
    }
}

pub(super) async fn no_such_route(uri: Uri) -> Failure {
    let error = Code::NotFound.error(format!("there is no route {}", uri.path()));
    error.hint(SEE_DESCRIPTION).into()
}

pub(super) async fn no_such_method(method: Method) -> Failure {
    let error = Code::Invalid.error(format!("this route does not take {method}"));
    Failure {
        status: StatusCode::METHOD_NOT_ALLOWED,
        ..error.into()
    }
}

fn status_of(error: &Error) -> StatusCode {
    match error.code {
        Code::Invalid | Code::Malformed => StatusCode::BAD_REQUEST,
        Code::Unauthorized | Code::NotEnrolled | Code::Revoked | Code::Retired => {
            StatusCode::UNAUTHORIZED
        }
        Code::Forbidden => StatusCode::FORBIDDEN,
        Code::UnknownPeer | Code::UnknownTopic | Code::NotFound => StatusCode::NOT_FOUND,
        Code::TimedOut => StatusCode::REQUEST_TIMEOUT,
        Code::Conflict | Code::Ambiguous | Code::PeerOffline => StatusCode::CONFLICT,
        Code::PeerRevoked => StatusCode::GONE,
        Code::OverLimit if error.limit().is_some_and(Limit::is_size) => {
            StatusCode::PAYLOAD_TOO_LARGE
        }
        Code::OverLimit => StatusCode::TOO_MANY_REQUESTS,
        Code::HubTooOld => StatusCode::NOT_IMPLEMENTED,
        Code::HubUnreachable | Code::NetworkDenied | Code::WrongHub => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        Code::OutcomeUnknown => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

/// The next step for a caller that speaks HTTP, and may not have the program.
fn hint_for(code: Code, detail: Option<&Detail>) -> Option<String> {
    let hint = match (code, detail) {
        (_, Some(Detail::IdReused)) => "Give each message an `Idempotency-Key` of its own.",
        (_, Some(Detail::OnlyOthers)) => {
            "Nothing was sent. `everyone=true` includes other people's agents."
        }
        (_, Some(Detail::UnknownJob)) => "`GET /v1/jobs` lists the jobs.",
        (_, Some(Detail::PeerIsWorker { .. })) => "Start a job for it with `POST /v1/jobs`.",
        (_, Some(Detail::DuplicateJob { .. })) => "Wait for that job, or add `force=true`.",
        (
            _,
            Some(Detail::Limit {
                limit: Limit::Rate, ..
            }),
        ) => "Nothing was done. Try again in a second.",
        (
            _,
            Some(Detail::Limit {
                limit: Limit::Body, ..
            }),
        ) => "Split it, or send only the part that matters.",
        (Code::PeerOffline, _) => {
            "Nothing was stored. Add `allow_offline=true` to leave it for the agent's return."
        }
        (Code::UnknownPeer, _) => "`GET /v1/agents?all=true` lists the agents.",
        (Code::UnknownTopic, _) => {
            "Check the name. A post with `ensure_topic=true` makes a topic that is missing."
        }
        (Code::NotEnrolled | Code::Revoked | Code::Retired, _) => {
            "The token's agent has left the hub. Ask for a new token."
        }
        (Code::Unauthorized, None) => {
            "Send `Authorization: Bearer TOKEN`. `termlink gateway token`, on the gateway's host, \
             makes a token."
        }
        (Code::Invalid, None) => SEE_DESCRIPTION,
        (Code::TimedOut, None) => "Ask again, or with a longer `timeout`.",
        (Code::HubUnreachable, None) => "Nothing was stored. Try again later.",
        (Code::Forbidden, None) => "Ask whoever made the topic or the job for access.",
        _ => return None,
    };
    Some(hint.to_owned())
}

const SEE_DESCRIPTION: &str = "`GET /openapi.json` describes the routes and what they take.";
