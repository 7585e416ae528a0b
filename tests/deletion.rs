//! Deleting topics, and what comes after.
