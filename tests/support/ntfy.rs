//! A real ntfy server on loopback.

use std::net::TcpStream;

use serde_json::Value;

use super::{Background, Host, eventually, free_port};

pub(crate) struct Ntfy {
    /// The address of one topic.
    pub(crate) topic: String,
    _server: Background,
}

impl Ntfy {
    pub(crate) fn start(host: &Host) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let config = host.write("../ntfy.yml", format!("listen-http: {address}\n"));
        let server = Background::of(host.program("ntfy").args(["serve", "--config"]).arg(config));
        eventually("ntfy listens", || TcpStream::connect(&address).is_ok());
        Self {
            topic: format!("http://{address}/s3cret"),
            _server: server,
        }
    }

    /// Waits for the topic's first message, as a phone would.
    pub(crate) fn first_push(&self) -> Value {
        let agent = ureq::Agent::config_builder()
            .proxy(None)
            .timeout_global(Some(super::PATIENCE))
            .build()
            .new_agent();
        let stream = agent
            .get(format!("{}/json?since=all", self.topic))
            .call()
            .unwrap()
            .into_body()
            .into_reader();
        let mut events = serde_json::Deserializer::from_reader(stream)
            .into_iter::<Value>()
            .map(Result::unwrap);
        events.find(|event| event["event"] == "message").unwrap()
    }
}
