//! `channel post --lines`: a stream of lines as batches, in order and in bounded memory.

use std::io::{BufRead, BufReader, Read};

use termlink_client::protocol::limits::{BATCH_BYTES, BATCH_MESSAGES, BODY_BYTES};
use termlink_client::protocol::text::split_bom;
use termlink_client::{BatchId, Code, Error, Outgoing, Result, SendError, Sender};
use tokio::sync::mpsc;

use crate::commands::sending;
use crate::ui::input;
use crate::ui::output::Output;
use crate::ui::views::SentView;

/// Posts every line of `source` up to the first that is bad, and returns the last batch's result.
/// `to_message` makes a message of a line.
pub(super) async fn post(
    out: &Output,
    mut sender: Sender<'_>,
    source: Box<dyn Read + Send>,
    id: Option<BatchId>,
    to_message: impl Fn(Vec<u8>) -> Result<Outgoing>,
) -> Result<SentView> {
    let (queue, lines) = mpsc::channel(BATCH_MESSAGES);
    std::thread::spawn(move || read_lines(source, &queue));
    let mut batcher = Batcher {
        lines,
        to_message,
        waits_for_full_batch: id.is_some(),
        bad_line: None,
    };

    let mut sent_lines = 0;
    let mut last_sent = None;
    let sending_all = async {
        while let Some(mut batch) = batcher.next_batch().await? {
            // The first batch has the caller's id, and each later one an id that follows from it.
            if let Some(id) = id
                && sent_lines > 0
            {
                batch.outgoing.id = BatchId::named(&format!("{id}/{sent_lines}"));
            }

            // One batch's id is no way to retry the whole input, so it is not reported.
            let sent = sender
                .send(batch.outgoing, &[])
                .await
                .map_err(SendError::into_error)?;
            last_sent = Some(sending::view(out, Ok(sent))?);
            sent_lines = batch.last_line;
        }
        Ok(())
    };
    if let Err(error) = sending_all.await {
        out.attach(&Progress { sent_lines });
        return Err(with_progress(error, sent_lines, id));
    }

    last_sent.ok_or_else(|| {
        Code::Invalid
            .error("the input has no lines")
            .hint("Give it some content.")
    })
}

#[derive(serde::Serialize)]
struct Progress {
    sent_lines: u64,
}

/// Gathers lines into batches.
struct Batcher<F> {
    lines: mpsc::Receiver<Line>,
    to_message: F,
    /// Under the caller's id, a retry must cut the same batches, whatever the timing.
    waits_for_full_batch: bool,
    /// The error that ended the last batch. It is returned once that batch is sent.
    bad_line: Option<Error>,
}

impl<F: Fn(Vec<u8>) -> Result<Outgoing>> Batcher<F> {
    async fn next_batch(&mut self) -> Result<Option<Batch>> {
        if let Some(error) = self.bad_line.take() {
            return Err(error);
        }
        let Some(first) = self.lines.recv().await else {
            return Ok(None);
        };

        let mut batch = self.parse(first)?;
        while !batch.is_full() {
            let next = if self.waits_for_full_batch {
                self.lines.recv().await
            } else {
                self.lines.try_recv().ok()
            };
            let Some(line) = next else { break };

            match self.parse(line) {
                Ok(more) => batch.append(more),
                Err(error) => {
                    self.bad_line = Some(error);
                    break;
                }
            }
        }
        Ok(Some(batch))
    }

    /// A batch of this one line.
    fn parse(&self, line: Line) -> Result<Batch> {
        let outgoing = line
            .body
            .and_then(&self.to_message)
            .map_err(|error| error.context(format!("line {}", line.number)))?;
        Ok(Batch {
            bytes: outgoing.drafts[0].encoded_len(),
            last_line: line.number,
            outgoing,
        })
    }
}

struct Batch {
    outgoing: Outgoing,
    bytes: usize,
    last_line: u64,
}

impl Batch {
    fn is_full(&self) -> bool {
        self.outgoing.drafts.len() >= BATCH_MESSAGES || self.bytes >= FULL_BYTES
    }

    fn append(&mut self, more: Self) {
        self.outgoing.drafts.extend(more.outgoing.drafts);
        self.bytes += more.bytes;
        self.last_line = more.last_line;
    }
}

struct Line {
    number: u64,
    body: Result<Vec<u8>>,
}

/// Queues the lines that are not blank, until the input ends or no one takes them.
fn read_lines(source: Box<dyn Read + Send>, queue: &mpsc::Sender<Line>) {
    let mut source = BufReader::new(source);
    for number in 1.. {
        let mut raw = Vec::new();
        let mut limited = source.by_ref().take(LONGEST_LINE_BYTES);
        let read = limited.read_until(b'\n', &mut raw);

        let text = trim_line(&raw);
        let body = match read {
            Ok(0) => return,
            Ok(_) if text.len() > BODY_BYTES => Err(input::too_long()),
            Ok(_) if text.trim_ascii().is_empty() => continue,
            Ok(_) => input::not_utf16(text).map(|()| text.to_vec()),
            Err(error) => Err(input::unreadable("stdin".as_ref(), &error)),
        };

        if queue.blocking_send(Line { number, body }).is_err() {
            return;
        }
    }
}

/// A line without its ending or a byte order mark.
fn trim_line(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let (_bom, text) = split_bom(line);
    text
}

/// Says how far the input got, since what is stored must not be sent again.
fn with_progress(mut error: Error, sent_lines: u64, id: Option<BatchId>) -> Error {
    if error.code == Code::OutcomeUnknown {
        error = error.hint(if id.is_some() {
            "Repeat the command unchanged: each line is then stored exactly once."
        } else {
            "See with `channel subscribe --tail` how far it got. `--client-msg-id` makes a retry safe."
        });
    }
    if sent_lines == 0 {
        return error;
    }

    error.message += &format!(" (lines 1 to {sent_lines} were sent)");
    // The exit code for an unreachable hub would say that nothing was stored.
    if error.code == Code::HubUnreachable {
        let next_line = sent_lines + 1;
        error.code = Code::OutcomeUnknown;
        error.hint = format!("Once the hub is back, send the lines from {next_line} on.");
    }
    error
}

/// A batch is closed at this size, so that one more line of any length still fits.
const FULL_BYTES: usize = (BATCH_BYTES - BODY_BYTES) / 2;
/// The longest body, with room for a byte order mark and a line ending.
const LONGEST_LINE_BYTES: u64 = BODY_BYTES as u64 + 8;
