//! The signals that ask a long-running command to end.

use termlink_client::{Code, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// From its making on, SIGINT and SIGTERM no longer kill the process.
pub struct Stop {
    pub(crate) interrupt: Signal,
    /// SIGTERM alone, for a caller that treats Ctrl-C differently.
    pub terminate: Signal,
}

impl Stop {
    /// Starts catching the signals, which from now on no longer end the process.
    pub fn new() -> Result<Self> {
        let listen = |kind| {
            signal(kind)
                .map_err(|error| Code::Other.error(format!("cannot catch signals: {error}")))
        };
        Ok(Self {
            interrupt: listen(SignalKind::interrupt())?,
            terminate: listen(SignalKind::terminate())?,
        })
    }

    /// Returns once one of the signals has arrived.
    pub async fn requested(&mut self) {
        tokio::select! { _ = self.interrupt.recv() => {}, _ = self.terminate.recv() => {} }
    }
}
