//! One plain HTTP request, on any stream.

use std::io::{Read, Write};

/// The status, and all of the response. `head` is the request's first line and its headers.
pub(crate) fn http(mut stream: impl Read + Write, head: &[&str], body: &str) -> (u16, String) {
    let (line, headers) = (
        head[0],
        head[1..]
            .iter()
            .map(|header| format!("{header}\r\n"))
            .collect::<String>(),
    );
    let request = format!(
        "{line} HTTP/1.1\r\n{headers}Connection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    (response[9..12].parse().unwrap(), response)
}
