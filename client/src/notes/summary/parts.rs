//! Which part of a summary a heading or a label names, going by its meaningful words.

use std::collections::HashSet;
use std::sync::LazyLock;

use termlink_protocol::markdown::words;

/// A field of the [`Summary`](super::Summary).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Focus,
    NextSteps,
    Risks,
    SourceSession,
    SessionLog,
    RelatedFiles,
}

impl Part {
    pub(super) fn is_list(self) -> bool {
        matches!(self, Self::NextSteps | Self::Risks | Self::RelatedFiles)
    }
}

/// How surely a name stands for its part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Loose,
    Fair,
    Exact,
}

pub(super) enum Meaning {
    Part(Part, Fit),
    /// It holds what is finished, past or ruled out, so nothing below it counts.
    Past,
    Unknown,
}

/// Where a name stands. The more it could be mere prose, the fewer other words it may have.
#[derive(Clone, Copy)]
pub(super) enum Place {
    /// The note's first heading, which is usually about its subject, as in "Risk model".
    Title,
    Heading,
    /// A heading inside a list, which is usually about some of its items, as in "History page".
    Subheading,
    Label,
}

pub(super) fn meaning(name: &str, place: Place) -> Meaning {
    // A remark in brackets does not change the meaning, as in "Next steps (after the last fix)".
    // Nor does an origin, as in "Risks from the previous session".
    let name = name.to_lowercase().replace("next.js", "nextjs");
    let before_remark = name.split('(').next().unwrap_or_default();
    let words = words(before_remark.split(" from ").next().unwrap_or_default());

    let most_other_words = match place {
        Place::Title => 0,
        Place::Heading => 8,
        Place::Subheading => 1,
        Place::Label => 3,
    };
    if words.len() > LONGEST_KEYWORD + most_other_words {
        return Meaning::Unknown;
    }

    // "Zero warnings" says what there is not.
    if words
        .first()
        .is_some_and(|word| ["0", "no", "zero"].contains(&word.as_str()))
    {
        return Meaning::Unknown;
    }

    let found = keywords_in(&words, most_other_words);
    if found.is_empty() {
        return meaning_as_a_whole(&words.join(" "));
    }
    let fits = |keyword: &&str| found.contains(keyword);

    let is_unfinished = UNFINISHED.iter().any(fits);
    if !is_unfinished && !matches!(place, Place::Title) && PAST.iter().any(fits) {
        return Meaning::Past;
    }

    for &(part, fit, keywords) in KEYWORDS {
        if keywords.iter().any(fits) {
            return Meaning::Part(part, fit);
        }
    }
    meaning_as_a_whole(&words.join(" "))
}

/// Whether a heading begins reasons or background, as "Why a queue?" does.
pub(super) fn explains(title: &str) -> bool {
    let first_words = [
        "background",
        "motivation",
        "rationale",
        "reasoning",
        "reasons",
        "why",
    ];
    words(title)
        .first()
        .is_some_and(|word| first_words.contains(&word.as_str()))
}

fn meaning_as_a_whole(name: &str) -> Meaning {
    for &(part, fit, names) in WHOLE_NAMES {
        if names.contains(&name) {
            return Meaning::Part(part, fit);
        }
    }
    Meaning::Unknown
}

/// The keywords among `words` that leave no more than `most_other_words`.
fn keywords_in(words: &[String], most_other_words: usize) -> Vec<&'static str> {
    let shortest = words.len().saturating_sub(most_other_words).max(1);

    let mut found = Vec::new();
    for length in shortest..=LONGEST_KEYWORD {
        for run in words.windows(length) {
            found.extend(ALL_KEYWORDS.get(run.join(" ").as_str()));
        }
    }
    found
}

static ALL_KEYWORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    let of_parts = KEYWORDS.iter().flat_map(|&(_, _, keywords)| keywords);
    of_parts.chain(PAST).chain(UNFINISHED).copied().collect()
});
/// The most words in one keyword.
const LONGEST_KEYWORD: usize = 3;

/// The words that name a part wherever they stand in a name. The first row that fits counts.
#[rustfmt::skip]
const KEYWORDS: &[(Part, Fit, &[&str])] = &[
    (Part::SessionLog, Fit::Exact, &["session log", "transcript"]),
    (Part::SourceSession, Fit::Exact, &["source session", "session id", "conversation id"]),
    (Part::Focus, Fit::Exact, &["focus", "goal", "goals", "objective", "objectives", "mission"]),
    (Part::Risks, Fit::Exact, &[
        "risk", "risks", "gotcha", "gotchas", "question", "questions", "blocker", "blockers",
        "blocked", "blocking", "concerns", "caveats", "pitfalls", "warnings", "watch out",
        "known issues", "known limits", "known limitations", "known problems", "open issues",
        "open decisions", "not verified", "unverified", "unknowns",
        "to be resolved",
    ]),
    (Part::RelatedFiles, Fit::Exact, &["files", "working set", "artifacts"]),
    (Part::NextSteps, Fit::Exact, &[
        "next", "next steps", "todo", "todos", "to do", "follow up", "follow ups", "followups", "action items",
        "first action", "first step", "immediate actions", "start here", "action required", "actions required",
        "action needed",
    ]),
    (Part::NextSteps, Fit::Fair, &[
        "remaining", "pending", "outstanding", "upcoming", "unfinished", "not done", "not yet",
        "s left", "is left", "open tasks", "open items", "to resume", "resume instructions",
        "to continue",
        "to pick up",
    ]),
    (Part::Focus, Fit::Fair, &[
        "current state", "current status", "current task", "current work", "original task",
        "summary", "left off", "things stand", "working on", "where we are", "primary request",
    ]),
    (Part::Focus, Fit::Loose, &["in progress"]),
];

/// The names that stand for a part only if they have no other word.
#[rustfmt::skip]
const WHOLE_NAMES: &[(Part, Fit, &[&str])] = &[
    (Part::SessionLog, Fit::Loose, &["log"]),
    (Part::SourceSession, Fit::Loose, &["session"]),
    (Part::Focus, Fit::Exact, &["task", "purpose"]),
    (Part::Focus, Fit::Fair, &["now", "overview", "state", "tl dr", "tldr"]),
    (Part::Focus, Fit::Loose, &["context", "status", "topic"]),
    (Part::NextSteps, Fit::Loose, &["handoff notes", "plan", "recommendations", "tasks"]),
    (Part::Risks, Fit::Loose, &["issues", "problems"]),
];

const PAST: &[&str] = &[
    "answered",
    "archive",
    "archived",
    "closed",
    "completed",
    "done",
    "earlier",
    "history",
    "non goals",
    "not to",
    "previous",
    "resolved",
];
/// The phrases that make a word from [`PAST`] mean its opposite, or say when the work ends.
const UNFINISHED: &[&str] = &[
    "not done",
    "not yet",
    "to be done",
    "to be resolved",
    "next",
    "remaining",
];
