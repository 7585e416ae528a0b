//! Putting termlink's entries into a JSON settings file, and taking them out, with all else kept.
//!
//! An error says why the file cannot be edited.

use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use regex_lite::Regex;
use serde_json::{Value, json};

use super::installed::is_generated;
use crate::harness::Harness;
use crate::harness::settings::{Hook, JsonEntries, ListItem, parse_options};

/// The text with exactly `wanted` as termlink's entries. `ours` are the list items that an earlier
/// `setup` added, and only those are ever taken out.
pub(super) fn edit(
    text: &str,
    harness: Harness,
    wanted: &JsonEntries,
    ours: &[ListItem],
) -> Result<String, String> {
    let root = parse(text)?;
    let top = root
        .object_value_or_create()
        .ok_or("it is not a JSON object")?;

    set_hooks(&top, harness, &wanted.hooks)?;
    set_server(&top, wanted.server.as_ref())?;
    for item in &wanted.list_items {
        add_item(&top, item)?;
    }
    for item in ours.iter().filter(|item| !wanted.list_items.contains(item)) {
        if let Some(node) = find_item(&top, item) {
            remove_with_empty_parents(node);
        }
    }
    Ok(root.to_string())
}

/// The words of one of termlink's hooks, if there is one.
pub(super) fn hook_words(text: &str, harness: Harness) -> Result<Option<Vec<String>>, String> {
    let root = parse(text)?;
    let found = root
        .object_value()
        .map(|top| handlers(&top, harness))
        .unwrap_or_default();

    // A background hook's line first checks that the program is there.
    let line = found.iter().find_map(|(_, handler)| command(handler));
    Ok(line.and_then(|line| shlex::split(line.rsplit("; then ").next()?)))
}

/// The arguments of the `termlink` server, if there is one.
pub(super) fn server_arguments(text: &str) -> Result<Option<Vec<String>>, String> {
    let root = parse(text)?;
    Ok(root.object_value().as_ref().and_then(arguments_of_server))
}

pub(super) fn has_item(text: &str, item: &ListItem) -> bool {
    let Ok(root) = parse(text) else {
        return false;
    };
    root.object_value()
        .is_some_and(|top| find_item(&top, item).is_some())
}

fn set_hooks(top: &CstObject, harness: Harness, wanted: &[Hook]) -> Result<(), String> {
    let present = handlers(top, harness);
    let is_same = |(event, handler): &(String, CstNode), hook: &Hook| {
        event == hook.event && handler.to_serde_value().as_ref() == Some(&hook.handler)
    };

    for hook in wanted
        .iter()
        .filter(|hook| !present.iter().any(|old| is_same(old, hook)))
    {
        let events = top
            .object_value_or_create("hooks")
            .ok_or("`hooks` is not an object")?;
        let groups = events
            .array_value_or_create(hook.event)
            .ok_or_else(|| format!("`hooks.{}` is not a list", hook.event))?;

        let mut group = json!({ "hooks": [hook.handler] });
        if let Some(matcher) = &hook.matcher {
            group["matcher"] = json!(matcher);
        }
        groups.append(input(&group));
    }

    for (_, stale) in present
        .iter()
        .filter(|old| !wanted.iter().any(|hook| is_same(old, hook)))
    {
        remove_handler(stale);
    }
    Ok(())
}

/// Removes a handler, with its group's matcher if it was the only one there.
fn remove_handler(handler: &CstNode) {
    let list = handler
        .parent()
        .filter(|list| list.children_exclude_trivia_and_tokens().len() == 1);
    let group = list.and_then(|list| list.parent()?.parent()?.as_object());
    if let Some(matcher) = group.and_then(|group| group.get("matcher")) {
        matcher.remove();
    }
    remove_with_empty_parents(handler.clone());
}

