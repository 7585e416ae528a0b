//! Reading a terminal's screen: whether its program is idle, working or asking a question.

use std::str::FromStr;
use std::sync::LazyLock;

use regex_lite::Regex;
use termlink_client::{Code, Error, Result};

/// What a pane shows.
pub struct Screen {
    /// Down to the last one that has text.
    lines: Vec<String>,
    /// The line that the cursor is on, which may lie below all text.
    cursor_row: usize,
    /// The cursor's line without a suggestion after the cursor, if it has one.
    before_suggestion: Option<String>,
    /// Whether keys would go to tmux itself, as in copy mode, or to other panes too.
    keys_are_diverted: bool,
}

impl Screen {
    /// Reads `content`, which has a line for each row and may have colour codes.
    pub(super) fn new(
        content: &str,
        (height, width): (u16, u16),
        (row, column): (u16, u16),
        keys_are_diverted: bool,
    ) -> Self {
        let size = |cells: u16| cells.try_into().unwrap_or(std::num::NonZeroU16::MIN);
        let mut terminal = vt100::Parser::new(size(height), size(width), 0);
        terminal.process(
            content
                .trim_end_matches('\n')
                .replace('\n', "\r\n")
                .as_bytes(),
        );
        let cells = terminal.screen();

        let mut lines: Vec<_> = cells
            .rows(0, width)
            .map(|line| line.trim_end().to_owned())
            .collect();
        while lines.last().is_some_and(String::is_empty) {
            lines.pop();
        }

        // The cell under the cursor is left out, since many programs draw their cursor there.
        let after_cursor: Vec<_> = (column + 1..width)
            .filter_map(|column| cells.cell(row, column))
            .filter(|cell| cell.contents().chars().any(char::is_alphanumeric))
            .collect();
        let is_dim = !after_cursor.is_empty() && after_cursor.iter().all(|cell| cell.dim());
        let before_cursor = cells.rows(0, column).nth(row.into());
        let cursor_line = lines.get(usize::from(row)).map_or("", String::as_str);
        let before_suggestion =
            before_cursor.filter(|typed| is_dim || hints_at_arguments(typed, cursor_line));

        Self {
            lines,
            cursor_row: row.into(),
            before_suggestion,
            keys_are_diverted,
        }
    }

    /// Whether the input line is `prompt` and nothing more, and the program is not at work.
    pub(crate) fn is_idle(&self, prompt: &Prompt) -> bool {
        let input = self
            .before_suggestion
            .as_ref()
            .or(self.lines.get(self.input_row()));
        let is_working = self
            .last_lines()
            .any(|row| WORKING.is_match(&self.lines[row]));

        input.is_some_and(|line| prompt.matches(line)) && !is_working && !self.asks_at_cursor()
    }

    /// Whether some line matches `prompt`, and no dialog is at or below the last that does.
    pub fn is_ready(&self, prompt: &Regex) -> bool {
        let matches = |line: &String| prompt.is_match(line) || prompt.is_match(&format!("{line} "));
        self.lines
            .iter()
            .rposition(matches)
            .is_some_and(|row| !self.asks_from(row))
    }

    /// For a program whose prompt is not known: whether a dialog is among its last lines.
    pub fn shows_dialog(&self) -> bool {
        self.asks_from(self.last_lines().last().unwrap_or(0))
    }

    /// Whether `text` shows anywhere, however it is wrapped and framed.
    pub fn shows(&self, text: &str) -> bool {
        letters(&self.lines.concat()).contains(&letters(text))
    }

    /// Whether `text` ends at the cursor's line, however it is wrapped and framed.
    pub(super) fn is_typing(&self, text: &str) -> bool {
        let Some((cursor_line, above)) = self
            .lines
            .get(..=self.cursor_row)
            .and_then(<[_]>::split_last)
        else {
            return false;
        };

        let cursor_line = self.before_suggestion.as_ref().unwrap_or(cursor_line);
        let shown = letters(&(above.concat() + cursor_line));
        !letters(cursor_line).is_empty() && shown.ends_with(&letters(text))
    }

    /// Like [`is_typing`](Self::is_typing), with nothing but `prompt` before `text` on its line.
    pub(super) fn is_typing_only(&self, prompt: &str, text: &str) -> bool {
        let expected = letters(prompt) + &letters(text);
        let [_, cursor_line, _] = self.around_cursor();

        let mut shown = letters(&cursor_line);
        for line in self.lines.iter().take(self.cursor_row).rev() {
            if shown.len() >= expected.len() {
                break;
            }
            shown.insert_str(0, &letters(line));
        }
        self.is_typing(text) && shown == expected
    }

    /// The cursor's line without any suggestion, between the lines above and below it.
    pub(super) fn around_cursor(&self) -> [String; 3] {
        let line = |row: usize| self.lines.get(row).cloned().unwrap_or_default();
        let row = self.cursor_row;
        [
            row.checked_sub(1).map(line).unwrap_or_default(),
            self.before_suggestion.clone().unwrap_or_else(|| line(row)),
            line(row + 1),
        ]
    }

    pub(super) fn text(&self) -> String {
        self.lines.join("\n") + "\n"
    }

    pub(super) fn asks_at_cursor(&self) -> bool {
        self.asks_from(self.input_row())
    }

