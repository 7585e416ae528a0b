//! Writes this hub's heartbeat, which is also how the hub notices that its store is out of reach,
//! and that another hub of its cluster has changed their history.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::Hub;
use crate::model::schema;

pub(super) async fn run(hub: Arc<Hub>) {
    // The store wakes every watcher at the start and the end of an outage. The credentials never
    // change, so their watcher is woken by nothing else.
    let mut outage = hub.store.watch(&[schema::credentials().as_str()]);
    let mut lineage = hub.store.watch(&[schema::lineage().as_str()]);

    loop {
        tokio::select! {
            () = sleep(INTERVAL) => {}
            () = outage.changed() => {}
            () = lineage.changed() => {}
        }

        if let Err(error) = hub.beat().await {
            tracing::debug!("no heartbeat: {error}");
            hub.node.end_term_on_outage(&error);
        } else if let Err(error) = hub.reload_lineage().await {
            tracing::debug!("cannot read the hub's lineage: {error}");
        }
    }
}

const INTERVAL: Duration = Duration::from_secs(2);
