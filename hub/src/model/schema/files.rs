//! The keys of attached files.

use termlink_protocol::{Fingerprint, Hash};

use super::{Folder, Key};
use crate::model::mailbox::MessageRef;
use crate::model::upload::Upload;

/// By `UPLOADER/HASH`: the attached files.
pub(crate) fn uploads() -> Folder<Upload> {
    Folder::new("file/".to_owned())
}

pub(crate) fn upload(uploader: Fingerprint, hash: Hash) -> Key<Upload> {
    uploads().at(format_args!("{uploader}/{hash}"))
}

/// By id: uploads that nothing refers to, until their chunks are deleted.
pub(crate) fn discarded() -> Folder<Upload> {
    Folder::new("discard/".to_owned())
}

/// Derived: by message id, the messages that attach a file.
pub(crate) fn uses(uploader: Fingerprint, hash: Hash) -> Folder<MessageRef> {
    Folder::new(format!("use/{uploader}/{hash}/"))
}
