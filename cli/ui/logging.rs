//! Where the libraries' log lines go: always stderr.

use std::fmt;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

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
    let log = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    let Some(Flags {
        log_format,
        log_level,
    }) = server
    else {
        // Other libraries note their own workings, which tell the user nothing.
        let levels = Targets::new()
            .with_default(Level::WARN)
            .with_target("termlink", Level::INFO);
        return log.event_format(Plain).finish().with(levels).init();
    };
    // Libraries trace what they carry, so nothing below debug is ever let through.
    let log = log
        .with_target(false)
        .with_max_level(Level::DEBUG.min(*log_level));
    if log_format == "json" {
        log.json().flatten_event(true).init()
    } else {
        log.init()
    }
}

struct Plain;

impl<S, N> FormatEvent<S, N> for Plain
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let is_warning = *event.metadata().level() <= Level::WARN;
        out.write_str(if is_warning { "warning: " } else { "note: " })?;
        context.format_fields(out.by_ref(), event)?;
        writeln!(out)
    }
}
