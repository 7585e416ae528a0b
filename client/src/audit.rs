//! Exporting a topic with its proof, and redacting a message.

use std::io::{BufRead, Read as _};

use termlink_protocol::api::{Delivered, Read, Redact, SealTopic};
use termlink_protocol::export::{Line, Seal, Verifier};
use termlink_protocol::invariant::{Invariant, Violation};
use termlink_protocol::limits::JSON_MESSAGE_BYTES;
use termlink_protocol::{BatchId, Code, Draft, Record, Result, Topic};

use crate::{Client, Destination, Outgoing, files};

impl Client {
    /// Gives `write` each line of an export of `topic`. The lines are checked on the way, so an
    /// export that succeeds also verifies.
    pub async fn export(
        &self,
        topic: Topic,
        mut write: impl FnMut(&str) -> Result<()>,
    ) -> Result<Seal> {
        let json = |line: &Line| {
            serde_json::to_string(line).map_err(|error| Code::Other.error(error.to_string()))
        };
        let fault = |violation: Violation| {
            violation
                .error()
                .hint("If a message was redacted or has expired just now, export again.")
        };
        let seal = self
            .call(SealTopic {
                topic: topic.clone(),
            })
            .await?;
        let first = json(&Line::Seal(seal.clone()))?;
        let mut verifier = Verifier::new(&first).map_err(fault)?;
        write(&first)?;
        while let (from, left @ 1..) = (
            verifier.next_offset(),
            seal.end.next.saturating_sub(verifier.next_offset()),
        ) {
            let read = Read {
                topic: topic.clone(),
                from,
                limit: Some(left),
                thread: None,
                wait: false,
            };
            for record in Record::decode_all(self.exchange(read, &[], false).await?.1)? {
                for line in Line::all_of(record, &seal).unwrap_or_default() {
                    let text = json(&line)?;
                    verifier.line(&text).map_err(fault)?;
                    write(&text)?;
                }
            }
            if verifier.next_offset() == from {
                break;
            }
        }
        verifier.finish().map_err(fault)
    }

    /// Erases a message's body from the hub's disk, and returns where the signed record of that is.
    pub async fn redact(&self, topic: Topic, offset: u64) -> Result<Delivered> {
        let mut record = Outgoing::new(
            Destination::Topic {
                name: topic,
                create: false,
            },
            vec![Draft::redaction(offset)],
        );
        // A fixed id makes doing it again harmless.
        record.id = BatchId::named(&format!("termlink redaction of {offset}"));
        Ok(self
            .exchange(Redact {}, &self.sign(&record).await?.to_bytes()?, false)
            .await?
            .0)
    }
}

/// Checks an export with no hub, in bounded memory. It returns the seal, whose hub key the
/// caller must still compare with one that it trusts, or else the first fault.
pub fn verify_export(mut export: impl BufRead) -> std::io::Result<Result<Seal, Violation>> {
    let mut verifier: Option<Verifier> = None;
    loop {
        let mut bytes = Vec::new();
        if export
            .by_ref()
            .take(JSON_MESSAGE_BYTES as u64)
            .read_until(b'\n', &mut bytes)?
            == 0
        {
            break;
        }
        // What is not UTF-8 must not be mended into something that passes.
        let checked = match (
            str::from_utf8(files::without_bom(&bytes))
                .unwrap_or("?")
                .trim(),
            &mut verifier,
        ) {
            ("", _) => Ok(()),
            (line, Some(verifier)) => verifier.line(line),
            (line, None) => Verifier::new(line).map(|first| verifier = Some(first)),
        };
        if let Err(violation) = checked {
            return Ok(Err(violation));
        }
    }
    let empty = || Violation {
        invariant: Invariant::AppendOnly,
        offset: 0,
        reason: "the file is empty".to_owned(),
    };
    Ok(verifier.ok_or_else(empty).and_then(Verifier::finish))
}
