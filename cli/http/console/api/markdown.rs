//! Markdown as a list of steps from which the page builds its elements.
//!
//! The page never parses HTML. So a peer's text can make only the elements that are named here.

use pulldown_cmark::{Event, Options, Parser, Tag};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::Code;
use termlink_client::protocol::json;
use termlink_client::protocol::limits::JSON_VALUES;

use crate::http::gateway::operation::{Call, Operation, Outcome, Route};
use crate::http::gateway::reply::Reply;

/// Parses each text in the body, which is a JSON list.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Parse {}

#[derive(Serialize, JsonSchema)]
pub(super) struct Documents {
    documents: Vec<Vec<Step>>,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Step {
    /// Begins an element with this tag.
    Open(&'static str),
    /// Begins a link to this address.
    Link(String),
    /// Begins a list that counts from this number.
    Numbers(u64),
    Close,
    Text(String),
}

impl Operation for Parse {
    const ROUTE: Route = Route::POST.at("/console/markdown");
    type Output = Documents;

    async fn run(self, call: Call) -> Outcome<Documents> {
        json::check(&call.body, JSON_VALUES)?;
        let texts: Vec<String> = serde_json::from_slice(&call.body).map_err(|error| {
            Code::Invalid.error(format!("the body is no list of texts: {error}"))
        })?;

        let mut room = MOST_STEPS;
        let mut documents = Vec::new();
        for text in &texts {
            let steps = steps(text, room);
            room = room.saturating_sub(steps.len());
            documents.push(steps);
        }
        Ok(Reply::Fields(Documents { documents }))
    }
}

/// A text that takes more than `most_steps` stays as it is written.
fn steps(text: &str, most_steps: usize) -> Vec<Step> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let mut steps = Vec::new();
    let mut depth = 0;

    for event in Parser::new_ext(text, options) {
        match event {
            Event::Start(tag) => {
                depth += 1;
                steps.push(open(tag));
            }
            Event::End(_) => {
                depth -= 1;
                steps.push(Step::Close);
            }
            Event::Code(code) => {
                steps.extend([
                    Step::Open("code"),
                    Step::Text(code.to_string()),
                    Step::Close,
                ]);
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                steps.push(Step::Text(text.to_string()));
            }
            // Agents mean each line break that they write.
            Event::SoftBreak | Event::HardBreak => steps.push(Step::Text("\n".to_owned())),
            Event::Rule => steps.extend([Step::Open("hr"), Step::Close]),
            _ => {}
        }

        // Such a text is no document, and could bring a browser down.
        if depth > DEEPEST || steps.len() > most_steps {
            return vec![Step::Text(text.to_owned())];
        }
    }
    steps
}

fn open(tag: Tag<'_>) -> Step {
    let name = match tag {
        // An image is only linked to, so that reading a message loads nothing from elsewhere.
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } if is_web_address(&dest_url) => {
            return Step::Link(dest_url.to_string());
        }
        Tag::List(Some(first)) => return Step::Numbers(first),
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Paragraph | Tag::HtmlBlock => "p",
        Tag::Heading { .. } => "h3",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) => "pre",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        _ => "span",
    };
    Step::Open(name)
}

fn is_web_address(url: &str) -> bool {
    let url = url.to_ascii_lowercase();
    url.starts_with("https://") || url.starts_with("http://")
}

const DEEPEST: usize = 32;
/// The most steps for all the texts of one request.
const MOST_STEPS: usize = 200_000;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn html_stays_text_and_only_web_addresses_become_links() {
        let steps = steps(
            "<b>hi</b> [a](javascript:x) ![b](https://example.org/b.png)",
            MOST_STEPS,
        );

        assert!(steps.contains(&Step::Text("<b>".to_owned())));
        let links: Vec<_> = steps
            .iter()
            .filter(|step| matches!(step, Step::Link(_)))
            .collect();
        assert_eq!(links, [&Step::Link("https://example.org/b.png".to_owned())]);
    }
}
