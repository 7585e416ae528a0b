//! The next step after a failure, worded for a model that has these tools.

use termlink_client::Code;
use termlink_client::protocol::Detail;

use crate::app::command_hints::COMMANDS;
use crate::app::front_end::FrontEnd;

pub(crate) const TOOLS: FrontEnd = FrontEnd {
    hint_for,
    allow_offline: "`allow_offline`",
    everyone: "`everyone`",
    mention: |name| format!("{name} to `mentions`"),
    repeat_as: |id, _| format!("`client_msg_id` set to {id}"),
    job_action: |action, id| format!("the `job` tool with the action `{action}` and the id {id}"),
};

fn hint_for(code: Code, detail: Option<&Detail>) -> Option<String> {
    let job_action = TOOLS.job_action;
    Some(match (code, detail) {
        (_, Some(Detail::MisspelledPeer { similar })) => {
            format!("Did you mean `{similar}`? {LIST_AGENTS}")
        }
        (_, Some(Detail::OnlyOthers)) => {
            "Nothing was sent. Name one, or set `everyone` if your user wants that.".into()
        }
        (_, Some(Detail::CodeCannotTravel | Detail::TakesNoCode)) => {
            "Nothing was sent. Mend that, or set `no_code`, or `from` to a pushed commit.".into()
        }
        (_, Some(Detail::UnpushedToOthers)) => {
            "Nothing was sent. If your user agrees, set `with_changes`. Or set `from` to a pushed \
             commit."
                .into()
        }
        (_, Some(Detail::IdReused)) => {
            "Give a new message a new `client_msg_id`; a retry must be unchanged.".into()
        }
        (_, Some(Detail::FileNotFetched { message })) => {
            format!(
                "To fetch it later, give its id to the `inbox` tool, or run `termlink agent inbox \
                 --id {message}`."
            )
        }
        (_, Some(Detail::UnknownJob)) => "The `job` tool's action `list` shows the ids.".into(),
        (_, Some(Detail::PeerIsWorker { .. })) => "Use the `job_start` tool.".into(),
        (_, Some(Detail::DuplicateJob { job })) => {
            format!(
                "Use {}, or set `force` for a second job.",
                job_action("wait", *job)
            )
        }
        (_, Some(Detail::NotAccepted { job })) => {
            format!("First use {}.", job_action("accept", *job))
        }
        (_, Some(Detail::NothingAsked { job })) => {
            format!(
                "It has asked nothing. To add to it, use {}.",
                job_action("send", *job)
            )
        }
        (_, Some(Detail::NewTask { job })) => {
            format!(
                "Use {}, and report on the new task.",
                job_action("get", *job)
            )
        }
        (Code::UnknownPeer, _) => LIST_AGENTS.into(),
        (Code::PeerOffline, _) => {
            "Nothing was stored. Set `allow_offline` to leave it for the agent's return.".into()
        }

        // Only a person can mend these, and the model passes the command on to its user.
        (
            Code::NotJoined
            | Code::HubUnreachable
            | Code::WrongHub
            | Code::NotEnrolled
            | Code::Revoked
            | Code::PeerRevoked
            | Code::UnknownTopic,
            _,
        )
        | (
            _,
            Some(
                Detail::NoRight { .. }
                | Detail::NotTrusted { .. }
                | Detail::WaitsForApproval { .. },
            ),
        ) => {
            format!("Tell your user. {}", (COMMANDS.hint_for)(code, detail)?)
        }
        _ => return None,
    })
}

const LIST_AGENTS: &str = "The `discover` tool lists the agents.";