    /// A program that ends its prompt with a newline leaves the cursor below it.
    fn input_row(&self) -> usize {
        self.cursor_row.min(self.lines.len().saturating_sub(1))
    }

    /// The rows at the foot of the screen that have text, from the bottom up.
    fn last_lines(&self) -> impl Iterator<Item = usize> {
        let rows = (0..self.lines.len()).rev();
        rows.filter(|&row| !self.lines[row].is_empty())
            .take(FOOT_LINES)
    }

    /// Whether a dialog shows at `row` or below. A question that ends just above is open too.
    fn asks_from(&self, row: usize) -> bool {
        let (above, rest) = self.lines.split_at(row);
        let question = above
            .last()
            .filter(|line| line.ends_with(['?', ']', ')', ':']));

        self.keys_are_diverted
            || rest
                .iter()
                .chain(question)
                .any(|line| DIALOG.is_match(line))
    }
}

/// A pattern for a whole line.
#[derive(Clone, Debug)]
pub struct Prompt(Regex);

impl Prompt {
    /// A screen does not show whether a prompt ends with a space, so both forms are tried.
    fn matches(&self, line: &str) -> bool {
        let line = line.trim_end();
        [line, &format!("{line} "), line.trim_start()]
            .iter()
            .any(|form| self.0.is_match(form))
    }
}

impl FromStr for Prompt {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        pattern(text)?;
        pattern(&format!("^(?:{text})$")).map(Self)
    }
}

/// Parses a regular expression that a user has given for a line of a screen.
pub fn pattern(text: &str) -> Result<Regex> {
    Regex::new(text).map_err(|error| {
        Code::Invalid
            .error(format!("not a regular expression: {error}"))
            .hint("Escape its special characters with `\\`.")
    })
}

/// Whether `line` adds only a hint to the command that is `typed`, as in `/quit [print]`.
fn hints_at_arguments(typed: &str, line: &str) -> bool {
    let last_word = typed.split_whitespace().last().unwrap_or_default();
    let rest = line.strip_prefix(typed).unwrap_or_default().trim();
    last_word.starts_with('/') && rest.starts_with('[') && rest.ends_with(']')
}

fn letters(text: &str) -> String {
    text.replace(|c: char| !c.is_alphanumeric(), "")
}

/// How many lines of text a dialog or a status may take up at the foot of a pane.
const FOOT_LINES: usize = 10;

/// What terminal programs show when they ask their user to decide.
static DIALOG: LazyLock<Regex> = LazyLock::new(|| {
    let signs = [
        r"\by(es)?/no?\b",
        r"\b1\. +(yes|allow|trust|approve)",
        r"\b[23]\. +no\b",
        r"[>❯›●] *\d+\. ",
        r"do you (want to|trust)",
        r"would you like to",
        r"allow (once|execution|command)",
        r"esc to cancel\s*$",
        r"enter (to )?(confirm|continue|select)",
    ];
    Regex::new(&format!("(?i){}", signs.join("|"))).expect("the pattern is fixed")
});

/// What they show while they work, often above a prompt that looks ready.
static WORKING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\besc (to )?interrupt|\besc to cancel,").expect("the pattern is fixed")
});

#[cfg(test)]
mod tests {
    use super::*;

    fn screen(content: &str, cursor: (u16, u16)) -> Screen {
        Screen::new(content, (10, 60), cursor, false)
    }

    #[test]
    fn a_dim_suggestion_is_not_a_draft() {
        let prompt = "> ".parse().unwrap();

        assert!(screen("> \x1b[7mT\x1b[0;2mry \"fix lint\"\x1b[0m", (0, 2)).is_idle(&prompt));
        assert!(!screen("> my own draft", (0, 2)).is_idle(&prompt));
        assert!(!screen("> my\x1b[2m own draft\x1b[0m", (0, 4)).is_idle(&prompt));
    }

    #[test]
    fn a_hint_at_a_commands_arguments_is_not_typed_text() {
        assert!(screen("> /quit [print]", (0, 7)).is_typing_only("> ", "/quit"));
        assert!(!screen("> /quit my draft", (0, 7)).is_typing_only("> ", "/quit"));
    }

    #[test]
    fn a_prompt_is_not_idle_while_its_program_works() {
        let prompt = "> ".parse().unwrap();

        assert!(screen("Done.\n\n> \nmodel", (2, 2)).is_idle(&prompt));
        assert!(!screen("Working (2s • esc to interrupt)\n\n> \nmodel", (2, 2)).is_idle(&prompt));
        assert!(!screen("> \n  esc to interrupt", (0, 2)).is_idle(&prompt));
    }

    #[test]
    fn a_line_is_alone_only_if_nothing_stands_between_it_and_the_prompt() {
        let is_alone = |content| screen(content, (1, 8)).is_typing_only("ask> ", "one two");

        assert!(is_alone("Done.\nask> one two"));
        assert!(is_alone("| ask> one |\n| two |"));
        assert!(!is_alone("Done.\nask> yes one two"));
    }

    #[test]
    fn a_list_of_choices_is_a_dialog() {
        assert!(screen("Run it?\n→ Yes\n  No\n↑↓ navigate  enter select", (1, 0)).shows_dialog());
        assert!(!screen("It ran.\n> ", (1, 2)).shows_dialog());
    }
}
