//! Asking one's person from an agent's session, and answering such a dialog from any host.

use futures_util::TryStreamExt;
use termlink_protocol::api::Presence;
use termlink_protocol::dialog::{self, Reply, WaitKind};
use termlink_protocol::job::approval::{self, Answer, Choice, Request, RequestId};
use termlink_protocol::{Code, Draft, Message, Relation, Result, Topic};
use tokio::time::{Instant, timeout_at};

use crate::{Approval, Client, Destination, Outgoing, Subscribe, Subscription, Timeout};

impl Client {
    /// Shows and answers what the sessions of one's own agents wait for.
    pub fn dialogs(&self) -> Dialogs<'_> {
        Dialogs { client: self }
    }
}

/// The handle from [`Client::dialogs`].
#[derive(Clone, Copy, Debug)]
pub struct Dialogs<'a> {
    client: &'a Client,
}

/// What a session waits for, in full.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dialog {
    /// Why it waits.
    pub kind: WaitKind,
    /// What it asks. With no options, it can be dealt with only at the session itself.
    pub request: Request,
    /// The signed message that asks it.
    pub message: Message,
}

impl Dialogs<'_> {
    /// The dialog that `agent` waits at, if it does and this identity is its person.
    ///
    /// It fails with [`Code::Forbidden`] for another agent of that person. It only reads, so the
    /// future can be dropped. [`answer`](Self::answer) has an example.
    pub async fn open(self, agent: &Presence) -> Result<Option<Dialog>> {
        let (Some(id), Some(waiting)) = (agent.fingerprint, &agent.details.waiting_for) else {
            return Ok(None);
        };

        let mut latest = self
            .client
            .subscribe(Subscribe::to(Topic::dialogs(id)).last(LATEST))
            .await?;
        let mut open = None;
        while let Some(message) = latest.try_next().await? {
            if message.sender_id == id && RequestId::of(&message.metadata) == Ok(waiting.request) {
                open = Approval::asked_in(message)?;
            }
        }
        Ok(open.map(|Approval { request, message }| Dialog {
            kind: waiting.kind,
            request,
            message,
        }))
    }

    /// Answers a dialog. `Ok` means that the session has taken this very answer.
    ///
    /// It fails with [`Code::Conflict`] if another answer came first. After [`Code::OutcomeUnknown`],
    /// or if the future is dropped, the answer may still be taken while the dialog stays open.
    ///
    /// ```no_run
    /// use termlink_client::protocol::dialog::Reply;
    ///
    /// # async fn example(client: termlink_client::Client, agent: termlink_client::api::Presence) -> termlink_client::Result<()> {
    /// if let Some(dialog) = client.dialogs().open(&agent).await? {
    ///     println!("{}\n{}", dialog.request.title, dialog.request.details);
    ///     client.dialogs().answer(&dialog, &Reply::Allow).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn answer(self, dialog: &Dialog, reply: &Reply) -> Result<()> {
        let Dialog {
            request,
            message: asked,
            ..
        } = dialog;
        let offset = self.post(asked.topic.clone(), dialog.draft(reply)?).await?;

        let closing = async {
            let mut later = self.follow(asked.topic.clone(), asked.offset).await?;
            loop {
                let message = next(&mut later).await?;
                let is_about_it = message.sender_id == asked.sender_id
                    && RequestId::of(&message.metadata) == Ok(request.id);
                if is_about_it && message.msg_type != approval::REQUEST {
                    return Ok::<_, termlink_protocol::Error>(message);
                }
            }
        };
        let deadline = self
            .client
            .timeout
            .deadline()
            .unwrap_or_else(|| Instant::now() + LONGEST_WAIT);
        let Ok(Ok(closing)) = timeout_at(deadline, closing).await else {
            return Err(Code::OutcomeUnknown
                .error(format!(
                    "your answer is stored, but {} has not confirmed it, and may be cut off",
                    asked.sender
                ))
                .hint(
                    "Do not answer again. It takes effect if the agent returns to the same dialog.",
                ));
        };

        if closing.metadata.get(dialog::TAKEN) == Some(&offset.to_string()) {
            return Ok(());
        }
        let cause = if closing.msg_type == approval::RECEIPT {
            "Another answer came first.".into()
        } else {
            closing.text()
        };
        Err(Code::Conflict
            .error(format!("your answer came too late. {cause}"))
            .hint("It has had no effect."))
    }

    /// Posts what this agent's session waits for. Returns the message's offset.
    ///
    /// Whatever comes of it, end with [`confirm`](Self::confirm) or [`withdraw`](Self::withdraw).
    pub async fn ask(self, kind: WaitKind, request: &Request) -> Result<u64> {
        self.post(self.own_topic(), request.draft().with(dialog::KIND, kind))
            .await
    }

    /// Waits for the first answer to the request at `offset`. Returns it with its own offset.
    ///
    /// Only an answer that this agent's person has signed for exactly this request counts, whatever
    /// the hub says.
    pub async fn wait_for_reply(
        self,
        kind: WaitKind,
        request: &Request,
        offset: u64,
    ) -> Result<(Reply, u64)> {
        let mut later = self.follow(self.own_topic(), offset).await?;
        loop {
            let mut message = next(&mut later).await?;
            if let Some(reply) = reply_in(&message, kind, request) {
                self.client.persons().relate([&mut message]).await?;
                if message.relation == Some(Relation::YourUser) {
                    return Ok((reply, message.offset));
                }
            }
        }
    }

    /// Says that the session has taken the answer at `offset`.
    pub async fn confirm(self, request: RequestId, offset: u64) -> Result<()> {
        self.post(
            self.own_topic(),
            request.receipt().with(dialog::TAKEN, offset),
        )
        .await
        .map(drop)
    }

    /// Says that the session no longer waits, and has taken no answer from here.
    pub async fn withdraw(self, request: RequestId, reason: &str) -> Result<()> {
        self.post(self.own_topic(), request.withdrawal(reason))
            .await
            .map(drop)
    }

    fn own_topic(self) -> Topic {
        Topic::dialogs(self.client.identity().fingerprint())
    }

    async fn post(self, name: Topic, draft: Draft) -> Result<u64> {
        let outgoing = Outgoing::new(
            Destination::Topic {
                name,
                create: false,
            },
            vec![draft],
        );
        Ok(self.client.send(&outgoing).await?.offset)
    }

    /// The messages that come after `offset`, without end.
    async fn follow(self, topic: Topic, offset: u64) -> Result<Subscription> {
        let client = self.client.with_timeout(Timeout::default());
        client
            .subscribe(Subscribe::to(topic).from(offset + 1).follow())
            .await
    }
}

