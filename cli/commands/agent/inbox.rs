use std::time::Duration;

use serde::Serialize;
use termlink_client::api::Inbox;
use termlink_client::{Code, Message, Result, millis};

use crate::agent::exclusions::check_inbox_owner;
use crate::agent::holder::mark_read;
use crate::attachments::Opened;
use crate::context::Context;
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
}

#[derive(Serialize)]
struct Report<'a> {
    messages: Vec<Entry<'a>>,
    /// What is unread after this.
    unread: u64,
    more: bool,
    note: &'static str,
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    message: &'a Opened,
    reply_with: String,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        let is_asked_for = self.peek || cx.options.has_identity_flag();
        if let Some(name) = client
            .identity()
            .address
            .agent
            .as_ref()
            .filter(|_| !is_asked_for)
        {
            check_inbox_owner(&cx.home, client.membership(), name)?;
        }

        let limit = if self.limit == 0 {
            u64::MAX
        } else {
            self.limit
        };
        let (mut mail, mut more) = (Vec::<Message>::new(), true);
        while more && (mail.len() as u64) < limit {
            let (after, left) = (mail.last().map(|last| last.id), limit - mail.len() as u64);
            let wait = self.wait && mail.is_empty();
            let request = Inbox {
                all: self.all,
                since: self.since.map(millis),
                after,
                limit: Some(left),
                wait,
            };
            let page = client
                .inbox(request)
                .await
                .map_err(|error| match error.code {
                    Code::TimedOut => error.context("no mail came"),
                    _ => error,
                })?;
            more = page.more;
            mail.extend(page.messages);
        }
        let leaving: Vec<_> = mail
            .iter()
            .map(|message| message.id)
            .filter(|_| !self.peek)
            .collect();
        let unread = client
            .with_patience(Default::default())
            .unread_besides(&leaving)
            .await?;
        // The same command must answer as the same identity.
        let options = cx.options.repeated();
        let reply_with = |message: &Message| {
            let plain = || format!("termlink agent reply {} --message \"…\"", message.id);
            crate::jobs::answer_to(message).unwrap_or_else(plain) + &options
        };
        let opened = Opened::all(&client.with_patience(Default::default()), mail.clone()).await?;
        let report = Report {
            messages: opened
                .iter()
                .map(|message| Entry {
                    message,
                    reply_with: reply_with(&message.message),
                })
                .collect(),
            unread,
            more,
            note: FROM_PEERS,
        };
        cx.out.result(&report, || {
            report.text(&client.identity().address.to_string())
        })?;
        if !self.peek {
            mark_read(&client, &mail).await;
        }
        Ok(())
    }
}

impl Report<'_> {
    fn text(&self, me: &str) -> String {
        if self.messages.is_empty() {
            return match self.unread {
                0 => format!("No mail for {me}."),
                unread => format!("No such mail for {me}; {unread} older unread."),
            };
        }
        let mut lines = vec![paint(FAINT, self.note)];
        for Entry {
            message,
            reply_with,
        } in &self.messages
        {
            lines.push(format!(
                "\n{}\n  {}",
                message.text(),
                paint(FAINT, format_args!("answer: {reply_with}"))
            ));
        }
        if self.more {
            lines.push(format!(
                "\nThere is more; {} unread.",
                counted(self.unread, "message")
            ));
        }
        lines.join("\n")
    }
}
