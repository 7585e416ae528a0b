use std::time::Duration;

use serde::Serialize;
use termlink_client::api::Inbox;
use termlink_client::{
    Address, Client, Code, Message, MessageId, MessageWithFiles, Patience, Result, millis,
    read_once_shown,
};

use crate::agent::exclusions::check_inbox_owner;
use crate::agent::holder::mark_read;
use crate::attachments;
use crate::context::Context;
use crate::ui::observer::Stderr;
use crate::ui::render::{FAINT, FROM_PEERS, counted, paint};

/// Print unread contacts, replies and mentions, oldest first
///
/// Mail is marked read only after it has been written out whole.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Leave the mail unread
    #[arg(long)]
    peek: bool,
    /// If there is none, wait until there is
    #[arg(long)]
    wait: bool,
    /// The most messages to print; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: u64,
    /// Mail that was read too
    #[arg(long)]
    all: bool,
    /// Only mail no older than this
    #[arg(long, value_name = "DURATION", value_parser = crate::ui::input::duration)]
    since: Option<Duration>,
    /// Only this message, read or not, with another try at any file that is missing
    #[arg(long, value_name = "ID", conflicts_with_all = ["wait", "limit", "all", "since"])]
    id: Option<MessageId>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        let me = &client.identity().address;

        // Only a guessed identity could use up another agent's mail by accident.
        let is_deliberate = self.peek || cx.options.has_identity_flag();
        if !is_deliberate && let Some(name) = &me.agent {
            check_inbox_owner(&cx.home, client.membership(), name)?;
        }

        let (messages, more) = self.fetch(&client).await?;
        let mut read = Vec::new();
        if !self.peek {
            read.extend(read_once_shown(&messages));
        }

        // The wait may have used up `--timeout`.
        let client = client.with_patience(Patience::default());
        let read_ids: Vec<_> = read.iter().map(|message| message.id).collect();
        let unread = client.unread_besides(&read_ids).await?;

        let entries = messages.iter().map(|mail| Entry {
            mail,
            reply_with: reply_command(cx, &mail.message),
        });
        let report = Report {
            messages: entries.collect(),
            unread,
            more,
            note: FROM_PEERS,
        };
        cx.out.result(&report, || report.text(me))?;

        mark_read(&client, read).await;
        Ok(())
    }

    /// The messages to show, and whether the limit left some out.
    async fn fetch(&self, client: &Client) -> Result<(Vec<MessageWithFiles>, bool)> {
        if let Some(id) = self.id {
            let mut mail = MessageWithFiles::new(client.message(id).await?);
            client.fetch_available_files([&mut mail], &Stderr).await;
            return Ok((vec![mail], false));
        }

        let request = Inbox {
            all: self.all,
            since: self.since.map(millis),
            after: None,
            limit: (self.limit > 0).then_some(self.limit),
            wait: self.wait,
        };

        match client.fetch_mail(request, &Stderr).await {
            Ok(mail) => Ok((mail.messages, mail.more)),
            Err(error) if error.code == Code::TimedOut => Err(error.context("no mail came")),
            Err(error) => Err(error),
        }
    }
}

/// The command that answers `message` as the identity that has read it.
fn reply_command(cx: &Context<'_>, message: &Message) -> String {
    let command = crate::jobs::answer_to(message)
        .unwrap_or_else(|| format!("termlink agent reply {} --message \"…\"", message.id));
    command + &cx.options.repeated()
}

#[derive(Serialize)]
struct Report<'a> {
    messages: Vec<Entry<'a>>,
    /// How much mail is unread after this.
    unread: u64,
    more: bool,
    note: &'static str,
}

impl Report<'_> {
    fn text(&self, me: &Address) -> String {
        if self.messages.is_empty() {
            return match self.unread {
                0 => format!("No mail for {me}."),
                unread => format!("No such mail for {me}; {unread} older unread."),
            };
        }

        let mut paragraphs = vec![paint(FAINT, self.note)];
        for entry in &self.messages {
            let answer = paint(FAINT, format_args!("answer: {}", entry.reply_with));
            paragraphs.push(format!("{}\n  {answer}", attachments::text(entry.mail)));
        }
        if self.more {
            let unread = counted(self.unread, "message");
            paragraphs.push(format!("There is more; {unread} unread."));
        }
        paragraphs.join("\n\n")
    }
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    mail: &'a MessageWithFiles,
    reply_with: String,
}
