//! The cause of a failure as data, from which each front end words the next step for its reader.

use serde::{Deserialize, Serialize};

use crate::job::JobId;
use crate::{Address, Fingerprint, Limit, MessageId, Name, Topic};

/// What a program needs to tell a failure from others that have its [`Code`](crate::Code).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's text explains its fields")]
pub enum Detail {
    /// A `limit` was passed, which allows at most `max`.
    Limit { limit: Limit, max: u64 },

    /// Only the person at `host` may do this, and none of its agents.
    NeedsPerson { host: Name },
    /// Only an admin may do this.
    NeedsAdmin,
    /// The member that was named is not a host that this can be done to.
    NeedsHost,
    /// The member that was named is not a host that has been revoked.
    NeedsRevokedHost,
    /// A host was named where only an agent can be retired.
    NeedsAgent,
    /// The hub would be left without an admin.
    LastAdmin,
    /// No invite has that id.
    UnknownInvite,
    /// The text is not a whole invite.
    MistypedInvite,
    /// Another host has the name `host`.
    HostNameTaken { host: Name },
    /// The agent's name belongs to another key of its host, which has this `fingerprint`.
    AgentHasOtherKey { fingerprint: Fingerprint },
    /// The host was revoked or retired.
    HostHasLeft,
    /// The `agent`, or its host, was revoked.
    AgentRevoked { agent: Address },
    /// No peer has that name, but `similar` is like it.
    MisspelledPeer { similar: String },
    /// The name that a post was sent to means another key than it was signed for.
    StaleName,
    /// No agent of the group can be reached.
    EmptyGroup,
    /// The only agents of the group are other people's.
    OnlyOthers,
    /// The person at `by` has not given `host`, or the hosts of its `invite`, the level `needed`.
    NotTrusted {
        by: Name,
        host: Name,
        invite: Option<String>,
        needed: String,
    },
    /// The `host` has not named the caller as its owner, which is `owner`.
    NotOwned { host: Name, owner: Name },
    /// The inbox of `agent` belongs to another session on this host.
    OthersInbox { agent: Name },
    /// The shared note is another person's.
    OthersNote,

    /// The id that makes a post safe to repeat belongs to another message.
    IdReused,
    /// The `topic` does not exist, and could be made.
    MissingTopic { topic: Topic },
    /// The `member` has no such right in the `topic`.
    NoRight { topic: Topic, member: Address },
    /// A limit on `host` in the `topic` binds its agents too.
    HostIsLimited { topic: Topic, host: Name },
    /// The `topic` has no message at that offset.
    NoSuchOffset { topic: Topic },
    /// The message has expired from the `topic`.
    Expired { topic: Topic },
    /// The `topic` is the one that all members share.
    SharedTopic { topic: Topic },
    /// The hub neither trims nor deletes a topic of this kind.
    KeptWhole,
    /// The message has the type of a redaction record.
    ReservedType,
    /// The message is no one's mail.
    NoRecipient,
    /// The offset that the message answers is not an earlier one of its topic.
    BadReplyTo,
    /// The message's list of mentions is malformed.
    BadMentions,
    /// The message's list of files is malformed, or names one that was not uploaded.
    BadAttachments,
    /// A file of the `message` could not be fetched this time.
    FileNotFetched { message: MessageId },
    /// The address of a tail is malformed, or its token has ended.
    BadTailUrl,
    /// The text, or the attached `file`, holds a `credential` of this kind on that `line`.
    Secret {
        credential: String,
        line: u64,
        file: Option<String>,
    },
    /// The host's outbox holds messages.
    OutboxNotEmpty,

