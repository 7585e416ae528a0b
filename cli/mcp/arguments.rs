//! Reading a tool's arguments as models write them.

use rmcp::model::JsonObject;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use termlink_client::protocol::json;
use termlink_client::protocol::limits::{BODY_BYTES, JSON_VALUES};
use termlink_client::{Code, Limit, Result};

/// Gives each argument the type that `schema` wants, where its value can mean only one thing.
pub(super) fn coerce(arguments: &mut JsonObject, schema: &JsonObject) {
    for (name, value) in arguments {
        let wanted = schema
            .get("properties")
            .and_then(|all| all[name]["type"].as_str());
        if let Some(converted) = wanted.and_then(|wanted| convert(value, wanted)) {
            *value = converted;
        }
    }
}

/// An error names the argument that is wrong.
pub(super) fn parse<T: DeserializeOwned>(arguments: JsonObject) -> Result<T> {
    // A tool may split a text into many, so none goes further than the largest that can be sent.
    for (name, value) in &arguments {
        let bytes = value.as_str().map_or(0, str::len);
        Limit::Body.check(&format!("bytes in `{name}`"), bytes, BODY_BYTES)?;
    }

    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        Code::Invalid
            .error(format!("bad arguments: {error}"))
            .hint("See the tool's schema.")
    })
}

fn convert(value: &Value, wanted: &str) -> Option<Value> {
    match (wanted, value) {
        ("boolean" | "integer" | "array", Value::String(text)) if text.is_empty() => {
            Some(Value::Null)
        }
        ("boolean", Value::String(text)) => {
            text.trim().to_lowercase().parse().ok().map(Value::Bool)
        }
        ("integer", Value::String(text)) => whole_number(text.trim().parse().ok()?),
        ("integer", Value::Number(number)) if number.is_f64() => whole_number(number.as_f64()?),
        ("string", Value::Number(number)) if !number.is_f64() => Some(json!(number.to_string())),
        ("array", Value::String(text)) => {
            // Some models write a list as JSON inside a string.
            json::check(text.as_bytes(), JSON_VALUES).ok()?;
            let list = serde_json::from_str::<Vec<String>>(text);
            Some(json!(list.unwrap_or_else(|_| vec![text.clone()])))
        }
        _ => None,
    }
}

fn whole_number(number: f64) -> Option<Value> {
    let is_exact = number.fract() == 0.0 && (0.0..=LARGEST_EXACT).contains(&number);
    is_exact.then(|| json!(number as u64))
}

/// Above this, a floating-point number skips integers.
const LARGEST_EXACT: f64 = (1_u64 << 53) as f64;
