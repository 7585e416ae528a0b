//! Entering a line in a pane where its user may have begun to type.
//!
//! No program says what its input holds, and its prompt may be unknown. So this types a marker,
//! which shows where the input is and that the program has taken all earlier keys. It then erases
//! and marks in turn, until erasing no longer changes what stands around the marker.

use termlink_client::Result;
use tokio::time::sleep;

use super::{PAUSE, Pane, Screen, TRIES};

/// What became of a line that was to be entered.
#[derive(Default)]
pub(crate) struct Typed {
    pub(crate) was_entered: bool,
    /// All that the pane showed, if a draft had to be erased.
    pub(crate) screen_with_draft: Option<String>,
}

impl Pane {
    /// Erases any draft, and enters `text`. Enter is pressed only while `text` is all the input.
    pub(crate) async fn enter_alone(&self, text: &str) -> Result<Typed> {
        let mut typed = Typed::default();

        // The program's own output may land in the middle of the line.
        for attempt in 0..ATTEMPTS {
            let before = self.screen().await?;
            let Some(first) = self.mark(MARKERS[0]).await? else {
                self.erase_marker().await?;
                break;
            };

            let empty = self.erase_input(first.clone()).await?;
            if attempt == 0 && empty.as_ref() != Some(&first) {
                typed.screen_with_draft = Some(before.text());
            }
            let Some(empty) = empty else { break };
            self.erase_marker().await?;

            let is_alone = |screen: &Screen| screen.is_typing_only(&empty.before, text);
            typed.was_entered = self.type_line_if(text, is_alone).await?;
            if typed.was_entered {
                break;
            }
        }
        Ok(typed)
    }

    /// Empties the input but for a marker. Returns `None` if that does not work.
    async fn erase_input(&self, mut last: Marked) -> Result<Option<Marked>> {
        for round in 1..=ROUNDS {
            self.press(&ERASE_LINE.repeat(LINES_IN_A_ROUND)).await?;
            let Some(marked) = self.mark(MARKERS[round % 2]).await? else {
                break;
            };

            if marked == last {
                return Ok(Some(marked));
            }
            if marked.before.contains(MARKERS[(round + 1) % 2]) {
                break;
            }
            last = marked;
        }
        Ok(None)
    }

    /// Types `marker`, and waits until it shows. Returns `None` if a dialog has the keyboard.
    async fn mark(&self, marker: &str) -> Result<Option<Marked>> {
        if self.screen().await?.asks_at_cursor() {
            return Ok(None);
        }
        self.press(&["-l", marker]).await?;

        for _ in 0..TRIES {
            let [above, line, below] = self.screen().await?.around_cursor();
            if let Some((before, after)) = line.rsplit_once(marker) {
                return Ok(Some(Marked {
                    above,
                    before: before.to_owned(),
                    after: after.to_owned(),
                    below,
                }));
            }
            sleep(PAUSE).await;
        }
        Ok(None)
    }

    async fn erase_marker(&self) -> Result<()> {
        self.press(&["BSpace"].repeat(MARKERS[0].len())).await
    }

    /// The pause keeps the next keys from being taken for part of a paste.
    async fn press(&self, keys: &[&str]) -> Result<()> {
        self.tmux(&[&["send-keys", "-t", &self.id], keys].concat())
            .await?;
        sleep(PAUSE).await;
        Ok(())
    }
}

/// What stands around a marker.
#[derive(Clone, PartialEq)]
struct Marked {
    above: String,
    before: String,
    after: String,
    below: String,
}

/// They have no letter or digit, which could answer a dialog that termlink does not recognise.
const MARKERS: [&str; 2] = ["[=]", "[~]"];
/// Erases the cursor's line and joins its neighbours, in every harness and in a plain terminal.
const ERASE_LINE: [&str; 4] = ["C-k", "DC", "C-u", "BSpace"];
const LINES_IN_A_ROUND: usize = 4;
const ROUNDS: usize = 64;
const ATTEMPTS: usize = 3;
