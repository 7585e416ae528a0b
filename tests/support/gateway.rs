//! A running gateway, and an HTTP client for it that uses none of termlink's crates.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use ureq::http::{Request, Response};

use super::{Background, Host, PATIENCE, free_port, text};

pub(crate) struct Gateway {
    pub(crate) process: Background,
    pub(crate) url: String,
}

impl Gateway {
    pub(crate) fn start(host: &Host, flags: &str) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let process = host.spawn(&format!("gateway start --json --listen {address} {flags}"));
        let url = text(&process.next()["url"]);
        Self { process, url }
    }

    /// A client with a new token of `host`, such as `ci --can post`.
    pub(crate) fn bearer(&self, host: &Host, flags: &str) -> Bearer {
        let issued = host.json(&format!("gateway token {flags}"));
        Bearer {
            url: self.url.clone(),
            token: text(&issued["token"]),
            id: text(&issued["id"]),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Bearer {
    pub(crate) url: String,
    pub(crate) token: String,
    pub(crate) id: String,
}

impl Bearer {
    /// `line` is the method and the route.
    pub(crate) fn send(
        &self,
        line: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Response<ureq::Body> {
        let (method, route) = line.split_once(' ').unwrap();
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{route}", self.url));
        if !self.token.is_empty() {
            request = request.header("Authorization", format!("Bearer {}", self.token));
        }
        for (name, value) in headers {
            request = request.header(*name, *value);
        }

        let config = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(PATIENCE));
        let agent = config.build().new_agent();
        if method == "GET" {
            return agent.run(request.body(()).unwrap()).unwrap();
        }
        agent.run(request.body(body).unwrap()).unwrap()
    }

    /// Sends a request on a connection of its own, and leaves the response for the test to read.
    pub(crate) fn begin(&self, line: &str, headers: &[(&str, &str)], body: &str) -> TcpStream {
        let address = self.url.trim_start_matches("http://");
        let mut request = format!("{line} HTTP/1.1\r\nHost: {address}\r\n");
        request += &format!("Authorization: Bearer {}\r\n", self.token);
        for (name, value) in headers {
            request += &format!("{name}: {value}\r\n");
        }
        request += &format!("Content-Length: {}\r\n\r\n{body}", body.len());

        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    /// The status and the document of a response.
    pub(crate) fn call(&self, line: &str, headers: &[(&str, &str)], body: &str) -> (u16, Value) {
        let mut response = self.send(line, headers, body.as_bytes());
        let document = response.body_mut().read_to_string().unwrap();
        let document = serde_json::from_str(&document).unwrap_or_else(|_| panic!("{document}"));
        (response.status().as_u16(), document)
    }

    #[track_caller]
    pub(crate) fn ok(&self, line: &str, body: &str) -> Value {
        let (status, document) = self.call(line, &[], body);
        assert_eq!((status, &document["ok"]), (200, &json!(true)), "{document}");
        document
    }

    #[track_caller]
    pub(crate) fn fails(&self, line: &str, body: &str, status: u16, code: &str) -> Value {
        let (given, document) = self.call(line, &[], body);
        let error = &document["error"];
        assert_eq!(
            (given, &error["code"]),
            (status, &json!(code)),
            "{line}: {document}"
        );
        error.clone()
    }

    /// The server-sent events of a route, each as its `event`, its `id` and its `data`.
    pub(crate) fn events(
        &self,
        route: &str,
        last_id: Option<&str>,
    ) -> impl Iterator<Item = Value> + use<> {
        let mut headers = vec![("Accept", "text/event-stream")];
        headers.extend(last_id.map(|id| ("Last-Event-ID", id)));
        let response = self.send(&format!("GET {route}"), &headers, b"");
        assert_eq!(response.status(), 200);

        let mut lines = BufReader::new(response.into_body().into_reader()).lines();
        std::iter::from_fn(move || {
            let mut event = Value::Null;
            loop {
                let line = lines.next()?.ok()?;
                match line.split_once(": ") {
                    Some(("data", data)) => event["data"] = serde_json::from_str(data).unwrap(),
                    Some((field @ ("event" | "id"), value)) => event[field] = json!(value),
                    _ if line.is_empty() && !event.is_null() => return Some(event),
                    _ => {}
                }
            }
        })
    }

    /// Calls an MCP tool, and returns the document in its result.
    pub(crate) fn tool(&self, name: &str, arguments: Value) -> Value {
        let result = self.mcp(
            "tools/call",
            json!({ "name": name, "arguments": arguments }),
        );
        serde_json::from_str(&text(&result["content"][0]["text"])).unwrap()
    }

    pub(crate) fn mcp(&self, method: &str, params: Value) -> Value {
        let headers = [
            ("Content-Type", "application/json"),
            ("Accept", "application/json, text/event-stream"),
        ];
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        self.call("POST /mcp", &headers, &request.to_string()).1["result"].take()
    }
}
