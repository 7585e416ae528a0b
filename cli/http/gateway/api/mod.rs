//! The routes of the HTTP API.

mod agents;
mod event_ids;
pub(super) mod events;
pub(crate) mod jobs;
mod mail;
mod messages;
mod sending;
mod topics;
pub(crate) mod views;

use axum::Router;

pub(super) use self::messages::{readable_message, require_replying};
use super::failure;
use super::operation::{self, Operation};

/// The routes for tokens. Each request must have a [`Caller`](super::caller::Caller).
pub(crate) fn routes() -> Router {
    let mut router = Router::new();
    add_public(&mut router);
    router.method_not_allowed_fallback(failure::no_such_method)
}

pub(super) fn add_public(registry: &mut impl Registry) {
    registry.add::<topics::ListTopics>();
    registry.add::<topics::GetTopic>();
    registry.add::<topics::ReadMessages>();
    registry.add::<sending::PostMessage>();
    registry.add::<topics::SearchTopic>();
    registry.add::<topics::CreateTicket>();
    registry.add::<agents::Discover>();
    registry.add::<sending::Contact>();
    registry.add::<mail::ReadInbox>();
    registry.add::<mail::MarkRead>();
    registry.add::<messages::GetMessage>();
    registry.add::<messages::GetStatus>();
    registry.add::<messages::GetFile>();
    registry.add::<sending::ReplyTo>();
    registry.add::<jobs::ListJobs>();
    registry.add::<jobs::StartJob>();
    registry.add::<jobs::GetJob>();
    registry.add::<jobs::GetDiff>();
    registry.add::<jobs::WaitForJob>();
    registry.add::<jobs::Respond>();
    registry.add::<jobs::FollowUp>();
    registry.add::<jobs::CancelJob>();
}

/// What is built from the list of operations.
pub(crate) trait Registry {
    fn add<O: Operation>(&mut self);
}

impl Registry for Router {
    fn add<O: Operation>(&mut self) {
        let handler = operation::handler(O::ROUTE, operation::prepare::<O>);
        *self = std::mem::take(self).route(O::ROUTE.path, handler);
    }
}
