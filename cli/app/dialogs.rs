//! The dialogs of one's own agents, as JSON and as text, and finding the one to answer.

use schemars::JsonSchema;
use serde::Serialize;
use termlink_client::api::Presence;
use termlink_client::job::approval::RequestId;
use termlink_client::protocol::dialog::WaitKind;
use termlink_client::{Address, Client, Code, Dialog, Millis, Result, Target};

use super::render::quote;

#[derive(Serialize, JsonSchema)]
pub(crate) struct DialogView {
    pub(crate) agent: Address,
    pub(crate) kind: WaitKind,
    pub(crate) request: RequestId,
    pub(crate) title: String,
    /// All that is asked.
    details: String,
    /// Whether it can be answered from here, and not only in the agent's own window.
    pub(crate) answerable: bool,
    pub(crate) since: Millis,
}

impl DialogView {
    pub(crate) fn new(
        Dialog {
            kind,
            request,
            message,
            ..
        }: &Dialog,
    ) -> Self {
        Self {
            agent: message.sender.clone(),
            kind: *kind,
            request: request.id,
            title: request.title.clone(),
            details: request.details.clone(),
            answerable: !request.options.is_empty(),
            since: message.ts,
        }
    }

    pub(crate) fn text(&self) -> String {
        format!(
            "{} asks:{}",
            self.agent,
            quote(&format!("{}\n\n{}", self.title, self.details))
        )
    }
}

/// The open dialogs of those `agents` that are this person's.
pub(crate) async fn all_open(client: &Client, agents: &[Presence]) -> Result<Vec<Dialog>> {
    let mut dialogs = Vec::new();
    if client.identity().address.agent.is_none() {
        for agent in agents.iter().filter(|agent| agent.mine) {
            dialogs.extend(client.dialogs().open(agent).await?);
        }
    }
    Ok(dialogs)
}

/// The dialog at which the agent `target` waits.
pub(crate) async fn open_at(client: &Client, target: Target) -> Result<Dialog> {
    let address = client.members().resolve(target).await?.address;
    let agent = client.members().agent(&address).await?;
    if client.identity().address.agent.is_some() || agent.as_ref().is_some_and(|agent| !agent.mine)
    {
        return Err(Code::Forbidden
            .error(format!(
                "only the person whose agent {address} is may answer its dialogs"
            ))
            .hint("Ask that person."));
    }

    let open = all_open(client, agent.as_slice()).await?.pop();
    open.ok_or_else(|| {
        Code::Conflict
            .error(format!("{address} waits for no answer"))
            .hint("It may have had one already. For a worker, answer its job instead.")
    })
}
