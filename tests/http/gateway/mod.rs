//! The HTTP API, on a real gateway and hub.

mod jobs;
mod limits;
mod mail;
mod outside_clients;
mod restore;
mod tokens;
mod topics;
