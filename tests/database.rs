//! How a hub connects to PostgreSQL, and what it does when that fails.
