//! Where the libraries' log lines go: always stderr.

use std::fmt;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

/// A server's lines carry the time; a command's look like its other warnings.
pub(crate) fn start(server: bool) {
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).log_internal_errors(false);
    if server { log.with_target(false).init() } else { log.event_format(Plain).init() }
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
        out.write_str(if *event.metadata().level() <= Level::WARN {
            "warning: "
        } else {
            "note: "
        })?;
        context.format_fields(out.by_ref(), event)?;
        writeln!(out)
    }
}
