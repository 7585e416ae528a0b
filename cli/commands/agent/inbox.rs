use serde::Serialize;
use termlink_client::api::Inbox;
use termlink_client::internal::{Shown, read_once_shown};
use termlink_client::{Address, Client, Code, Mail, MessageId, MessageWithFiles, Result, Timeout};
use termlink_host::agent::exclusions::check_inbox_owner;
use termlink_host::agent::holder::mark_read;

use crate::app::attachments;
use crate::app::command_hints::COMMANDS;
use crate::app::observer::Stderr;
use crate::app::render::{FAINT, STRONG, WHO_SPEAKS, counted, paint, placed};
use crate::app::since::Since;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Print unread contacts, replies and mentions, oldest first
///
/// Mail is marked read only after it has been written out whole.
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink inbox",
    "termlink inbox --follow",
    "termlink inbox --all --since yesterday",
    "termlink agent inbox --peek",
].join("\n"))]
pub(crate) struct Args {
    /// Leave the mail unread
    #[arg(long)]
    peek: bool,
    /// If there is none, wait until there is
    #[arg(long)]
    wait: bool,
    /// Go on printing mail as it arrives; with --json, one message a line
    #[arg(long, short, conflicts_with_all = ["wait", "limit"])]
    follow: bool,
    /// The most messages to print; 0 is no limit [default: 100, or as many as fit in 24 KB]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u64>,
    /// Include the mail that was read
    #[arg(long)]
    all: bool,
    /// Only mail since then: a duration, a date or a time
    #[arg(long, value_name = "WHEN")]
    since: Option<Since>,
    /// Only this message, read or not, with another try at any file that is missing
    #[arg(long, value_name = "ID", conflicts_with_all = ["wait", "follow", "limit", "all", "since"])]
    id: Option<MessageId>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;

        // Only a guessed identity could use up another agent's mail by accident.
        let is_deliberate = self.peek || cx.options.given.identity;
        if !is_deliberate && let Some(name) = &client.identity().address.agent {
            check_inbox_owner(&cx.home, client.membership(), name)?;
        }

        if self.follow {
            self.print_stream(cx, &client).await
        } else {
            self.print_page(cx, &client).await
        }
    }

    async fn print_page(&self, cx: &Context<'_>, client: &Client) -> Result<()> {
        let (mut messages, mut more) = if let Some(id) = self.id {
            let mut mail = MessageWithFiles::new(client.mail().get(id).await?);
            client
                .attachments()
                .fetch_available([&mut mail], &Stderr)
                .await;
            (vec![mail], false)
        } else {
            let mail = fetch(client, self.request(client)).await?;
            (mail.messages, mail.more)
        };

        COMMANDS.word_files(&mut messages);

        // The wait may have used up `--timeout`.
        let client = client.with_timeout(Timeout::default());
        let mut entries = Vec::new();
        for mail in &messages {
            entries.push(Entry::new(cx, &client, mail).await);
        }
        if self.limit.is_none() {
            entries.truncate(fitting_a_page(&entries));
            more |= entries.len() < messages.len();
        }
        let to_mark = if self.peek { 0 } else { entries.len() };
        let read: Vec<_> = read_once_shown(&messages[..to_mark]).collect();

        let read_ids: Vec<_> = read.iter().map(|message| message.id).collect();
        let report = InboxResult {
            identity: &client.identity().address,
            unread: client.mail().unread_besides(&read_ids).await?,
            more,
            note: WHO_SPEAKS,
            messages: entries,
        };
        cx.out.result(&report, || report.text(self.all))?;

        let printed = &messages[..report.messages.len()];
        client
            .shown()
            .note(printed.iter().map(MessageWithFiles::shown))
            .await;
        mark_read(&client, read).await;
        Ok(())
    }

    async fn print_stream(&self, cx: &Context<'_>, client: &Client) -> Result<()> {
        let mut request = self.request(client);
        request.wait = true;
        if !cx.out.json {
            let me = &client.identity().address;
            cx.out.text(&format!(
                "Mail for {me}, as it arrives.\n{}",
                paint(FAINT, WHO_SPEAKS)
            ))?;
        }

        loop {
            for mut mail in fetch(client, request.clone()).await?.messages {
                COMMANDS.word_files([&mut mail]);
                let entry = Entry::new(cx, client, &mail).await;
                if cx.out.json {
                    cx.out.json_line(&entry)?;
                } else {
                    cx.out.text(&format!("\n{}", entry.text()))?;
                }

                let shown = Shown::in_passing(&mail.message);
                client.shown().note([shown]).await;
                if !self.peek {
                    mark_read(client, read_once_shown([&mail])).await;
                }
                request.after = Some(mail.message.id);
            }
            // All later mail is newer than what has been printed.
            request.since = None;
        }
    }

    fn request(&self, client: &Client) -> Inbox {
        Inbox {
            all: self.all,
            since: self.since.map(|since| since.age(client)),
            after: None,
            limit: Some(self.limit.unwrap_or(PAGE_MESSAGES)).filter(|&limit| limit > 0),
            wait: self.wait,
        }
    }
}

