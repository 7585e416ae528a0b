//! An MCP server on stdio, with the test as its client.

use serde_json::{Value, json};

use super::{Background, Host, text};

pub(crate) const HELLO: &str = concat!(
    r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}"#,
    "\n",
    r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#
);

pub(crate) struct Server(pub(crate) Background);

impl Server {
    pub(crate) fn start(host: &Host) -> Self {
        let mut process = host.spawn("mcp --name bob");
        process.type_line(HELLO);
        assert_eq!(process.next()["result"]["serverInfo"]["name"], "termlink");
        Self(process)
    }

    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.0.type_line(&request(tool, arguments));
        let result = self.0.next()["result"].clone();
        let content = text(&result["content"][0]["text"]);
        assert!(
            content.len() < 32 << 10,
            "a result of {} bytes",
            content.len()
        );

        let document: Value = serde_json::from_str(&content).unwrap();
        assert_eq!(result["isError"] == true, document["ok"] == false);
        document
    }
}

pub(crate) fn request(tool: &str, arguments: Value) -> String {
    let request = json!({
        "jsonrpc": "2.0",
        "id": rand::random::<u32>(),
        "method": "tools/call",
        "params": {"name": tool, "arguments": arguments},
    });
    request.to_string()
}
