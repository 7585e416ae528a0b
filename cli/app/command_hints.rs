//! The next step after a failure, worded for someone at the command line.

use termlink_client::Code;
use termlink_client::protocol::{Detail, Limit};

use super::front_end::FrontEnd;

pub(crate) const COMMANDS: FrontEnd = FrontEnd {
    hint_for,
    allow_offline: "`--allow-offline`",
    everyone: "`--everyone`",
    mention: |name| format!("`--mention {name}`"),
    repeat_as: |id, sender| format!("`--client-msg-id {id} --as {sender}`"),
    job_action: |action, id| match action {
        "send" => format!("`termlink job send {id} --message TEXT`"),
        _ => format!("`termlink job {action} {id}`"),
    },
};

/// The hint for a failure that has none of its own; see [`termlink_client::Error::worded`].
pub(crate) fn hint_for(code: Code, detail: Option<&Detail>) -> Option<String> {
    match detail {
        Some(detail) => for_detail(detail),
        None => for_code(code).map(str::to_owned),
    }
}

fn for_code(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::Invalid => "Correct it and try again; `--help` shows what is accepted.",
        Code::UnknownPeer => LIST_AGENTS,
        Code::Ambiguous => {
            "Name one in full, as name@host or by its fingerprint. `termlink agent retire` clears \
             away one that is gone."
        }
        Code::UnknownTopic => LIST_TOPICS,
        Code::NotJoined => {
            "Run `termlink hub start --detach`, or `termlink join INVITE` with an invite from \
             `termlink hub invite` on an admin's host."
        }
        Code::HubTooOld => "Upgrade termlink on the hub's machine, and restart the hub there.",
        Code::HubUnreachable => "Check the hub with `termlink hub status`, then try again.",
        Code::NetworkDenied => {
            "This says nothing about the hub. Use termlink's MCP tools, which run outside the \
             sandbox (`termlink setup HARNESS` adds them), or allow the network."
        }
        Code::WrongHub => {
            "Nothing was sent to it. If the hub moved, run `termlink hub set-url HOST:PORT`; if it \
             was set up anew, ask for a new invite and run `termlink join INVITE`. If a proxy ends \
             TLS there, write the address as https://HOST:PORT, which tunnels through it; a \
             reverse proxy must point at the hub's `--http-listen` port."
        }
        Code::Forbidden => WHO_AM_I,
        Code::NotEnrolled | Code::Revoked | Code::InviteRefused => {
            "Ask an admin to run `termlink hub invite`, then run `termlink join INVITE`."
        }
        Code::Retired => "Run the command again; the name then gets a new identity.",
        Code::OutcomeUnknown => "Repeating this command is safe.",
        Code::PeerRevoked => "Its host must be invited again: `termlink hub invite`.",
        Code::PeerOffline => {
            "Nothing was stored. Add `--allow-offline` to leave the message for its return."
        }
        Code::TimedOut => "Run it again, or with a longer `--timeout`.",
        _ => return None,
    })
}

