//! The brief, in which a requester says what a job is to do.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::markdown::{Fences, Label, plain};
use crate::{Code, Detail, Error, Result};

/// What a job asks its owner to do. As text it is Markdown, with a heading for each section.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Brief {
    /// The work to be done.
    pub task: String,
    /// The background that the job's owner needs to know.
    pub context: String,
    /// What the job's owner must and must not do.
    pub constraints: String,
    /// The criteria by which to tell that the task is done.
    pub success: String,
}

impl FromStr for Brief {
    type Err = Error;

    /// Reads a brief from headings, bold labels or `Task:` lines, in any letter case.
    ///
    /// Text before the first label is the task, or part of the context if a task follows.
    fn from_str(text: &str) -> Result<Self> {
        let (preamble, mut brief) = split_sections(&plain(text));

        if brief.task.is_empty() {
            brief.task = preamble;
        } else {
            let context = format!("{preamble}\n\n{}", brief.context);
            brief.context = context.trim().to_owned();
        }

        if brief.task.trim().is_empty() {
            return Err(Code::Invalid
                .error("the brief has no task")
                .detail(Detail::NoTask));
        }
        Ok(brief)
    }
}

impl fmt::Display for Brief {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut other_sections = String::new();
        for (title, text) in [
            ("Context", &self.context),
            ("Constraints", &self.constraints),
            ("Success criteria", &self.success),
        ] {
            if !text.is_empty() {
                other_sections.push_str(&format!("\n\n## {title}\n{text}"));
            }
        }

        let task_section = format!("## Task\n{}", self.task);
        let whole = format!("{task_section}{other_sections}");
        if task_section.parse::<Self>().is_ok() && whole.parse::<Self>().is_ok() {
            return f.write_str(&whole);
        }

        // A task such as `Context: x` stays the task only on the heading's own line.
        write!(f, "## Task: {}{other_sections}", self.task.trim_start())
    }
}

/// Returns the text before the first label, and the labelled sections.
fn split_sections(text: &str) -> (String, Brief) {
    let lines: Vec<&str> = text.lines().collect();
    // A block of code in a list item has indented fences.
    let unindented: Vec<&str> = lines.iter().map(|line| line.trim_start()).collect();
    let fences = Fences::parse(&unindented);

    let mut preamble = String::new();
    let mut brief = Brief::default();
    let mut current = None;
    for (number, mut line) in lines.into_iter().enumerate() {
        if !fences.enclose(number)
            && let Some((section, rest)) = Section::started_by(line)
        {
            current = Some(section);
            line = rest;
        }

        let section_text = match current {
            None => &mut preamble,
            Some(Section::Task) => &mut brief.task,
            Some(Section::Context) => &mut brief.context,
            Some(Section::Constraints) => &mut brief.constraints,
            Some(Section::Success) => &mut brief.success,
        };
        section_text.push_str(line);
        section_text.push('\n');
    }

    let brief = Brief {
        task: trim_blank_lines(&brief.task),
        context: trim_blank_lines(&brief.context),
        constraints: trim_blank_lines(&brief.constraints),
        success: trim_blank_lines(&brief.success),
    };
    (trim_blank_lines(&preamble), brief)
}

/// Keeps the first line's indentation, which may make it code.
fn trim_blank_lines(text: &str) -> String {
    text.trim_end().trim_start_matches('\n').to_owned()
}

#[derive(Clone, Copy)]
enum Section {
    Task,
    Context,
    Constraints,
    Success,
}

impl Section {
    /// The section that `line` starts, and the text after its label.
    fn started_by(line: &str) -> Option<(Self, &str)> {
        // An indented label is more likely a key in pasted settings.
        if line.starts_with("  ") {
            return None;
        }

        let label = Label::of(line)?;
        let section = match label.name.as_str() {
            "task" => Self::Task,
            "context" => Self::Context,
            "constraints" | "constraint" => Self::Constraints,
            "success criteria" | "success" | "acceptance criteria" => Self::Success,
            _ => return None,
        };
        Some((section, label.rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Brief {
        text.parse().unwrap()
    }

    #[test]
    fn every_usual_form_gives_the_same_brief() {
        let expected = Brief {
            task: "Fix it: now".to_owned(),
            context: "**Old** code".to_owned(),
            constraints: "- small\n- safe".to_owned(),
            success: "Green".to_owned(),
        };

        for text in [
            &expected.to_string(),
            "\u{feff}# TASK\r\n\r\nFix it: now\r\n### context:\r\n**Old** code\r\n## Constraints ##\r\n- small\r\n- safe\r\n## 4. Success Criteria\r\nGreen\r\n",
            "**Task:** Fix it: now\n**Context**: **Old** code\n**Constraints**\n- small\n- safe\n- **Success criteria:** Green",
            "Fix it: now\n\ncontext: **Old** code\nCONSTRAINTS:\n- small\n- safe\nSuccess_criteria: Green",
        ] {
            assert_eq!(text.parse::<Brief>().unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn prose_and_code_are_not_taken_for_labels() {
        let prose = "Note: do this.\n```yaml\ncontext: prod\n```";
        assert_eq!(read(prose).task, prose);
        let nested = "Write this:\n````md\n```yaml\ncontext: prod\n```\n````";
        assert_eq!(read(nested).task, nested);
        let settings = "set:\n  context: ./app";
        assert_eq!(read(settings).task, settings);

        assert_eq!(read("# Title\nTask: x").context, "# Title");
        assert_eq!(read("# Fix it\n## Context\nx").task, "# Fix it");

        let like_a_label = read("Task: Context: x");
        assert_eq!(read(&like_a_label.to_string()).task, "Context: x");

        for empty in ["", "## Task\n\n## Context\nx"] {
            assert!(empty.parse::<Brief>().is_err(), "{empty}");
        }
    }
}