    /// There is no such job.
    UnknownJob,
    /// The checkout holds something that cannot travel. Its commit alone could, or no code.
    CodeCannotTravel,
    /// Work that is not pushed would go to another person.
    UnpushedToOthers,
    /// The agent runs a version that would do the job on other code.
    TakesNoCode,
    /// The brief has no task.
    NoTask,
    /// The requester has named itself as the job's target.
    OwnJob,
    /// The message is for a `worker`, which takes only jobs.
    PeerIsWorker { worker: Address },
    /// The same brief is already active as `job`.
    DuplicateJob { job: JobId },
    /// The topic belongs to `job`, and changes only through that.
    JobTopic { job: JobId },
    /// The `job` has not ended.
    JobIsActive { job: JobId },
    /// No one has accepted the `job`.
    NotAccepted { job: JobId },
    /// The `job` waits for no answer.
    NothingAsked { job: JobId },
    /// The `job` waits for approval, and not for the answer to a question.
    WaitsForApproval { job: JobId },
    /// The caller is not among those whom the worker asks for approval.
    NotAnApprover,
    /// The request has no such option. It offers those in `offered`.
    NoSuchOption { offered: Vec<String> },
    /// The `job` no longer waits on the request that was answered.
    RequestClosed { job: JobId },
    /// The report came after its author had lost the `job`.
    LateReport { job: JobId },
    /// The report is on a task that the `job` no longer has.
    NewTask { job: JobId },
    /// The `job` keeps no output, since one of its messages was redacted.
    NoLog { job: JobId },

    /// A hub is running on that directory.
    HubRunning,
    /// A later copy of the hub has taken its place.
    HubReplaced,
    /// The hub's data is in PostgreSQL, and not in its directory.
    /// The file `marker` says so.
    UsesDatabase { marker: String },
    /// The hub's data is in its directory, and not in PostgreSQL.
    UsesEmbeddedStore,
    /// The directory is neither a hub's nor a backup.
    NoHubLog,
    /// The database has not said whether it took the copy of a hub.
    MigrationUnconfirmed,
    /// The hub's certificate or its key cannot be used.
    BadTlsFiles,
    /// The hub's log fails its checks.
    DamagedLog,
    /// The hub's disk is full.
    DiskFull,

    /// A query of the hub's database failed. The same request may work a moment later.
    QueryFailed,

    /// The detail is of a kind from a newer version.
    #[serde(other)]
    Other,
}

