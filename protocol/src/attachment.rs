//! Files that travel with a message. The message names them by hash, and so signs their content.

use serde::{Deserialize, Serialize};

use crate::limits::{self, ATTACHMENT_BYTES, CHUNK_BYTES, LIST_ITEMS, Limit};
use crate::{Code, Detail, Hash, Metadata, Result, meta};

/// The description of a file that is attached to a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Attachment {
    /// The file's name, as the sender gave it. Use [`safe_name`](Self::safe_name) for a path.
    pub name: String,
    /// The file's size in bytes.
    pub size: u64,
    /// The SHA-256 hash of the file's content.
    pub sha256: Hash,
}

impl Attachment {
    /// Reads the attachments that a message's metadata lists.
    ///
    /// This fails if the list is not valid, or if it or one of its files is over a limit.
    pub fn all_in(metadata: &Metadata) -> Result<Vec<Self>> {
        let Some(list) = metadata.get(meta::ATTACHMENTS) else {
            return Ok(Vec::new());
        };
        let all: Vec<Self> = serde_json::from_str(list).map_err(|error| {
            Code::Invalid
                .error(format!("metadata.attachments: {error}"))
                .detail(Detail::BadAttachments)
        })?;
        limits::check("attachments", all.len(), LIST_ITEMS)?;
        for file in &all {
            let size = file.size as usize;
            Limit::Attachment.check("bytes in an attachment", size, ATTACHMENT_BYTES)?;
        }
        Ok(all)
    }

    /// The number of chunks in which the file is uploaded and downloaded.
    pub fn chunks(&self) -> u64 {
        self.size.div_ceil(CHUNK_BYTES as u64)
    }

    /// A file name that is safe to save under: it stays in its folder, is not hidden, and cannot be
    /// taken for a flag.
    pub fn safe_name(&self) -> String {
        let base_name = self.name.rsplit(['/', '\\']).next().unwrap_or_default();
        let is_unsafe = |c: char| !c.is_alphanumeric() && !"._-".contains(c);
        let name = base_name.replace(is_unsafe, "_");

        // A long name keeps its end, which tells the file's type.
        let start = name.ceil_char_boundary(name.len().saturating_sub(SAFE_NAME_BYTES));
        let name = name[start..].trim_start_matches(['.', '-']);

        if name.is_empty() {
            return "file".to_owned();
        }
        name.to_owned()
    }
}

/// This leaves room for a prefix within the 255 bytes that file systems allow in a name.
const SAFE_NAME_BYTES: usize = 200;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_leads_out_of_its_folder() {
        for (name, expected) in [
            ("../../x.png", "x.png"),
            ("..", "file"),
            ("/", "file"),
            ("C:\\a\\.env", "env"),
            ("-rf $(x)\n", "rf___x__"),
            ("größe.png", "größe.png"),
        ] {
            let attachment = Attachment {
                name: name.to_owned(),
                size: 0,
                sha256: Hash::default(),
            };
            assert_eq!(attachment.safe_name(), expected);
        }
    }
}