fn for_detail(detail: &Detail) -> Option<String> {
    Some(match detail {
        Detail::Limit { limit, .. } => for_limit(*limit)?,

        Detail::NeedsPerson { host } => format!("Run this with `--as @{host}`."),
        Detail::NeedsAdmin => "Run this on an admin's host, as its person (`--as @HOST`).".into(),
        Detail::NeedsHost => "Write @HOST; `termlink hub members` lists the hosts.".into(),
        Detail::NeedsRevokedHost => "Run `termlink hub revoke HOST` for the lost host. That prints its fingerprint.".into(),
Detail::NeedsAgent => "Use `termlink hub revoke` for a host.".into(),
        Detail::LastAdmin => "First add another with `termlink hub invite --admin`.".into(),
        Detail::UnknownInvite => "`termlink hub invite --list` shows the ids.".into(),
        Detail::MistypedInvite => {
            "Copy the whole word that `termlink hub invite` printed; it starts with tl1.".into()
        }
        Detail::HostNameTaken { host } => format!(
            "Join with another `--name`; the invite is still good. If that host was this one and \
             lost its keys, have an admin run `termlink hub revoke {host}` first."
        ),
        Detail::AgentHasOtherKey { fingerprint } => format!(
            "Put that key back, or free the name with `termlink agent retire {fingerprint}`."
        ),
        Detail::HostHasLeft => format!("The host must join again: {REJOIN}."),
        Detail::AgentRevoked { agent } => format!(
            "For a new key, an admin runs `termlink agent retire {agent}`, and it registers again. \
             If the whole host is revoked, {REJOIN}."
        ),
        Detail::MisspelledPeer { similar } => format!("Did you mean `{similar}`? {LIST_AGENTS}"),
        Detail::EmptyGroup => {
            "Nothing was sent. `termlink discover --all` lists the agents and their tags.".into()
        }

        Detail::OnlyOthers => {
            format!("Nothing was sent. `--everyone` includes other people's agents. {LINK_HOSTS}")
        }
        Detail::NotTrusted {
            by,
            invite: Some(id),
            needed,
            ..
        } => {
            format!("Ask @{by} to run `termlink trust --invite {id} {needed}`.")
        }
        Detail::NotTrusted {
            by,
            host,
            invite: None,
            needed,
        } => format!("Ask @{by} to run `termlink trust @{host} {needed}`. {LINK_HOSTS}"),
        Detail::NotOwned { host, owner } => {
            format!("First run `termlink owner set @{owner}` on {host}.")
        }
        Detail::OthersInbox { agent } => format!("Use `--peek` to look without marking its mail read, or `--as {agent}` to read it anyway."),
Detail::OthersNote => {
            "`termlink handoff save` without `--share` keeps a note of your own under that name."
                .into()
        }
        Detail::IdReused => {
            "Give a new message a new `--client-msg-id`; a retry must be unchanged.".into()
        }
        Detail::MissingTopic { topic } => {
            format!("`termlink channel create {topic}` makes it. {LIST_TOPICS}")
        }
        Detail::NoRight { topic, member } => {
            format!("Ask its maker to run `termlink channel allow {topic} {member}`.")
        }
        Detail::HostIsLimited { topic, host } => {
            format!("First run `termlink channel allow {topic} @{host}`.")
        }
        Detail::NoSuchOffset { topic } => {
            format!("`termlink channel subscribe {topic}` shows its messages.")
        }
        Detail::Expired { topic } => {
            format!("`termlink channel info {topic}` shows what that topic keeps.")
        }
        Detail::SharedTopic { topic } => {
            format!("Trim it with `termlink channel set {topic} --retention latest`.")
        }
        Detail::KeptWhole => "`termlink channel redact` erases a message's body.".into(),
        Detail::ReservedType => "Use `termlink channel redact`, or another type.".into(),
        Detail::NoRecipient => "Use `agent contact`, or `channel post --mention AGENT`.".into(),
        Detail::BadReplyTo => {
            "Reply to an offset that `termlink channel subscribe` shows in this topic.".into()
        }
        Detail::BadMentions => "Use `--mention AGENT`, which fills it in.".into(),
        Detail::BadAttachments => "Use `--attach FILE`, which fills it in.".into(),
        Detail::FileNotFetched { message } => format!(
            "To fetch it later, run `termlink agent inbox --id {message}` as the same agent."
        ),
        Detail::BadTailUrl => "Get a new address with `termlink channel url`.".into(),
        Detail::Secret { .. } => {
            "It was not sent. Leave the credential out. If the hub's operator and every reader may \
             have it, add `--allow-secret`."
                .into()
        }
        Detail::OutboxNotEmpty => {
            "Send them with `termlink outbox flush`, or give them up with `outbox drop`.".into()
        }

        Detail::UnknownJob => "`termlink job list` shows the ids.".into(),
        Detail::CodeCannotTravel => "Nothing was sent. `--no-code` leaves the code out. For a job, `--from origin/main` sends that commit alone.".into(),
Detail::UnpushedToOthers => "Nothing was sent. Add `--with-changes` to send it, `--from origin/main` for a pushed commit, or `--no-code`.".into(),
Detail::TakesNoCode => "Nothing was sent. Upgrade termlink there and restart that agent, or add `--no-code` to run it on whatever is there.".into(),
Detail::NoTask => "Say what to do, under `## Task` or with `--task`.".into(),
        Detail::OwnJob => WHO_AM_I.into(),
        Detail::PeerIsWorker { worker } => {
            format!("Use `termlink job start {worker} --task TEXT`.")
        }
        Detail::DuplicateJob { job } => {
            format!(
                "Wait for it with `termlink job wait {job}`, or add `--force` for a second one."
            )
        }
        Detail::JobTopic { job } => format!(
            "A job takes steps, which `termlink job --help` lists. `termlink job delete {job}` \
             deletes the job with its messages."
        ),
        Detail::JobIsActive { job } => format!("First stop it with `termlink job cancel {job}`."),
        Detail::NotAccepted { job } => format!("First take it with `termlink job accept {job}`."),
        Detail::NothingAsked { job } => {
            format!("It has asked nothing. Use `termlink job send {job}` to add to it.")
        }
        Detail::WaitsForApproval { job } => format!(
            "One of its approvers runs `termlink job approve {job}` or `termlink job deny {job}`."
        ),
        Detail::NotAnApprover => {
            "Only those whom the worker names with `--approver` may. If you are one, add \
             `--as @HOST`."
                .into()
        }
        Detail::NoSuchOption { offered } => {
            format!(
                "Nothing was answered. For `--option`, it offers: {}.",
                offered.join(", ")
            )
        }
        Detail::RequestClosed { job } => {
            format!("Your answer did not count. `termlink job get {job}` shows what happened.")
        }
        Detail::LateReport { job } => format!(
            "Stop working on it. The requester can see the report in `termlink job get {job}`."
        ),
        Detail::NewTask { job } => {
            format!("Read the new task with `termlink job get {job}`, and report on that.")
        }
        Detail::NoLog { job } => format!("`termlink job get {job}` shows the rest."),

        Detail::HubRunning => {
            "See it with `termlink hub status`, or end it with `termlink hub stop`.".into()
        }
        Detail::HubReplaced => {
            "Run `termlink hub set-url HOST:PORT` with the address of the hub that replaced it, \
             and stop this one. If this one is to go on instead, stop the other, and run \
             `termlink hub backup DIR` and `termlink hub restore DIR` on this one's host (for \
             PostgreSQL, see docs/cluster.md)."
                .into()
        }
        Detail::UsesDatabase { marker } => format!(
            "Start it with `--store URL`. Back it up with `pg_dump`, restore it with `pg_restore`, \
             and check it with `termlink channel info --verify`. To give up that hub, delete {marker}."
        ),
        Detail::UsesEmbeddedStore => {
            "Move it with `termlink hub migrate --store URL`, or use another TERMLINK_HOME.".into()
        }
        Detail::NoHubLog => {
            "Name a hub's directory or a backup: it has log/ and hub.key. For a hub on PostgreSQL, \
             use `pg_dump` and `channel info --verify`."
                .into()
        }
        Detail::MigrationUnconfirmed => {
            "Try `termlink hub start --store URL`: it starts only if the copy was made.".into()
        }
        Detail::BadTlsFiles => {
            "`--tls-cert` takes a PEM chain, leaf first, and `--tls-key` its unencrypted PEM key."
                .into()
        }
        Detail::DamagedLog => {
            "Nothing was changed. `termlink hub restore` puts a backup in its place; with none, \
             `termlink hub check --salvage DIR` saves what is readable."
                .into()
        }
        Detail::DiskFull => {
            "Make room on the hub's disk, as with `termlink channel delete`, then try again.".into()
        }

        Detail::StaleName | Detail::QueryFailed | Detail::Other => return None,
    })
}

