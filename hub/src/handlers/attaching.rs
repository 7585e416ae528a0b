//! Attached files. Each is kept under its uploader and hash, so knowing a hash gives no one a
//! file: only a message that they may read does.

use bytes::Bytes;
use termlink_protocol::api::{GetChunk, PutChunk};
use termlink_protocol::limits::{self, ATTACHMENT_BYTES, CHUNK_BYTES};
use termlink_protocol::{Attachment, Code, Fingerprint, Hash, Hasher, Metadata, Part, Result};

use super::Caller;
use crate::keys;

impl Caller {
    pub(super) async fn put_chunk(
        &self,
        PutChunk { sha256, index }: PutChunk,
        chunk: Bytes,
    ) -> Result<()> {
        limits::check("bytes in a chunk", chunk.len(), CHUNK_BYTES)?;
        limits::check("a chunk's index", index as usize, ATTACHMENT_BYTES / CHUNK_BYTES - 1)?;
        let me = self.me.fingerprint();
        // What is sealed may be attached already, and so never changes.
        if self.hub.get(&keys::file(me, sha256)).await?.is_none() {
            self.hub.store.put_blob(&blob(me, sha256, index), chunk).await?;
        }
        Ok(())
    }

    pub(super) async fn seal_file(&self, file: Attachment) -> Result<bool> {
        limits::check("bytes in an attachment", file.size as usize, ATTACHMENT_BYTES)?;
        let me = self.me.fingerprint();
        if let Some(size) = self.hub.get(&keys::file(me, file.sha256)).await? {
            return Ok(size == file.size);
        }
        let (mut hasher, mut size) = (Hasher::default(), 0);
        for index in 0..file.chunks() {
            let Some(chunk) = self.hub.store.get_blob(&blob(me, file.sha256, index)).await? else {
                return Ok(false);
            };
            hasher.update(&chunk);
            size += chunk.len() as u64;
        }
        if (hasher.finish(), size) != (file.sha256, file.size) {
            return Ok(false);
        }
        let mut change = self.hub.transaction();
        change.put(keys::file(me, file.sha256), &size);
        change.commit().await
    }

    pub(super) async fn get_chunk(
        &self,
        GetChunk { message, sha256, index }: GetChunk,
    ) -> Result<Bytes> {
        let letter = self.letter(message).await?;
        let record = self.hub.record(&letter.topic, letter.offset).await?;
        let attached = match &record.batch.parts[(letter.offset - record.offset) as usize] {
            Part::Shown { metadata, body, .. } if body.bytes().is_some() => {
                Attachment::all_in(metadata)?
            }
            _ => Vec::new(),
        };
        let _turn = self.pages.acquire().await;
        let chunk = self.hub.store.get_blob(&blob(letter.author, sha256, index)).await?;
        chunk.filter(|_| attached.iter().any(|file| file.sha256 == sha256)).ok_or_else(|| {
            Code::NotFound
                .error(format!("the hub has no such attachment of {message}"))
                .hint("Ask its sender to send it again.")
        })
    }

    /// A message is not delivered unless its files are.
    pub(super) async fn check_attachments(&self, metadata: &Metadata) -> Result<()> {
        for file in Attachment::all_in(metadata)? {
            if self.hub.get(&keys::file(self.me.fingerprint(), file.sha256)).await?
                != Some(file.size)
            {
                return Err(Code::Invalid
                    .error(format!("the attachment {} was not uploaded", file.safe_name()))
                    .hint("Use `--attach FILE`."));
            }
        }
        Ok(())
    }
}

fn blob(uploader: Fingerprint, file: Hash, index: u64) -> String {
    format!("{uploader}-{file}-{index}")
}
