use termlink_client::api::{Access, Right, SetRight};
use termlink_client::{Result, Target, Topic};

use crate::context::Context;

/// Let someone into a topic, or keep them to reading it
///
/// For the topic's maker, and on an open topic for admins.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    whom: Whom,
    /// They may read, and not post
    #[arg(long)]
    read_only: bool,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        self.whom
            .set(
                cx,
                if self.read_only {
                    Right::Read
                } else {
                    Right::Write
                },
            )
            .await
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct Whom {
    /// The topic's name
    #[arg(value_name = "TOPIC")]
    name: Topic,
    /// A name, name@host, a fingerprint, or @host for a person
    agent: Target,
}

impl Whom {
    pub(super) async fn set(self, cx: &Context<'_>, right: Right) -> Result<()> {
        let peer = cx
            .connect()
            .await?
            .call(SetRight {
                topic: self.name.clone(),
                target: self.agent,
                right,
            })
            .await?;
        let access = Access {
            sender_id: peer.fingerprint(),
            sender: peer.address,
            right,
        };
        cx.out.result(&access, || {
            format!("in {}, {} {}", self.name, access.sender, in_words(right))
        })
    }
}

pub(super) fn in_words(right: Right) -> &'static str {
    match right {
        Right::None => "may neither read nor post",
        Right::Read => "may read",
        Right::Write => "may read and post",
    }
}
