use serde::Serialize;
use termlink_client::{Fingerprint, Name, Result};
use termlink_host::agent::sessions;

use crate::app::reader;
use crate::app::render::fields;
use crate::commands::context::Context;
use crate::commands::traits::{GlobalOption, Traits};

/// Show who commands from here act as. It needs no running hub
///
/// The first of these decides: --as; TERMLINK_AGENT_ID; the session of the nearest ancestor
/// process; the session that a harness's own variable names; the session from `register` with the
/// deepest directory that holds this one. Otherwise it is the person at this host.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink whoami")]
pub(crate) struct Args {}

#[derive(Serialize)]
struct CallerView {
    #[serde(flatten)]
    me: Candidate,
    host: Name,
    candidates: Vec<Candidate>,
}

#[derive(Serialize)]
struct Candidate {
    sender_id: Fingerprint,
    display_name: String,
    cwd: String,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::DEFAULT.ignoring(&[GlobalOption::Timeout])
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let hub = cx.hub()?;
        let caller = cx.caller(&hub)?;
        let describe = |agent: Option<&Name>, cwd: &str| {
            let sender_id = reader::key_to_show(&hub, agent)?.fingerprint();
            Ok(Candidate {
                sender_id,
                display_name: hub.address(agent).display_name(),
                cwd: cwd.to_owned(),
            })
        };

        let me = caller.agent.as_ref();
        let session = sessions::live(&hub)?
            .into_iter()
            .find(|session| Some(&session.name) == me);
        let here = sessions::working_directory()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let tied = caller
            .tied
            .iter()
            .map(|session| describe(Some(&session.name), &session.cwd));
        let report = CallerView {
            me: describe(me, session.as_ref().map_or(&here, |session| &session.cwd))?,
            host: hub.profile.host.clone(),
            candidates: tied.collect::<Result<_>>()?,
        };

        cx.out.result(&report, || {
            let session = match (me, &session) {
                (None, _) => "not needed, because you act as the person at this host".to_owned(),
                (Some(_), Some(session)) => format!("in {}", session.cwd),
                (Some(name), None) => format!("none; `termlink register --name {name}` begins one"),
            };
            fields([
                ("address", hub.address(me).to_string()),
                ("fingerprint", report.me.sender_id.to_string()),
                ("session", session),
                ("hub", hub.profile.label.to_string()),
            ])
        })
    }
}