impl Detail {
    /// The next step, in words that suit any reader. There is none if the code's own will do.
    pub(crate) fn hint(&self) -> Option<String> {
        let text = match self {
            Self::Limit { limit, .. } => limit.advice(),

            Self::NeedsPerson { host } => return Some(format!("Have @{host} do this.")),
            Self::NeedsAdmin => "Ask an admin to do this.",
            Self::NeedsHost => "Name another host, as @HOST.",
            Self::NeedsRevokedHost => "First revoke the lost host, and name it by its fingerprint.",
            Self::NeedsAgent => "Revoke the host instead.",
            Self::LastAdmin => "First invite another admin.",
            Self::UnknownInvite => "List the open invites to see their ids.",
            Self::MistypedInvite => "Copy the whole invite, which is one word.",
            Self::HostNameTaken { .. } => "Join under another name; the invite is still good.",
            Self::AgentHasOtherKey { .. } => "Put that key back, or retire it to free the name.",
            Self::HostHasLeft => "The host must join again, with a new invite from an admin.",
            Self::AgentRevoked { .. } => {
                "It gets a new key once an admin has retired it. A revoked host must join again."
            }
            Self::MisspelledPeer { similar } => return Some(format!("Did you mean `{similar}`?")),
            Self::StaleName => "Nothing was stored. Send it again, to that name.",
            Self::EmptyGroup => "Nothing was sent. List the agents to see their tags.",

            Self::OnlyOthers => "Nothing was sent. Name an agent, or widen the group to everyone.",
            Self::NotTrusted { by, needed, .. } => {
                return Some(format!("Ask @{by} to trust you with {needed}."));
            }
            Self::NotOwned { host, .. } => {
                return Some(format!("@{host} must first name its owner."));
            }
            Self::OthersInbox { .. } => "Look without marking its mail read, or name that agent.",
            Self::OthersNote => "Save your own note without sharing it, or under another name.",
            Self::IdReused => "Give a new message a new id; a retry must be unchanged.",
            Self::MissingTopic { .. } => "Check the name, or make the topic.",
            Self::NoRight { .. } => "Ask the topic's maker for access.",
            Self::HostIsLimited { host, .. } => return Some(format!("First allow @{host}.")),
            Self::NoSuchOffset { .. } | Self::BadReplyTo => "Read the topic to see its offsets.",
            Self::Expired { .. } => "The topic's retention says how long it keeps messages.",
            Self::SharedTopic { .. } => "Trim it by setting its retention.",
            Self::KeptWhole => "A redaction erases a message's body.",
            Self::ReservedType => "Use another type.",
            Self::NoRecipient => "Only a private message, or one that mentions someone, is mail.",
            Self::BadMentions => "Give the fingerprints, with commas between them.",
            Self::BadAttachments => "Upload each file first, and list its name, size and hash.",
            Self::FileNotFetched { .. } => "Read the message again later to fetch it.",
            Self::BadTailUrl => "Get a new address for the topic.",
            Self::Secret { .. } => {
                "It was not sent. Leave the credential out, and say where its reader can get one."
            }
            Self::OutboxNotEmpty => "First send them, or give them up.",

            Self::UnknownJob => "List the jobs to see their ids.",
            Self::CodeCannotTravel => "Nothing was sent. Mend that, or leave the code out.",
            Self::UnpushedToOthers => {
                "Nothing was sent. Push it, leave it out, or say that it may go."
            }
            Self::TakesNoCode => "Nothing was sent. Upgrade termlink there, or leave the code out.",
            Self::NoTask => "Say what to do, under `## Task`.",
            Self::OwnJob => "Name another agent.",
            Self::PeerIsWorker { .. } => "Start a job for it.",
            Self::DuplicateJob { .. } => "Wait for that job, or force a second one.",
            Self::JobTopic { .. } => "Take a step in the job, or delete the job.",
            Self::JobIsActive { .. } => "First cancel it.",
            Self::NotAccepted { .. } => "First accept it.",
            Self::NothingAsked { .. } => "It has asked nothing. Send a follow-up to add to it.",
            Self::WaitsForApproval { .. } => "One of its approvers must approve or deny that.",
            Self::NotAnApprover => "Only those whom the worker names as its approvers may.",
            Self::NoSuchOption { offered } => {
                return Some(format!(
                    "Nothing was answered. It offers: {}.",
                    offered.join(", ")
                ));
            }
            Self::RequestClosed { .. } => "Your answer did not count. Read the job again.",
            Self::LateReport { .. } => {
                "Stop working on it. Its requester can still see the report."
            }
            Self::NewTask { .. } => "Read the job again, and report on its new task.",
            Self::NoLog { .. } => "The job's messages show the rest.",

            Self::HubRunning => "First stop that hub.",
            Self::HubReplaced => "Use the address of the hub that replaced it, and stop this one.",
            Self::UsesDatabase { .. } => {
                "Start it on its database, and use PostgreSQL's own tools there."
            }
            Self::UsesEmbeddedStore => "Migrate it first, or use another directory.",
            Self::NoHubLog => "Name a hub's directory or a backup: it has log/ and hub.key.",
            Self::MigrationUnconfirmed => "A hub starts on the database only if the copy was made.",
            Self::BadTlsFiles => "Give a PEM chain, leaf first, and its unencrypted PEM key.",
            Self::DamagedLog => {
                "Nothing was changed. Restore a backup, or salvage what is readable."
            }
            Self::DiskFull => "Make room on the hub's disk, then try again.",

            Self::QueryFailed | Self::Other => return None,
        };
        Some(text.to_owned())
    }
}
