//! Attached files. Each is kept under its uploader and hash, so knowing a hash gives no one a
//! file: only a message that they may read does. It goes when no message refers to it.

use crate::model::upload::Upload;
use bytes::Bytes;
use termlink_protocol::api::{GetChunk, PutChunk};
use termlink_protocol::limits::{self, ATTACHMENT_BYTES, CHUNK_BYTES};
use termlink_protocol::{Attachment, Code, Hasher, Metadata, Millis, Part, Result};

use super::Caller;
use crate::model::mailbox::MessageRef;
use crate::model::schema;
use crate::service::transaction::Transaction;
use crate::{Hub, now};

const MOST_CHUNKS: u64 = (ATTACHMENT_BYTES / CHUNK_BYTES) as u64;
/// How long an upload waits for the message that attaches it.
const UNATTACHED: Millis = 24 * 3_600_000;

impl Caller {
    pub(super) async fn put_chunk(
        &self,
        PutChunk { sha256, index }: PutChunk,
        chunk: Bytes,
    ) -> Result<()> {
        limits::check("bytes in a chunk", chunk.len(), CHUNK_BYTES)?;
        limits::check("a chunk's index", index as usize, MOST_CHUNKS as usize - 1)?;
        let slot = || schema::upload(self.me.fingerprint(), sha256);
        loop {
            let mut change = self.hub.transaction();
            match change.get(&slot()).await? {
                Some(Upload { size: Some(_), .. }) => return Ok(()),
                Some(upload) => return self.hub.store.put_blob(&upload.chunk(index), chunk).await,
                None => change.put(slot(), &new_upload()),
            }
            change.commit().await?;
        }
    }

    pub(super) async fn seal_file(&self, file: Attachment) -> Result<bool> {
        limits::check(
            "bytes in an attachment",
            file.size as usize,
            ATTACHMENT_BYTES,
        )?;
        let slot = || schema::upload(self.me.fingerprint(), file.sha256);
        loop {
            let mut change = self.hub.transaction();
            let upload = change.get(&slot()).await?.unwrap_or_else(new_upload);
            let whole = match upload.size {
                Some(size) => size == file.size,
                None => self.hub.holds(&upload, &file).await?,
            };
            if !whole {
                return Ok(false);
            }
            change.put(
                slot(),
                &Upload {
                    size: Some(file.size),
                    awaited: Some(now()),
                    ..upload
                },
            );
            if change.commit().await? {
                return Ok(true);
            }
        }
    }

    pub(super) async fn get_chunk(
        &self,
        GetChunk {
            message,
            sha256,
            index,
        }: GetChunk,
    ) -> Result<Bytes> {
        let letter = self.letter(message).await?;
        let missing = || {
            Code::NotFound
                .error(format!("the hub has no such attachment of {message}"))
                .hint("Ask its sender to send it again.")
        };
        let attached = self
            .hub
            .attached_to(&letter)
            .await?
            .iter()
            .any(|file| file.sha256 == sha256);
        let upload = self.hub.get(&schema::upload(letter.author, sha256)).await?;
        let chunk = upload
            .filter(|_| attached)
            .ok_or_else(missing)?
            .chunk(index);
        let _turn = self.pages.acquire().await;
        self.hub.store.get_blob(&chunk).await?.ok_or_else(missing)
    }

    /// Ties a message's files to `change`: it is not delivered unless they are.
    pub(super) async fn attach(
        &self,
        change: &mut Transaction<'_>,
        metadata: &Metadata,
    ) -> Result<()> {
        for file in Attachment::all_in(metadata)? {
            let slot = schema::upload(self.me.fingerprint(), file.sha256);
            let upload = change
                .get(&slot)
                .await?
                .filter(|upload| upload.size == Some(file.size));
            let upload = upload.ok_or_else(|| {
                Code::Invalid
                    .error(format!(
                        "the attachment {} was not uploaded",
                        file.safe_name()
                    ))
                    .hint("Use `--attach FILE`.")
            })?;
            change.put(
                slot,
                &Upload {
                    awaited: None,
                    attached: upload.attached + 1,
                    ..upload
                },
            );
        }
        Ok(())
    }
}

impl Hub {
    /// Deletes the files that no kept message refers to.
    pub(super) async fn sweep_files(&self, now: Millis) -> Result<()> {
        for (name, _) in self.entries(schema::uploads()).await? {
            let mut change = self.transaction();
            let Some(upload) = change.get(&schema::uploads().at(&name)).await? else {
                continue;
            };
            let awaited = upload
                .awaited
                .is_some_and(|since| now.saturating_sub(since) < UNATTACHED);
            if !awaited && !self.is_used(&name).await? {
                change.delete(schema::uploads().at(&name));
                change.put(schema::discarded().at(upload.id), &upload);
                change.commit().await?;
            }
        }
        for upload in self.list(schema::discarded()).await? {
            for index in 0..MOST_CHUNKS {
                self.store.delete_blob(&upload.chunk(index)).await?;
            }
            let mut change = self.transaction();
            change.delete(schema::discarded().at(upload.id));
            change.commit().await?;
        }
        Ok(())
    }

    async fn is_used(&self, upload: &str) -> Result<bool> {
        let (uploader, hash) = upload.split_once('/').unwrap_or_default();
        for letter in self
            .list(schema::uses(uploader.parse()?, hash.parse()?))
            .await?
        {
            if letter.offset >= self.floor(&letter.topic).await?.offset
                && !self.attached_to(&letter).await?.is_empty()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A redacted message has none.
    async fn attached_to(&self, letter: &MessageRef) -> Result<Vec<Attachment>> {
        let record = self.record(&letter.topic, letter.offset).await?;
        match &record.batch.parts[(letter.offset - record.offset) as usize] {
            Part::Shown { metadata, body, .. } if body.bytes().is_some() => {
                Attachment::all_in(metadata)
            }
            _ => Ok(Vec::new()),
        }
    }

    async fn holds(&self, upload: &Upload, file: &Attachment) -> Result<bool> {
        let (mut hasher, mut size) = (Hasher::default(), 0);
        for index in 0..file.chunks() {
            let Some(chunk) = self.store.get_blob(&upload.chunk(index)).await? else {
                return Ok(false);
            };
            hasher.update(&chunk);
            size += chunk.len() as u64;
        }
        Ok((hasher.finish(), size) == (file.sha256, file.size))
    }
}

fn new_upload() -> Upload {
    Upload {
        id: rand::random(),
        size: None,
        awaited: Some(now()),
        attached: 0,
    }
}
