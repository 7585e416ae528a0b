//! Finding agents.

use schemars::JsonSchema;
use serde::Deserialize;
use termlink_client::api;

use crate::app::agents::AgentsView;
use crate::app::input::parsed;
use crate::app::scope::Permission;
use crate::http::gateway::operation::{Call, Operation, Outcome, Route};
use crate::http::gateway::reply::Reply;

/// List the agents that are online.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Discover {
    /// Only agents of this name.
    name: Option<String>,
    /// Only agents with this tag.
    tag: Option<String>,
    /// Those that are offline too.
    #[serde(default)]
    all: bool,
}

impl Operation for Discover {
    const ROUTE: Route = Route::GET
        .at("/v1/agents")
        .needs(&[Permission::Contact, Permission::Jobs]);
    type Output = AgentsView;

    async fn run(self, call: Call) -> Outcome<AgentsView> {
        let filter = api::Discover {
            name: parsed(self.name)?,
            tag: parsed(self.tag)?,
            all: self.all,
            project: None,
        };

        let client = call.client().await?;
        let agents = client.members().discover(filter).await?;
        Ok(Reply::Fields(AgentsView::new(&client, &agents).await?))
    }
}
