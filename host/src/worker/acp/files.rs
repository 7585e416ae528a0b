//! Giving an agent a job's attachments, which lie outside its working directory.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use data_encoding::BASE64;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::messages::{Block, Capabilities, Resource};

/// The parts of a prompt that carry `files`, in the best way that the agent offers for each.
pub(super) fn blocks(files: &[PathBuf], capabilities: &Capabilities) -> Vec<Block> {
    // Such an agent is given the folder, and the prompt's text names each file in it.
    let reads_folder = capabilities.session.additional_directories.is_some();
    let mut room = Room {
        text_bytes: TEXT_BYTES,
        binary_bytes: BINARY_BYTES,
    };

    let mut blocks = Vec::new();
    for path in files {
        let mut block = None;
        if capabilities.prompt.image {
            block = room.image(path);
        }
        if block.is_none() && !reads_folder && capabilities.prompt.embedded_context {
            block = room.resource(path);
        }
        if block.is_none() && !reads_folder {
            block = Some(link(path));
        }
        blocks.extend(block);
    }
    blocks
}

/// How much more one prompt may embed.
struct Room {
    text_bytes: u64,
    binary_bytes: u64,
}

impl Room {
    fn image(&mut self, path: &Path) -> Option<Block> {
        let mime_type = match extension(path)?.as_str() {
            "png" => "image/png",
            "jpg" | "jpeg" => "image/jpeg",
            "gif" => "image/gif",
            "webp" => "image/webp",
            _ => return None,
        };
        Some(Block::Image {
            mime_type,
            data: self.base64(path)?,
        })
    }

    /// Embeds a text or a PDF. A model's API may refuse a whole prompt that has other data.
    fn resource(&mut self, path: &Path) -> Option<Block> {
        let uri = uri(path);
        let resource = if extension(path).as_deref() == Some("pdf") {
            Resource::Blob {
                uri,
                mime_type: "application/pdf",
                blob: self.base64(path)?,
            }
        } else {
            Resource::Text {
                uri,
                text: self.text(path)?,
            }
        };
        Some(Block::Resource { resource })
    }

    fn text(&mut self, path: &Path) -> Option<String> {
        let text = String::from_utf8(read_within(path, self.text_bytes)?).ok()?;
        if text.contains('\0') {
            return None;
        }
        self.text_bytes = self.text_bytes.checked_sub(text.len() as u64)?;
        Some(text)
    }

    fn base64(&mut self, path: &Path) -> Option<String> {
        let bytes = read_within(path, self.binary_bytes.min(BINARY_FILE_BYTES))?;
        self.binary_bytes = self.binary_bytes.checked_sub(bytes.len() as u64)?;
        Some(BASE64.encode(&bytes))
    }
}

/// Every agent takes a link, but it may ask for permission before it follows one.
fn link(path: &Path) -> Block {
    let name = path.file_name().unwrap_or_default();
    Block::ResourceLink {
        uri: uri(path),
        name: name.to_string_lossy().into_owned(),
    }
}

fn read_within(path: &Path, bytes: u64) -> Option<Vec<u8>> {
    if path.metadata().ok()?.len() > bytes {
        return None;
    }
    fs::read(path).ok()
}

fn extension(path: &Path) -> Option<String> {
    Some(path.extension()?.to_str()?.to_ascii_lowercase())
}

fn uri(path: &Path) -> String {
    format!(
        "file://{}",
        percent_encode(path.as_os_str().as_bytes(), ESCAPED)
    )
}

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_')
    .remove(b'~');
/// More text would crowd the work out of a model's context.
const TEXT_BYTES: u64 = 256 << 10;
/// Models take no larger image or document.
const BINARY_FILE_BYTES: u64 = 10 << 20;
/// Models take no larger request.
const BINARY_BYTES: u64 = 20 << 20;
