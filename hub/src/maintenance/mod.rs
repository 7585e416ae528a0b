//! Checking, backing up, restoring, salvaging and migrating a hub's directory.
//!
//! What only reads a directory works beside a running hub. What changes one takes its
//! [lock](crate::DataDir::lock) first.

mod backup;
mod check;
mod log_values;
mod migrate;
mod restore;
mod salvage;

pub use self::backup::{backup, copy};
pub use self::check::{Contents, check};
pub use self::migrate::migrate;
pub use self::restore::{Restored, restore};
pub use self::salvage::{Salvaged, salvage, salvage_to_backup};
pub use crate::service::history::KeptUndone;