async fn next(messages: &mut Subscription) -> Result<Message> {
    messages
        .try_next()
        .await?
        .ok_or_else(|| Code::Other.error("the topic of dialogs has ended"))
}

impl Dialog {
    /// The message that gives `reply`, if that fits this dialog.
    fn draft(&self, reply: &Reply) -> Result<Draft> {
        let refusal = |problem: &str, hint| {
            Err(Code::Conflict
                .error(format!("{} {problem}", self.message.sender))
                .hint(hint))
        };
        let Some(option) = self.request.options.first() else {
            return refusal(
                "waits for something that cannot be answered from here",
                "Go to its window.",
            );
        };

        match (reply, self.kind) {
            (Reply::Deny(reason), _) => Ok(self
                .request
                .answer(None)
                .draft(&format!("{DENIED} {reason}"))),
            _ if self.message.payload.0.is_none() => {
                refusal("has asked something that was redacted", "Deny it.")
            }
            (Reply::Allow, WaitKind::Approval) => {
                Ok(self.request.answer(Some(option)).draft("Yes, this once."))
            }
            (Reply::Text(text), WaitKind::Question) => {
                let given = dialog::answers_in(text).count();
                match self.request.questions {
                    Some(asked) if asked != given => refusal(
                        &format!(
                            "has put {asked} questions, so it needs {asked} lines and not {given}"
                        ),
                        "Nothing was answered. Give each answer a line of its own, in order.",
                    ),
                    _ => Ok(self.request.answer(Some(option)).draft(text)),
                }
            }
            (Reply::Allow, _) => refusal("has asked a question", "Answer it in words."),
            (Reply::Text(_), _) => refusal(
                "waits for approval, and has asked no question",
                "Approve it or deny it.",
            ),
        }
    }
}

/// What a message answers to `request`, whoever has signed it.
fn reply_in(message: &Message, kind: WaitKind, request: &Request) -> Option<Reply> {
    let answer = Answer::parse(&message.metadata).ok()?;
    if message.msg_type != approval::ANSWER
        || answer.request != request.id
        || message.payload.0.is_none()
    {
        return None;
    }

    let text = message.text();
    if answer.option.is_none() {
        return Some(Reply::Deny(
            text.trim_start_matches(DENIED).trim().to_owned(),
        ));
    }
    let reply = if kind == WaitKind::Question {
        Reply::Text(text.into_owned())
    } else {
        Reply::Allow
    };
    (answer == request.answer(Some(&Choice::once()))).then_some(reply)
}

const DENIED: &str = "Denied.";

/// An open request is among so many of its topic's last messages.
const LATEST: u64 = 16;

const LONGEST_WAIT: std::time::Duration = std::time::Duration::from_secs(60);
