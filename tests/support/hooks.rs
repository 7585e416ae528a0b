//! Reading what a hook has done.

use serde_json::Value;

use super::{Host, each, text};

/// One field of each session that is online.
pub(crate) fn online(host: &Host, field: &str) -> Value {
    each(&host.json("discover --as @desk")["sessions"], field)
}

/// The text that a hook's answer adds to the model's context.
pub(crate) fn context(answer: &Value) -> String {
    text(&answer["hookSpecificOutput"]["additionalContext"])
}
