//! `channel post --lines`: a stream of lines as batches, in order and in bounded memory.

use std::io::{BufRead, BufReader, Read};

use termlink_client::files::without_bom;
use termlink_client::protocol::limits::{BATCH_BYTES, BATCH_MESSAGES, BODY_BYTES};
use termlink_client::{BatchId, Code, Error, Outgoing, Result};
use tokio::sync::mpsc;

use crate::commands::sending::{Sender, Sent};
use crate::ui::input;
use crate::ui::output::Output;

/// A batch is closed at this size, so that one more line of any length still fits.
const FULL_BYTES: usize = (BATCH_BYTES - BODY_BYTES) / 2;

type Line = (u64, Result<Vec<u8>>);

#[derive(serde::Serialize)]
struct Progress {
    sent_lines: u64,
}

/// Posts every line of `source`, as `message` makes it, up to the first that is bad.
pub(super) async fn post(
    out: &Output,
    mut hub: Sender,
    source: Box<dyn Read + Send>,
    id: Option<BatchId>,
    message: impl Fn(Vec<u8>) -> Result<Outgoing>,
) -> Result<Sent> {
    let (sender, mut lines) = mpsc::channel(BATCH_MESSAGES);
    std::thread::spawn(move || read_lines(source, &sender));
    let parse = |(number, line): Line| match line.and_then(&message) {
        Ok(outgoing) => Ok((number, outgoing)),
        Err(error) => Err(error.context(format!("line {number}"))),
    };
    let (mut last, mut sent_lines) = (None, 0);
    let all = async {
        while let Some(first) = lines.recv().await {
            let (mut through, mut batch) = parse(first)?;
            let (mut bytes, mut bad) = (batch.drafts[0].encoded_len(), Ok(()));
            while bad.is_ok() && batch.drafts.len() < BATCH_MESSAGES && bytes < FULL_BYTES {
                // Under the caller's id, a retry must cut the same batches, whatever the timing.
                let Some(next) = (if id.is_some() {
                    lines.recv().await
                } else {
                    lines.try_recv().ok()
                }) else {
                    break;
                };
                bad = parse(next).map(|(number, more)| {
                    (through, bytes) = (number, bytes + more.drafts[0].encoded_len());
                    batch.drafts.extend(more.drafts);
                });
            }
            if let Some(id) = id.filter(|_| sent_lines > 0) {
                batch.id = BatchId::named(&format!("{id}/{sent_lines}"));
            }
            (last, sent_lines) = (Some(hub.send(&batch).await?), through);
            bad?;
        }
        Ok(())
    };
    all.await.map_err(|error| {
        out.attach(&Progress { sent_lines });
        progress(error, sent_lines, id)
    })?;
    last.ok_or_else(|| {
        Code::Invalid
            .error("the input has no lines")
            .hint("Give it some content.")
    })
}

fn read_lines(source: Box<dyn Read + Send>, to: &mpsc::Sender<Line>) {
    let mut source = BufReader::new(source);
    for number in 1.. {
        let mut line = Vec::new();
        let read = source
            .by_ref()
            .take(BODY_BYTES as u64 + 8)
            .read_until(b'\n', &mut line);
        let text = line.strip_suffix(b"\n").unwrap_or(&line);
        let text = without_bom(text.strip_suffix(b"\r").unwrap_or(text));
        let line = match read {
            Ok(0) => return,
            Ok(_) if text.len() > BODY_BYTES => Err(input::too_long()),
            Ok(_) if text.trim_ascii().is_empty() => continue,
            Ok(_) => input::not_utf16(text).map(|()| text.to_vec()),
            Err(error) => Err(input::unreadable("stdin".as_ref(), &error)),
        };
        if to.blocking_send((number, line)).is_err() {
            return;
        }
    }
}

/// Says how far the input got, since what is stored must not be sent again.
fn progress(mut error: Error, stored: u64, id: Option<BatchId>) -> Error {
    if error.code == Code::OutcomeUnknown {
        error.hint = match id {
            Some(_) => "Repeat the command unchanged: each line is then stored exactly once.",
            None => "See with `channel subscribe --tail` how far it got. `--client-msg-id` makes a retry safe.",
        }
        .to_owned();
    }
    if stored > 0 {
        error.message += &format!(" (lines 1 to {stored} were sent)");
        // Its exit code would say that nothing was stored.
        if error.code == Code::HubUnreachable {
            error.code = Code::OutcomeUnknown;
            error.hint = format!(
                "Once the hub is back, send the lines from {} on.",
                stored + 1
            );
        }
    }
    error
}
