//! A worker whose agent speaks the Agent Client Protocol, and is played by the test through two pipes.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread::JoinHandle;

use serde_json::{Value, json};

use super::{Background, Host, PATIENCE, Run};

pub(crate) struct AcpWorker {
    pub(crate) process: Background,
    pipes: PathBuf,
}

impl AcpWorker {
    /// Starts the worker `builder`, which `@desk` may use.
    pub(crate) fn start(host: &Host, flags: &str) -> Self {
        let pipes = host.dir(&format!("pipes-{}", rand::random::<u32>()));
        Run::of(
            host.program("mkfifo")
                .args(["said", "heard"])
                .current_dir(&pipes),
            b"",
        )
        .ok();

        let relay = format!("cd {}; cat said & exec cat >heard", pipes.display());
        let process = host.spawn(&format!(
            "worker --json --name builder --allow @desk {flags} --acp -- sh -c '{relay}'"
        ));
        process.next();
        Self { process, pipes }
    }

    /// The agent that the worker starts next, once that has been initialised.
    pub(crate) fn agent(&self, capabilities: Value) -> AcpAgent {
        self.agent_with(json!({ "protocolVersion": 1, "agentCapabilities": capabilities }))
    }

    /// Like [`agent`](Self::agent), with the whole response to `initialize`.
    pub(crate) fn agent_with(&self, response: Value) -> AcpAgent {
        let (sender, lines) = mpsc::channel();
        let heard = self.pipes.join("heard");
        std::thread::spawn(move || {
            let mut lines = BufReader::new(File::open(heard).unwrap())
                .lines()
                .map_while(Result::ok);
            lines.try_for_each(|line| sender.send(serde_json::from_str::<Value>(&line).unwrap()))
        });

        let hello = lines
            .recv_timeout(PATIENCE)
            .expect("the worker starts its agent");
        let mut agent = AcpAgent {
            lines,
            output: File::create(self.pipes.join("said")).unwrap(),
            prompt: Value::Null,
        };
        writeln!(agent.output, "a banner that is not JSON").unwrap();
        agent.respond(&hello, response);
        agent
    }

    /// The agent of a job's first turn, once that has its prompt.
    pub(crate) fn prompted_agent(&self) -> AcpAgent {
        let mut agent = self.agent(json!({ "promptCapabilities": { "image": true } }));
        let request = agent.expect("session/new");
        agent.respond(&request, json!({ "sessionId": "session-1" }));
        agent.prompt = agent.expect("session/prompt");
        agent
    }
}

pub(crate) struct AcpAgent {
    lines: mpsc::Receiver<Value>,
    output: File,
    pub(crate) prompt: Value,
}

impl AcpAgent {
    #[track_caller]
    pub(crate) fn next(&self) -> Value {
        self.lines.recv_timeout(PATIENCE).unwrap()
    }

    #[track_caller]
    pub(crate) fn expect(&self, method: &str) -> Value {
        let request = self.next();
        assert_eq!(request["method"], method, "{request}");
        request
    }

    pub(crate) fn send(&mut self, message: impl std::fmt::Display) {
        writeln!(self.output, "{message}").unwrap();
    }

    /// Sends a message over and over, until the worker has ended the agent.
    pub(crate) fn repeat(mut self, message: Value) -> JoinHandle<()> {
        let line = format!("{message}\n");
        std::thread::spawn(move || while self.output.write_all(line.as_bytes()).is_ok() {})
    }

    pub(crate) fn respond(&mut self, request: &Value, result: Value) {
        self.send(json!({ "id": request["id"], "result": result }));
    }

    pub(crate) fn update(&mut self, update: Value) {
        self.send(json!({ "method": "session/update", "params": { "update": update } }));
    }

    pub(crate) fn say(&mut self, text: &str) {
        let content = json!({ "type": "text", "text": text });
        self.update(json!({ "sessionUpdate": "agent_message_chunk", "content": content }));
    }

    /// Announces a shell command, and then asks for permission by the call's id alone.
    pub(crate) fn ask(&mut self, command: &str) {
        self.update(json!({
            "sessionUpdate": "tool_call", "toolCallId": command,
            "title": "Run a command", "rawInput": { "command": command },
        }));
        self.ask_about(json!({ "toolCallId": command }));
    }

    /// Asks for permission. The request has the id of its tool call.
    pub(crate) fn ask_about(&mut self, call: Value) {
        let options = json!([
            { "optionId": "always", "name": "Always allow", "kind": "allow_always" },
            { "optionId": "yes", "name": "Allow", "kind": "allow_once" },
            { "optionId": "no", "name": "Reject", "kind": "reject_once" },
        ]);
        let id = &call["toolCallId"];
        let params = json!({ "toolCall": call, "options": options });
        self.send(json!({ "id": id, "method": "session/request_permission", "params": params }));
    }

    /// The option that the worker picks for the open request.
    #[track_caller]
    pub(crate) fn picked(&self) -> Value {
        self.next()["result"]["outcome"]["optionId"].take()
    }

    /// Answers the prompt with an error.
    pub(crate) fn fail(&mut self, message: &str) {
        let error = json!({ "code": -32603, "message": message });
        self.send(json!({ "id": self.prompt["id"], "error": error }));
    }

    /// Ends the turn, and waits until the worker has closed the agent's stdin.
    pub(crate) fn finish(mut self, text: &str, stop_reason: &str) {
        self.say(text);
        self.finish_with(json!({ "stopReason": stop_reason }));
    }

    /// Like [`finish`](Self::finish), with the whole response to the prompt.
    pub(crate) fn finish_with(mut self, response: Value) {
        let prompt = self.prompt.take();
        self.respond(&prompt, response);
        while self.lines.recv_timeout(PATIENCE).is_ok() {}
    }
}
