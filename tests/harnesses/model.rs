//! A scripted model on loopback. It speaks the APIs of Anthropic and Google, and both of OpenAI's.
//! A test answers each request by hand.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{assert_has, text};

pub(super) struct Model {
    pub(super) url: String,
    requests: mpsc::Receiver<Request>,
}

impl Model {
    pub(super) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, requests) = mpsc::channel();

        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let sender = sender.clone();
                std::thread::spawn(move || match Request::read(socket) {
                    Some(request) if request.demands_data() => request.repeat_last_words(),
                    Some(request) if request.is_for_the_agent() => drop(sender.send(request)),
                    Some(request) => request.answer_aside(),
                    None => {}
                });
            }
        });
        Self { url, requests }
    }

    pub(super) fn next_within(&self, limit: Duration) -> Option<Request> {
        self.requests.recv_timeout(limit).ok()
    }
}

/// A request that waits for the model's answer.
pub(super) struct Request {
    path: String,
    body: Value,
    socket: TcpStream,
}

#[derive(Clone, Copy)]
enum Api {
    Anthropic,
    Responses,
    ChatCompletions,
    Google,
}

impl Request {
    /// The whole conversation so far, as JSON text.
    pub(super) fn input(&self) -> String {
        json!(self.messages()).to_string()
    }

    /// What has been added since the model last spoke, as JSON text.
    pub(super) fn news(&self) -> String {
        let is_models = |message: &Value| {
            ["assistant", "model"].contains(&message["role"].as_str().unwrap_or_default())
                || message["type"] == "function_call"
        };
        json!(self.messages().rsplit(is_models).next()).to_string()
    }

    /// Whether the model can call `tool` in its answer, without searching for it first.
    pub(super) fn offers(&self, tool: &str) -> bool {
        let is_loaded = |it: &Value, name: &str| {
            (it["name"] == name || it["function"]["name"] == name) && it["defer_loading"] != true
        };
        let has = |list: &Value, name: &str| {
            list.as_array()
                .is_some_and(|list| list.iter().any(|it| is_loaded(it, name)))
        };

        self.tools().any(|it| match tool.split_once('/') {
            Some((namespace, name)) => is_loaded(it, namespace) && has(&it["tools"], name),
            None => is_loaded(it, tool) || has(&it["functionDeclarations"], tool),
        })
    }

    pub(super) fn say(self, words: &str) {
        let item = match self.api() {
            Api::Anthropic => json!({"type": "text", "text": words}),
            Api::Responses => json!({
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": words}],
            }),
            Api::ChatCompletions => json!({"role": "assistant", "content": words}),
            Api::Google => json!({"text": words}),
        };
        self.answer(item);
    }

    /// Gives a report in the structured way that the harness has asked for.
    pub(super) fn report_as_data(self, report: Value) {
        if self.body["text"]["format"]["type"] == "json_schema" {
            self.say(&report.to_string());
        } else {
            assert_has(&self.body["tools"].to_string(), "StructuredOutput");
            self.call("StructuredOutput", report);
        }
    }

    /// Calls a tool. A name of the form `namespace/tool` is for the Responses API.
    pub(super) fn call(self, tool: &str, arguments: Value) {
        let id = format!("call_{}", rand::random::<u32>());
        let item = match self.api() {
            Api::Anthropic => {
                json!({"type": "tool_use", "id": id, "name": tool, "input": arguments})
            }
            Api::Responses => json!({
                "type": "function_call",
                "call_id": id,
                "namespace": tool.split_once('/').map(|(namespace, _)| namespace),
                "name": tool.rsplit('/').next(),
                "arguments": arguments.to_string(),
            }),
            Api::ChatCompletions => {
                let function = json!({"name": tool, "arguments": arguments.to_string()});
                let call = json!({"index": 0, "id": id, "type": "function", "function": function});
                json!({"role": "assistant", "tool_calls": [call]})
            }
            Api::Google => json!({"functionCall": {"name": tool, "args": arguments}}),
        };
        self.answer(item);
    }

    /// Fails as an API does for a request that it will never take.
    pub(super) fn fail(self, message: &str) {
        let error = json!({"type": "invalid_request_error", "code": 400, "message": message});
        let body = json!({"type": "error", "error": error}).to_string();
        self.respond("400 Bad Request", "application/json", &body);
    }

    /// Fails as an API does at a usage limit, and asks for no retry.
    pub(super) fn refuse_at_limit(self) {
        let error = json!({"type": "rate_limit_error", "code": 429, "message": "the account's rate limit is reached"});
        let body = json!({"type": "error", "error": error}).to_string();
        self.respond(
            "429 Too Many Requests\r\nx-should-retry: false",
            "application/json",
            &body,
        );
    }

    fn read(socket: TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(&socket);
        let head: Vec<_> = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let path = head.first()?.split(' ').nth(1)?.to_owned();
        let length = head.iter().find_map(|line| {
            line.to_lowercase()
                .strip_prefix("content-length: ")?
                .parse()
                .ok()
        })?;

        let mut body = vec![0; length];
        reader.read_exact(&mut body).ok()?;
        Some(Self {
            path,
            body: serde_json::from_slice(&body).ok()?,
            socket,
        })
    }

