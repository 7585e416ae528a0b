//! The list of tools, and their schemas.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde_json::Value;
use termlink_client::{Client, Code, Result};

use super::call::Done;
use super::job_tools::{JobAction, JobReport, JobStart};
use super::message_tools::{
    Contact, Discover, Inbox, Post, Reply, Search, Status, Subscribe, Thread,
};

macro_rules! tools {
    ($($name:literal => $arguments:ident, $sends:literal;)+) => {
        pub(super) fn list() -> Vec<Tool> {
            vec![$(describe::<$arguments>($name, $sends)),+]
        }

        pub(super) async fn call(client: &Client, name: &str, arguments: JsonObject) -> Result<Done> {
            let bad = |error| Code::Invalid.error(format!("bad arguments: {error}")).hint("See the tool's schema.");
            match name {
                $($name => serde_json::from_value::<$arguments>(arguments.into()).map_err(bad)?.run(client).await,)+
                _ => Err(Code::NotFound.error(format!("there is no tool {name}"))),
            }
        }
    };
}

tools! {
    "discover" => Discover, false;
    "contact" => Contact, true;
    "inbox" => Inbox, false;
    "reply" => Reply, true;
    "status" => Status, false;
    "thread" => Thread, false;
    "search" => Search, false;
    "post" => Post, true;
    "subscribe" => Subscribe, false;
    "job_start" => JobStart, true;
    "job" => JobAction, true;
    "job_report" => JobReport, true;
}

/// A tool with the plainest schema that says it all, since every byte is in the model's context.
fn describe<T: JsonSchema>(name: &'static str, sends: bool) -> Tool {
    let settings = schemars::generate::SchemaSettings::default()
        .with(|settings| settings.inline_subschemas = true);
    let mut schema = settings
        .into_generator()
        .into_root_schema_for::<T>()
        .as_object()
        .cloned()
        .unwrap_or_default();
    let description =
        schema.get("description").and_then(Value::as_str).unwrap_or_default().to_owned();
    schema.retain(|key, _| ["type", "properties", "required"].contains(&key.as_str()));
    let properties = schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|all| all.values_mut());
    for property in properties.filter_map(Value::as_object_mut) {
        property.retain(|key, _| !["format", "minimum"].contains(&key.as_str()));
        if let Some(Value::Array(choices)) = property.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
        if let Some(first) = property.get("type").and_then(|types| types.get(0)).cloned() {
            property.insert("type".to_owned(), first);
        }
    }
    let annotations = if sends {
        ToolAnnotations::new().destructive(false)
    } else {
        ToolAnnotations::new().read_only(true)
    };
    Tool::new(name, description, schema).with_annotations(annotations)
}
