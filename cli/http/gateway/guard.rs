//! Checks each request to the gateway before its body is read.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use termlink_client::{Code, Result};

use super::api::events;
use super::caller::{Bearer, Caller};
use super::exchange::Usage;
use super::failure::Failure;
use super::tokens::{Token, unauthorized};
use super::{Gateway, server};

/// Gives the request its [`Caller`] and [`Usage`], or refuses it.
pub(super) async fn admit(
    State(gateway): State<Arc<Gateway>>,
    mut request: Request,
    next: Next,
) -> Response {
    let ticket = ticket_in(&request);
    let mut response = match gateway.caller(&request, ticket.as_deref()) {
        Ok((caller, usage)) => {
            request.extensions_mut().insert(caller);
            request.extensions_mut().insert(usage);
            next.run(request).await
        }
        Err(refusal) if ticket.is_some() && events::is_accepted(request.headers()) => {
            events::retry_later(refusal).into_response()
        }
        Err(refusal) => refusal.into_response(),
    };

    // A ticket is made for a web page, and a browser sends it nowhere by itself.
    if ticket.is_some() {
        let anyone = HeaderValue::from_static("*");
        let headers = response.headers_mut();
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, anyone);
    }
    response
}

impl Gateway {
    fn caller(&self, request: &Request, ticket: Option<&str>) -> Result<(Caller, Usage), Failure> {
        if !self.is_behind_proxy && !server::names_loopback(request.headers()) {
            return Err(Code::Forbidden
                .error("the request names a host other than this machine")
                .hint("If a reverse proxy is in front, start the gateway with `--behind-proxy`.")
                .into());
        }

        let token = match ticket {
            Some(ticket) => self.tokens.check_ticket(ticket)?,
            None => self.bearer_token(request)?,
        };
        let account = self.accounts.of(&token)?;
        let quota = match ticket {
            Some(_) => &account.of_tickets,
            None => &account.own,
        };

        let usage = quota.usage.clone();
        let caller = Caller::bearing(Bearer {
            token,
            tokens: self.tokens.clone(),
            _place: quota.admit()?,
            account,
        });
        Ok((caller, usage))
    }

    fn bearer_token(&self, request: &Request) -> Result<Token> {
        if server::is_cross_origin(request.headers()) {
            return Err(Code::Forbidden
                .error("the request comes from a web page of another origin")
                .hint("Keep the token on a server, and give the page a ticket."));
        }

        let given = request.headers().get(header::AUTHORIZATION);
        let text = given.and_then(|it| it.to_str().ok()).unwrap_or_default();
        match text.split_once(' ') {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
                self.tokens.check(token.trim())
            }
            _ => Err(unauthorized("the request has no token")),
        }
    }
}

/// A ticket only ever reads, so it cannot be used to get a later one.
fn ticket_in(request: &Request) -> Option<String> {
    let query = request.uri().query()?;
    if request.method() != Method::GET {
        return None;
    }

    let mut pairs = form_urlencoded::parse(query.as_bytes());
    let (_, ticket) = pairs.find(|(name, _)| name == TICKET)?;
    Some(ticket.into_owned())
}

/// The query parameter that holds a ticket.
pub(super) const TICKET: &str = "ticket";
