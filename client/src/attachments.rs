//! Moving attached files to and from the hub, a chunk at a time.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use tempfile::NamedTempFile;
use termlink_protocol::api::{GetChunk, PutChunk, SealFile};
use termlink_protocol::job::code;
use termlink_protocol::limits::{self, ATTACHMENT_BYTES, CHUNK_BYTES, LIST_ITEMS, Limit};
use termlink_protocol::{
    Attachment, Code, Detail, Draft, Error, Hash, Hasher, Message, MessageId, Result, Topic,
    TopicId,
};

use crate::files::{self, IoContext};
use crate::request::Wait;
use crate::secrets::Scanner;
use crate::{Client, Observer, Shown, blocking, is_transient};

impl Client {
    /// Uploads and downloads attached files.
    pub fn attachments(&self) -> Attachments<'_> {
        Attachments { client: self }
    }
}

/// The handle from [`Client::attachments`].
#[derive(Clone, Copy, Debug)]
pub struct Attachments<'a> {
    client: &'a Client,
}

impl Attachments<'_> {
    /// Uploads files and attaches them to `draft`.
    ///
    /// All is checked first, so nothing is uploaded for a message that cannot be sent.
    ///
    /// It fails with [`Code::Invalid`] if a file cannot be read, or if it or the draft holds a
    /// [credential](crate::secrets). It fails with [`Code::OverLimit`] if a file is too large.
    /// Dropping the future stops the upload. No message has been sent by then.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Draft, Outgoing, Result};
    /// # async fn example(client: Client) -> Result<()> {
    /// let files = ["build.log".into()];
    /// let draft = client.attachments().attach(Draft::chat("the log"), &files, &()).await?;
    /// client.send(&Outgoing::contact("reviewer".parse()?, draft)).await?;
    /// # Ok(()) }
    /// ```
    pub async fn attach(
        self,
        draft: Draft,
        paths: &[PathBuf],
        observer: &dyn Observer,
    ) -> Result<Draft> {
        limits::check("attachments", paths.len(), LIST_ITEMS)?;
        let mut draft = draft.ready()?;
        self.client.vet(std::slice::from_mut(&mut draft)).await?;

        let mut sources = Vec::new();
        let mut attachments = Vec::new();
        for path in paths {
            let owned_path = path.to_owned();
            // Code has been checked by what it adds, and a patch also quotes what was there before.
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_code = code::is_code(&name, &draft.metadata);
            let scanner = self
                .client
                .membership()
                .refusing_scanner()
                .filter(|_| !is_code);
            let (source, file) = blocking::run(move || open_and_hash(&owned_path, scanner)).await?;
            sources.push((path, source));
            attachments.push(file);
        }
        // The list of files counts towards the metadata's limit.
        let draft = draft.attach(&attachments).ready()?;

        for ((path, source), file) in sources.into_iter().zip(attachments) {
            let name = path.to_string_lossy();
            let progress = |done, total| observer.file_progress(&name, done, total);
            self.upload(path, source, file, progress).await?;
        }
        Ok(draft)
    }

    /// Returns the messages with their files on this host. See [`fetch`](Self::fetch).
    ///
    /// Dropping the future stops the download, and leaves no partial file under its real name.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Message, Result};
    /// # async fn example(client: Client, messages: Vec<Message>) -> Result<()> {
    /// for mail in client.attachments().fetch_all(messages, &()).await? {
    ///     for attachment in mail.attachments {
    ///         println!("{:?}", attachment.path);
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn fetch_all(
        self,
        messages: impl IntoIterator<Item = Message>,
        observer: &dyn Observer,
    ) -> Result<Vec<MessageWithFiles>> {
        let mut all: Vec<_> = messages.into_iter().map(MessageWithFiles::new).collect();
        for message in &mut all {
            self.fetch(message, observer).await?;
        }
        Ok(all)
    }

    /// Downloads a message's files, and fills in its `attachments`.
    ///
    /// A file that is gone, or that does not fit this host's disk, gets an
    /// [`error`](LocalFile::error) in place of its path. The call itself fails only if the link to
    /// the hub does, and then leaves `mail` unchanged.
    pub async fn fetch(self, mail: &mut MessageWithFiles, observer: &dyn Observer) -> Result<()> {
        let mut attachments = Vec::new();
        for file in mail.signed_files() {
            let name = file.safe_name();
            let progress = |done, total| observer.file_progress(&name, done, total);
            match self.download(&mail.message, &file, progress).await {
                Ok(path) => attachments.push(LocalFile::fetched(file, path)),
                Err(error) if is_link_failure(&error) => return Err(error),
                Err(error) => {
                    observer.file_lost(&error);
                    attachments.push(LocalFile::failed(file, mail.message.id, error));
                }
            }
        }

        mail.attachments = attachments;
        mail.has_unfetched_files = false;
        Ok(())
    }

    /// Like [`fetch`](Self::fetch), for mail that is to be shown whatever happens.
    ///
    /// Once the link to the hub fails, the remaining files get that error without being tried.
    /// Their messages do not [count as read](MessageWithFiles::counts_as_read).
    pub async fn fetch_available<'a>(
        self,
        mails: impl IntoIterator<Item = &'a mut MessageWithFiles>,
        observer: &dyn Observer,
    ) {
        let mut link_failure = None;
        for mail in mails {
            if link_failure.is_none() {
                link_failure = self.fetch(mail, observer).await.err();
            }

            if let Some(error) = &link_failure {
                let failed = |file| LocalFile::failed(file, mail.message.id, error.clone());
                mail.attachments = mail.signed_files().into_iter().map(failed).collect();
            }
        }
    }

    async fn upload(
        self,
        path: &Path,
        source: File,
        file: Attachment,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<()> {
        let hub_has_it = self.client.call(SealFile { file: file.clone() }).await?;
        if hub_has_it {
            return Ok(());
        }

        let source = Arc::new(source);
        for index in 0..file.chunks() {
            let source = source.clone();
            let owned_path = path.to_owned();
            let chunk = blocking::run(move || read_chunk(&source).at(&owned_path)).await?;

            let request = PutChunk {
                sha256: file.sha256,
                index,
            };
            self.client
                .exchange(request, &chunk, Wait::ForAnswer)
                .await?;
            progress(bytes_through(&file, index), file.size);
        }

        let hash_matches = self.client.call(SealFile { file: file.clone() }).await?;
        if !hash_matches {
            return Err(cannot_attach(path, "it changed while it was being sent"));
        }
        Ok(())
    }

    /// Fetches one of a message's files, unless this host has it intact, and returns its path.
    pub async fn download(
        self,
        message: &Message,
        file: &Attachment,
        progress: impl FnMut(u64, u64),
    ) -> Result<PathBuf> {
        let dir = self
            .dir(&message.topic)
            .join(format!("{:.16}", file.sha256));
        self.download_into(dir, message, file, progress).await
    }

    async fn download_into(
        self,
        dir: PathBuf,
        message: &Message,
        file: &Attachment,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<PathBuf> {
        let path = dir.join(file.safe_name());
        let sha256 = file.sha256;

        let existing = path.clone();
        if blocking::run(move || Ok(has_hash(&existing, sha256))).await? {
            return Ok(path);
        }

        let mut download = blocking::run(move || Download::start(&dir, path)).await?;
        for index in 0..file.chunks() {
            let request = GetChunk {
                message: message.id,
                sha256,
                index,
            };
            let chunk = self
                .client
                .exchange(request, &[], Wait::ForAnswer)
                .await?
                .payload;
            download = blocking::run(move || download.append(&chunk)).await?;
            progress(bytes_through(file, index), file.size);
        }

        let mismatch = Code::Damaged.error(format!(
            "{} is not the file that {} signed",
            file.safe_name(),
            message.sender
        ));
        blocking::run(move || download.finish(sha256, mismatch)).await
    }

    /// Fetches a message's [bundle](code::BUNDLE) or [patch](code::PATCH), if it has one.
    pub async fn download_code(self, message: &Message, name: &str) -> Result<Option<CodeFile>> {
        if message.payload.0.is_none() {
            let problem = format!("{} was redacted, and its code has gone with it", message.id);
            return Err(Code::NotFound
                .error(problem)
                .hint("Ask its sender for the code."));
        }
        let Some(file) = code::attached(name, &message.metadata)? else {
            return Ok(None);
        };

        let dir = files::scratch_dir()?;
        let path = self
            .download_into(dir.path().to_owned(), message, &file, |_, _| {})
            .await?;
        Ok(Some(CodeFile {
            path,
            _dir: Arc::new(dir),
        }))
    }

    /// The folder that holds all that is downloaded from a topic.
    pub fn dir(self, topic: &Topic) -> PathBuf {
        self.client
            .membership()
            .dir()
            .join(format!("attachments/{}", TopicId::of(topic)))
    }
}

/// A message as it is shown to its reader, with the local paths of its files.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MessageWithFiles {
    /// The message.
    #[serde(flatten)]
    pub message: Message,
    /// Its files. The list is empty until they are [fetched](crate::Attachments::fetch).
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<LocalFile>,
    #[serde(skip)]
    has_unfetched_files: bool,
    #[serde(skip)]
    lacks_end: bool,
}

