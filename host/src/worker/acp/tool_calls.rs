//! What an agent has said of its tool calls. A request for permission may name a call only by its id.

use std::collections::HashMap;
use std::sync::Arc;

use imara_diff::{Algorithm, BasicLineDiffPrinter, Diff, InternedInput, UnifiedDiffConfig};
use serde_json::{Map, Value};
use termlink_client::protocol::json;
use termlink_client::secrets::Scanner;

use super::messages::{ToolCallFields, ToolStatus};
use crate::text::preview;

#[derive(Default)]
pub(super) struct ToolCalls(HashMap<String, ToolCall>);

impl ToolCalls {
    /// Takes in an update, and returns all that is known of its call.
    pub(super) fn note(&mut self, update: ToolCallFields) -> ToolCall {
        let mut call = self.0.remove(&update.tool_call_id).unwrap_or_default();
        call.title.update(&update.title);
        call.input.update(&update.raw_input);
        call.locations.update(&update.locations);
        call.content.update(&update.content);

        if !matches!(update.status, ToolStatus::Completed | ToolStatus::Failed) {
            self.0.insert(update.tool_call_id, call.clone());
        }
        call
    }
}

#[derive(Clone, Default)]
pub(super) struct ToolCall {
    title: Field,
    input: Field,
    locations: Field,
    content: Field,
}

impl ToolCall {
    pub(super) fn title(&self) -> String {
        match self.title.value() {
            Value::String(title) if !title.trim().is_empty() => title,
            _ => "A tool call with no title".to_owned(),
        }
    }

    /// The start of the title, masked, for the job's log and its report.
    pub(super) fn short_title(&self, scanner: &Scanner) -> String {
        let title = self.title();
        let start = &title[..title.floor_char_boundary(SCANNED_TITLE_BYTES)];
        preview(&scanner.mask(start), TITLE_CHARS)
    }

    /// All that a person needs in order to decide, with nothing cut.
    pub(super) fn details(&self) -> String {
        let mut paragraphs = Vec::new();

        // A request's title is one line, and in a command each line break matters.
        let title = self.title();
        if !title.split(' ').eq(title.split_whitespace()) {
            paragraphs.push(title);
        }
        let input = self.input.value();
        if !input.is_null() {
            paragraphs.push(format!("{input:#}"));
        }
        for location in self.locations.items() {
            paragraphs.push(match location["path"].as_str() {
                Some(path) => format!("File: {path}"),
                None => location.to_string(),
            });
        }
        for content in self.content.items() {
            paragraphs.push(describe(&content));
        }
        paragraphs.join("\n\n")
    }
}

/// One field of a call, as JSON. Parsed, the open calls could take many times what the agent printed.
#[derive(Clone, Default)]
struct Field(Option<Arc<String>>);

impl Field {
    /// A blank value leaves the field as it was.
    fn update(&mut self, value: &Value) {
        let is_blank = value.is_null() || value.as_object().is_some_and(Map::is_empty);
        if !is_blank {
            self.0 = Some(Arc::new(value.to_string()));
        }
    }

    fn value(&self) -> Value {
        let text = self.0.as_ref();
        text.and_then(|text| json::parse_folded(text.as_bytes()))
            .unwrap_or_default()
    }

    /// A list that was [folded](json::fold) is its own only item, so that it is still shown.
    fn items(&self) -> Vec<Value> {
        match self.value() {
            Value::Null => Vec::new(),
            Value::Array(items) => items,
            other => vec![other],
        }
    }
}

fn describe(content: &Value) -> String {
    let text = |field: &str| content[field].as_str().unwrap_or_default();
    let lines = |field: &str| text(field).matches(['\n', '\r']).count();

    if content["type"] == "diff" && lines("oldText") + lines("newText") <= DIFF_LINES {
        let input = InternedInput::new(text("oldText"), text("newText"));
        let diff = Diff::compute(Algorithm::Myers, &input);
        let printer = BasicLineDiffPrinter(&input.interner);
        let hunks = diff.unified_diff(&printer, UnifiedDiffConfig::default(), &input);
        return format!("--- {path}\n+++ {path}\n{hunks}", path = text("path"));
    }

    match content["content"]["text"].as_str() {
        Some(text) => text.to_owned(),
        None => content.to_string(),
    }
}

const TITLE_CHARS: usize = 200;
/// A credential that starts in the part that is shown ends within this.
const SCANNED_TITLE_BYTES: usize = 64 << 10;
/// Comparing takes memory for each line. Longer texts are shown whole instead.
const DIFF_LINES: usize = 500_000;
