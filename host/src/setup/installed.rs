//! Reading back what an earlier `setup` wrote.

use std::path::PathBuf;

use termlink_client::Result;

use super::change::{SettingsText, unparsable};
use super::{json, toml};
use crate::agent::choices::Choices;
use crate::harness::Harness;
use crate::harness::settings::{Allow, Content};

#[derive(Debug, Default)]
pub(super) struct Installed {
    /// The program that the hooks run; none if there are no hooks.
    pub(super) program: Option<String>,
    /// The choices in its command lines. Since version 0.2, a project's have none.
    pub(super) flags: Choices,
    /// Whether there is a `termlink` server that was written by hand.
    pub(super) has_own_server: bool,
}

impl Installed {
    pub(super) fn read(harness: Harness, files: &[(PathBuf, Content)]) -> Result<Self> {
        let mut hook = None;
        let mut server = None;
        for (path, content) in files {
            let Some(file) = SettingsText::read(path)? else {
                continue;
            };
            let text = file.without_bom();
            let failed = |cause: String| unparsable(path, &cause);

            match content {
                Content::Json(entries) => {
                    hook = hook.or(json::hook_words(text, harness).map_err(failed)?);
                    if entries.server.is_some() {
                        server = json::server_arguments(text).map_err(failed)?;
                    }
                }
                Content::Toml { .. } => server = toml::server_arguments(text).map_err(failed)?,
                Content::Ignored { .. } => {}
                Content::Whole { .. } => {
                    hook = hook
                        .or(constant(text, "HOOK"))
                        .or(constant(text, "COMMAND"));
                    server = server.or(constant(text, "SERVER"));
                }
            }
        }

        let hook = hook.unwrap_or_default();
        let flags = Choices {
            name: flag(&hook, "--name").and_then(|name| name.parse().ok()),
            tags: values(&hook, "--tag").flat_map(str::parse).collect(),
            hub: flag(&hook, "--hub").and_then(|hub| hub.parse().ok()),
            allow: server.as_deref().and_then(allow_in),
        };
        Ok(Self {
            program: hook.first().cloned(),
            flags,
            has_own_server: server
                .as_ref()
                .is_some_and(|arguments| !is_generated(arguments)),
        })
    }
}

/// Whether a `termlink` server with these arguments is from `setup`.
pub(super) fn is_generated(arguments: &[String]) -> bool {
    arguments.iter().any(|word| word == "--harness")
}

/// What a server with these arguments was set up to be allowed.
pub(super) fn allow_in(arguments: &[String]) -> Option<Allow> {
    Allow::named(flag(arguments, "--allow")?)
}

fn flag<'a>(words: &'a [String], name: &str) -> Option<&'a str> {
    values(words, name).next()
}

/// The word after each use of a flag.
fn values<'a>(words: &'a [String], name: &str) -> impl Iterator<Item = &'a str> {
    let pairs = words.array_windows().filter(move |[flag, _]| flag == name);
    pairs.map(|[_, value]| value.as_str())
}

/// The words in one of an extension's constants.
fn constant(source: &str, name: &str) -> Option<Vec<String>> {
    let (_, rest) = source.split_once(&format!("const {name}: string[] ="))?;
    serde_json::Deserializer::from_str(rest)
        .into_iter()
        .next()?
        .ok()
}
