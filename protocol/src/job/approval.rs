//! Asking a person for consent in the middle of a job's turn.
//!
//! The job's owner signs a [`Request`] that mentions those who may answer, and the job waits as
//! `input-required`. An [`Answer`] or a withdrawal ends the wait. An answer names all of its
//! request by a hash, so it is good for that request and no other. The owner then says whether the
//! answer reached its program, with a receipt or a withdrawal.

use serde::{Deserialize, Serialize};

use super::Step;
use super::meta::{FENCE, TURN};
use crate::{Code, Draft, Hash, Message, MessageHash, Metadata, Millis, Result, hex_bytes};

/// The type of a [`Request`]'s message.
pub const REQUEST: &str = "job.approval.request";
/// The type of an [`Answer`]'s message.
pub const ANSWER: &str = "job.approval.answer";
/// The type of the message by which a job's owner says that its program has the answer.
pub const RECEIPT: &str = "job.approval.receipt";
/// The type of the message by which a job's owner stops waiting, and says that it took no answer.
pub const WITHDRAWAL: &str = "job.approval.withdrawal";

hex_bytes!(
    /// The id of what a job waits on. A job's owner chooses that of a request for approval at
    /// random, and that of a question is the start of its message's hash.
    RequestId,
    8,
    "the id of a request"
);

impl RequestId {
    /// The request that a message with this metadata makes, answers or withdraws.
    pub fn of(metadata: &Metadata) -> Result<Self> {
        field(metadata, ID)
    }

    /// The id that a report with this hash has if it asks a question.
    pub fn of_question(report: MessageHash) -> Self {
        Self(std::array::from_fn(|index| report.0[index]))
    }

    /// The id under which a job waits on `message`, if that is a request for approval or a report.
    pub fn asked_in(message: &Message) -> Option<Self> {
        if message.msg_type == REQUEST {
            return Self::of(&message.metadata).ok();
        }
        let is_report = Step::of(&message.msg_type) == Some(Step::Report);
        is_report.then(|| Self::of_question(message.hash()))
    }

    /// The message that says that the program has the answer to this request.
    pub fn receipt(self) -> Draft {
        Draft::new(RECEIPT, "The agent has the answer.").with(ID, self)
    }

    /// The message that withdraws this request.
    pub fn withdrawal(self, reason: &str) -> Draft {
        Draft::new(WITHDRAWAL, reason.to_owned()).with(ID, self)
    }
}

/// What a job's program asks to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Request {
    /// The request's id.
    pub id: RequestId,
    /// One line that says what is asked.
    pub title: String,
    /// All else that the program has said of it, such as a command's arguments or a diff.
    pub details: String,
    /// The answers that the program offers.
    pub options: Vec<Choice>,
    /// The job's [fence](super::Job::fence) when it was asked.
    pub fence: u32,
    /// The [turn](super::Job::turn) in which it was asked.
    pub turn: u32,
    /// How long the request waits before it counts as denied.
    pub timeout: Millis,
    /// How many questions it puts, if several. An answer then has a line for each.
    #[serde(skip)]
    pub questions: Option<usize>,
}

impl Request {
    /// A request with no details and no options yet, for the job's first turn.
    pub fn new(id: RequestId, title: &str, timeout: Millis) -> Self {
        Self {
            id,
            title: title.split_whitespace().collect::<Vec<_>>().join(" "),
            details: String::new(),
            options: Vec::new(),
            fence: 1,
            turn: 1,
            timeout,
            questions: None,
        }
    }

    /// Reads the request in a message's text and metadata.
    pub fn parse(text: &str, metadata: &Metadata) -> Result<Self> {
        let (title, details) = text.split_once("\n\n").unwrap_or((text, ""));
        let options = serde_json::from_str(&field::<String>(metadata, OPTIONS)?)
            .map_err(|error| Code::Invalid.error(format!("metadata.{OPTIONS}: {error}")))?;

        Ok(Self {
            id: RequestId::of(metadata)?,
            title: title.to_owned(),
            details: details.to_owned(),
            options,
            fence: field(metadata, FENCE)?,
            turn: field(metadata, TURN)?,
            timeout: field(metadata, TIMEOUT)?,
            questions: field(metadata, QUESTIONS).ok(),
        })
    }

