//! A stand-in on loopback for a service that takes notifications.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use serde_json::Value;

use super::PATIENCE;

pub(crate) struct Webhook {
    pub(crate) url: String,
    connections: mpsc::Receiver<TcpStream>,
}

impl Webhook {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/s3cret", listener.local_addr().unwrap());
        let (sender, connections) = mpsc::channel();
        std::thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .try_for_each(|it| sender.send(it))
        });
        Self { url, connections }
    }

    /// Answers the next request with `response`, and returns its head in lower case and its body.
    pub(crate) fn answer(&self, response: &str) -> (String, String) {
        let mut stream = BufReader::new(self.connections.recv_timeout(PATIENCE).unwrap());
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(stream.read_line(&mut head).unwrap(), 0);
        }
        let head = head.to_lowercase();

        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.unwrap().parse().unwrap()];
        stream.read_exact(&mut body).unwrap();
        let end = "Connection: close\r\nContent-Length: 0\r\n\r\n";
        write!(stream.get_mut(), "HTTP/1.1 {response}\r\n{end}").unwrap();
        (head, String::from_utf8(body).unwrap())
    }

    pub(crate) fn accept(&self) -> Value {
        serde_json::from_str(&self.answer("200 OK").1).unwrap()
    }
}
