use serde::Serialize;
use termlink_client::api::TopicInfo;
use termlink_client::protocol::invariant::{Invariant, Violation};
use termlink_client::{Result, Topic};

use crate::context::Context;
use crate::ui::render::{fields, table};

/// Show a topic's size, senders, receipts and the five invariants
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The topic's name
    #[arg(value_name = "TOPIC")]
    name: Topic,
    /// Check the invariants on the stored log; exit 1 if one does not hold
    #[arg(long)]
    verify: bool,
}

#[derive(Serialize)]
struct Report {
    topic: Topic,
    #[serde(flatten)]
    info: TopicInfo,
    invariants: [Line; 5],
}

#[derive(Serialize)]
struct Line {
    id: Invariant,
    rule: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    holds: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    violation: Option<Violation>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        let info = client.describe(self.name.clone()).await?;
        let found = if self.verify {
            client.verify(self.name.clone()).await?
        } else {
            Vec::new()
        };
        let invariants = Invariant::ALL.map(|id| {
            let violation = found
                .iter()
                .find(|violation| violation.invariant == id)
                .cloned();
            Line {
                id,
                rule: id.rule(),
                holds: self.verify.then_some(violation.is_none()),
                violation,
            }
        });
        let failure = found.first().map(Violation::error);
        let report = Report {
            topic: self.name,
            info,
            invariants,
        };
        cx.out.verdict(&report, || report.text(), failure)
    }
}

impl Report {
    fn text(&self) -> String {
        let TopicInfo {
            summary,
            access,
            senders,
            receipts,
        } = &self.info;
        let mut parts = vec![fields([
            ("topic", self.topic.to_string()),
            ("description", summary.settings.description.clone()),
            (
                "access",
                if summary.settings.private {
                    "private"
                } else {
                    "open to members"
                }
                .to_owned(),
            ),
            (
                "messages",
                match summary.first_offset {
                    0 => summary.count.to_string(),
                    first => format!("{}, from #{first} on", summary.count),
                },
            ),
            ("retention", summary.settings.retention.to_string()),
        ])];
        if !access.is_empty() {
            let rows = access.iter().map(|entry| {
                [
                    entry.sender.to_string(),
                    super::allow::in_words(entry.right).to_owned(),
                ]
            });
            parts.push(table(["MEMBER", "RIGHT"], rows));
        }
        if !senders.is_empty() {
            let rows = senders
                .iter()
                .map(|sender| [sender.sender.to_string(), sender.posts.to_string()]);
            parts.push(table(["SENDER", "POSTS"], rows));
        }
        if !receipts.is_empty() {
            let rows = receipts
                .iter()
                .map(|mark| [mark.sender.to_string(), format!("#{}", mark.up_to)]);
            parts.push(table(["READER", "READ UP TO"], rows));
        }
        let rows = self.invariants.iter().map(|line| {
            let state = match (&line.violation, line.holds) {
                (Some(violation), _) => format!("FAILS at #{}", violation.offset),
                (None, Some(_)) => "holds".to_owned(),
                (None, None) => "enforced".to_owned(),
            };
            [line.id.to_string(), state, line.rule.to_owned()]
        });
        parts.push(table(["INVARIANT", "STATE", "RULE"], rows));
        parts.join("\n\n")
    }
}
