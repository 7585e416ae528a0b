//! Requests about the hub's history, which a restore replaces.

use serde::{Deserialize, Serialize};

/// To be defined.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CheckHistory {}

/// To be defined.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HistoryCheck {}
