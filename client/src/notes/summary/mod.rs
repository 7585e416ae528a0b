//! What a note says in its own sections. Nothing is inferred.
//!
//! `lines` reads the Markdown, `entries` drops the old entries of a running log, `sections` sorts
//! the rest by the `parts` that their headings name, and `fields` reads each section's content.

mod entries;
mod fields;
mod lines;
mod parts;
mod sections;
#[cfg(test)]
mod tests;

use serde::Serialize;
use termlink_protocol::markdown::plain;

use self::lines::Line;
use self::parts::Part;
use self::sections::Section;

/// The sections of a note that a new session needs first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Summary {
    /// Whether the note has a focus, a next step or a risk. If not, its content must be read.
    pub recognised: bool,
    /// What the work is about.
    pub focus: Option<String>,
    /// What is left to do. Finished items are left out.
    pub next_steps: Vec<String>,
    /// The risks, blockers and open questions.
    pub risks: Vec<String>,
    /// The id of the session that wrote the note.
    pub source_session: Option<String>,
    /// Where that session's transcript is.
    pub session_log: Option<String>,
    /// The files that matter for the work.
    pub related_files: Vec<String>,
    /// The headings of a note that was not recognised.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outline: Vec<String>,
    /// The first paragraph of a note that was not recognised.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_paragraph: Option<String>,
}

impl Summary {
    /// Reads a note by the words in its headings and `Label:` lines.
    ///
    /// ```
    /// use termlink_client::notes::Summary;
    ///
    /// let summary = Summary::of("Focus: the parser\n\n## What to do next\n- [x] Lex\n- [ ] Ship");
    /// assert_eq!(summary.focus.as_deref(), Some("the parser"));
    /// assert_eq!(summary.next_steps, ["Ship"]);
    /// ```
    pub fn of(note: &str) -> Self {
        let note = plain(note);
        let all_lines = lines::parse(without_outer_fence(&note));
        let lines = entries::without_old_entries(&all_lines);
        let sections = sections::split(&lines);
        let of = |part| sections.iter().filter(move |section| section.part == part);

        let mut summary = Self {
            focus: best(of(Part::Focus), fields::focus).into_iter().next(),
            next_steps: best(of(Part::NextSteps), fields::items),
            risks: of(Part::Risks).flat_map(fields::items).collect(),
            source_session: of(Part::SourceSession).find_map(fields::session_id),
            session_log: of(Part::SessionLog).find_map(fields::log_path),
            related_files: of(Part::RelatedFiles).flat_map(fields::files).collect(),
            ..Self::default()
        };

        summary.recognised =
            summary.focus.is_some() || !summary.next_steps.is_empty() || !summary.risks.is_empty();
        if !summary.recognised {
            summary.first_paragraph = fields::first_paragraph(&lines);
            let headings = all_lines.iter().filter_map(Line::heading);
            summary.outline = headings
                .take(OUTLINE_HEADINGS)
                .map(|(_, title)| title.to_owned())
                .collect();
        }
        summary
    }
}

/// Models often put a whole note in a block of Markdown code.
fn without_outer_fence(note: &str) -> &str {
    let inner = note.trim().split_once('\n').and_then(|(fence, rest)| {
        let language = fence.strip_prefix("```")?.trim_matches(['`', ' ']);
        let is_markdown = ["markdown", "md"].contains(&language.to_lowercase().as_str());
        rest.strip_suffix("```").filter(|_| is_markdown)
    });
    inner.map_or(note, |inner| inner.trim_end_matches('`'))
}

/// The content of those sections that have any, and whose names fit their part best.
fn best<'a, T: IntoIterator<Item = String>>(
    sections: impl Iterator<Item = &'a Section<'a>>,
    read: impl Fn(&Section) -> T,
) -> Vec<String> {
    let mut best_rank = None;
    let mut found = Vec::new();

    for section in sections {
        let content = Vec::from_iter(read(section));
        let rank = Some(section.rank());
        if content.is_empty() || rank < best_rank {
            continue;
        }
        if rank > best_rank {
            best_rank = rank;
            found.clear();
        }
        found.extend(content);
    }
    found
}

const OUTLINE_HEADINGS: usize = 50;