impl MessageWithFiles {
    /// A message whose files, if it has any, are not fetched yet.
    pub fn new(message: Message) -> Self {
        Self {
            has_unfetched_files: !files_for_readers(&message).is_empty(),
            lacks_end: false,
            attachments: Vec::new(),
            message,
        }
    }

    /// Keeps only these bytes of the body, for a reader who takes a long one in parts.
    /// What of the range lies past the body's end is ignored.
    pub fn cut_body(&mut self, range: Range<usize>) {
        if let Some(body) = &mut self.message.payload.0 {
            let end = range.end.min(body.len());
            self.lacks_end |= end < body.len();
            *body = body.slice(range.start.min(end)..end);
        }
    }

    /// Whether writing this out makes the message read.
    ///
    /// It does if it shows the end of the body and each file was fetched, or has failed for a
    /// reason of its own. Any other message must stay unread, so that the inbox offers it again.
    pub fn counts_as_read(&self) -> bool {
        !self.lacks_end && !self.has_unfetched_files
    }

    /// What a reader has been shown once this is written out. One who takes a long body in parts
    /// has all of it with the last.
    #[doc(hidden)]
    pub fn shown(&self) -> Shown {
        if self.lacks_end {
            Shown::in_passing(&self.message)
        } else {
            Shown::whole(&self.message)
        }
    }

