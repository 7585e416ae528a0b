//! The routes that the console adds to the gateway's, since no token's scope covers them.

mod fleet;
mod jobs;
mod markdown;
mod messages;
mod needs;
mod notes;
mod starting;

use axum::Router;

use crate::http::gateway::api::{self, Registry};

pub(super) fn routes() -> Router {
    let mut router = api::routes();
    router.add::<fleet::GetStatus>();
    router.add::<fleet::ListMembers>();
    router.add::<fleet::ListTopics>();
    router.add::<fleet::ListClaims>();
    router.add::<notes::ListNotes>();
    router.add::<notes::ListVersions>();
    router.add::<starting::Upload>();
    router.add::<starting::StartJob>();
    router.add::<starting::StartAgent>();
    router.add::<jobs::ListJobs>();
    router.add::<jobs::ListSuccessors>();
    router.add::<needs::ListNeeds>();
    router.add::<needs::Dismiss>();
    router.add::<needs::AnswerDialog>();
    router.add::<jobs::AnswerApproval>();
    router.add::<jobs::GetOutput>();
    router.add::<jobs::Retry>();
    router.add::<messages::ReadLog>();
    router.add::<messages::SearchAll>();
    router.add::<messages::ListThreads>();
    router.add::<messages::GetThread>();
    router.add::<messages::FetchFiles>();
    router.add::<markdown::Parse>();
    router
}
