use termlink_client::api::{Access, Right, SetRight};
use termlink_client::{Result, Target, Topic};

use crate::commands::context::Context;

/// Let someone into a topic, or keep them to reading it
///
/// For the topic's maker, and on an open topic for admins.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink channel allow releases reviewer --read-only")]
pub(crate) struct Args {
    #[command(flatten)]
    member: TopicMember,
    /// They may read, and not post
    #[arg(long)]
    read_only: bool,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let right = if self.read_only {
            Right::Read
        } else {
            Right::Write
        };
        self.member.set_right(cx, right).await
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct TopicMember {
    /// The topic's name
    #[arg(value_name = "TOPIC")]
    name: Topic,
    /// A name, name@host, a fingerprint, or @host for a person
    agent: Target,
}

impl TopicMember {
    pub(super) async fn set_right(self, cx: &Context<'_>, right: Right) -> Result<()> {
        let request = SetRight {
            topic: self.name.clone(),
            target: self.agent,
            right,
        };
        let client = cx.connect().await?;
        let peer = client.call(request).await?;

        let access = Access {
            sender_id: peer.fingerprint(),
            sender: peer.address,
            right,
        };
        let text = format!(
            "in {}, {} {}",
            self.name,
            access.sender,
            describe_right(right)
        );
        cx.out.result(&access, || text)
    }
}

pub(super) fn describe_right(right: Right) -> &'static str {
    match right {
        Right::None => "may neither read nor post",
        Right::Read => "may read",
        Right::Write => "may read and post",
    }
}
