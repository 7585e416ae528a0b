//! Putting termlink's entries into a harness's settings, and taking them out, with all else kept.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table};

use super::Harness;

const SERVER: &str = "termlink";

/// What belongs in one settings file.
#[derive(Clone, Debug)]
pub(super) struct Entries {
    /// Hook handlers, each with its event.
    pub(super) hooks: Vec<(&'static str, Value)>,
    pub(super) server: Option<Value>,
}

impl Entries {
    pub(super) const NONE: Self = Self { hooks: Vec::new(), server: None };
}

/// The text with exactly `wanted` as termlink's entries; an error says why it cannot be edited.
pub(super) fn json(text: &str, harness: Harness, wanted: &Entries) -> Result<String, String> {
    let root = parse(text)?;
    let top = root.object_value_or_create().ok_or("it is not a JSON object")?;
    let present = handlers(&top, harness);
    let same = |(event, handler): &(String, CstNode), (name, value): &(&str, Value)| {
        event == name && handler.to_serde_value().as_ref() == Some(value)
    };
    for (event, handler) in
        wanted.hooks.iter().filter(|hook| !present.iter().any(|old| same(old, hook)))
    {
        let hooks = top.object_value_or_create("hooks").ok_or("`hooks` is not an object")?;
        let groups = hooks
            .array_value_or_create(event)
            .ok_or_else(|| format!("`hooks.{event}` is not a list"))?;
        groups.append(input(&serde_json::json!({ "hooks": [handler] })));
    }
    for (_, stale) in present.iter().filter(|old| !wanted.hooks.iter().any(|hook| same(old, hook)))
    {
        remove_with_empty_parents(stale.clone());
    }
    let server = top.object_value("mcpServers").and_then(|servers| servers.get(SERVER));
    match (server, &wanted.server) {
        (Some(old), _) if !is_generated(&old.to_string()) => {}
        (Some(old), None) => remove_with_empty_parents(old.into()),
        (_, Some(new)) => {
            let servers =
                top.object_value_or_create("mcpServers").ok_or("`mcpServers` is not an object")?;
            let entry = servers
                .object_value_or_create(SERVER)
                .ok_or("its `termlink` server is not an object")?;
            // Keys that the user added to the entry stay.
            for (key, value) in new.as_object().into_iter().flatten() {
                match entry.get(key) {
                    Some(old)
                        if old.value().and_then(|old| old.to_serde_value()).as_ref()
                            == Some(value) => {}
                    Some(old) => old.set_value(input(value)),
                    None => _ = entry.append(key, input(value)),
                }
            }
        }
        (None, None) => {}
    }
    Ok(root.to_string())
}

/// The commands of termlink's hooks in a JSON settings file.
pub(super) fn hook_commands(text: &str, harness: Harness) -> Result<Vec<String>, String> {
    let root = parse(text)?;
    let found = root.object_value().map(|top| handlers(&top, harness)).unwrap_or_default();
    Ok(found.iter().filter_map(|(_, handler)| command(handler)).collect())
}

/// Codex's `config.toml` with `server` as termlink's MCP server.
pub(super) fn toml(text: &str, server: Option<&Value>) -> Result<String, String> {
    let mut document: DocumentMut =
        text.parse().map_err(|error: toml_edit::TomlError| error.to_string())?;
    let before = document.to_string();
    let implicit = || {
        let mut table = Table::new();
        table.set_implicit(true);
        Item::Table(table)
    };
    let servers = document.entry("mcp_servers").or_insert_with(implicit);
    let servers = servers.as_table_like_mut().ok_or("`mcp_servers` is not a table")?;
    match server.and_then(Value::as_object) {
        _ if servers.get(SERVER).is_some_and(|old| {
            !is_generated(&old.get("args").map(Item::to_string).unwrap_or_default())
        }) => {}
        None => _ = servers.remove(SERVER),
        Some(keys) => {
            let entry = servers.entry(SERVER).or_insert_with(toml_edit::table);
            if !entry.is_table_like() {
                return Err("its `termlink` server is not a table".to_owned());
            }
            // What the user has tuned stays.
            let due: Vec<_> = keys
                .iter()
                .filter(|(key, _)| {
                    ["command", "args"].contains(&key.as_str()) || entry.get(key).is_none()
                })
                .collect();
            for (key, value) in due {
                // JSON's strings, numbers and lists of them are also TOML.
                entry[key] = toml_edit::value(
                    value
                        .to_string()
                        .parse::<toml_edit::Value>()
                        .map_err(|error| error.to_string())?,
                );
            }
        }
    }
    // The library writes bare line feeds, whatever it read.
    Ok(match document.to_string() {
        edited if edited == before => text.to_owned(),
        edited if text.contains("\r\n") => edited.replace("\r\n", "\n").replace('\n', "\r\n"),
        edited => edited,
    })
}

/// Whether a `termlink` server's entry is from `setup`. One that was written by hand is left alone.
fn is_generated(entry: &str) -> bool {
    entry.contains("--harness")
}

/// JSON with comments and trailing commas, and nothing looser.
fn parse(text: &str) -> Result<CstRootNode, String> {
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    CstRootNode::parse(text, &options).map_err(|error| error.to_string())
}

/// termlink's hook handlers, each with its event.
fn handlers(top: &CstObject, harness: Harness) -> Vec<(String, CstNode)> {
    // Only the exact form that `setup` writes. Any other call of termlink is the user's own.
    let form = format!(
        r"termlink[^ ]* hook {harness}( --name [^ ]+)?( --hub [^ ]+)?( --wake| 2>/dev/null \|\| true)$"
    );
    let form = regex_lite::Regex::new(&form).expect("a harness's name is a plain word");
    let ours = |handler: &CstNode| command(handler).is_some_and(|line| form.is_match(&line));
    let mut found = Vec::new();
    for event in top.object_value("hooks").map(|hooks| hooks.properties()).unwrap_or_default() {
        let groups = event.array_value().map(|groups| groups.elements()).unwrap_or_default();
        let all = groups
            .iter()
            .filter_map(|group| group.as_object()?.array_value("hooks"))
            .flat_map(|list| list.elements());
        found.extend(
            all.filter(ours).map(|handler| (event.decoded_name().unwrap_or_default(), handler)),
        );
    }
    found
}

fn command(handler: &CstNode) -> Option<String> {
    Some(handler.to_serde_value()?.get("command")?.as_str()?.to_owned())
}

/// Removes a node, or the largest part of the file that holds nothing else.
fn remove_with_empty_parents(mut node: CstNode) {
    while let Some(parent) = node
        .parent()
        .filter(|parent| parent.parent().is_some_and(|above| above.as_root().is_none()))
    {
        let alone = parent.as_object_prop().is_some()
            || parent.children_exclude_trivia_and_tokens().len() == 1;
        if !alone || parent.children().iter().any(CstNode::is_comment) {
            break;
        }
        node = parent.into();
    }
    node.remove();
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(keys) => CstInputValue::Object(
            keys.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}