fn set_server(top: &CstObject, wanted: Option<&Value>) -> Result<(), String> {
    if arguments_of_server(top).is_some_and(|arguments| !is_generated(&arguments)) {
        return Ok(());
    }
    let Some(wanted) = wanted else {
        if let Some(old) = top
            .object_value("mcpServers")
            .and_then(|servers| servers.get(SERVER))
        {
            remove_with_empty_parents(old.into());
        }
        return Ok(());
    };

    let servers = top
        .object_value_or_create("mcpServers")
        .ok_or("`mcpServers` is not an object")?;
    let entry = servers
        .object_value_or_create(SERVER)
        .ok_or("its `termlink` server is not an object")?;

    // Keys that the user added to the entry stay.
    for (key, value) in wanted.as_object().into_iter().flatten() {
        match entry.get(key) {
            Some(old)
                if old.value().and_then(|old| old.to_serde_value()).as_ref() == Some(value) => {}
            Some(old) => old.set_value(input(value)),
            None => _ = entry.append(key, input(value)),
        }
    }
    Ok(())
}

fn arguments_of_server(top: &CstObject) -> Option<Vec<String>> {
    let server = top
        .object_value("mcpServers")?
        .get(SERVER)?
        .value()?
        .to_serde_value()?;
    Some(serde_json::from_value(server["args"].clone()).unwrap_or_default())
}

fn add_item(top: &CstObject, item: &ListItem) -> Result<(), String> {
    let (Some((name, parents)), None) = (item.path.split_last(), find_item(top, item)) else {
        return Ok(());
    };

    let mut object = top.clone();
    for key in parents {
        object = object
            .object_value_or_create(key)
            .ok_or(format!("`{key}` is not an object"))?;
    }
    let list = object
        .array_value_or_create(name)
        .ok_or(format!("`{name}` is not a list"))?;
    if list.elements().is_empty() {
        list.ensure_multiline();
    }
    list.append(CstInputValue::String(item.text.clone()));
    Ok(())
}

fn find_item(top: &CstObject, item: &ListItem) -> Option<CstNode> {
    let (name, parents) = item.path.split_last()?;
    let object = parents
        .iter()
        .try_fold(top.clone(), |object, key| object.object_value(key))?;

    let mut elements = object.array_value(name)?.elements().into_iter();
    elements.find(|element| {
        element
            .to_serde_value()
            .is_some_and(|value| value == item.text)
    })
}

fn parse(text: &str) -> Result<CstRootNode, String> {
    CstRootNode::parse(text, &parse_options()).map_err(|error| error.to_string())
}

/// termlink's hook handlers, each with its event.
fn handlers(top: &CstObject, harness: Harness) -> Vec<(String, CstNode)> {
    // Only the exact forms that `setup` writes or wrote. Any other call of termlink is the user's.
    let endings = r"( --wake(; fi)?| 2>/dev/null \|\| true)";
    let form = format!(
        r"termlink[^ ]* hook {harness}( --(name|hub|tag|allow) [^ ]+)*( --dialog)?{endings}$"
    );
    let form = Regex::new(&form).expect("a harness's name is a plain word");
    let ours = |handler: &CstNode| command(handler).is_some_and(|line| form.is_match(&line));
    let mut found = Vec::new();
    for event in top
        .object_value("hooks")
        .map(|hooks| hooks.properties())
        .unwrap_or_default()
    {
        let groups = event
            .array_value()
            .map(|groups| groups.elements())
            .unwrap_or_default();
        let all = groups
            .iter()
            .filter_map(|group| group.as_object()?.array_value("hooks"))
            .flat_map(|list| list.elements());
        found.extend(
            all.filter(ours)
                .map(|handler| (event.decoded_name().unwrap_or_default(), handler)),
        );
    }
    found
}

fn command(handler: &CstNode) -> Option<String> {
    Some(
        handler
            .to_serde_value()?
            .get("command")?
            .as_str()?
            .to_owned(),
    )
}

/// Removes a node, or the largest part of the file that holds nothing else.
fn remove_with_empty_parents(mut node: CstNode) {
    while let Some(parent) = node.parent().filter(|parent| {
        parent
            .parent()
            .is_some_and(|above| above.as_root().is_none())
    }) {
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
            keys.iter()
                .map(|(key, value)| (key.clone(), input(value)))
                .collect(),
        ),
    }
}

const SERVER: &str = "termlink";
