//! Ephemeral hosts, such as CI runners: they get unique names, and are retired once they are away.

use std::time::Duration;

use termlink_protocol::api::Member;
use termlink_protocol::limits::NAME_BYTES;
use termlink_protocol::{Code, Fingerprint, Millis, Name, PublicKey, Result, span};

use crate::Hub;
use crate::model::schema;

impl Hub {
    /// Notes which ephemeral hosts have been connected, and retires those that have been away for
    /// too long. Returns when to do so again, or `None` if there are no such hosts.
    pub(crate) async fn retire_absent_hosts(&self) -> Result<Option<Duration>> {
        let hosts = self.entries(schema::ephemeral_hosts()).await?;
        for (host, retire_after) in &hosts {
            self.retire_if_absent(host.parse()?, *retire_after).await?;
        }

        // The other hubs of a cluster must hear of a connection here well before its host is due.
        let shortest = hosts.iter().map(|(_, retire_after)| *retire_after).min();
        Ok(shortest.map(|length| Duration::from_millis(length / 4).min(LONGEST_PAUSE)))
    }

    pub(crate) async fn is_ephemeral(&self, host: Fingerprint) -> Result<bool> {
        Ok(self
            .get(&schema::ephemeral_hosts().at(host))
            .await?
            .is_some())
    }

    /// Leaves out those namesakes that are offline on an ephemeral host, so that runners which have
    /// come and gone make no name ambiguous. If all are such, the newest stays.
    pub(crate) async fn without_departed(&self, namesakes: Vec<Member>) -> Result<Vec<Member>> {
        let mut present = Vec::new();
        for member in &namesakes {
            let agent = &member.identity;
            if !self.is_ephemeral(agent.host()).await?
                || self.is_online(agent.fingerprint()).await?
            {
                present.push(member.clone());
            }
        }

        if present.is_empty() {
            present.extend(namesakes.into_iter().max_by_key(|member| member.joined));
        }
        Ok(present)
    }

    async fn retire_if_absent(&self, host: Fingerprint, retire_after: Millis) -> Result<()> {
        let mut last_seen = self
            .get(&schema::last_seen(host))
            .await?
            .unwrap_or_default();
        if let Some(seen_here) = self.last_connected(host)
            && seen_here > last_seen
        {
            last_seen = seen_here;
            let mut tx = self.transaction();
            tx.put(schema::last_seen(host), &last_seen);
            tx.commit().await?;
        }

        // While the hub was down, the host could not have connected.
        let could_connect = self.node.term_age() >= Duration::from_millis(retire_after);
        if !could_connect || last_seen > self.older_than(retire_after).await? {
            return Ok(());
        }

        let host = self.member(host).await?.identity;
        let hub = self.member(self.key.fingerprint()).await?.identity;
        let details = format!(
            "retired the ephemeral host {} ({}), which was away for {}",
            host.address,
            host.fingerprint(),
            span(retire_after)
        );
        self.retire_host(&host, &hub, &details).await
    }
}

pub(crate) fn check_ephemeral_terms(retire_after: Millis, admin: bool) -> Result<()> {
    if admin {
        return Err(Code::Invalid.error("an ephemeral host cannot be an admin"));
    }
    if retire_after < SHORTEST_ABSENCE {
        let least = span(SHORTEST_ABSENCE);
        return Err(Code::Invalid.error(format!(
            "an ephemeral host may be away for at least {least}"
        )));
    }
    Ok(())
}

/// The wanted name with the start of the key's fingerprint, so that a retry gets the same one.
pub(crate) fn unique_name(wanted: &Name, key: &PublicKey) -> Result<Name> {
    let room = NAME_BYTES - 1 - SUFFIX_DIGITS;
    let fingerprint = key.fingerprint().to_string();
    format!("{:.room$}-{fingerprint:.SUFFIX_DIGITS$}", wanted.as_str()).parse()
}

const SUFFIX_DIGITS: usize = 8;
const SHORTEST_ABSENCE: Millis = 1000;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
