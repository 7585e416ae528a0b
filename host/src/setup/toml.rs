//! Putting termlink's server into a TOML settings file, and taking it out, with all else kept.
//!
//! An error says why the file cannot be edited.

use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::installed::{allow_in, is_generated};
use crate::harness::settings::{Allow, Tool};

pub(super) fn install(
    text: &str,
    server: &Value,
    approved: &[&str],
    tools: &[Tool],
) -> Result<String, String> {
    edit_servers(text, |servers| {
        let entry = servers.entry(SERVER).or_insert_with(toml_edit::table);
        let entry = entry
            .as_table_like_mut()
            .ok_or("its `termlink` server is not a table")?;

        let earlier = entry.get("args").map(texts).unwrap_or_default();
        let was_approved = allow_in(&earlier).unwrap_or(Allow::None).approved(tools);
        for (key, value) in server.as_object().into_iter().flatten() {
            set_key(entry, key, value)?;
        }
        set_approvals(entry, approved, &was_approved)
    })
}

pub(super) fn remove(text: &str) -> Result<String, String> {
    edit_servers(text, |servers| {
        servers.remove(SERVER);
        Ok(())
    })
}

/// The arguments of the `termlink` server, if there is one.
pub(super) fn server_arguments(text: &str) -> Result<Option<Vec<String>>, String> {
    let document = parse(text)?;
    let server = document
        .get("mcp_servers")
        .and_then(|servers| servers.get(SERVER));
    Ok(server.map(|server| server.get("args").map(texts).unwrap_or_default()))
}

/// Changes the table of servers, unless its `termlink` server was written by hand.
fn edit_servers(
    text: &str,
    change: impl FnOnce(&mut dyn TableLike) -> Result<(), String>,
) -> Result<String, String> {
    if server_arguments(text)?.is_some_and(|arguments| !is_generated(&arguments)) {
        return Ok(text.to_owned());
    }

    let mut document = parse(text)?;
    let before = document.to_string();
    let servers = document.entry("mcp_servers").or_insert_with(implicit_table);
    change(
        servers
            .as_table_like_mut()
            .ok_or("`mcp_servers` is not a table")?,
    )?;

    // The library writes bare line feeds, whatever it read.
    let after = document.to_string();
    if after == before {
        Ok(text.to_owned())
    } else if text.contains("\r\n") {
        Ok(after.replace("\r\n", "\n").replace('\n', "\r\n"))
    } else {
        Ok(after)
    }
}

/// Sets one key of the server. The command is termlink's, and what the user has tuned stays.
fn set_key(entry: &mut dyn TableLike, key: &str, value: &Value) -> Result<(), String> {
    // JSON's strings, numbers and lists of them are also TOML.
    let wanted: toml_edit::Value = value
        .to_string()
        .parse()
        .map_err(|error| format!("{error}"))?;
    let wanted = toml_edit::value(wanted);

    match entry.get_mut(key) {
        None => _ = entry.insert(key, wanted),
        Some(present) if key == "command" || key == "args" => {
            if (present.as_str(), texts(present)) != (wanted.as_str(), texts(&wanted)) {
                *present = wanted;
            }
        }
        Some(present) => {
            let listed = texts(present);
            if let Some(list) = present.as_array_mut() {
                list.extend(
                    texts(&wanted)
                        .into_iter()
                        .filter(|name| !listed.contains(name)),
                );
            }
        }
    }
    Ok(())
}

/// A mode that the user has given a tool stays, unless it is an approval that `setup` made.
fn set_approvals(
    entry: &mut dyn TableLike,
    approved: &[&str],
    was_approved: &[&str],
) -> Result<(), String> {
    let tools = entry.entry("tools").or_insert_with(implicit_table);
    let tools = tools
        .as_table_like_mut()
        .ok_or("the `tools` of its server is not a table")?;

    for name in was_approved.iter().filter(|name| !approved.contains(name)) {
        let Some(tool) = tools.get_mut(name).and_then(Item::as_table_like_mut) else {
            continue;
        };
        if tool.get(MODE).and_then(Item::as_str) == Some(APPROVE) {
            tool.remove(MODE);
        }
        if tool.is_empty() {
            tools.remove(name);
        }
    }

    for name in approved {
        if let Some(tool) = tools
            .entry(name)
            .or_insert_with(toml_edit::table)
            .as_table_like_mut()
        {
            tool.entry(MODE).or_insert(toml_edit::value(APPROVE));
        }
    }
    Ok(())
}

fn parse(text: &str) -> Result<DocumentMut, String> {
    text.parse()
        .map_err(|error: toml_edit::TomlError| error.to_string())
}

/// A table that gets no header of its own.
fn implicit_table() -> Item {
    let mut table = Table::new();
    table.set_implicit(true);
    Item::Table(table)
}

fn texts(list: &Item) -> Vec<String> {
    let values = list.as_array().into_iter().flatten();
    values
        .filter_map(|value| value.as_str().map(String::from))
        .collect()
}

const SERVER: &str = "termlink";
const MODE: &str = "approval_mode";
const APPROVE: &str = "approve";
