//! The hub's memory budget.
