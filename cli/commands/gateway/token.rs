use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use termlink_client::{Code, Name, Result, Topic, millis};
use termlink_host::agent::names;

use crate::app::connection::connect;
use crate::app::input::duration;
use crate::app::output::{note, warn};
use crate::app::render::{joined, table, time};
use crate::app::scope::{Permission, Scope};
use crate::commands::context::Context;
use crate::commands::traits::{GlobalOption, Traits};
use crate::http::gateway::tokens::{Token, Tokens};

/// Make, list or revoke the gateway's tokens
///
/// A token acts as the agent NAME on this host. It is printed once, and only its hash is kept.
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink gateway token ci --can post --topic builds --ttl 90d",
    "termlink gateway token assistant --can post,read,contact,jobs",
    "termlink gateway token --list",
    "termlink gateway token --revoke 5f1c0a9e77d2",
].join("\n"))]
pub(crate) struct Args {
    /// The agent that it acts as, which is enrolled if it is new
    #[arg(required_unless_present_any = ["list", "revoke"], requires = "can")]
    name: Option<Name>,
    /// What it may do, with commas between
    #[arg(
        long,
        value_name = "WHAT",
        value_delimiter = ',',
        ignore_case = true,
        requires = "name"
    )]
    can: Vec<Permission>,
    /// Allow `post` and `read` only in this topic; may be repeated
    #[arg(long = "topic", value_name = "TOPIC", requires = "name")]
    topics: Vec<Topic>,
    /// How long it lasts [default: until it is revoked]
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "name")]
    ttl: Option<Duration>,
    /// List the tokens
    #[arg(long, conflicts_with_all = ["name", "can", "topics", "ttl", "revoke"])]
    list: bool,
    /// End this token at once, with its streams and tickets
    #[arg(long, value_name = "ID", conflicts_with_all = ["name", "can", "topics", "ttl"])]
    revoke: Option<String>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::DEFAULT.ignoring(&[GlobalOption::As])
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let tokens = Tokens::of(&cx.hub()?);
        if let Some(name) = self.name.clone() {
            return self.issue(cx, &tokens, name).await;
        }
        let Some(id) = &self.revoke else {
            return list(cx, &tokens.list()?);
        };

        let id = tokens.revoke(id)?;
        cx.out
            .result(&json!({ "revoked": id }), || format!("revoked token {id}"))
    }

    async fn issue(self, cx: &Context<'_>, tokens: &Tokens, name: Name) -> Result<()> {
        let scope = Scope {
            can: self.can,
            topics: self.topics,
        };
        let uses_topics = scope.allows(Permission::Post) || scope.allows(Permission::Read);
        if !scope.topics.is_empty() && !uses_topics {
            return Err(Code::Invalid
                .error("`--topic` limits only `post` and `read`, and the token has neither")
                .hint("Add one of them to `--can`, or leave out `--topic`."));
        }

        // Its bearer would take that agent's mail, and keep it from coming online.
        if scope.allows(Permission::Contact)
            && let Some(dir) = names::directory_of(&cx.hub()?, &name)?
        {
            return Err(Code::Conflict
                .error(format!(
                    "{name} is the agent of a harness in {}",
                    dir.display()
                ))
                .hint("Give the token another name, or leave `contact` out of `--can`."));
        }

        let client = connect(&cx.hub()?, Some(name.clone())).await?;
        for topic in &scope.topics {
            if let Err(error) = client.topics().describe(topic.clone()).await {
                warn(error);
            }
        }

        let agent = client.identity();
        let token = Token::new(name, agent.fingerprint(), scope, self.ttl.map(millis));
        let issued = Issued {
            token: tokens.issue(&token)?,
            details: &token,
        };

        cx.out.result(&issued, || issued.token.clone())?;
        if !cx.out.json {
            note(format_args!(
                "Token {} acts as {}. It is not shown again.",
                token.id, agent.address
            ));
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct Issued<'a> {
    token: String,
    #[serde(flatten)]
    details: &'a Token,
}

fn list(cx: &Context<'_>, tokens: &[Token]) -> Result<()> {
    cx.out.result(&json!({ "tokens": tokens }), || {
        if tokens.is_empty() {
            return "No tokens. `termlink gateway token NAME --can post` makes one.".to_owned();
        }
        let header = ["ID", "AGENT", "CAN", "TOPICS", "EXPIRES"];
        table(header, tokens.iter().map(row))
    })
}

fn row(token: &Token) -> [String; 5] {
    let expires = match token.expires {
        None => "never".to_owned(),
        Some(_) if token.has_expired() => "expired".to_owned(),
        Some(at) => time(at),
    };
    [
        token.id.clone(),
        token.agent.to_string(),
        joined(&token.scope.can),
        joined(&token.scope.topics),
        expires,
    ]
}
