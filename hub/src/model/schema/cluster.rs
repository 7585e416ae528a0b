//! The keys that the hubs of a cluster share.

use super::{Folder, Key};
use crate::model::credentials::Credentials;
use crate::model::heartbeat::Heartbeat;
use crate::model::running_time::RunningTime;

/// The hub's secrets. They are here only if several hubs can share the store.
pub(crate) fn credentials() -> Key<Credentials> {
    Key::new("credentials".to_owned())
}

/// How many migration steps the data has been through. Data without this key has had none.
pub(crate) fn format() -> Key<usize> {
    Key::new("format".to_owned())
}

/// For how long hubs have run on this store.
pub(crate) fn running_time() -> Key<RunningTime> {
    Key::new("running-time".to_owned())
}

/// The start of the keys that need not outlast the hubs that wrote them.
pub(crate) const LIVE: &str = "live/";

/// By id: the running hubs.
pub(crate) fn nodes() -> Folder<Heartbeat> {
    Folder::new(format!("{LIVE}node/"))
}
