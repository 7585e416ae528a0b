//! What a job asks for.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::markdown::{Label, is_fence, plain};
use crate::{Code, Error, Result};

/// A job's brief. As text it is Markdown, with a heading for each part.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Brief {
    /// What to do.
    pub task: String,
    /// What the owner needs to know.
    pub context: String,
    /// What it must and must not do.
    pub constraints: String,
    /// How to tell that it is done.
    pub success: String,
}

impl FromStr for Brief {
    type Err = Error;

    /// Takes headings, bold labels and `Task:` lines in any letter case. Plain prose is the task.
    fn from_str(text: &str) -> Result<Self> {
        // Text before any label, then the four parts.
        let (mut parts, mut current, mut fenced) = ([const { String::new() }; 5], 0, false);
        for line in plain(text).lines() {
            fenced ^= is_fence(line.trim_start());
            // An indented label is rather a key in pasted settings.
            let labelled = Label::of(line)
                .filter(|_| !fenced && !line.starts_with("  "))
                .and_then(|label| {
                    let part = match label.name.as_str() {
                        "task" => 1,
                        "context" => 2,
                        "constraints" | "constraint" => 3,
                        "success criteria" | "success" | "acceptance criteria" => 4,
                        _ => return None,
                    };
                    Some((part, label.rest))
                });
            let (part, text) = labelled.unwrap_or((current, line));
            current = part;
            parts[current].extend([text, "\n"]);
        }
        let [before, mut task, mut context, constraints, success] =
            parts.map(|part| part.trim_end().trim_start_matches('\n').to_owned());
        if task.is_empty() {
            task = before;
        } else {
            context = format!("{before}\n\n{context}").trim().to_owned();
        }
        if task.trim().is_empty() {
            return Err(Code::Invalid
                .error("the brief has no task")
                .hint("Say what to do, under `## Task` or with `--task`."));
        }
        Ok(Self {
            task,
            context,
            constraints,
            success,
        })
    }
}

impl fmt::Display for Brief {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A task such as `Context: x` stays the task only on the heading's own line.
        match format!("## Task\n{}", self.task) {
            usual if usual.parse::<Self>().is_ok() => f.write_str(&usual)?,
            _ => write!(f, "## Task: {}", self.task.trim_start())?,
        }
        let rest = [
            ("Context", &self.context),
            ("Constraints", &self.constraints),
            ("Success criteria", &self.success),
        ];
        rest.iter()
            .filter(|(_, text)| !text.is_empty())
            .try_for_each(|(title, text)| write!(f, "\n\n## {title}\n{text}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_form_gives_the_same_brief() {
        let [task, context, constraints, success] =
            ["Fix it: now", "**Old** code", "- small\n- safe", "Green"].map(String::from);
        let expected = Brief {
            task,
            context,
            constraints,
            success,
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
        assert_eq!(prose.parse::<Brief>().unwrap().task, prose);
        assert_eq!(
            "# Title\nTask: x".parse::<Brief>().unwrap().context,
            "# Title"
        );
        assert_eq!(
            "# Fix it\n## Context\nx".parse::<Brief>().unwrap().task,
            "# Fix it"
        );
        assert_eq!(
            "set:\n  context: ./app".parse::<Brief>().unwrap().task,
            "set:\n  context: ./app"
        );
        let like_a_label: Brief = "Task: Context: x".parse().unwrap();
        assert_eq!(
            like_a_label.to_string().parse::<Brief>().unwrap().task,
            "Context: x"
        );
        for empty in ["", "## Task\n\n## Context\nx"] {
            assert!(empty.parse::<Brief>().is_err(), "{empty}");
        }
    }
}
