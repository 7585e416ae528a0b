use serde::Serialize;
use termlink_client::{Code, Result};

use super::{Scope, list};
use crate::context::Context;
use crate::handoff::Record;

/// Find the note that some words mean. The exit is 0 whether one, several or none do
///
/// It tries the exact key, then the slug, then the notes whose slug holds every word. With no words,
/// it takes all that are in scope.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    scope: Scope,
    /// A key, a slug, or words from a slug
    #[arg(value_name = "WORD")]
    words: Vec<String>,
}

#[derive(Serialize)]
struct Report<'a> {
    resolution: &'static str,
    selected: Option<&'a Record>,
    candidates: &'a [Record],
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let selector = self.words.join(" ").trim().to_owned();
        if selector.contains('/') {
            return Err(Code::Invalid
                .error("a note's name is flat, and holds no `/`")
                .hint("A branch goes in `--branch`."));
        }
        let (shelf, _, records) = self.scope.open(cx).await?;
        let wanted = words(&selector);
        let holds_all = |record: &Record| {
            let held = words(&record.slug);
            (selector.is_empty() || !wanted.is_empty())
                && wanted.iter().all(|word| held.contains(word))
        };
        let tests: [&dyn Fn(&Record) -> bool; 3] = [
            &|record| record.key == selector,
            &|record| record.slug == selector,
            &holds_all,
        ];
        let mut rounds = tests.iter().map(|test| {
            records
                .iter()
                .filter(|record| test(record))
                .cloned()
                .collect::<Vec<_>>()
        });
        let candidates = rounds.find(|found| !found.is_empty()).unwrap_or_default();
        let (resolution, selected) = match candidates.as_slice() {
            [] => ("none", None),
            [only] => ("unique", Some(only)),
            _ => ("ambiguous", None),
        };
        cx.out.data(
            &Report {
                resolution,
                selected,
                candidates: &candidates,
            },
            || match candidates.len() {
                0 => "No note matches; `termlink handoff list --all` shows them.".to_owned(),
                1 => list::grouped(&candidates, shelf.hub_time()),
                _ => format!(
                    "Several notes match:\n{}",
                    list::grouped(&candidates, shelf.hub_time())
                ),
            },
        )
    }
}

fn words(text: &str) -> Vec<String> {
    let text = text.to_lowercase();
    let split = text
        .strip_suffix(".md")
        .unwrap_or(&text)
        .split(|c: char| c.is_whitespace() || "-_.".contains(c));
    split
        .filter(|word| !word.is_empty())
        .map(String::from)
        .collect()
}