    fn signed_files(&self) -> Vec<Attachment> {
        files_for_readers(&self.message)
    }
}

/// A downloaded bundle or patch. It is deleted with this value, so that no copy outlasts its message.
#[derive(Clone, Debug)]
pub struct CodeFile {
    /// Where it is.
    pub path: PathBuf,
    _dir: Arc<tempfile::TempDir>,
}

/// A message's files, apart from those that hold its code.
pub(crate) fn files_for_readers(message: &Message) -> Vec<Attachment> {
    let mut files = Attachment::all_in(&message.metadata).unwrap_or_default();
    files.retain(|file| !code::is_code(&file.name, &message.metadata));
    files
}

/// An attachment, and where this host keeps it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LocalFile {
    /// The name, size and hash that the sender signed.
    #[serde(flatten)]
    pub file: Attachment,
    /// The local copy; none if it could not be fetched.
    pub path: Option<PathBuf>,
    /// Why there is no local copy. Its hint says how to get one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

impl LocalFile {
    fn fetched(file: Attachment, path: PathBuf) -> Self {
        Self {
            file,
            path: Some(path),
            error: None,
        }
    }

    fn failed(file: Attachment, message: MessageId, error: Error) -> Self {
        let error = match error.code {
            Code::NotFound | Code::Damaged => error.hint("Ask its sender to send it again."),
            _ => error.detail(Detail::FileNotFetched { message }),
        };
        Self {
            file,
            path: None,
            error: Some(error),
        }
    }
}

/// Whether a download failed for want of the hub, and not because of the file or of a disk.
fn is_link_failure(error: &Error) -> bool {
    is_transient(error) && error.code != Code::Io
}

/// A file that is being downloaded. It gets its real name only once its hash is right.
struct Download {
    partial: NamedTempFile,
    hasher: Hasher,
    path: PathBuf,
}

impl Download {
    fn start(dir: &Path, path: PathBuf) -> Result<Self> {
        files::make_dir(dir)?;
        Ok(Self {
            partial: NamedTempFile::new_in(dir).at(dir)?,
            hasher: Hasher::default(),
            path,
        })
    }

    fn append(mut self, chunk: &Bytes) -> Result<Self> {
        self.hasher.update(chunk);
        self.partial.write_all(chunk).at(&self.path)?;
        Ok(self)
    }

    fn finish(self, expected: Hash, mismatch: Error) -> Result<PathBuf> {
        if self.hasher.finish() != expected {
            return Err(mismatch);
        }

        let persisted = self.partial.persist(&self.path);
        persisted.map_err(io::Error::from).at(&self.path)?;
        Ok(self.path)
    }
}

/// Checks that a file can be attached, and returns it, open at its start, with its description.
fn open_and_hash(path: &Path, scanner: Option<Scanner>) -> Result<(File, Attachment)> {
    let metadata = path
        .metadata()
        .map_err(|error| cannot_attach(path, error))?;
    if !metadata.is_file() {
        return Err(cannot_attach(path, "it is not a plain file"));
    }

    let size = metadata.len();
    Limit::Attachment
        .check("bytes in an attachment", size as usize, ATTACHMENT_BYTES)
        .map_err(|error| error.context(path.display()))?;

    let mut source = File::open(path).map_err(|error| cannot_attach(path, error))?;
    if let Some(scanner) = scanner {
        scanner.check_file(&source, path)?;
        source.rewind().at(path)?;
    }
    let sha256 = hash(&source).at(path)?;
    source.rewind().at(path)?;

    let name = path.file_name().unwrap_or_default();
    let name = name.to_string_lossy().into_owned();
    Ok((source, Attachment { name, size, sha256 }))
}

fn cannot_attach(path: &Path, cause: impl Display) -> Error {
    Code::Invalid
        .error(format!("cannot attach {}: {cause}", path.display()))
        .hint("Give the path of a file on this host.")
}

/// How many of a file's bytes are in its chunks up to and including `index`.
fn bytes_through(file: &Attachment, index: u64) -> u64 {
    file.size.min((index + 1) * CHUNK_BYTES as u64)
}

fn has_hash(path: &Path, expected: Hash) -> bool {
    let found = File::open(path).and_then(|file| hash(&file));
    found.is_ok_and(|found| found == expected)
}

fn hash(file: &File) -> io::Result<Hash> {
    let mut hasher = Hasher::default();
    loop {
        let chunk = read_chunk(file)?;
        if chunk.is_empty() {
            return Ok(hasher.finish());
        }
        hasher.update(&chunk);
    }
}

fn read_chunk(file: &File) -> io::Result<Vec<u8>> {
    let mut chunk = Vec::new();
    file.take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
    Ok(chunk)
}
