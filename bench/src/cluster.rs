//! Hubs on PostgreSQL, beside the embedded store and beside plain inserts.

use std::process::Command;

use termlink_client::{Client, Membership, Topic};

use crate::load::{Hub, Load, System, Work};
use crate::postgres::{Schema, sql};
use crate::servers::{Server, output};
use crate::{Result, median};

const POSTERS: usize = 64;
const NAMES: [&str; 4] = [
    "plain inserts by pgbench",
    "embedded",
    "one hub on PostgreSQL",
    "two hubs on PostgreSQL",
];

/// Hubs that each serve an equal share of the connections.
struct Hubs(Vec<Membership>);

impl System for Hubs {
    type Connection = (Client, Topic);

    async fn open(
        &self,
        stream: &str,
        links: usize,
    ) -> termlink_client::Result<Vec<Self::Connection>> {
        let mut all = Vec::new();
        for hub in &self.0 {
            all.extend(
                Hub(hub.clone())
                    .open(stream, links.div_ceil(self.0.len()))
                    .await?,
            );
        }
        all.truncate(links);
        Ok(all)
    }

    async fn remove(&self, stream: &str) -> termlink_client::Result<()> {
        Hub(self.0[0].clone()).remove(stream).await
    }
}

pub(crate) async fn run(rounds: usize, url: &str) -> Result<()> {
    let mut rates = NAMES.map(|_| Vec::new());
    for _ in 0..rounds {
        rates[0].push(inserts(url)?);
        for (row, hubs) in [(1, 0), (2, 1), (3, 2)] {
            let schema = Schema::new(url);
            rates[row].push(posts(&schema.url(), hubs).await?);
        }
    }
    let rates = rates.map(|rates| median(rates).unwrap_or_default());
    println!("| {POSTERS} posters, one topic | a second | ÷ pgbench |\n|---|--:|--:|");
    for (name, (rate, spread)) in NAMES.iter().zip(rates) {
        println!(
            "| {name} | {rate:.0} ±{:.0}% | {:.2} |",
            spread * 100.0,
            rate / rates[0].0
        );
    }
    Ok(())
}

/// With no hubs on the database, one on the embedded store.
async fn posts(url: &str, hubs: usize) -> Result<f64> {
    let flags = if hubs == 0 {
        &[][..]
    } else {
        &["--store", url]
    };
    let servers: Vec<_> = (0..hubs.max(1))
        .map(|_| Server::termlink(flags))
        .collect::<Result<_>>()?;
    // One host, which reaches each hub at its own address.
    let at = |server: &Server| {
        let mut host = servers[0].membership()?;
        host.profile.endpoints = server.membership()?.profile.endpoints;
        Ok(host)
    };
    let hubs = Hubs(servers.iter().map(at).collect::<Result<_>>()?);
    Ok(Load {
        work: Work::Post,
        clients: POSTERS,
        messages: 30_000,
        bytes: 256,
    }
    .run(&hubs)
    .await?
    .per_second)
}

fn inserts(url: &str) -> Result<f64> {
    let script = tempfile::NamedTempFile::new()?;
    std::fs::write(
        &script,
        format!(
            "INSERT INTO termlink_bench (body) VALUES ('{}')",
            "x".repeat(256)
        ),
    )?;
    sql(
        url,
        "CREATE TABLE termlink_bench (id bigserial PRIMARY KEY, body bytea)",
    )?;
    let mut pgbench = Command::new("pgbench");
    let printed = output(
        pgbench
            .args([
                "-n",
                "-M",
                "prepared",
                "-j",
                "2",
                "-T",
                "5",
                "-c",
                &POSTERS.to_string(),
                "-f",
            ])
            .arg(script.path())
            .arg(url),
    );
    sql(url, "DROP TABLE termlink_bench")?;
    Ok(printed?
        .split("tps = ")
        .nth(1)
        .and_then(|rest| rest.split(' ').next())
        .ok_or("pgbench gave no rate")?
        .parse()?)
}
