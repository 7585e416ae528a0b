//! The labelled sections of briefs and reports, as people and models write them.
//!
//! This text is only close to Markdown, and may be mixed with a program's log. `pulldown-cmark`
//! decides which lines are code. Labels are read line by line, because CommonMark does not accept
//! common forms such as `#Status`, `**Status:**blocked` and `• Status: blocked`. To miss one of
//! those would let an earlier `Status: completed` decide a job.

use pulldown_cmark::{Event, Parser, Tag};

use crate::text::without_boms;

/// A line that may start a section, such as `## Summary` or `Status: completed`.
pub struct Label<'a> {
    /// The label's name in lower case, with spaces in place of `_` and `-`.
    pub name: String,
    /// The text that follows the label on its line.
    pub rest: &'a str,
    /// Whether the label is a heading or bold, and so is surely not prose with a colon in it.
    pub marked: bool,
}

impl<'a> Label<'a> {
    /// Reads the label at the start of `line`, if there is one.
    ///
    /// The forms are `## Name`, `**Name:** rest`, `**Name**: rest`, `Name: rest` and
    /// `- **Name:** rest`. A line that is indented as code has no label.
    pub fn of(line: &'a str) -> Option<Self> {
        if line.starts_with("    ") || line.starts_with('\t') {
            return None;
        }

        let line = line.trim();
        let is_heading = heading_level(line) > 0;
        let is_list_item = without_bullet(line).is_some();

        let text = line.trim_start_matches('#').trim_start();
        let text = without_bullet(text).unwrap_or(text);
        let bold_mark = ["**", "__"].into_iter().find(|mark| text.starts_with(mark));
        let is_all_bold = bold_mark.is_some_and(|mark| text.ends_with(mark));

        let (name, mut rest) = match text.split_once(':') {
            Some(parts) => parts,
            None if is_heading || is_all_bold => (text, ""),
            None => return None,
        };
        // In `**Name:** rest`, the closing mark comes after the colon.
        if let Some(mark) = bold_mark
            && !name.ends_with(mark)
        {
            rest = rest.strip_prefix(mark).unwrap_or(rest);
        }

        let name = name.trim_matches(['*', '_', '#', ' ']);
        Some(Self {
            name: name.to_lowercase().replace(['_', '-'], " "),
            rest: rest.trim(),
            marked: is_heading || (bold_mark.is_some() && !is_list_item),
        })
    }
}

/// The text after the bullet or number, if `line` is a list item.
pub fn without_bullet(line: &str) -> Option<&str> {
    let after_digits = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let after_marker = if after_digits.len() < line.len() {
        after_digits.strip_prefix(['.', ')'])?
    } else {
        line.strip_prefix(['-', '*', '+', '•'])?
    };
    after_marker.strip_prefix(' ').map(str::trim_start)
}

/// The words of `text` in lower case, without its punctuation and emoji.
pub fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// The cells of `line`, if it is a row of a table.
pub fn table_cells(line: &str) -> Option<Vec<&str>> {
    let inside = line.trim().strip_prefix('|')?;
    let inside = inside.strip_suffix('|').unwrap_or(inside);
    Some(inside.split('|').map(str::trim).collect())
}

/// The name of the XML tag that opens `line`, and what follows it, without the closing tag.
pub fn opening_tag(line: &str) -> Option<(&str, &str)> {
    let (name, rest) = line.trim().strip_prefix('<')?.split_once('>')?;
    let is_name = |c: char| c.is_ascii_alphabetic() || c == '_' || c == '-';
    if name.is_empty() || !name.chars().all(is_name) {
        return None;
    }

    let rest = rest.strip_suffix(&format!("</{name}>")).unwrap_or(rest);
    Some((name, rest.trim()))
}

