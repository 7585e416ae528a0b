//! Exporting a topic with its proof, and redacting a message.

use std::io::{BufRead, Read as _};

use termlink_protocol::api::{Delivered, Read, Redact, SealTopic};
use termlink_protocol::export::{Line, Seal, Verifier};
use termlink_protocol::invariant::{Invariant, Violation};
use termlink_protocol::limits::JSON_MESSAGE_BYTES;
use termlink_protocol::text::split_bom;
use termlink_protocol::{BatchId, Code, Draft, Error, MessageId, Record, Result, Topic};

use crate::request::Wait;
use crate::{Destination, Outgoing, Topics};

impl Topics<'_> {
    /// Gives `write` each line of an export of `topic`. The lines are checked on the way, so an
    /// export that succeeds also verifies.
    ///
    /// It fails with the first error of `write`, or if a line does not verify. Then, as when the
    /// future is dropped, the lines that were written are no whole export.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, Topic};
    /// # async fn example(client: Client) -> Result<()> {
    /// client.topics().export(Topic::lobby(), |line| Ok(println!("{line}"))).await?;
    /// # Ok(()) }
    /// ```
    pub async fn export(
        self,
        topic: Topic,
        mut write: impl FnMut(&str) -> Result<()>,
    ) -> Result<Seal> {
        let request = SealTopic {
            topic: topic.clone(),
        };
        let seal = self.client.call(request).await?;
        let first_line = to_json(&Line::Seal(seal.clone()))?;
        let mut verifier = Verifier::new(&first_line).map_err(export_failed)?;
        write(&first_line)?;

        while verifier.next_offset() < seal.end.next {
            let from = verifier.next_offset();
            let request = Read {
                topic: topic.clone(),
                from,
                limit: Some(seal.end.next - from),
                thread: None,
                wait: false,
            };
            let payload = self
                .client
                .exchange(request, &[], Wait::ForAnswer)
                .await?
                .payload;

            for record in Record::decode_all(payload)? {
                for line in Line::all_of(record, &seal).unwrap_or_default() {
                    let text = to_json(&line)?;
                    verifier.line(&text).map_err(export_failed)?;
                    write(&text)?;
                }
            }

            // The hub has no more. The verifier says what is missing.
            if verifier.next_offset() == from {
                break;
            }
        }

        verifier.finish().map_err(export_failed)
    }

    /// Erases a message's body from the hub's disk, and returns where the signed record of that is.
    pub async fn redact(self, topic: Topic, offset: u64) -> Result<Delivered> {
        let id = MessageId::new(&topic, offset);
        let mut draft = Draft::redaction(offset);
        if let Some(shown) = self.client.shown().latest(id).await? {
            // One who may not read the message has its offset from someone else.
            let is_hidden = matches!(self.client.messages().get(id).await, Err(error) if error.code == Code::Forbidden);
            if !is_hidden {
                draft = draft.based_on(shown.reference());
            }
        }

        let to = Destination::Topic {
            name: topic,
            create: false,
        };
        let mut record = Outgoing::new(to, vec![draft]);
        // With a fixed id, redacting again stores no second record.
        record.id = BatchId::named(&format!("termlink redaction of {offset}"));

        let batch = self.client.sign(&record).await?.to_bytes()?;
        Ok(self
            .client
            .exchange(Redact {}, &batch, Wait::ForAnswer)
            .await?
            .reply)
    }
}

/// Checks an export with no hub, in bounded memory. It returns the seal, whose hub key the
/// caller must still compare with one that it trusts, or else the first fault.
pub fn verify_export(mut export: impl BufRead) -> std::io::Result<Result<Seal, Violation>> {
    let mut verifier: Option<Verifier> = None;
    loop {
        let mut bytes = Vec::new();
        let mut limited = export.by_ref().take(JSON_MESSAGE_BYTES as u64);
        if limited.read_until(b'\n', &mut bytes)? == 0 {
            break;
        }

        // Bytes that are not UTF-8 must fail the check, and not be mended into something that passes.
        let (_bom, text) = split_bom(&bytes);
        let line = str::from_utf8(text).unwrap_or("?").trim();
        if let Err(violation) = check_line(&mut verifier, line) {
            return Ok(Err(violation));
        }
    }

    Ok(match verifier {
        Some(verifier) => verifier.finish(),
        None => Err(Violation {
            invariant: Invariant::AppendOnly,
            offset: 0,
            reason: "the file is empty".to_owned(),
        }),
    })
}

/// The first line that is not blank is the seal, and starts the verifier.
fn check_line(verifier: &mut Option<Verifier>, line: &str) -> Result<(), Violation> {
    if line.is_empty() {
        return Ok(());
    }
    if let Some(verifier) = verifier {
        return verifier.line(line);
    }

    *verifier = Some(Verifier::new(line)?);
    Ok(())
}

fn to_json(line: &Line) -> Result<String> {
    serde_json::to_string(line).map_err(|error| Code::Other.error(error.to_string()))
}

fn export_failed(violation: Violation) -> Error {
    violation
        .error()
        .hint("If a message was redacted or has expired just now, export again.")
}
