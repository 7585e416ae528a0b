//! The one way to give a message's body: as an argument, with `--message`, with `--file`, or on stdin.

use std::ffi::OsString;
use std::io::{Cursor, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use termlink_client::{Code, Error, Result};

use super::input;
use crate::Cli;

#[derive(Clone, Debug, clap::Args)]
#[group(multiple = false)]
pub(crate) struct Body {
    /// The text [default: all of stdin]
    #[arg(allow_hyphen_values = true)]
    text: Option<OsString>,
    /// The text, or `-` for stdin
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<OsString>,
    /// Read the text from a file, or with `-` from stdin
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
}

impl Body {
    /// Whether the command line says where the body is. If not, it is read from stdin.
    pub(crate) fn is_given(&self) -> bool {
        self.text.is_some() || self.message.is_some() || self.file.is_some()
    }

    /// Whether the body itself stands on the command line.
    pub(crate) fn is_argument(&self) -> bool {
        matches!(self.argument(), Ok(Some(_)))
    }

    pub(crate) fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The body, whatever bytes it has.
    pub(crate) fn bytes(&self) -> Result<Vec<u8>> {
        match self.argument()? {
            Some(bytes) => Ok(bytes),
            None => input::body(self.path()),
        }
    }

    /// A body that an agent is to read.
    pub(crate) fn legible(&self) -> Result<Vec<u8>> {
        let bytes = self.bytes()?;
        if bytes.is_empty() && !self.is_given() {
            return Err(Code::Invalid.error("there is no message").hint(
                "Give it as an argument, with `--message TEXT` or `--file FILE`, or on stdin.",
            ));
        }
        input::legible(bytes)
    }

    /// A body that must be UTF-8.
    pub(crate) fn text(&self) -> Result<String> {
        input::utf8(self.legible()?)
    }

    /// The body as a stream, which may be of any length.
    pub(crate) fn open(&self) -> Result<Box<dyn Read + Send>> {
        match self.argument()? {
            Some(bytes) => Ok(Box::new(Cursor::new(bytes))),
            None => input::open(self.path()),
        }
    }

    fn path(&self) -> &Path {
        self.file().unwrap_or(Path::new(STDIN))
    }

    /// The body, if it stands on the command line.
    fn argument(&self) -> Result<Option<Vec<u8>>> {
        let Some(word) = self.text.as_ref().or(self.message.as_ref()) else {
            return Ok(None);
        };
        if word == STDIN {
            return Ok(None);
        }

        // By itself, a misspelled flag would be taken for the text.
        if let Some(word) = word.to_str()
            && let Some(name) = flag_name(word)
            && (self.text.is_some() || is_known_flag(&Cli::command(), name))
        {
            return Err(only_a_flag(word));
        }
        Ok(Some(word.clone().into_vec()))
    }
}

/// Parses the value of a flag that takes any text, unless the value is only another flag.
pub(crate) fn free_text(value: &str) -> Result<String> {
    match flag_name(value) {
        Some(name) if is_known_flag(&Cli::command(), name) => Err(only_a_flag(value)),
        _ => Ok(value.to_owned()),
    }
}

/// The name in `--name` or `--name=value`, or the letter in `-m`.
fn flag_name(word: &str) -> Option<&str> {
    let name = match word.strip_prefix("--") {
        Some(flag) => flag.split('=').next()?,
        None => word.strip_prefix('-').filter(|letter| letter.len() == 1)?,
    };

    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic());
    (is_name && !word.contains(char::is_whitespace)).then_some(name)
}

fn is_known_flag(command: &clap::Command, name: &str) -> bool {
    let is_named = |flag: &clap::Arg| {
        flag.get_long() == Some(name)
            || flag
                .get_all_aliases()
                .is_some_and(|aliases| aliases.contains(&name))
            || flag
                .get_short()
                .is_some_and(|letter| letter.to_string() == name)
    };

    name == "help"
        || command.get_arguments().any(is_named)
        || command
            .get_subcommands()
            .any(|below| is_known_flag(below, name))
}

fn only_a_flag(word: &str) -> Error {
    Code::Invalid
        .error(format!(
            "the text is only {word}, which looks like a flag, so nothing was sent"
        ))
        .hint("Check the command with `--help`. To send just that word, give it on stdin.")
}

const STDIN: &str = "-";
