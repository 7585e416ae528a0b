//! One plain HTTP request, on any stream.

use std::io::{Read, Write};

/// Sends a request, and returns the status and the whole response. `head` is the request's first
/// line and its headers.
pub(crate) fn http(mut stream: impl Read + Write, head: &[&str], body: &str) -> (u16, String) {
    let mut request = format!("{} HTTP/1.1\r\n", head[0]);
    for header in &head[1..] {
        request.push_str(&format!("{header}\r\n"));
    }
    request.push_str("Connection: close\r\n");
    request.push_str(&format!("Content-Length: {}\r\n\r\n{body}", body.len()));
    stream.write_all(request.as_bytes()).unwrap();

    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    (response[9..12].parse().unwrap(), response)
}
