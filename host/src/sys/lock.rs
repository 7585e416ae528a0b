//! Waiting for a lock between processes, in a way that can be given up.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use termlink_client::Result;
use termlink_client::files::IoContext;

/// Locks a file or folder that exists, and tries again after each `pause` while another has it.
pub(crate) async fn when_free(path: &Path, pause: Duration) -> Result<File> {
    let file = File::open(path).at(path)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(pause).await,
            Err(TryLockError::Error(error)) => return Err(error).at(path),
        }
    }
}