/// Whether `line` is only a closing tag or a rule, and so says nothing.
pub fn is_divider(line: &str) -> bool {
    let line = line.trim();
    let is_closing_tag = line.starts_with("</") && line.ends_with('>') && !line.contains(' ');
    let is_rule = line.chars().count() >= 3 && line.chars().all(|c| "-=_*─═━".contains(c));
    is_closing_tag || is_rule
}

/// Whether `line` starts like a fence, which opens or closes a block of code.
pub fn is_fence(line: &str) -> bool {
    line.starts_with("```") || line.starts_with("~~~")
}

/// Cleans a program's output: lines end in `\n`, and byte order marks and terminal escapes go.
pub fn plain(text: &str) -> String {
    let text = with_unix_line_endings(&without_boms(text));

    // Each line is stripped by itself, so that an escape with no end cannot hide the later lines.
    let mut cleaned = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        if !line.contains(ESCAPE) {
            cleaned.push_str(line);
            continue;
        }
        cleaned.extend(anstream::adapter::strip_str(line.trim_end_matches('\n')));
        if line.ends_with('\n') {
            cleaned.push('\n');
        }
    }
    cleaned
}

fn with_unix_line_endings(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// How many `#` start the line, which is 0 unless it is a heading.
pub fn heading_level(line: &str) -> usize {
    line.len() - line.trim_start_matches('#').len()
}

/// The numbers of the lines that open and close blocks of code, in ascending order.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Fences(Vec<usize>);

impl Fences {
    /// Takes every line that [starts like a fence](is_fence) to open and close a block in turn.
    fn alternating(lines: &[&str]) -> Self {
        let numbers = (0..lines.len()).filter(|&number| is_fence(lines[number]));
        Self(numbers.collect())
    }

    /// Pairs the fences by CommonMark's rules, under which a block may hold shorter fences.
    ///
    /// If that leaves a block open, its writer did not follow those rules, and the fences are
    /// taken to open and close a block in turn.
    pub fn parse(lines: &[&str]) -> Self {
        let candidates = Self::alternating(lines);

        // The parser sees only these lines. In a whole log, it would take a line such as
        // `<output>` for the start of HTML, and would miss the fences that follow.
        let mut document = String::new();
        let mut line_starts = Vec::new();
        for &number in &candidates.0 {
            line_starts.push(document.len());
            document.push_str(lines[number]);
            document.push('\n');
        }
        let line_at = |offset: usize| {
            let index = line_starts.partition_point(|&start| start <= offset) - 1;
            candidates.0[index]
        };

        // A block that is still open at the end takes in this last line.
        let end = document.len();
        document.push_str("end");

        let mut fences = Vec::new();
        for (event, range) in Parser::new(&document).into_offset_iter() {
            if let Event::Start(Tag::CodeBlock(_)) = event {
                if range.end > end {
                    return candidates;
                }
                fences.push(line_at(range.start));
                fences.push(line_at(range.end - 1));
            }
        }
        Self(fences)
    }

    /// Whether every block that is opened is also closed.
    pub fn are_balanced(&self) -> bool {
        self.0.len().is_multiple_of(2)
    }

    /// Whether the line with this number opens a block or lies inside one.
    pub fn enclose(&self, number: usize) -> bool {
        let fences_so_far = self.0.partition_point(|&fence| fence <= number);
        fences_so_far % 2 == 1
    }
}

const ESCAPE: char = '\x1b';

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_may_hold_other_fences() {
        let lines = ["a", "````md", "```", "b", "```", "````", "```c```"];
        assert_eq!(Fences::parse(&lines), Fences(vec![1, 5]));
    }

    #[test]
    fn fences_that_break_the_rules_alternate() {
        let lines = ["```sh", "a", "```sh", "b"];
        assert_eq!(Fences::parse(&lines), Fences(vec![0, 2]));
    }

    #[test]
    fn an_escape_ends_with_its_line() {
        let output = "\x1b[2K\x1b[1;32ma\x1b[0m\r\nb\x1b]0;title\nc";
        assert_eq!(plain(output), "a\nb\nc");
    }
}
