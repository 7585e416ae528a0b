//! Reads libpq's password file, whose lines are `HOST:PORT:DATABASE:USER:PASSWORD`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::server::Server;

/// Returns the password of the first line that fits. A field of `*` fits anything.
pub(super) fn look_up(path: &Path, server: &Server, database: &str, user: &str) -> Option<String> {
    if path.metadata().ok()?.mode() & 0o077 != 0 {
        let path = path.display();
        tracing::warn!("the password file {path} is ignored until you run `chmod 600` on it");
        return None;
    }

    let port = server.port.to_string();
    let wanted = [server.name_in_password_file(), &port, database, user];

    for line in std::fs::read_to_string(path).ok()?.lines() {
        let fields = split_fields(line);
        let mut pairs = fields.iter().zip(wanted);
        let fits = pairs.all(|(field, wanted)| field == "*" || field == wanted);

        if fits && let Some(password) = fields.get(wanted.len()) {
            return Some(password.clone());
        }
    }
    None
}

/// Splits a line at its colons. A backslash makes the next character an ordinary one.
fn split_fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();

    let mut letters = line.chars();
    while let Some(letter) = letters.next() {
        match letter {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(letters.next().unwrap_or('\\')),
            _ => field.push(letter),
        }
    }
    fields.push(field);
    fields
}
