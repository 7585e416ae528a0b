//! Keeping a harness's agent online, also if the hub is down when the harness starts.

use std::time::Duration;

use termlink_client::api::Register;
use termlink_client::{Code, Error, Membership, Patience, is_passing};

use crate::connection::keep_flushing;
use crate::sessions::LocalSession;

pub(super) const RETRY: Duration = Duration::from_secs(3);

/// Holds the session until the hub turns the agent away for good. It calls `tried` once its first
/// attempt has ended, either way.
pub(crate) async fn hold(
    hub: Membership,
    local: LocalSession,
    take_over: bool,
    tried: impl FnOnce(),
) -> Error {
    let (hub, mut tried) = (hub.with_patience(Patience::default()), Some(tried));
    loop {
        let online = async {
            let client = hub.connect_as(local.name.clone()).await?;
            let session = client
                .register(Register { take_over, ..Register::new(local.anchor.clone(), &local.cwd) })
                .await?;
            Ok((client, session))
        };
        let online = online.await;
        tried.take().into_iter().for_each(|tried| tried());
        let problem = match online {
            Ok((client, mut session)) => tokio::select! {
                lost = session.lost() => lost,
                never = keep_flushing(client) => match never {},
            },
            Err(problem) => problem,
        };
        // A conflict passes too: the hub may still hold a session that died with its network.
        if !is_passing(&problem) && problem.code != Code::Conflict {
            return problem;
        }
        tokio::time::sleep(RETRY).await;
    }
}
