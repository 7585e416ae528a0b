//! The commands that are one step of a job, and nothing more.

use termlink_client::job::Step;
use termlink_client::{Draft, Result};

use super::Which;
use crate::attachments::Attach;
use crate::context::Context;
use crate::jobs;
use crate::ui::input::Text;

/// Declares a command that takes one step, with the text that its arguments give.
macro_rules! step {
    ($(#[$help:meta])* $module:ident, $step:ident { $($fields:tt)* } |$args:ident| $content:expr) => {
        pub(super) mod $module {
            use super::*;

            $(#[$help])*
            #[derive(Debug, clap::Args)]
            pub(crate) struct Args {
                #[command(flatten)]
                job: Which,
                $($fields)*
            }

            impl Args {
                pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
                    let $args = self;
                    let (text, attach) = $content;
                    $args.job.step(cx, Step::$step, Draft::note(text), &attach).await
                }
            }
        }
    };
}

step! {
    /// Add to a job, or ask its owner for rework, also after it has ended
    send, Send { #[command(flatten)] text: Text, #[command(flatten)] attach: Attach, } |args| (args.text.read()?, args.attach)
}

step! {
    /// Answer a job's question, so that it goes on
    respond, Respond { #[command(flatten)] text: Text, #[command(flatten)] attach: Attach, } |args| (args.text.read()?, args.attach)
}

step! {
    /// Stop a job's present turn. `job send` can take it up again
    cancel, Cancel {} |args| (jobs::CANCELED, Attach::default())
}

step! {
    /// Take a job that is offered to you. Of several who try, one succeeds
    accept, Accept {} |args| (jobs::ACCEPTED, Attach::default())
}

step! {
    /// Turn down a job that is offered to you
    reject, Reject {
        /// Why, for the requester
        #[arg(long, value_name = "TEXT", default_value = jobs::NO_REASON, allow_hyphen_values = true)]
        reason: String,
    } |args| (args.reason, Attach::default())
}
