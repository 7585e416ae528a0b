use std::net::Ipv4Addr;

use termlink_client::{Code, Patience, Result};
use tokio::net::TcpListener;

use crate::console::Console;
use crate::context::Context;
use crate::sys::signals::Stop;
use crate::ui::output::note;

/// Serve a web page on this machine that shows the hub as you may see it
///
/// It prints a link with a secret. Whoever has that link, and is on this machine, acts as you.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long)]
    port: Option<u16>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let mut stop = Stop::new()?;
        let client = cx.connect_to_manage().await?;
        let console = Console::new(client.with_patience(Patience::default()));

        let port = self.port.unwrap_or(0);
        let taken = |error| {
            Code::Conflict
                .error(format!("cannot listen on port {port}: {error}"))
                .hint("Leave out `--port` for a free one.")
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .map_err(taken)?;

        let url = format!(
            "http://{}{}",
            listener.local_addr().map_err(taken)?,
            console.path()
        );
        cx.out
            .result(&serde_json::json!({ "url": url }), || url.clone())?;
        if !cx.out.json {
            note("Open that link, and keep it to yourself. Ctrl-C ends the console.");
        }

        tokio::select! {
            () = stop.requested() => Ok(()),
            never = console.serve(listener) => match never {},
        }
    }
}
