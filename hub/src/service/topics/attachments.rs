//! Attached files.
//!
//! Each file is kept under its uploader and its hash. Knowing a hash therefore gives no one a
//! file: only a message that they may read does. A file goes when no message refers to it.

use bytes::Bytes;
use termlink_protocol::api::{GetChunk, PutChunk};
use termlink_protocol::limits::{self, ATTACHMENT_BYTES, CHUNK_BYTES};
use termlink_protocol::{Attachment, Code, Detail, Hasher, Metadata, Millis, Part, Result};

use crate::Hub;
use crate::model::mailbox::MessageRef;
use crate::model::schema;
use crate::model::upload::Upload;
use crate::service::Principal;
use crate::service::transaction::Transaction;
use crate::util::now;

impl Principal {
    pub(crate) async fn put_chunk(&self, request: PutChunk, chunk: Bytes) -> Result<()> {
        let PutChunk { sha256, index } = request;
        limits::check("bytes in a chunk", chunk.len(), CHUNK_BYTES)?;
        limits::check("a chunk's index", index as usize, MAX_CHUNKS as usize - 1)?;

        // The upload's record is stored before any chunk, so that a sweep can find every chunk.
        let upload = loop {
            let key = schema::upload(self.identity.fingerprint(), sha256);
            let mut tx = self.hub.transaction();
            if let Some(upload) = tx.get(&key).await? {
                break upload;
            }
            tx.put(key, &new_upload());
            tx.commit().await?;
        };

        let is_finished = upload.size.is_some();
        if is_finished {
            return Ok(());
        }
        self.hub.store.put_blob(&upload.chunk(index), chunk).await
    }

    /// Makes an upload ready to be attached. Returns false if the hub lacks some of its chunks.
    pub(crate) async fn finish_upload(&self, file: Attachment) -> Result<bool> {
        limits::check(
            "bytes in an attachment",
            file.size as usize,
            ATTACHMENT_BYTES,
        )?;

        self.hub
            .transact(async |tx| {
                let key = schema::upload(self.identity.fingerprint(), file.sha256);
                let mut upload = tx.get(&key).await?.unwrap_or_else(new_upload);
                let is_whole = match upload.size {
                    Some(size) => size == file.size,
                    None => self.hub.chunks_match(&upload, &file).await?,
                };
                if !is_whole {
                    return Ok(false);
                }

                upload.size = Some(file.size);
                upload.awaited = Some(now());
                tx.put(key, &upload);
                Ok(true)
            })
            .await
    }

    pub(crate) async fn get_chunk(&self, request: GetChunk) -> Result<Bytes> {
        let missing = || {
            Code::NotFound
                .error(format!(
                    "the hub has no such attachment of {}",
                    request.message
                ))
                .hint("Ask its sender to send it again.")
        };

        let message = self.message_ref(request.message).await?;
        let files = self.hub.attachments_of(&message).await?;
        if !files.iter().any(|file| file.sha256 == request.sha256) {
            return Err(missing());
        }

        let key = schema::upload(message.author, request.sha256);
        let upload = self.hub.get(&key).await?.ok_or_else(missing)?;

        let chunk = self
            .hub
            .store
            .get_blob(&upload.chunk(request.index))
            .await?;
        chunk.ok_or_else(missing)
    }

    /// Ties a message's files to `tx`, so that the message is stored only if the hub has them.
    pub(crate) async fn attach_uploads(
        &self,
        tx: &mut Transaction<'_>,
        metadata: &Metadata,
    ) -> Result<()> {
        for file in Attachment::all_in(metadata)? {
            let key = schema::upload(self.identity.fingerprint(), file.sha256);
            let mut upload = match tx.get(&key).await? {
                Some(upload) if upload.size == Some(file.size) => upload,
                _ => {
                    let message = format!("the attachment {} was not uploaded", file.safe_name());
                    return Err(Code::Invalid.error(message).detail(Detail::BadAttachments));
                }
            };

            upload.awaited = None;
            upload.attached += 1;
            tx.put(key, &upload);
        }
        Ok(())
    }
}

impl Hub {
    /// Deletes the files that no kept message refers to. Each is first listed as discarded, so
    /// that its chunks are still deleted after a crash.
    pub(crate) async fn delete_unused_uploads(&self) -> Result<()> {
        for (name, _) in self.entries(schema::uploads()).await? {
            self.discard_if_unused(&name).await?;
        }
        self.delete_discarded_uploads().await
    }

    /// Deletes the chunks of the uploads that are listed as discarded.
    pub(crate) async fn delete_discarded_uploads(&self) -> Result<()> {
        for upload in self.list(schema::discarded()).await? {
            for index in 0..MAX_CHUNKS {
                self.store.delete_blob(&upload.chunk(index)).await?;
            }
            let mut tx = self.transaction();
            tx.delete(schema::discarded().at(upload.id));
            tx.commit().await?;
        }
        Ok(())
    }

    pub(crate) async fn discard_if_unused(&self, name: &str) -> Result<()> {
        let key = schema::uploads().at(name);
        let mut tx = self.transaction();
        let Some(upload) = tx.get(&key).await? else {
            return Ok(());
        };
        if let Some(since) = upload.awaited
            && since >= self.older_than(UNATTACHED_MILLIS).await?
        {
            return Ok(());
        }
        if self.is_attached(name).await? {
            return Ok(());
        }

        tx.delete(key);
        tx.put(schema::discarded().at(upload.id), &upload);
        tx.commit().await?;
        Ok(())
    }

    /// Whether a message that is neither expired nor redacted attaches the upload `UPLOADER/HASH`.
    async fn is_attached(&self, name: &str) -> Result<bool> {
        let (uploader, hash) = name.split_once('/').unwrap_or_default();
        let uses = schema::uses(uploader.parse()?, hash.parse()?);

        for message in self.list(uses).await? {
            let is_kept = message.offset >= self.floor(&message.topic).await?.offset;
            if is_kept && !self.attachments_of(&message).await?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The files that a message attaches. A redacted message has none.
    async fn attachments_of(&self, message: &MessageRef) -> Result<Vec<Attachment>> {
        let record = self.record(&message.topic, message.offset).await?;
        let index = (message.offset - record.offset) as usize;

        match &record.batch.parts[index] {
            Part::Shown { metadata, body, .. } if body.bytes().is_some() => {
                Attachment::all_in(metadata)
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Whether the stored chunks add up to the file's size and hash.
    async fn chunks_match(&self, upload: &Upload, file: &Attachment) -> Result<bool> {
        let mut hasher = Hasher::default();
        let mut size = 0;
        for index in 0..file.chunks() {
            let Some(chunk) = self.store.get_blob(&upload.chunk(index)).await? else {
                return Ok(false);
            };
            hasher.update(&chunk);
            size += chunk.len() as u64;
        }

        Ok(size == file.size && hasher.finish() == file.sha256)
    }
}

fn new_upload() -> Upload {
    Upload::new(rand::random(), now())
}

/// How long an upload waits for the message that attaches it.
const UNATTACHED_MILLIS: Millis = 24 * 3_600_000;
const MAX_CHUNKS: u64 = (ATTACHMENT_BYTES / CHUNK_BYTES) as u64;