    /// Harnesses also ask for titles and token counts, in no fixed order.
    fn is_for_the_agent(&self) -> bool {
        // Codex gives its newer models tools even for a title, whether it or its ACP adapter asks.
        let input = self.body["input"].to_string();
        let wants_title = ["single-line task title", "title for a conversation"]
            .iter()
            .any(|words| input.contains(words));
        self.tools().next().is_some() && !self.counts_tokens() && !wants_title
    }

    /// Codex lists the tools of its newer models in the conversation.
    fn tools(&self) -> impl Iterator<Item = &Value> {
        let items = self.body["input"].as_array().into_iter().flatten();
        let holders = std::iter::once(&self.body).chain(items);
        holders.filter_map(|it| it["tools"].as_array()).flatten()
    }

    /// Claude Code asks once more if a model that was given a schema has ended with text.
    fn demands_data(&self) -> bool {
        self.is_for_the_agent() && self.news().contains("[structured-output-enforce]")
    }

    /// Plays a model that ignores the schema.
    fn repeat_last_words(self) {
        let own = self
            .messages()
            .iter()
            .rfind(|message| message["role"] == "assistant");
        let words = text(&own.unwrap()["content"][0]["text"]);
        self.say(&words);
    }

    fn counts_tokens(&self) -> bool {
        self.path.contains("count_tokens") || self.path.contains("countTokens")
    }

    fn answer_aside(self) {
        if self.counts_tokens() {
            self.respond(
                "200 OK",
                "application/json",
                r#"{"input_tokens": 1, "totalTokens": 1}"#,
            );
        } else {
            self.say("A title");
        }
    }

    fn api(&self) -> Api {
        if self.path.contains("/messages") {
            Api::Anthropic
        } else if self.path.contains("/responses") {
            Api::Responses
        } else if self.path.contains("/chat/completions") {
            Api::ChatCompletions
        } else {
            Api::Google
        }
    }

    fn messages(&self) -> &[Value] {
        let key = match self.api() {
            Api::Anthropic | Api::ChatCompletions => "messages",
            Api::Responses => "input",
            Api::Google => "contents",
        };
        self.body[key].as_array().unwrap()
    }

    fn answer(self, item: Value) {
        let events = match self.api() {
            Api::Anthropic => anthropic_events(item),
            Api::Responses => vec![
                json!({"type": "response.created", "response": {"id": "r"}}),
                json!({"type": "response.output_item.done", "item": item}),
                json!({"type": "response.completed", "response": {"id": "r", "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}}}),
            ],
            Api::ChatCompletions => {
                return self.respond("200 OK", "text/event-stream", &chat_stream(&item));
            }
            Api::Google => {
                let content = json!({"role": "model", "parts": [item]});
                let usage =
                    json!({"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2});
                let body = json!({"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage});
                return if self.path.contains("stream") {
                    self.respond("200 OK", "text/event-stream", &format!("data: {body}\n\n"))
                } else {
                    self.respond("200 OK", "application/json", &body.to_string())
                };
            }
        };

        let frame = |event: &Value| format!("event: {}\ndata: {event}\n\n", text(&event["type"]));
        self.respond(
            "200 OK",
            "text/event-stream",
            &events.iter().map(frame).collect::<String>(),
        );
    }

    fn respond(mut self, status: &str, content_type: &str, body: &str) {
        // The harness may have given up on this request, as it does after Esc.
        let _ = write!(
            self.socket,
            "HTTP/1.1 {status}\r\ncontent-type: {content_type}\r\nconnection: close\r\n\
             content-length: {}\r\n\r\n{body}",
            body.len()
        );
    }
}

fn chat_stream(delta: &Value) -> String {
    let chunk = |choice: Value| json!({"id": "c", "object": "chat.completion.chunk", "model": "scripted", "choices": [choice]});
    let is_call = delta.get("tool_calls").is_some();
    let finish_reason = if is_call { "tool_calls" } else { "stop" };

    let first = chunk(json!({"index": 0, "delta": delta}));
    let mut last = chunk(json!({"index": 0, "delta": {}, "finish_reason": finish_reason}));
    last["usage"] = json!({"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2});
    format!("data: {first}\n\ndata: {last}\n\ndata: [DONE]\n\n")
}

fn anthropic_events(mut block: Value) -> Vec<Value> {
    let is_call = block["type"] == "tool_use";
    let delta = if is_call {
        let input = std::mem::replace(&mut block["input"], json!({}));
        json!({"type": "input_json_delta", "partial_json": input.to_string()})
    } else {
        json!({"type": "text_delta", "text": std::mem::replace(&mut block["text"], json!(""))})
    };

    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let message = json!({
        "id": format!("msg_{}", rand::random::<u32>()),
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [],
        "usage": usage,
    });
    let stop_reason = if is_call { "tool_use" } else { "end_turn" };
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}
