//! What a host may use: the limits that an operator sets, and the memory budget.

pub(crate) mod memory;
pub(crate) mod quota;
mod topic_count;
