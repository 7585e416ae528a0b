//! The hub: what it stores, whom it lets in, and how it is run.

mod access;
mod audit;
mod backup;
mod certificates;
mod clock;
mod cluster;
mod database;
mod deletion;
mod durability;
#[cfg(target_os = "linux")]
mod failover;
mod job_history;
mod limits;
mod mail_history;
mod membership;
mod memory;
mod monitoring;
mod paging;
mod restore;
mod retention;
mod settings;
mod start;
mod storage_faults;
mod tail;
mod upgrade;
mod wire;
