//! A tmux server on a private socket.

use std::path::PathBuf;

use super::{Host, Run};

pub(crate) struct Tmux<'a> {
    host: &'a Host,
    pub(crate) socket: PathBuf,
}

impl<'a> Tmux<'a> {
    /// Runs a shell line in pane `%0`.
    pub(crate) fn start(host: &'a Host, line: &str) -> Self {
        let tmux = Self {
            host,
            socket: host.dir("tmux").join("socket"),
        };
        tmux.run(&[
            "-f",
            "/dev/null",
            "new-session",
            "-d",
            "-x",
            "200",
            "-y",
            "50",
            "sh",
            "-c",
            line,
        ]);
        tmux
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> String {
        Run::of(
            self.host
                .program("tmux")
                .arg("-u")
                .arg("-S")
                .arg(&self.socket)
                .args(arguments),
            b"",
        )
        .ok()
    }

    pub(crate) fn screen(&self) -> String {
        self.screen_of("%0")
    }

    pub(crate) fn screen_of(&self, pane: &str) -> String {
        self.run(&["capture-pane", "-p", "-t", pane])
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        let _ = self
            .host
            .program("tmux")
            .arg("-S")
            .arg(&self.socket)
            .arg("kill-server")
            .output();
    }
}