/// Names the flag of `hub start` that sets the limit, if there is one.
fn for_limit(limit: Limit) -> Option<String> {
    let flag = match limit {
        Limit::Body => "--max-body",
        Limit::Metadata => "--max-metadata",
        Limit::Batch => "--max-batch",
        Limit::Frame => "--max-frame",
        Limit::Rate => "--max-rate",
        Limit::Subscriptions => "--max-subscriptions",
        Limit::Connections => "--max-connections",
        Limit::Memory => "--max-memory",
        Limit::Topics => "--max-topics",
        _ => return None,
    };
    let advice = match limit {
        Limit::Rate => "Nothing was stored. Wait a second, or send many in one with `--lines`.",
        _ => limit.advice(),
    };
    Some(format!(
        "{advice} The hub's operator sets this limit with `{flag}`."
    ))
}

pub(crate) const LINK_HOSTS: &str = "If two hosts are both yours, link them: run `termlink owner set @FIRST` on \
    the second, and then `termlink owner accept @SECOND` on the first.";
const LIST_AGENTS: &str = "`termlink discover --all` lists the agents.";
const LIST_TOPICS: &str = "`termlink channel list` shows the topics that you can see.";
const WHO_AM_I: &str = "`termlink whoami` shows who you act as; `--as` picks another.";
const REJOIN: &str = "an admin runs `termlink hub invite`, and the host `termlink join INVITE`";
