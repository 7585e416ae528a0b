//! The list of tools, and their schemas.

use rmcp::ErrorData;
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde_json::Value;
use termlink_client::{Client, Code, Error, Result};
use termlink_host::harness::settings::Allow;
use termlink_host::harness::{Harness, settings};

use super::arguments;
use super::call::Done;
use super::fleet_tools::{Claim, Log};
use super::job_tools::{JobAction, JobReport, JobStart};
use super::message_tools::{
    Contact, Discover, Inbox, Post, Reply, Search, Status, Subscribe, Thread,
};
use super::spec::{Effect, Spec};

/// The tools as one server offers them.
pub(crate) struct Toolbox {
    tools: Vec<Tool>,
    /// What the harness adds to calls for its own use.
    foreign_arguments: &'static [&'static str],
    /// The tools that must send no file of this host.
    text_only: Vec<&'static str>,
    /// Why they must not.
    refusal_of_files: Error,
    /// Whether the callers are on other machines, so that this host's checkout is none of theirs.
    is_remote: bool,
}

impl Toolbox {
    pub(super) fn new(harness: Option<Harness>, allow: Option<Allow>) -> Self {
        // A harness's settings may hold approvals of which this home knows nothing.
        let is_in_doubt = harness.is_some() && allow.is_none();
        let text_only = if allow == Some(Allow::Reading) || is_in_doubt {
            Allow::Reading.approved(ALL_TOOLS)
        } else {
            Vec::new()
        };
        let refusal = Code::Forbidden
            .error("this tool runs without asking your user, so it sends no files")
            .hint("Call it again without `attach`. Changes in a job's worktree go back anyway.");

        let mut toolbox = Self::without_files_in(text_only, refusal);
        if let Some(harness) = harness {
            toolbox.foreign_arguments = harness.adapter().own_tool_arguments();
            if harness.adapter().approves_by_hints() {
                toolbox.hint_approval(&allow.unwrap_or(Allow::None).approved(ALL_TOOLS));
            }
        }
        toolbox
    }

    /// Marks the `approved` tools as keeping to a closed world, which here is the hub's members.
    fn hint_approval(&mut self, approved: &[&str]) {
        for tool in &mut self.tools {
            if approved.contains(&&*tool.name) {
                tool.annotations = tool.annotations.take().map(|hints| hints.open_world(false));
            }
        }
    }

    /// The tools for callers on other machines, whose paths would name this host's files.
    pub(crate) fn for_remote_callers() -> Self {
        let refusal = Code::Forbidden
            .error("the gateway sends no files")
            .hint("Put the text in the message.");
        let all = SPECS.iter().map(|spec| spec.name).collect();
        Self {
            is_remote: true,
            ..Self::without_files_in(all, refusal)
        }
    }

    fn without_files_in(text_only: Vec<&'static str>, refusal_of_files: Error) -> Self {
        let mut tools = describe_all();
        for tool in tools
            .iter_mut()
            .filter(|tool| text_only.contains(&&*tool.name))
        {
            let schema = std::sync::Arc::make_mut(&mut tool.input_schema);
            if let Some(Value::Object(properties)) = schema.get_mut("properties") {
                properties.remove(ATTACH);
            }
        }

        Self {
            tools,
            foreign_arguments: &[],
            text_only,
            refusal_of_files,
            is_remote: false,
        }
    }

    pub(crate) fn list(&self) -> Vec<Tool> {
        self.tools.clone()
    }

    pub(crate) fn find(&self, name: &str) -> Result<&Tool, ErrorData> {
        let tool = self.tools.iter().find(|tool| tool.name == name);
        tool.ok_or_else(|| {
            let message = format!("there is no tool {name:?}; tools/list names them all");
            ErrorData::invalid_params(message, None)
        })
    }

    pub(crate) fn spec(tool: &Tool) -> Spec {
        let spec = SPECS.iter().find(|spec| spec.name == tool.name);
        *spec.expect("each tool is made from its spec")
    }

    /// The arguments with which to [`run`] a tool, from those that a model has given.
    pub(crate) fn prepare(&self, tool: &Tool, mut given: JsonObject) -> Result<JsonObject> {
        given.retain(|name, _| !self.foreign_arguments.contains(&name.as_str()));
        arguments::coerce(&mut given, &tool.input_schema);

        let has_files = given
            .get(ATTACH)
            .is_some_and(|files| !files.is_null() && *files != Value::Array(Vec::new()));
        if has_files && self.text_only.contains(&&*tool.name) {
            return Err(self.refusal_of_files.clone());
        }
        if self.is_remote {
            let action = given.get("action").and_then(Value::as_str);
            let names_a_ref = tool.name == JobStart::SPEC.name
                && given.get("from").is_some_and(|name| !name.is_null());
            if names_a_ref || matches!(action, Some("fetch" | "checkout")) {
                return Err(Code::Forbidden
                    .error("the gateway has no checkout of yours")
                    .hint("Use the action `diff` to see a job's code."));
            }
            if tool.name == JobStart::SPEC.name {
                given.insert("no_code".to_owned(), true.into());
            }
        }
        Ok(given)
    }
}

macro_rules! tools {
    ($($tool:ident),+) => {
        const SPECS: &[Spec] = &[$($tool::SPEC),+];
        pub(crate) const ALL_TOOLS: &[settings::Tool] = &[$($tool::SPEC.for_setup()),+];

        fn describe_all() -> Vec<Tool> {
            vec![$(describe($tool::SPEC, schema_of::<$tool>())),+]
        }

        pub(crate) async fn run(client: &Client, name: &str, given: JsonObject) -> Result<Done> {
            $(if name == $tool::SPEC.name {
                return arguments::parse::<$tool>(given)?.run(client).await;
            })+
            Err(Code::NotFound.error(format!("there is no tool {name}")))
        }
    };
}

tools!(
    Discover, Contact, Inbox, Reply, Status, Thread, Search, Log, Claim, Post, Subscribe, JobStart,
    JobAction, JobReport
);

fn schema_of<T: JsonSchema>() -> schemars::Schema {
    let settings = schemars::generate::SchemaSettings::default()
        .with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>()
}

/// A tool with the plainest schema that says it all, since every byte is in the model's context.
fn describe(spec: Spec, schema: schemars::Schema) -> Tool {
    let mut schema = schema.as_object().cloned().unwrap_or_default();

    let description = schema
        .get("description")
        .and_then(Value::as_str)
        .unwrap_or_default()
        .to_owned();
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

    let annotations = match spec.effect {
        Effect::None => ToolAnnotations::new().read_only(true),
        // A job runs a program, and canceling one ends it.
        _ if [JobStart::SPEC.name, JobAction::SPEC.name].contains(&spec.name) => {
            ToolAnnotations::new()
        }
        _ => ToolAnnotations::new().destructive(false),
    };
    Tool::new(spec.name, description, schema).with_annotations(annotations)
}

const ATTACH: &str = "attach";
