use serde_json::json;
use termlink_client::{Code, Result, Timeout};
use termlink_host::sys::signals::Stop;

use crate::app::attention::Kind;
use crate::app::connection::wait_for_hub;
use crate::app::reader;
use crate::commands::context::Context;
use crate::commands::traits::Traits;
use crate::http::console::SECRET_PREFIX;
use crate::notify::{self, Content, Notifier, Target, Url};

/// Tell your phone, Slack or a program when an agent needs you
///
/// That is your mail, your agents that wait for you, and the questions, approvals and failures in
/// the jobs that you may read. It begins with the open requests and what comes after its first
/// start, and later goes on from where it stopped.
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink notify --ntfy https://ntfy.example.org/TOPIC --link https://example.org/console",
    "termlink notify --exec 'jq -r .title >> inbox.log' --with-text",
].join("\n"))]
pub(crate) struct Args {
    #[command(flatten)]
    target: TargetFlags,
    /// Also send each message's text, which then leaves the hub
    #[arg(long)]
    with_text: bool,
    /// The console's address, which each notification links to
    #[arg(long, value_name = "URL")]
    link: Option<String>,
    /// Tell only of these kinds
    #[arg(long, value_name = "KIND", num_args = 1.., value_delimiter = ',')]
    only: Vec<Kind>,
    /// Send one notification now, say whether it was taken, and stop
    #[arg(long)]
    test: bool,
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
struct TargetFlags {
    /// The address of an ntfy topic; https://:TOKEN@HOST/TOPIC logs in
    #[arg(
        long,
        value_name = "URL",
        env = "TERMLINK_NTFY",
        hide_env_values = true
    )]
    ntfy: Option<String>,
    /// The address of one of Slack's incoming webhooks
    #[arg(
        long,
        value_name = "URL",
        env = "TERMLINK_SLACK",
        hide_env_values = true
    )]
    slack: Option<String>,
    /// An address that gets each notification as JSON
    #[arg(
        long,
        value_name = "URL",
        env = "TERMLINK_WEBHOOK",
        hide_env_values = true
    )]
    webhook: Option<String>,
    /// A shell command that gets each notification as JSON on stdin
    #[arg(long, value_name = "COMMAND")]
    exec: Option<String>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::DEFAULT.until_stopped()
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let target = self.target.parse()?;
        let kind = target.kind();
        let content = Content {
            with_text: self.with_text,
            console: self.link.map(checked_link).transpose()?,
        };

        let hub = cx.hub()?;
        let agent = cx.named(&hub)?.and_then(|address| address.agent);
        if self.test {
            notify::send_test(&target, &content, hub.address(agent.as_ref())).await?;
            return cx.out.result(&json!({ "target": kind }), || {
                format!("a test notification has gone by {kind}")
            });
        }

        reader::require_existing(&hub, agent.as_ref())?;
        let hub = hub.without_renewal();
        let mut stop = Stop::new()?;
        let watch = async {
            let client = wait_for_hub(&hub, agent)
                .await?
                .with_timeout(Timeout::default());
            let me = client.identity().address.clone();
            let notifier = Notifier::new(client, target, content, self.only);

            let started = json!({ "identity": me, "target": kind });
            let announce = || {
                cx.out.result(&started, || {
                    format!("watching for {me}; notifications go by {kind}")
                })
            };
            notifier.run(announce).await
        };
        tokio::select! {
            () = stop.requested() => Ok(()),
            Err(error) = watch => Err(error),
        }
    }
}

impl TargetFlags {
    fn parse(self) -> Result<Target> {
        if let Some(text) = self.ntfy {
            let url = Url::parse(text.trim().trim_end_matches('/'), "--ntfy")?;
            if !url.has_path() {
                return Err(Code::Invalid
                    .error("--ntfy names no topic")
                    .hint("Write https://HOST/TOPIC, with a topic that no one can guess."));
            }
            return Ok(Target::Ntfy(url));
        }
        if let Some(text) = self.slack {
            return Ok(Target::Slack(Url::parse(&text, "--slack")?));
        }
        if let Some(text) = self.webhook {
            return Ok(Target::Webhook(Url::parse(&text, "--webhook")?));
        }

        let command = self.exec.unwrap_or_default();
        if command.trim().is_empty() {
            return Err(Code::Invalid
                .error("--exec is empty, so every notification would be lost")
                .hint(
                    "Give a shell command. If it comes from a variable, check that this is set.",
                ));
        }
        Ok(Target::Exec(command))
    }
}

/// Refuses the console's local link and a pairing link, since each holds a secret.
fn checked_link(link: String) -> Result<String> {
    Url::parse(&link, "--link")?;
    let is_secret = |part: &str| part.starts_with(SECRET_PREFIX);
    if link.contains(['#', '?', '@']) || link.split('/').any(is_secret) {
        return Err(Code::Invalid
            .error("--link may hold a secret, which every notification would give away")
            .hint("Give the address that the console has as `--url`."));
    }
    Ok(link.trim().to_owned())
}
