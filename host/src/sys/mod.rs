//! The operating system and other programs: processes, signals, tmux and git.

pub mod detach;
pub mod git;
pub mod listen;
pub(crate) mod lock;
pub mod open_files;
pub mod process;
pub mod service;
pub mod signals;
pub mod supervisor;
pub mod tmux;
