//! The next step after a failure, worded for a model that has these tools.

use termlink_client::Code;
use termlink_client::Limit;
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
            format!("To fetch it later, call the `inbox` tool with `id` set to {message}.")
        }
        (_, Some(Detail::Secret { .. })) => {
            "It was not sent. Leave the credential out, and send the rest.".into()
        }
        // The tools that need no approval take no files, and none sends a batch.
        (
            _,
            Some(Detail::Limit {
                limit: Limit::Body | Limit::Report,
                ..
            }),
        ) => "Nothing was sent. Shorten it, or send a long message in several parts.".into(),
        (
            _,
            Some(Detail::Limit {
                limit: Limit::Rate, ..
            }),
        ) => "Nothing was stored. Try again in a second.".into(),
        (_, Some(Detail::EmptyGroup)) => {
            "Nothing was sent. The `discover` tool, with `all`, lists the agents and their tags."
                .into()
        }
        (_, Some(Detail::NoRecipient)) => {
            "Do not wait for it. Only a `contact`, or a `post` with `mentions`, has a status."
                .into()
        }
        (_, Some(Detail::NoSuchOffset { topic } | Detail::Expired { topic })) => {
            format!("The `subscribe` tool shows what the topic {topic} holds.")
        }
        (_, Some(Detail::NoTask)) => "Say what to do in `task`.".into(),
        (_, Some(Detail::OwnJob)) => format!("Do it yourself, or name another. {LIST_AGENTS}"),
        (_, Some(Detail::JobTopic { job })) => format!(
            "If you own the job, use the `job_report` tool, also to ask. If you started it, use {}.",
            job_action("send", *job)
        ),
        (_, Some(Detail::LateReport { .. })) => {
            "Stop working on it, and do not report again. The requester can see this report.".into()
        }
        (_, Some(Detail::NoLog { job } | Detail::RequestClosed { job })) => {
            format!("To see how it stands, use {}.", job_action("get", *job))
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
        (Code::Forbidden | Code::NetworkDenied, None) => {
            "Trying again will not help. Tell your user.".into()
        }
        _ => return None,
    })
}

const LIST_AGENTS: &str = "The `discover` tool lists the agents.";
