use termlink_client::internal::Recipient;
use termlink_client::{Destination, Draft, Membership, Result, Sender, ThreadId, Topic};

use super::lines;
use crate::app::attachments::Attach;
use crate::app::body::Body;
use crate::app::input::{key_value, labelled};
use crate::app::send::{NewMessage, Sent, To, Via};
use crate::commands::context::Context;
use crate::commands::sending::{self, Sending};

/// Post a message to a topic
#[derive(Debug, clap::Args)]
#[command(mut_arg("message", |flag| flag.visible_alias("payload")))]
#[command(after_help = [
    "termlink channel post builds 'main is green' --mention reviewer",
    "make test | termlink channel post builds --lines",
].join("\n"))]
pub(crate) struct Args {
    /// The topic's name
    #[arg(value_name = "TOPIC")]
    name: Topic,
    #[command(flatten)]
    body: Body,
    #[command(flatten)]
    attach: Attach,
    /// The task's thread. A message that starts with [T-1429] or [PROJ-123] needs none
    #[arg(long, value_name = "TASK")]
    thread: Option<ThreadId>,
    /// Make each line that is not blank a message, and report the last. With --client-msg-id, lines wait for a full batch or the end
    #[arg(long, conflicts_with = "files")]
    lines: bool,
    /// What kind of message it is
    #[arg(long, value_name = "TYPE", default_value = "note")]
    msg_type: String,
    /// A label for the message; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    metadata: Vec<(String, String)>,
    /// The offset of the message that this one answers
    #[arg(long, value_name = "OFFSET")]
    reply_to: Option<u64>,
    /// Put the message in the inbox of this peer, of tag:T or of all; may be repeated
    #[arg(long = "mention", value_name = "AGENT")]
    mentions: Vec<Recipient>,
    /// Make the topic if it does not exist
    #[arg(long)]
    ensure_topic: bool,
    #[command(flatten)]
    sending: Sending,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let sent = if self.lines {
            self.post_lines(cx).await?
        } else {
            self.post_one(cx).await?
        };
        sending::print(cx, sent, None).await
    }

    async fn post_one(&self, cx: &Context<'_>) -> Result<Sent> {
        let message = NewMessage {
            to: To::Topic {
                name: self.name.clone(),
                create: self.ensure_topic,
                mentions: self.mentions.clone(),
            },
            draft: self.draft(self.body.bytes()?)?,
            options: self.sending.options(&self.attach.files),
        };

        let hub = self.sending.hub_for(cx, &message)?;
        let mut sender = self.connect(cx, hub).await?;
        sending::send(cx, &mut sender, message).await
    }

    async fn post_lines(&self, cx: &Context<'_>) -> Result<Sent> {
        let source = self.body.open()?;
        // A long upload would hold up the news of a session whose connection it used.
        let mut sender = self.connect(cx, cx.hub()?).await?;
        let mentions = Via::Sender(&mut sender)
            .mentioned(&self.name, &self.mentions)
            .await?;

        let options = self.sending.options(&[]);
        let outgoing_for = |line| {
            let mut outgoing = options.outgoing(self.destination(), self.draft(line)?)?;
            outgoing.mentions.clone_from(&mentions);
            Ok(outgoing)
        };
        let last = lines::post(cx.out, sender, source, options.id, outgoing_for).await?;
        Ok(Sent::one(self.destination(), last, Vec::new()))
    }

    async fn connect(&self, cx: &Context<'_>, hub: Membership) -> Result<Sender<'static>> {
        let agent = cx.caller(&hub)?.agent;
        let hub = cx.for_author(hub, agent.as_ref())?;
        self.sending.connect(hub, agent).await
    }

    fn destination(&self) -> Destination {
        Destination::Topic {
            name: self.name.clone(),
            create: self.ensure_topic,
        }
    }

    fn draft(&self, body: Vec<u8>) -> Result<Draft> {
        let draft = Draft::new(&self.msg_type, body);
        labelled(
            draft,
            self.metadata.clone(),
            self.thread.clone(),
            self.reply_to,
        )
    }
}
