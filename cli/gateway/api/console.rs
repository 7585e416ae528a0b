//! The routes that only the console has, since no token's scope covers them.

use futures_util::future::try_join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use termlink_client::api::Track;
use termlink_client::{Address, Error, Message, MessageWithFiles};

use super::views::MessageView;
use crate::gateway::operation::{Call, Operation, Outcome, Route};
use crate::gateway::reply::Reply;
use crate::ui::input::parsed;
use crate::ui::observer::Stderr;

/// Who the console acts as, and whether the hub is there.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetStatus {}

impl Operation for GetStatus {
    const ROUTE: Route = Route::GET.at("/console/status");
    type Output = Value;

    async fn run(self, call: Call) -> Outcome<Value> {
        let client = call.client().await?;
        let me = client.identity();
        Ok(Reply::Fields(json!({
            "me": me.address,
            "id": me.fingerprint(),
            "hub": client.endpoint(),
            "problem": client.problem().map(|problem| problem.message),
        })))
    }
}

/// The hub's hosts and agents.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListMembers {}

impl Operation for ListMembers {
    const ROUTE: Route = Route::GET.at("/console/members");
    type Output = Value;

    async fn run(self, call: Call) -> Outcome<Value> {
        let mut members = call.client().await?.members().await?;
        members.retain(|member| member.identity.address != Address::hub());

        let entries: Value = members
            .iter()
            .map(|member| json!({ "id": member.identity.fingerprint(), "member": member }))
            .collect();
        Ok(Reply::Fields(json!({ "members": entries })))
    }
}

/// A page of one thread from all topics, with each message's receipts.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetThread {
    thread: String,
    after: Option<String>,
}

impl Operation for GetThread {
    const ROUTE: Route = Route::GET.at("/console/thread");
    type Output = Value;

    async fn run(self, call: Call) -> Outcome<Value> {
        let client = &call.client().await?;
        let with_receipts = |message: Message| async move {
            let request = Track {
                message: message.id,
                until: None,
            };
            let receipts = client.call(request).await?;
            let message = MessageView::new(message, true);
            Ok::<_, Error>(json!({ "message": message, "receipts": receipts }))
        };

        let page = client.thread(self.thread.parse()?, parsed(self.after)?);
        let page = page.await?;
        let entries = try_join_all(page.messages.into_iter().map(with_receipts)).await?;
        Ok(Reply::Fields(
            json!({ "entries": entries, "more": page.more }),
        ))
    }
}

/// Puts a message's files on this host, and says where.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FetchFiles {
    id: String,
}

impl Operation for FetchFiles {
    const ROUTE: Route = Route::POST.at("/console/messages/{id}/files");
    type Output = Value;

    async fn run(self, call: Call) -> Outcome<Value> {
        let client = call.client().await?;
        let mut mail = MessageWithFiles::new(client.message(self.id.parse()?).await?);

        client.fetch_files(&mut mail, &Stderr).await?;
        Ok(Reply::Fields(json!({ "attachments": mail.attachments })))
    }
}
