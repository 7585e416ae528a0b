//! Moving attached files to and from the hub, a chunk at a time.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use termlink_protocol::api::{GetChunk, PutChunk, SealFile};
use termlink_protocol::limits::{self, ATTACHMENT_BYTES, CHUNK_BYTES};
use termlink_protocol::{Attachment, Code, Hash, Hasher, Message, Result, Topic, TopicId};

use crate::Client;
use crate::files::{self, IoContext};

impl Client {
    /// Puts a file on the hub, so that a [draft can attach it](crate::Draft::attach).
    /// `progress` is given the bytes done and the total.
    pub async fn upload(
        &self,
        path: &Path,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Attachment> {
        let unreadable = |cause: &dyn std::fmt::Display| {
            Code::Invalid
                .error(format!("cannot attach {}: {cause}", path.display()))
                .hint("Give the path of a file on this host.")
        };
        let about = path.metadata().map_err(|error| unreadable(&error))?;
        if !about.is_file() {
            return Err(unreadable(&"it is not a plain file"));
        }
        limits::check(
            "bytes in an attachment",
            about.len() as usize,
            ATTACHMENT_BYTES,
        )
        .map_err(|error| error.context(path.display()))?;
        let mut source = File::open(path).map_err(|error| unreadable(&error))?;
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let file = Attachment {
            name,
            size: about.len(),
            sha256: hash(&source).at(path)?,
        };
        if self.call(SealFile { file: file.clone() }).await? {
            return Ok(file);
        }
        source.rewind().at(path)?;
        for index in 0..file.chunks() {
            self.exchange(
                PutChunk {
                    sha256: file.sha256,
                    index,
                },
                &chunk(&source).at(path)?,
                false,
            )
            .await?;
            progress(file.size.min((index + 1) * CHUNK_BYTES as u64), file.size);
        }
        match self.call(SealFile { file: file.clone() }).await? {
            true => Ok(file),
            false => Err(unreadable(&"it changed while it was being sent")),
        }
    }

    /// Fetches one of a message's files, unless this host has it intact, and returns its path.
    pub async fn download(
        &self,
        message: &Message,
        file: &Attachment,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<PathBuf> {
        let dir = self
            .attachments_dir(&message.topic)
            .join(format!("{:.16}", file.sha256));
        let path = dir.join(file.safe_name());
        if File::open(&path)
            .and_then(|had| hash(&had))
            .is_ok_and(|had| had == file.sha256)
        {
            return Ok(path);
        }
        files::make_dir(&dir)?;
        let (mut partial, mut hasher) = (
            tempfile::NamedTempFile::new_in(&dir).at(&dir)?,
            Hasher::default(),
        );
        for index in 0..file.chunks() {
            let ((), chunk) = self
                .exchange(
                    GetChunk {
                        message: message.id,
                        sha256: file.sha256,
                        index,
                    },
                    &[],
                    false,
                )
                .await?;
            hasher.update(&chunk);
            partial.write_all(&chunk).at(&path)?;
            progress(file.size.min((index + 1) * CHUNK_BYTES as u64), file.size);
        }
        if hasher.finish() != file.sha256 {
            return Err(Code::Damaged.error(format!(
                "{} is not the file that {} signed",
                file.safe_name(),
                message.sender
            )));
        }
        partial.persist(&path).map_err(io::Error::from).at(&path)?;
        Ok(path)
    }

    /// The folder that holds all that is downloaded from a topic.
    pub fn attachments_dir(&self, topic: &Topic) -> PathBuf {
        self.membership()
            .dir()
            .join(format!("attachments/{}", TopicId::of(topic)))
    }
}

fn chunk(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(CHUNK_BYTES as u64)
        .read_to_end(&mut bytes)
        .map(|_| bytes)
}

fn hash(file: &File) -> io::Result<Hash> {
    let mut hasher = Hasher::default();
    loop {
        match chunk(file)? {
            end if end.is_empty() => return Ok(hasher.finish()),
            bytes => hasher.update(&bytes),
        }
    }
}