async fn fetch(client: &Client, request: Inbox) -> Result<Mail> {
    match client.mail().fetch(request, &Stderr).await {
        Err(error) if error.code == Code::TimedOut => Err(error.context("no mail came")),
        outcome => outcome,
    }
}

/// How many of the entries fit on a page. The first always does.
fn fitting_a_page(entries: &[Entry<'_>]) -> usize {
    let mut bytes = 0;
    let fitting = entries.iter().take_while(|entry| {
        bytes += serde_json::to_vec(entry).map_or(0, |json| json.len());
        bytes <= PAGE_BYTES
    });
    fitting.count().max(1)
}

/// The counts come before the messages, so that a reader who sees only the start knows of the rest.
#[derive(Serialize)]
struct InboxResult<'a> {
    identity: &'a Address,
    /// How much mail is unread after this.
    unread: u64,
    more: bool,
    note: &'static str,
    messages: Vec<Entry<'a>>,
}

impl InboxResult<'_> {
    fn text(&self, includes_read: bool) -> String {
        let me = self.identity;
        if self.messages.is_empty() {
            return match self.unread {
                0 if includes_read => format!("No mail for {me}."),
                0 => format!("{me} has no unread mail. `--all` shows the mail that was read."),
                unread => {
                    format!("{me} has no mail since then, but has older unread mail ({unread}).")
                }
            };
        }

        let mut heading = format!("{} for {me}", counted(self.messages.len(), "message"));
        if self.more {
            heading += &format!(", and there is more: {} still unread", self.unread);
        }

        let mut paragraphs = vec![format!(
            "{}.\n{}",
            paint(STRONG, heading),
            paint(FAINT, self.note)
        )];
        paragraphs.extend(self.messages.iter().map(Entry::text));
        paragraphs.join("\n\n")
    }
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    mail: &'a MessageWithFiles,
    /// The recipient of a private message for a host that the reader owns.
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<Address>,
    /// The command that answers the message as the identity that has read it.
    reply_with: String,
}

impl<'a> Entry<'a> {
    async fn new(cx: &Context<'_>, client: &Client, mail: &'a MessageWithFiles) -> Self {
        let message = &mail.message;
        let mut to = None;
        if message
            .topic
            .other_side(client.identity().fingerprint())
            .is_none()
        {
            // The mail is worth showing even if this cannot be looked up.
            to = client.messages().recipient_of(message).await.ok().flatten();
        }
        let command = crate::app::jobs::answer_to(message)
            .unwrap_or_else(|| format!("termlink agent reply {} --message \"…\"", message.id));

        Self {
            mail,
            to,
            reply_with: command + &cx.options.repeated(),
        }
    }

    fn text(&self) -> String {
        let answer = paint(FAINT, format_args!("answer: {}", self.reply_with));
        let message = placed(&self.mail.message, self.to.as_ref());
        format!(
            "{message}{}\n  {answer}",
            attachments::file_lines(self.mail)
        )
    }
}

const PAGE_MESSAGES: u64 = 100;
/// A harness cuts a command's output at about 30 KB, and mail past the cut would be read unseen.
const PAGE_BYTES: usize = 24_000;
