//! Reading what a user gives, and showing results to people and programs.

pub(crate) mod agents;
pub(crate) mod body;
pub(crate) mod front_end;
pub(crate) mod hints;
pub(crate) mod input;
pub(crate) mod jobs;
pub(crate) mod logging;
pub(crate) mod next_step;
pub(crate) mod observer;
pub(crate) mod output;
pub(crate) mod render;
pub(crate) mod scope;
pub(crate) mod send;
pub(crate) mod since;
pub(crate) mod views;
