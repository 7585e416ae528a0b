use termlink_client::Result;
use termlink_client::api::Right;

use super::allow::TopicMember;
use crate::commands::context::Context;

/// Shut someone out of a topic, ending their tails
///
/// On an open topic, deny @HOST to shut out a host with all its agents.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink channel deny releases reviewer")]
pub(crate) struct Args {
    #[command(flatten)]
    member: TopicMember,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        self.member.set_right(cx, Right::None).await
    }
}
