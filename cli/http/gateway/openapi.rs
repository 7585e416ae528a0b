//! The OpenAPI description, generated from the operations' types.

use axum::response::Response;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};
use termlink_client::Error;

use super::operation::{IDEMPOTENCY_KEY, Operation, Route, TIMEOUT};
use super::{api, reply};
use crate::app::render::joined;

pub(super) async fn respond() -> Response {
    let mut description = Description::new();
    api::add_public(&mut description);
    reply::json(description.finish().to_string())
}

struct Description {
    paths: Value,
    /// Collects the schemas of the responses.
    outputs: SchemaGenerator,
}

impl api::Registry for Description {
    fn add<O: Operation>(&mut self) {
        let route = O::ROUTE;
        let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
        let input = settings.into_generator().into_root_schema_for::<O>();
        let input = input.as_value();

        let mut description = input["description"].as_str().unwrap_or("").to_owned();
        if !route.permissions.is_empty() {
            description += &format!("\n\nThe token needs one of: {}.", joined(route.permissions));
        }

        let mut operation = json!({
            "operationId": O::schema_name(),
            "description": description,
            "parameters": parameters(&route, input),
            "responses": {
                "200": self.success::<O::Output>(&route),
                "default": self.failure(),
            },
        });
        if let Some(body) = route.body {
            operation["requestBody"] = json!({
                "description": body,
                "content": { "text/plain": { "schema": { "type": "string" } } },
            });
        }
        self.paths[route.path][route.method.as_str().to_lowercase()] = operation;
    }
}

impl Description {
    fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .for_serialize()
            .with(|it| it.definitions_path = "/components/schemas".into());
        Self {
            paths: json!({}),
            outputs: settings.into_generator(),
        }
    }

    fn success<T: JsonSchema>(&mut self, route: &Route) -> Value {
        let schema = json!({ "allOf": [document(true), self.outputs.subschema_for::<T>()] });
        let mut content = json!({ "application/json": { "schema": schema } });
        if let Some(media_type) = route.other_media_type {
            content[media_type] = json!({});
        }
        json!({ "description": "Success.", "content": content })
    }

    fn failure(&mut self) -> Value {
        let mut schema = document(false);
        schema["properties"]["error"] = json!(self.outputs.subschema_for::<Error>());
        schema["required"] = json!(["ok", "error"]);
        json!({
            "description": "A failure. After 504 the message may be stored: repeat it with the \
                            same Idempotency-Key.",
            "content": { "application/json": { "schema": schema } },
        })
    }

    fn finish(mut self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": { "title": "termlink gateway", "version": env!("CARGO_PKG_VERSION") },
            // Relative to this document, so that it holds under a proxy's path prefix.
            "servers": [{ "url": "." }],
            "security": [{ "token": [] }],
            "paths": self.paths,
            "components": {
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
                "schemas": self.outputs.take_definitions(true),
            },
        })
    }
}

fn document(ok: bool) -> Value {
    json!({ "type": "object", "properties": { "ok": { "const": ok } }, "required": ["ok"] })
}

fn parameters(route: &Route, input: &Value) -> Vec<Value> {
    let mut parameters = Vec::new();
    for (name, schema) in input["properties"].as_object().into_iter().flatten() {
        let is_in_path = route.path.contains(&format!("{{{name}}}"));
        let required = input["required"].as_array();
        parameters.push(json!({
            "name": name,
            "in": if is_in_path { "path" } else { "query" },
            "required": required.is_some_and(|names| names.contains(&json!(name))),
            "description": schema["description"].as_str().unwrap_or_default(),
            "schema": without_null(schema.clone()),
        }));
    }

    parameters.push(json!({
        "name": TIMEOUT,
        "in": "query",
        "description": "How long a wait lasts, such as 30s or 5m: 45 s by default, and at most an \
                        hour. The hub gets as long for each answer, and at most 15 s.",
        "schema": { "type": "string", "pattern": "^[0-9]+(ms|s|m|h)?$" },
    }));
    if route.is_repeatable {
        parameters.push(json!({
            "name": IDEMPOTENCY_KEY,
            "in": "header",
            "description": "Your own id. A repeat stores nothing, and returns the first result.",
            "schema": { "type": "string", "minLength": 1 },
        }));
    }
    parameters
}

/// An optional parameter is left out, and is never null.
fn without_null(mut schema: Value) -> Value {
    if let Some(first) = schema["type"].get(0).cloned() {
        schema["type"] = first;
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    schema
}
