//! The caller's inbox.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::api::{Inbox, Stage};
use termlink_client::{Address, Code, Messages};
use termlink_host::agent::holder::note_seen;

use super::views::{Empty, MessageList, PAGE_MESSAGES};
use crate::app::input::parsed;
use crate::app::render::WHO_SPEAKS;
use crate::app::scope::Permission;
use crate::http::gateway::operation::{Call, Operation, Outcome, Route};
use crate::http::gateway::reply::{Reply, ShownMail};

/// Read unread contacts, replies and mentions, oldest first.
///
/// Mail that is given whole is marked read once you have read the response and closed its connection.
/// To mark each message only once you have dealt with it, use `peek`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadInbox {
    /// Leave the mail unread.
    #[serde(default)]
    peek: bool,
    /// If there is none, wait until there is. After the timeout, the list is empty.
    #[serde(default)]
    wait: bool,
    /// Include the mail that was read.
    #[serde(default)]
    all: bool,
    /// The most messages: 100 by default.
    limit: Option<u64>,
    /// For the next page: the id of the last message.
    after: Option<String>,
    /// Give only the first 2000 bytes of each body.
    #[serde(default)]
    preview: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct InboxPage {
    identity: Address,
    /// How much mail is unread after this.
    unread: u64,
    note: &'static str,
    #[serde(flatten)]
    list: MessageList,
}

impl Operation for ReadInbox {
    const ROUTE: Route = Route::GET.at("/v1/inbox").needs(&[Permission::Contact]);
    type Output = InboxPage;

    async fn run(self, call: Call) -> Outcome<InboxPage> {
        let request = Inbox {
            all: self.all,
            since: None,
            after: parsed(self.after)?,
            limit: Some(self.limit.unwrap_or(PAGE_MESSAGES).max(1)),
            wait: self.wait,
        };

        let client = call.client().await?;
        let reader = if self.wait {
            call.waiting(&client)
        } else {
            client.clone()
        };
        let mail = match reader.mail().page(request).await {
            Err(error) if error.code == Code::TimedOut => Messages {
                messages: Vec::new(),
                more: false,
            },
            outcome => outcome?,
        };

        let list = MessageList::new(mail, self.preview);
        call.caller.note_shown(&client, list.shown()).await;
        let read = list.messages.iter().filter(|it| !self.peek && !it.cut);
        let ids: Vec<_> = read.map(|it| it.message.id).collect();
        let page = InboxPage {
            identity: client.identity().address.clone(),
            unread: client.mail().unread_besides(&ids).await?,
            note: WHO_SPEAKS,
            list,
        };
        Ok(Reply::WithMail(page, ShownMail { client, ids }))
    }
}

/// Mark a message of the inbox as read, which its sender then learns.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct MarkRead {
    /// The message's id.
    id: String,
}

impl Operation for MarkRead {
    const ROUTE: Route = Route::POST
        .at("/v1/messages/{id}/read")
        .needs(&[Permission::Contact]);
    type Output = Empty;

    async fn run(self, call: Call) -> Outcome<Empty> {
        let ids = [self.id.parse()?];
        let client = call.client().await?;

        client.shown().require_unchanged(ids[0]).await?;
        client.mail().mark(&ids, Stage::Read).await?;
        note_seen(&client, &ids).await;
        Ok(Reply::Fields(Empty {}))
    }
}
