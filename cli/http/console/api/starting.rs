//! Starting work: a job with its files, and an interactive agent.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use termlink_client::files::{self, IoContext};
use termlink_client::protocol::limits::{self, ATTACHMENT_BYTES};
use termlink_client::{Client, Code, Result, Timeout};
use tokio::time::Instant;

use crate::app::jobs::opening::{AgentCode, AgentOrder, Opened};
use crate::app::jobs::starting::Launched;
use crate::http::gateway::api::jobs::{self, code_in};
use crate::http::gateway::api::views::Empty;
use crate::http::gateway::failure::{Failure, HTTP};
use crate::http::gateway::operation::{Call, Operation, Outcome, Route};
use crate::http::gateway::reply::Reply;

/// Keep a part of a file for the job that will be started under the same `Idempotency-Key`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Upload {
    name: String,
    /// Where in the file the body goes.
    at: u32,
}

impl Operation for Upload {
    const ROUTE: Route = Route::POST.at("/console/uploads").body("The part.");
    type Output = Empty;

    async fn run(self, call: Call) -> Outcome<Empty> {
        if Path::new(&self.name).file_name() != Some(self.name.as_ref()) {
            return Err(Code::Invalid
                .error(format!("{:?} is no name of a file", self.name))
                .into());
        }
        limits::check(
            "bytes in the file",
            self.at as usize + call.body.len(),
            ATTACHMENT_BYTES,
        )?;

        let client = call.client().await?;
        let folder = folder_for(&call, &client)?;
        files::make_dir(&folder)?;
        remove_abandoned(&client)?;

        let path = folder.join(&self.name);
        let file = File::options()
            .create(true)
            .write(true)
            .truncate(self.at == 0)
            .open(&path)
            .at(&path)?;
        file.write_all_at(&call.body, self.at.into()).at(&path)?;
        Ok(Reply::Fields(Empty {}))
    }
}

/// Start a job as the gateway does, with the files that were uploaded for it.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub(super) struct StartJob(jobs::StartJob);

impl Operation for StartJob {
    const ROUTE: Route = Route::POST.at("/console/jobs").body("The task.");
    type Output = Launched;

    async fn run(self, call: Call) -> Outcome<Launched> {
        let folder = folder_for(&call, &call.client().await?)?;
        let outcome = self.0.start(call, files_in(&folder)?).await;

        // The page uploads the files anew for each try.
        let _ = fs::remove_dir_all(folder);
        outcome
    }
}

fn uploads(client: &Client) -> PathBuf {
    client.membership().dir().join("console/uploads")
}

fn folder_for(call: &Call, client: &Client) -> Result<PathBuf> {
    let key = call.idempotency_key()?;
    let key = key.ok_or_else(|| Code::Invalid.error("the request has no Idempotency-Key"))?;
    Ok(uploads(client).join(key.to_string()))
}

/// Unlike [`files::list`], this includes the names that start with a dot.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    files::make_dir(folder)?;
    let entries = fs::read_dir(folder).at(folder)?;
    let mut paths = entries
        .map(|entry| Ok(entry.at(folder)?.path()))
        .collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// Removes the files of jobs that were never started.
fn remove_abandoned(client: &Client) -> Result<()> {
    for folder in files::list(&uploads(client))? {
        let changed = fs::metadata(&folder).and_then(|found| found.modified());
        if changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > UPLOADS_KEPT_FOR)) {
            let _ = fs::remove_dir_all(folder);
        }
    }
    Ok(())
}

/// Open an interactive agent on a worker's host, and send it the body.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct StartAgent {
    worker: String,
    name: String,
    project: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<String>,
}

impl Operation for StartAgent {
    const ROUTE: Route = Route::POST
        .at("/console/workers/{worker}/agents")
        .body("What the agent is to do.");
    type Output = Opened;

    async fn run(self, call: Call) -> Outcome<Opened> {
        let order = AgentOrder {
            worker: self.worker.parse()?,
            name: Some(self.name.parse()?),
            text: Some(call.text()?),
            code: AgentCode::AtWorker(code_in(self.project, self.reference)?),
            id: call.idempotency_key()?,
        };
        let client = call.client().await?;

        // The agent must get its text even if the phone is put away meanwhile.
        let work = tokio::spawn(async move {
            let opening = order.start(&client, &HTTP).await?;
            let patient = client.with_timeout(Timeout::Until(Instant::now() + OPENING_TIME));
            Ok::<_, Failure>(opening.finish(&patient).await?)
        });
        let opened = work
            .await
            .map_err(|error| Code::Other.error(error.to_string()))??;
        Ok(Reply::Fields(opened))
    }
}

const UPLOADS_KEPT_FOR: Duration = Duration::from_secs(86_400);
/// A worker may be busy before it opens the window.
const OPENING_TIME: Duration = Duration::from_secs(600);
