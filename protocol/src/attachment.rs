//! Files that travel with a message. The message names them by hash, and so signs their content.

use serde::{Deserialize, Serialize};

use crate::limits::{self, ATTACHMENT_BYTES, CHUNK_BYTES, LIST_ITEMS};
use crate::{Code, Hash, Metadata, Result, meta};

/// One attached file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    /// Its name, as the sender gave it. Use [`safe_name`](Self::safe_name) for a path.
    pub name: String,
    /// Its length.
    pub size: u64,
    /// The hash of its content.
    pub sha256: Hash,
}

impl Attachment {
    /// Those that a message's metadata lists.
    pub fn all_in(metadata: &Metadata) -> Result<Vec<Self>> {
        let Some(list) = metadata.get(meta::ATTACHMENTS) else {
            return Ok(Vec::new());
        };
        let all: Vec<Self> = serde_json::from_str(list).map_err(|error| {
            Code::Invalid
                .error(format!("metadata.attachments: {error}"))
                .hint("Use `--attach FILE`, which fills it in.")
        })?;
        limits::check("attachments", all.len(), LIST_ITEMS)?;
        all.iter()
            .try_for_each(|file| {
                limits::check(
                    "bytes in an attachment",
                    file.size as usize,
                    ATTACHMENT_BYTES,
                )
            })
            .map(|()| all)
    }

    /// How many chunks it travels in.
    pub fn chunks(&self) -> u64 {
        self.size.div_ceil(CHUNK_BYTES as u64)
    }

    /// A name that stays in its folder, and is neither hidden nor taken for a flag.
    pub fn safe_name(&self) -> String {
        let last = self.name.rsplit(['/', '\\']).next().unwrap_or_default();
        let name: String = last
            .chars()
            .map(|c| {
                if c.is_alphanumeric() || "._-".contains(c) {
                    c
                } else {
                    '_'
                }
            })
            .collect();
        // The end is kept, since it tells the file's type.
        match name[name.ceil_char_boundary(name.len().saturating_sub(200))..]
            .trim_start_matches(['.', '-'])
        {
            "" => "file".to_owned(),
            name => name.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_leads_out_of_its_folder() {
        let safe = |name: &str| {
            Attachment {
                name: name.to_owned(),
                size: 0,
                sha256: Hash::default(),
            }
            .safe_name()
        };
        assert_eq!(
            [
                "../../x.png",
                "..",
                "/",
                "C:\\a\\.env",
                "-rf $(x)\n",
                "größe.png"
            ]
            .map(safe),
            ["x.png", "file", "file", "env", "rf___x__", "größe.png"]
        );
    }
}
