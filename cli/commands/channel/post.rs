use termlink_client::{
    Destination, Draft, Outgoing, Recipient, Result, Sender, Target, ThreadId, Topic,
};

use super::lines;
use crate::attachments::Attach;
use crate::commands::sending::{self, Sending};
use crate::context::Context;
use crate::ui::body::Body;
use crate::ui::input::{key_value, labelled};
use crate::ui::views::SentView;

/// Post a message to a topic
#[derive(Debug, clap::Args)]
#[command(mut_arg("message", |flag| flag.visible_alias("payload")))]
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
        sending::print(cx.out, &sent, &self.destination())
    }

    async fn post_one(&self, cx: &Context<'_>) -> Result<SentView> {
        let files = &self.attach.files;
        self.sending.check_files(files)?;
        let mut outgoing = self.outgoing(self.body.bytes()?, &[])?;

        let mut sender = self.connect(cx).await?;
        outgoing.mentions = self.mentioned(&sender).await?;
        sending::send(cx.out, &mut sender, outgoing, files).await
    }

    async fn post_lines(&self, cx: &Context<'_>) -> Result<SentView> {
        let source = self.body.open()?;
        let sender = self.connect(cx).await?;
        let mentions = self.mentioned(&sender).await?;
        let id = self.sending.client_msg_id;
        lines::post(cx.out, sender, source, id, |line| {
            self.outgoing(line, &mentions)
        })
        .await
    }

    async fn connect(&self, cx: &Context<'_>) -> Result<Sender<'static>> {
        let mut hub = cx.hub()?;
        // A long upload would hold up the session's news.
        if !self.lines && self.attach.files.is_empty() {
            hub = hub.through_session();
        }
        let agent = cx.caller(&hub)?.agent;
        self.sending.connect(hub, agent).await
    }

    /// The peers that `--mention` names. Only a group needs the hub for that.
    async fn mentioned(&self, sender: &Sender<'_>) -> Result<Vec<Target>> {
        let mut targets = Vec::new();
        for recipient in &self.mentions {
            match recipient {
                Recipient::One(target) => targets.push(target.clone()),
                Recipient::Group(_) => {
                    let client = sending::client_for_group(sender)?;
                    return client.mentioned(&self.name, &self.mentions).await;
                }
            }
        }
        Ok(targets)
    }

    fn outgoing(&self, body: Vec<u8>, mentions: &[Target]) -> Result<Outgoing> {
        let mut outgoing = self
            .sending
            .outgoing(self.destination(), self.draft(body)?)?;
        outgoing.mentions = mentions.to_vec();
        Ok(outgoing)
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
