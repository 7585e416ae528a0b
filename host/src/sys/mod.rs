//! The operating system and other programs: processes, signals, tmux and git.

pub(crate) mod detach;
pub(crate) mod git;
pub(crate) mod listen;
pub(crate) mod open_files;
pub(crate) mod process;
pub(crate) mod service;
pub(crate) mod signals;
pub(crate) mod supervisor;
pub(crate) mod tmux;
