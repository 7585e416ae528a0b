//! The flags of `hub start` that set its limits.

use clap::builder::RangedU64ValueParser;
use termlink_client::protocol::limits::{CHUNK_BYTES, STRANGER_REQUEST_BYTES};
use termlink_host::sys::open_files;
use termlink_hub::{Limits, SPARE_DESCRIPTORS};

#[derive(Debug, clap::Args)]
#[group(id = "limits")]
#[command(next_help_heading = "Limits")]
pub(super) struct Flags {
    /// Connections, as far as the limit on open files allows
    #[arg(long, value_name = "N", env = "TERMLINK_MAX_CONNECTIONS", value_parser = count(), default_value_t = usual().connections)]
    max_connections: usize,
    /// Tails of one host
    #[arg(long, value_name = "N", env = "TERMLINK_MAX_SUBSCRIPTIONS", value_parser = count(), default_value_t = usual().subscriptions)]
    max_subscriptions: usize,
    /// Topics, with those of jobs and handoff notes; built-in and direct ones do not count
    #[arg(long, value_name = "N", env = "TERMLINK_MAX_TOPICS", value_parser = count(), default_value_t = usual().topics)]
    max_topics: usize,
    /// Posts of one host in a second; a batch is one post
    #[arg(long, value_name = "N", env = "TERMLINK_MAX_RATE", value_parser = count(), default_value_t = usual().rate)]
    max_rate: usize,
    /// A message's body; the default is also the most
    #[arg(long, value_name = "BYTES", env = "TERMLINK_MAX_BODY", value_parser = between(1, usual().body), default_value_t = usual().body)]
    max_body: usize,
    /// A message's metadata; the default is also the most
    #[arg(long, value_name = "BYTES", env = "TERMLINK_MAX_METADATA", value_parser = between(2, usual().metadata), default_value_t = usual().metadata)]
    max_metadata: usize,
    /// A batch of messages; the default is also the most
    #[arg(long, value_name = "BYTES", env = "TERMLINK_MAX_BATCH", value_parser = between(1, usual().batch), default_value_t = usual().batch)]
    max_batch: usize,
    /// A member's frame; the default is also the most, and the least fits a piece of an attachment
    #[arg(long, value_name = "BYTES", env = "TERMLINK_MAX_FRAME", value_parser = between(CHUNK_BYTES + STRANGER_REQUEST_BYTES, usual().frame), default_value_t = usual().frame)]
    max_frame: usize,
    /// Memory for all requests and replies, such as 64M or 1G; the hub's process takes more
    #[arg(long, value_name = "SIZE", env = "TERMLINK_MAX_MEMORY", value_parser = memory, default_value = "256M")]
    max_memory: usize,
}

impl Flags {
    pub(super) fn apply(&self, limits: &mut Limits) {
        limits.connections = room_for(self.max_connections);
        limits.subscriptions = self.max_subscriptions;
        limits.topics = self.max_topics;
        limits.rate = self.max_rate;
        limits.body = self.max_body;
        limits.metadata = self.max_metadata;
        limits.batch = self.max_batch;
        limits.frame = self.max_frame;
        limits.memory = self.max_memory;
    }
}

fn usual() -> Limits {
    Limits::default()
}

fn count() -> RangedU64ValueParser<usize> {
    between(1, u32::MAX as usize)
}

fn between(least: usize, most: usize) -> RangedU64ValueParser<usize> {
    (least as u64..=most as u64).into()
}

/// Parses a number of bytes, or of K, M or G, each 1,024 times the last. `MB` and `MiB` mean `M`.
fn memory(text: &str) -> Result<usize, String> {
    let invalid = || "write a size such as 64M or 1G".to_owned();

    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number: usize = number.trim().parse().map_err(|_| invalid())?;
    let unit_bytes = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        "g" | "gb" | "gib" => 1 << 30,
        _ => return Err(invalid()),
    };

    let bytes = number.checked_mul(unit_bytes).ok_or_else(invalid)?;
    if bytes < Limits::LEAST_MEMORY {
        return Err(format!("the least is {}M", Limits::LEAST_MEMORY >> 20));
    }
    Ok(bytes)
}

/// Raises the limit on open files for so many connections, and says how many it allows.
fn room_for(connections: usize) -> usize {
    let wanted = connections.saturating_add(SPARE_DESCRIPTORS) as u64;
    let allowed = open_files::raise_limit(wanted) as usize;
    connections.min(allowed.saturating_sub(SPARE_DESCRIPTORS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_of_memory() {
        let sizes = ["256M", "256 MiB", "262144kb", "268435456"].map(memory);
        assert_eq!(sizes, [(); 4].map(|()| Ok(usual().memory)));

        for text in ["", "M", "-1G", "64X", "256", "31M", "99999999999999G"] {
            assert!(memory(text).is_err(), "{text}");
        }
    }
}
