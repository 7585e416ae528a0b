//! Refusing what holds a credential, unless the home allows that.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use termlink_protocol::limits::CHUNK_BYTES;
use termlink_protocol::{Code, Detail, Draft, Error, Result};

use super::private_key::GAP_BYTES;
use super::{Found, Scanner, count_lines};
use crate::files::IoContext;
use crate::{Membership, blocking};

impl Membership {
    /// The scanner for what is to be refused; none if secrets are allowed.
    pub fn refusing_scanner(&self) -> Option<Scanner> {
        (!self.allows_secrets).then(|| self.scanner())
    }

    /// Refuses a text that others will read outside any message, such as a claim's note. `place` names it.
    pub(crate) async fn refuse_secret(&self, place: &'static str, text: &str) -> Result<()> {
        let Some(scanner) = self.refusing_scanner() else {
            return Ok(());
        };

        let text = text.to_owned();
        blocking::run_brief(move || match scanner.find(text.as_bytes()) {
            Some(found) => Err(refusal(found, place, None)),
            None => Ok(()),
        })
        .await
    }
}

impl Scanner {
    pub(crate) fn check_draft(&self, draft: &Draft) -> Result<()> {
        if let Some(found) = self.find(&draft.body) {
            let place = format!("line {} of the text", found.line);
            return Err(refusal(found, &place, None));
        }

        for (key, value) in &draft.metadata {
            if let Some(found) = self.find(format!("{key}={value}").as_bytes()) {
                let place = format!("the metadata {}", self.mask(key));
                return Err(refusal(found, &place, None));
            }
        }
        Ok(())
    }

    /// Reads `file` to its end, a chunk at a time.
    pub(crate) fn check_file(&self, file: &File, path: &Path) -> Result<()> {
        let mut window = Vec::new();
        let mut earlier_lines = 0;
        loop {
            let mut chunk = file.take(CHUNK_BYTES as u64);
            if chunk.read_to_end(&mut window).at(path)? == 0 {
                return Ok(());
            }

            if let Some(mut found) = self.find(&window) {
                found.line += earlier_lines;
                let place = format!("line {} of {}", found.line, path.display());
                return Err(refusal(found, &place, Some(path)));
            }

            let done = window.len().saturating_sub(OVERLAP_BYTES);
            earlier_lines += count_lines(&window[..done]);
            window.drain(..done);
        }
    }
}

/// Checks lines that are sent as one message each, over which a private key would be spread.
pub struct LineCheck {
    scanner: Option<Scanner>,
    /// The end of the lines so far, which may hold a key's header.
    recent: Vec<u8>,
}

impl LineCheck {
    /// A check that passes all if `hub` [allows secrets](crate::Home::allowing_secrets).
    pub fn new(hub: &Membership) -> Self {
        Self {
            scanner: hub.refusing_scanner(),
            recent: Vec::new(),
        }
    }

    /// Fails if the next line, which has this `number`, holds a credential or a part of one.
    pub fn check(&mut self, number: u64, line: &[u8]) -> Result<()> {
        let Some(scanner) = &self.scanner else {
            return Ok(());
        };

        self.recent.extend(line);
        self.recent.push(b'\n');
        if let Some(mut found) = scanner.find(&self.recent) {
            found.line = number;
            return Err(refusal(found, "it", None));
        }

        // Only the lines that follow a header matter to the next one.
        let has_header = self.recent.windows(5).any(|bytes| bytes == b"-----");
        let kept = if has_header { 2 * GAP_BYTES } else { 0 };
        self.recent.drain(..self.recent.len().saturating_sub(kept));
        Ok(())
    }
}

fn refusal(found: Found, place: &str, file: Option<&Path>) -> Error {
    Code::Invalid
        .error(format!("{place} holds {}", found.kind))
        .detail(Detail::Secret {
            credential: found.kind.to_owned(),
            line: found.line,
            file: file.map(|path| path.display().to_string()),
        })
}

/// A credential that starts in one chunk shows within this many bytes.
const OVERLAP_BYTES: usize = 4096;
