//! `channel post --lines`: a stream of lines as batches, in order and in bounded memory.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;
use std::time::Duration;

use termlink_client::internal::is_rate_limit;
use termlink_client::protocol::limits::{BATCH_BYTES, BATCH_MESSAGES, BODY_BYTES};
use termlink_client::protocol::text::split_bom;
use termlink_client::secrets::LineCheck;
use termlink_client::{
    BatchId, Code, Draft, Error, Limit, Outgoing, Result, SendError, Sender, Sent,
};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::app::input;
use crate::app::output::Output;
use crate::app::views::SentView;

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
    let runtime = Handle::current();
    std::thread::spawn(move || runtime.block_on(read_lines(source, &queue)));
    let mut batcher = Batcher {
        lines,
        to_message,
        secrets: LineCheck::new(sender.membership()),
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

            // The next batch to send is the last here.
            let mut unsent = vec![batch];
            while let Some(batch) = unsent.pop() {
                match send_within_rate(&mut sender, &batch.outgoing).await {
                    Ok(sent) => {
                        last_sent = Some(SentView::of(sent)?);
                        sent_lines = batch.last_line();
                    }
                    Err(error) => {
                        let [first, second] = batch.divide_after(error)?;
                        unsent.extend([second, first]);
                    }
                }
            }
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

/// Waits while the hub's rate limit is reached. Meanwhile, the lines gather into larger batches.
async fn send_within_rate(sender: &mut Sender<'_>, outgoing: &Outgoing) -> Result<Sent> {
    let mut waits = 0;
    loop {
        // One batch's id is no way to retry the whole input, so it is not reported.
        let outcome = sender.send(outgoing.clone(), &[]).await;
        match outcome.map_err(SendError::into_error) {
            Err(error) if is_rate_limit(&error) && waits < MOST_RATE_WAITS => waits += 1,
            outcome => return outcome,
        }
        tokio::time::sleep(RATE_WAIT).await;
    }
}

#[derive(serde::Serialize)]
struct Progress {
    sent_lines: u64,
}

/// Gathers lines into batches.
struct Batcher<F> {
    lines: mpsc::Receiver<Line>,
    to_message: F,
    secrets: LineCheck,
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
    fn parse(&mut self, line: Line) -> Result<Batch> {
        let mut outgoing = line
            .body
            .and_then(|body| {
                self.secrets.check(line.number, &body)?;
                (self.to_message)(body)
            })
            .map_err(|error| error.context(format!("line {}", line.number)))?;
        outgoing.divisible = true;

        Ok(Batch::new(outgoing, vec![line.number]))
    }
}

struct Batch {
    outgoing: Outgoing,
    bytes: usize,
    /// The number of each draft's line.
    lines: Vec<u64>,
}

impl Batch {
    fn new(outgoing: Outgoing, lines: Vec<u64>) -> Self {
        Self {
            bytes: outgoing.drafts.iter().map(Draft::encoded_len).sum(),
            outgoing,
            lines,
        }
    }

    fn is_full(&self) -> bool {
        self.outgoing.drafts.len() >= BATCH_MESSAGES || self.bytes >= FULL_BYTES
    }

    fn append(&mut self, more: Self) {
        self.outgoing.drafts.extend(more.outgoing.drafts);
        self.bytes += more.bytes;
        self.lines.extend(more.lines);
    }

    fn last_line(&self) -> u64 {
        self.lines.last().copied().unwrap_or_default()
    }

    /// The halves to send in place of a batch that was refused, or the error if that cannot help.
    fn divide_after(mut self, error: Error) -> Result<[Self; 2]> {
        // A conflict can mean that an earlier run has stored the first half under this id.
        let may_help = error.code == Code::Conflict || error.limit().is_some_and(Limit::is_size);
        if !may_help {
            return Err(error);
        }
        let Some([first, second]) = self.outgoing.halves() else {
            return Err(error.context(format!("line {}", self.last_line())));
        };

        let later_lines = self.lines.split_off(first.drafts.len());
        Ok([Self::new(first, self.lines), Self::new(second, later_lines)])
    }
}

struct Line {
    number: u64,
    body: Result<Vec<u8>>,
    /// Its share of the bytes that may wait in the queue.
    _room: OwnedSemaphorePermit,
}

/// Queues the lines that are not blank, until the input ends or no one takes them. It blocks its
/// thread.
async fn read_lines(source: Box<dyn Read + Send>, queue: &mpsc::Sender<Line>) {
    let room = Arc::new(Semaphore::new(QUEUED_BYTES));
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

        let Ok(_room) = room.clone().acquire_many_owned(raw.len() as u32).await else {
            return;
        };
        if queue
            .send(Line {
                number,
                body,
                _room,
            })
            .await
            .is_err()
        {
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
        error = error.hint(format!(
            "Once the hub is back, send the lines from {next_line} on."
        ));
    }
    error
}

/// A batch is closed at this size, so that one more line of any length still fits.
const FULL_BYTES: usize = (BATCH_BYTES - BODY_BYTES) / 2;
/// How far reading may run ahead of sending.
const QUEUED_BYTES: usize = 2 * BATCH_BYTES;
const RATE_WAIT: Duration = Duration::from_millis(100);
/// Other senders of this host may take all of its rate, so the waiting has an end.
const MOST_RATE_WAITS: u32 = 150;
/// The longest body, with room for a byte order mark and a line ending.
const LONGEST_LINE_BYTES: u64 = BODY_BYTES as u64 + 8;
