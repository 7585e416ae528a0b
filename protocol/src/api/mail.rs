//! Requests about mail: the contacts and mentions that are addressed to the caller.

use serde::{Deserialize, Serialize};

/// Waits for mail, which comes attached to the reply and stays unread. The reply is the `from`
/// of the next request.
#[derive(Debug, Serialize, Deserialize)]
pub struct Arrivals {
    /// Where to go on. Without it, the hub answers at once with the present end.
    #[serde(default)]
    pub from: Option<u64>,
}