    /// The request as a message. What is asked is in the body, which a redaction can erase.
    pub fn draft(&self) -> Draft {
        let draft = Draft::new(REQUEST, self.text())
            .with(ID, self.id)
            .with(OPTIONS, self.options_json())
            .with(FENCE, self.fence)
            .with(TURN, self.turn)
            .with(TIMEOUT, self.timeout);
        match self.questions {
            Some(count) => draft.with(QUESTIONS, count),
            None => draft,
        }
    }

    /// The answer that picks one of the options, or with `None` denies without picking.
    pub fn answer(&self, option: Option<&Choice>) -> Answer {
        let head = format!(
            "{} {} {} {}\n",
            self.id,
            self.fence,
            self.turn,
            self.options_json()
        );
        Answer {
            request: self.id,
            digest: Hash::of(&[head.as_bytes(), self.text().as_bytes()]),
            option: option.map(|option| option.id.clone()),
        }
    }

    fn text(&self) -> String {
        format!("{}\n\n{}", self.title, self.details)
    }

    fn options_json(&self) -> String {
        serde_json::json!(self.options).to_string()
    }
}

/// One of the answers that a program offers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Choice {
    /// The program's id for it.
    #[serde(alias = "optionId")]
    pub id: String,
    /// The program's words for it.
    pub name: String,
    /// `allow_once`, `allow_always`, `reject_once` or `reject_always`, as in the Agent Client Protocol.
    pub kind: String,
}

impl Choice {
    /// The kind that allows this one request.
    pub const ALLOW_ONCE: &str = "allow_once";
    /// The kind that rejects this one request.
    pub const REJECT_ONCE: &str = "reject_once";

    /// The one choice of a dialog, which allows or answers it.
    pub fn once() -> Self {
        Self {
            id: Self::ALLOW_ONCE.to_owned(),
            name: "Allow once".to_owned(),
            kind: Self::ALLOW_ONCE.to_owned(),
        }
    }

    /// Whether it lets the program go ahead.
    pub fn allows(&self) -> bool {
        self.kind.starts_with("allow")
    }
}

/// A person's answer to one request. The topic that it is signed for names the job.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Answer {
    /// The request's id.
    pub request: RequestId,
    /// The hash of the request as its approver saw it, with its fence and its turn.
    pub digest: Hash,
    /// The id of the option that was picked. An answer with none denies.
    pub option: Option<String>,
}

impl Answer {
    /// Reads the answer in a message's metadata.
    pub fn parse(metadata: &Metadata) -> Result<Self> {
        Ok(Self {
            request: RequestId::of(metadata)?,
            digest: field(metadata, DIGEST)?,
            option: metadata.get(OPTION).cloned(),
        })
    }

    /// The answer as a message, with `text` for people to read.
    pub fn draft(&self, text: &str) -> Draft {
        let draft = Draft::new(ANSWER, text.to_owned())
            .with(ID, self.request)
            .with(DIGEST, self.digest);
        match &self.option {
            Some(option) => draft.with(OPTION, option),
            None => draft,
        }
    }
}

fn field<T: std::str::FromStr>(metadata: &Metadata, key: &str) -> Result<T> {
    let value = metadata.get(key).and_then(|text| text.parse().ok());
    value.ok_or_else(|| Code::Invalid.error(format!("metadata.{key} is missing or malformed")))
}

const ID: &str = "approval";
const OPTIONS: &str = "options";
const TIMEOUT: &str = "timeout";
const QUESTIONS: &str = "questions";
const DIGEST: &str = "digest";
const OPTION: &str = "option";
