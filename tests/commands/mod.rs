//! The commands for messages, topics, jobs and notes.

mod attachments;
mod channels;
mod claims;
mod code;
mod contact;
mod everyday;
mod fleet;
mod groups;
mod inbox;
mod jobs;
mod log;
mod notes;
mod owners;
mod persons;
mod secrets;
mod threads;
mod via_agent;
