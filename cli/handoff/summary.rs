//! What a note says in its own sections. Nothing is inferred.

use serde::Serialize;
use termlink_client::protocol::markdown::{Label, is_fence, plain, without_bullet};

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Summary {
    pub(crate) focus: Option<String>,
    pub(crate) next_steps: Vec<String>,
    pub(crate) risks: Vec<String>,
    pub(crate) source_session: Option<String>,
    pub(crate) session_log: Option<String>,
    pub(crate) related_files: Vec<String>,
}

/// For each part, the words by which its label is known. The first that fits counts.
const PARTS: [&[&str]; 6] = [
    &["session log", "transcript", "log"],
    &["source session", "session id", "session"],
    &["focus", "goal", "objective"],
    &[
        "next steps",
        "next step",
        "next actions",
        "todo",
        "to do",
        "next",
    ],
    &["risks", "risk", "gotchas", "open questions", "blockers"],
    &["related files", "relevant files", "key files", "files"],
];

impl Summary {
    pub(crate) fn of(note: &str) -> Self {
        let note = plain(note);
        // The part that is being read, and the depth of the heading that began it.
        let (mut parts, mut current, mut fenced) =
            ([const { Vec::new() }; 6], None::<(usize, usize)>, false);
        for line in note.lines() {
            fenced ^= is_fence(line.trim_start());
            let depth = line.len() - line.trim_start_matches('#').len();
            let label = Label::of(line).filter(|_| !fenced);
            // In a list of steps, risks or files, an item such as `- Log: …` is only an item.
            let listed = without_bullet(line.trim_start()).is_some()
                && current.is_some_and(|(part, _)| part > 2);
            match (
                label
                    .as_ref()
                    .filter(|_| !listed)
                    .and_then(|label| part_of(label, depth)),
                label,
            ) {
                (Some(part), Some(label)) => {
                    parts[part].push(label.rest);
                    // `Label: text` on one line is whole, unless it is a heading.
                    current = (depth > 0 || label.rest.is_empty()).then_some((part, depth));
                }
                (_, Some(label))
                    if label.marked
                        && current.is_some_and(|(_, above)| {
                            above == 0 || (1..=above).contains(&depth)
                        }) =>
                {
                    current = None
                }
                _ if depth > 0 && !fenced => {}
                _ => current
                    .into_iter()
                    .for_each(|(part, _)| parts[part].push(line)),
            }
        }
        let [log, session, focus, next, risks, files] = parts;
        let text = |lines: Vec<&str>| {
            Some(unquoted(lines.join("\n").trim())).filter(|text| !text.is_empty())
        };
        Self {
            focus: text(focus),
            next_steps: items(&next),
            risks: items(&risks),
            source_session: text(session),
            session_log: text(log),
            related_files: items(&files).iter().map(|item| unquoted(item)).collect(),
        }
    }
}

/// A heading below the title may say more than the known words; any other label must be just them.
fn part_of(label: &Label<'_>, depth: usize) -> Option<usize> {
    let words: Vec<_> = label
        .name
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let (name, padded) = (words.join(" "), words.join(" ") + " ");
    let vague = |known: &str| ["log", "session", "next", "files"].contains(&known);
    // Only at the start, or "What not to do" would give next steps.
    let fillers = [
        "current",
        "main",
        "known",
        "key",
        "suggested",
        "recommended",
        "immediate",
        "remaining",
        "source",
        "continuation",
    ];
    let rest = words
        .split_first()
        .filter(|(first, _)| fillers.contains(first))
        .map(|(_, rest)| rest.join(" ") + " ")
        .unwrap_or_default();
    let begins = |known: &str| {
        [&padded, &rest]
            .iter()
            .any(|name| name.starts_with(&format!("{known} ")))
    };
    let fits = |known: &&str| {
        name == *known
            || ((depth > 1 || known.contains(' '))
                && !vague(known)
                && words.len() <= 5
                && begins(known))
    };
    PARTS.iter().position(|names| names.iter().any(fits))
}

fn items(lines: &[&str]) -> Vec<String> {
    let mut items = Vec::<String>::new();
    for line in lines
        .iter()
        .filter(|line| !line.trim().is_empty() && !is_fence(line.trim_start()))
    {
        match (without_bullet(line.trim_start()), items.last_mut()) {
            (None, Some(item)) if line.starts_with([' ', '\t']) => item.extend([" ", line.trim()]),
            (item, _) => items.push(
                item.unwrap_or(line)
                    .trim()
                    .trim_start_matches("[ ] ")
                    .to_owned(),
            ),
        }
    }
    items.retain(|item| {
        !item.trim_end_matches('.').eq_ignore_ascii_case("none")
            && !item.to_lowercase().starts_with("[x]")
    });
    items
}

fn unquoted(text: &str) -> String {
    let inner = text
        .strip_prefix('`')
        .and_then(|rest| rest.strip_suffix('`'));
    inner
        .filter(|inner| !inner.contains('`'))
        .unwrap_or(text)
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::Summary;

    #[test]
    fn headings_and_labels_give_the_same_summary() {
        let list = |items: &[&str]| items.iter().map(ToString::to_string).collect();
        let expected = Summary {
            focus: Some("The parser".to_owned()),
            next_steps: list(&["Log: errors, all of them", "Ship"]),
            risks: list(&["Slow"]),
            source_session: Some("s-1".to_owned()),
            session_log: Some("/logs/s-1.jsonl".to_owned()),
            related_files: list(&["src/a.rs"]),
        };
        for note in [
            "# Risk model\n## Current focus\nThe parser\n## Done\nx\n```\n## Risks\n```\n## Next steps\n- [x] Lex\n- [ ] Log: errors,\n  all of them\n### Later\n2. Ship\n## Risks / gotchas\n* Slow\n## Source session\n`s-1`\n## Session log\n/logs/s-1.jsonl\n## Related files\n- `src/a.rs`",
            "\u{feff}**FOCUS:** The parser\r\nmore prose\r\n- Source session ID: s-1\r\n- Source session log: `/logs/s-1.jsonl`\r\n\r\nNext steps:\r\n1. Log: errors, all of them\r\n2. Ship\r\n**Other**\r\nx\r\nRisks: Slow\r\nRelated files: src/a.rs\r\n",
        ] {
            assert_eq!(Summary::of(note), expected, "{note}");
        }
        assert_eq!(
            Summary::of(
                "just prose\n## What not to do\n- x\n## Resolved blockers\n- y\n## Risks\nNone."
            ),
            Summary::default()
        );
    }
}
