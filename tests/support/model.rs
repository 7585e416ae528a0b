//! A scripted model on loopback that speaks the Responses API, and a Codex that uses it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use serde_json::{Value, json};

use super::{Host, PATIENCE};

pub(crate) struct Model(mpsc::Receiver<Turn>);

/// A request that waits for the model's answer.
pub(crate) struct Turn {
    pub(crate) request: Value,
    socket: TcpStream,
}

impl Model {
    /// Starts the model, and makes it the provider of the Codex in `host`'s scratch home.
    pub(crate) fn for_codex(host: &Host) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let config = format!(
            "model = \"scripted\"\nmodel_provider = \"scripted\"\ncheck_for_update_on_startup = false\n\
             [model_providers.scripted]\nname = \"scripted\"\nbase_url = \"http://{}/v1\"\nwire_api = \"responses\"\n\
             [analytics]\nenabled = false\n[features]\nplugins = false\napps = false\n\
             [projects.{:?}]\ntrust_level = \"trusted\"\n",
            listener.local_addr().unwrap(),
            host.dir("work")
        );
        std::fs::write(host.dir("home/.codex").join("config.toml"), config).unwrap();
        let (sender, turns) = mpsc::channel();
        std::thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .filter_map(Turn::read)
                .try_for_each(|turn| sender.send(turn))
        });
        Self(turns)
    }

    #[track_caller]
    pub(crate) fn turn(&self) -> Turn {
        self.next().expect("the harness asks the model")
    }

    pub(crate) fn next(&self) -> Option<Turn> {
        self.0.recv_timeout(PATIENCE).ok()
    }
}

impl Turn {
    fn read(socket: TcpStream) -> Option<Self> {
        let (mut reader, mut length) = (BufReader::new(&socket), None);
        for line in
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty())
        {
            length = length.or(line
                .to_lowercase()
                .strip_prefix("content-length: ")
                .and_then(|n| n.parse().ok()));
        }
        let mut body = vec![0; length?];
        reader.read_exact(&mut body).ok()?;
        Some(Self { request: serde_json::from_slice(&body).ok()?, socket })
    }

    /// The conversation so far, as JSON text.
    pub(crate) fn input(&self) -> String {
        self.request["input"].to_string()
    }

    pub(crate) fn say(self, text: &str) {
        self.answer(json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}));
    }

    /// Calls one of termlink's MCP tools, under whichever name this Codex offers it.
    pub(crate) fn call(self, tool: &str, arguments: Value) {
        let flat = format!("mcp__termlink__{tool}");
        let offered = |name: &str| {
            self.request["tools"].as_array().unwrap().iter().any(|tool| tool["name"] == name)
        };
        let mut item = json!({"type": "function_call", "call_id": format!("call-{}", rand::random::<u32>()), "name": flat, "arguments": arguments.to_string()});
        if !offered(&flat) {
            assert!(offered("mcp__termlink"), "{}", super::each(&self.request["tools"], "name"));
            (item["namespace"], item["name"]) = (json!("mcp__termlink"), json!(tool));
        }
        self.answer(item);
    }

    fn answer(mut self, item: Value) {
        let events = [
            json!({"type": "response.created", "response": {"id": "r"}}),
            json!({"type": "response.output_item.done", "item": item}),
            json!({"type": "response.completed", "response": {"id": "r"}}),
        ];
        let body: String = events
            .iter()
            .map(|event| format!("event: {}\ndata: {event}\n\n", super::text(&event["type"])))
            .collect();
        write!(self.socket, "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    }
}
