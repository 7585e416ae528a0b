//! What the front ends share: the use cases, their results as JSON and as text, and input and output.

pub(crate) mod agents;
pub(crate) mod attachments;
pub(crate) mod attention;
pub(crate) mod body;
pub(crate) mod claims;
pub(crate) mod command_hints;
pub(crate) mod connection;
pub(crate) mod dialogs;
pub(crate) mod front_end;
pub(crate) mod groups;
pub(crate) mod handoff;
pub(crate) mod hints;
pub(crate) mod input;
pub(crate) mod jobs;
pub(crate) mod load;
pub(crate) mod logging;
pub(crate) mod needs;
pub(crate) mod observer;
pub(crate) mod output;
pub(crate) mod reader;
pub(crate) mod render;
pub(crate) mod scope;
pub(crate) mod send;
pub(crate) mod since;
pub(crate) mod views;
