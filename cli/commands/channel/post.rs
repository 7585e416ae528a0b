use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use termlink_client::protocol::meta;
use termlink_client::{Code, Destination, Draft, Result, Target, Topic};

use super::lines;
use crate::commands::sending::Sending;
use crate::context::Context;
use crate::ui::input;

/// Post a message to a topic
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The topic's name
    #[arg(value_name = "TOPIC")]
    name: Topic,
    /// The message [default: all of stdin]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    payload: Option<OsString>,
    /// Make each line that is not blank a message, and report the last. With --client-msg-id, lines wait for a full batch or the end
    #[arg(long)]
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
    /// Put the message in this peer's inbox too; may be repeated
    #[arg(long = "mention", value_name = "AGENT")]
    mentions: Vec<Target>,
    /// Make the topic if it does not exist
    #[arg(long)]
    ensure_topic: bool,
    #[command(flatten)]
    sending: Sending,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let to = Destination::Topic {
            name: self.name.clone(),
            create: self.ensure_topic,
        };
        let payload = self.payload.clone().map(OsString::into_vec);
        let outgoing = |body: Vec<u8>| {
            let mut outgoing = self.sending.outgoing(to.clone(), self.draft(body)?)?;
            outgoing.mentions.clone_from(&self.mentions);
            Result::Ok(outgoing)
        };
        let sender = async || {
            let hub = cx.hub()?;
            let agent = cx.caller(&hub)?.agent;
            self.sending.sender(hub, agent).await
        };
        let sent = if self.lines {
            let source = match payload {
                Some(text) => Box::new(std::io::Cursor::new(text)),
                None => input::open("-".as_ref())?,
            };
            lines::post(
                cx.out,
                sender().await?,
                source,
                self.sending.client_msg_id,
                outgoing,
            )
            .await?
        } else {
            let outgoing = outgoing(payload.map_or_else(|| input::body("-".as_ref()), Ok)?)?;
            sender().await?.send(&outgoing).await?
        };
        sent.print(cx, &to)
    }

    fn draft(&self, body: Vec<u8>) -> Result<Draft> {
        let mut draft = Draft::new(&self.msg_type, body);
        let link = self
            .reply_to
            .map(|offset| (meta::IN_REPLY_TO.to_owned(), offset.to_string()));
        for (key, value) in self.metadata.iter().chain(&link) {
            if draft
                .metadata
                .insert(key.clone(), value.clone())
                .is_some_and(|other| other != *value)
            {
                return Err(Code::Invalid.error(format!("metadata.{key} is given two values")));
            }
        }
        Ok(draft)
    }
}

fn key_value(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').ok_or_else(|| {
        Code::Invalid
            .error(format!("{text:?} has no `=`"))
            .hint("Write KEY=VALUE, such as commit=9f2c.")
    })?;
    Ok((key.to_owned(), value.to_owned()))
}
