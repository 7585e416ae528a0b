//! Where the libraries' log lines go: always stderr.

use std::fmt::Debug;

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

use crate::app::output::{note, warn};
use crate::app::render::escape_terminal;

#[derive(Debug, clap::Args)]
#[group(id = "logging")]
pub(crate) struct Flags {
    /// The form of the log on stderr
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "json"], default_value = "text", env = "TERMLINK_LOG_FORMAT")]
    log_format: String,
    /// The least that is logged: error, warn, info or debug
    #[arg(
        long,
        value_name = "LEVEL",
        default_value = "info",
        env = "TERMLINK_LOG_LEVEL"
    )]
    log_level: Level,
}

/// A server's lines carry the time; a command's look like its other warnings.
pub(crate) fn start(server: Option<&Flags>) {
    let registry = tracing_subscriber::registry();
    let Some(flags) = server else {
        // Other libraries note their own workings, which tell the user nothing.
        let levels = Targets::new()
            .with_default(Level::WARN)
            .with_target("termlink", Level::INFO);
        return registry.with(Plain).with(levels).init();
    };

    // The host crate speaks to whoever typed the command, as it does for `hub start --detach`.
    let for_user = Targets::new().with_target(HOST_CRATE, Level::INFO);
    let registry = registry.with(Plain.with_filter(for_user));

    // Libraries trace what they carry, so nothing below debug is ever let through.
    let for_log = Targets::new()
        .with_default(Level::DEBUG.min(flags.log_level))
        .with_target(HOST_CRATE, LevelFilter::OFF);
    let log = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .with_target(false);
    if flags.log_format == "json" {
        let log = log.json().flatten_event(true);
        registry.with(log.with_filter(for_log)).init()
    } else {
        registry.with(log.with_filter(for_log)).init()
    }
}

/// Prints each event as a warning or a note. It is escaped, since it may quote a peer.
struct Plain;

impl<S: Subscriber> Layer<S> for Plain {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut parts = Vec::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            parts.push(match field.name() {
                "message" => format!("{value:?}"),
                name => format!("{name}={value:?}"),
            });
        });

        let text = parts.join(" ");
        if *event.metadata().level() <= Level::WARN {
            warn(text);
        } else {
            note(format_args!("note: {}", escape_terminal(&text)));
        }
    }
}

const HOST_CRATE: &str = "termlink_host";
