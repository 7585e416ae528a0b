//! What an agent has said of its tool calls. A request for permission may name a call only by its id.

use std::collections::HashMap;

use serde_json::{Map, Value};
use similar::TextDiff;

#[derive(Default)]
pub(super) struct ToolCalls(HashMap<String, ToolCall>);

impl ToolCalls {
    /// Takes in an update, and returns all that is known of its call.
    pub(super) fn note(&mut self, update: &Value) -> ToolCall {
        let id = update["toolCallId"].to_string();
        let mut call = self.0.remove(&id).unwrap_or_default();
        for (field, value) in update.as_object().into_iter().flatten() {
            let is_blank = value.is_null() || value.as_object().is_some_and(Map::is_empty);
            if !is_blank {
                call.0[field] = value.clone();
            }
        }

        if update["status"] != "completed" && update["status"] != "failed" {
            self.0.insert(id, call.clone());
        }
        call
    }
}

#[derive(Clone, Default)]
pub(super) struct ToolCall(Value);

impl ToolCall {
    pub(super) fn title(&self) -> String {
        let title = self.0["title"].as_str().filter(|it| !it.trim().is_empty());
        title.unwrap_or("A tool call with no title").to_owned()
    }

    /// All that a person needs in order to decide, with nothing cut.
    pub(super) fn details(&self) -> String {
        let call = &self.0;
        let mut paragraphs = Vec::new();

        // A request's title is one line, and in a command each line break matters.
        let title = self.title();
        if title.split_whitespace().collect::<Vec<_>>().join(" ") != title {
            paragraphs.push(title);
        }
        if !call["rawInput"].is_null() {
            paragraphs.push(format!("{:#}", call["rawInput"]));
        }
        for location in call["locations"].as_array().into_iter().flatten() {
            paragraphs.extend(
                location["path"]
                    .as_str()
                    .map(|path| format!("File: {path}")),
            );
        }
        for content in call["content"].as_array().into_iter().flatten() {
            paragraphs.push(describe(content));
        }
        paragraphs.join("\n\n")
    }
}

fn describe(content: &Value) -> String {
    if content["type"] == "diff" {
        let text = |field: &str| content[field].as_str().unwrap_or_default();
        let diff = TextDiff::configure()
            .timeout(std::time::Duration::from_secs(1))
            .diff_lines(text("oldText"), text("newText"));
        return diff
            .unified_diff()
            .header(text("path"), text("path"))
            .to_string();
    }

    match content["content"]["text"].as_str() {
        Some(text) => text.to_owned(),
        None => content.to_string(),
    }
}
