use serde::Serialize;
use termlink_client::api::TopicInfo;
use termlink_client::protocol::invariant::{Invariant, Violation};
use termlink_client::{Result, Topic};

use super::allow::describe_right;
use crate::app::render::{fields, table};
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Show a topic's size, senders, receipts and the five invariants
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink channel info builds --verify")]
pub(crate) struct Args {
    /// The topic's name
    #[arg(value_name = "TOPIC")]
    name: Topic,
    /// Check the invariants on the stored log; exit 1 if one does not hold
    #[arg(long)]
    verify: bool,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.reader().await?.of_topic(&self.name).await?;
        let info = client.topics().describe(self.name.clone()).await?;
        let mut violations = Vec::new();
        if self.verify {
            violations = client.topics().verify(self.name.clone()).await?;
        }

        let invariants = Invariant::ALL.map(|id| {
            let violation = violations.iter().find(|found| found.invariant == id);
            InvariantState {
                id,
                rule: id.rule(),
                holds: self.verify.then_some(violation.is_none()),
                violation: violation.cloned(),
            }
        });
        let report = InfoResult {
            topic: self.name,
            info,
            invariants,
        };

        let failure = violations.first().map(Violation::error);
        cx.out.verdict(&report, || report.text(), failure)
    }
}

#[derive(Serialize)]
struct InfoResult {
    topic: Topic,
    #[serde(flatten)]
    info: TopicInfo,
    invariants: [InvariantState; 5],
}

impl InfoResult {
    fn text(&self) -> String {
        let info = &self.info;
        let mut paragraphs = vec![self.overview()];

        if !info.access.is_empty() {
            let rows = info.access.iter().map(|entry| {
                [
                    entry.sender.to_string(),
                    describe_right(entry.right).to_owned(),
                ]
            });
            paragraphs.push(table(["MEMBER", "RIGHT"], rows));
        }

        if !info.senders.is_empty() {
            let rows = info
                .senders
                .iter()
                .map(|sender| [sender.sender.to_string(), sender.posts.to_string()]);
            paragraphs.push(table(["SENDER", "POSTS"], rows));
        }

        if !info.receipts.is_empty() {
            let rows = info
                .receipts
                .iter()
                .map(|mark| [mark.sender.to_string(), format!("#{}", mark.up_to)]);
            paragraphs.push(table(["READER", "READ UP TO"], rows));
        }

        let rows = self.invariants.iter().map(InvariantState::row);
        paragraphs.push(table(["INVARIANT", "STATE", "RULE"], rows));
        paragraphs.join("\n\n")
    }

    fn overview(&self) -> String {
        let summary = &self.info.summary;
        let access = if summary.settings.private {
            "private"
        } else {
            "open to members"
        };
        let messages = match summary.first_offset {
            0 => summary.count.to_string(),
            first => format!("{}, from #{first} on", summary.count),
        };

        fields([
            ("topic", self.topic.to_string()),
            ("description", summary.settings.description.clone()),
            ("access", access.to_owned()),
            ("messages", messages),
            ("retention", summary.settings.retention.to_string()),
        ])
    }
}

#[derive(Serialize)]
struct InvariantState {
    id: Invariant,
    rule: &'static str,
    /// None unless the log was checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    holds: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    violation: Option<Violation>,
}

impl InvariantState {
    fn row(&self) -> [String; 3] {
        let state = match &self.violation {
            Some(violation) => format!("FAILS at #{}", violation.offset),
            None if self.holds.is_some() => "holds".to_owned(),
            None => "enforced".to_owned(),
        };
        [self.id.to_string(), state, self.rule.to_owned()]
    }
}
