use std::net::Ipv4Addr;

use qrcode::QrCode;
use qrcode::render::unicode::Dense1x2;
use serde_json::json;
use termlink_client::{Code, Name, Result, Timeout};
use termlink_host::sys::signals::Stop;
use tokio::net::TcpListener;

use crate::app::connection::wait_for_hub;
use crate::app::output::note;
use crate::app::reader;
use crate::app::render::{joined, table, time};
use crate::commands::context::Context;
use crate::commands::traits::Traits;
use crate::http::console::devices::{Device, Devices};
use crate::http::console::{Console, PublicUrl};

/// Serve a web page from which you run your agents: approve, answer, and see all that goes on
///
/// It prints a link with a secret. Whoever has that link, and is on this machine, acts as you. So
/// does each device that you pair.
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink console",
    "termlink console --port 9200 --url https://example.org/console",
    "termlink console --pair phone",
].join("\n"))]
pub(crate) struct Args {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    /// Also serve paired devices, through a reverse proxy that passes this HTTPS address to the port
    #[arg(long, requires = "port", conflicts_with = "action")]
    url: Option<PublicUrl>,
    /// Print a link and a QR code that sign one device in, such as `phone`
    #[arg(long, value_name = "NAME", group = "action", conflicts_with = "port")]
    pair: Option<Name>,
    /// List the devices that are signed in
    #[arg(long, group = "action", conflicts_with = "port")]
    devices: bool,
    /// Sign the device with this name or id out
    #[arg(long, value_name = "DEVICE", group = "action", conflicts_with = "port")]
    revoke: Option<String>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS.until_stopped()
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let devices = Devices::of(&cx.hub()?);
        if let Some(name) = self.pair {
            return pair(cx, &devices, name);
        }
        if self.devices {
            return list(cx, &devices.list()?);
        }
        if let Some(device) = &self.revoke {
            let revoked = devices.revoke(device)?;
            return cx.out.result(&json!({ "revoked": revoked }), || {
                format!("signed out: {}", joined(revoked.iter().map(|it| &it.name)))
            });
        }

        let mut stop = Stop::new()?;
        tokio::select! {
            () = stop.requested() => Ok(()),
            failed = self.serve(cx, &devices) => failed,
        }
    }

    async fn serve(self, cx: &Context<'_>, devices: &Devices) -> Result<()> {
        let client = match &self.url {
            // Such a console stays up, and may start before the hub does.
            Some(url) => {
                let hub = cx.hub()?;
                let agent = cx.named(&hub)?.and_then(|address| address.agent);
                reader::require_existing(&hub, agent.as_ref())?;
                devices.remember(url)?;
                wait_for_hub(&hub.without_renewal(), agent).await?
            }
            None => cx.connect_to_manage().await?,
        };
        let console = Console::new(client.with_timeout(Timeout::default()), self.url.clone());

        let port = self.port.unwrap_or(0);
        let taken = |error| {
            Code::Conflict
                .error(format!("cannot listen on port {port}: {error}"))
                .hint("Leave out `--port` for a free one.")
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .map_err(taken)?;

        let address = listener.local_addr().map_err(taken)?;
        let url = format!("http://{address}{}", console.path());
        cx.out.result(&json!({ "url": url }), || url.clone())?;
        if !cx.out.json {
            note("Open that link, and keep it to yourself. Ctrl-C ends the console.");
            if let Some(public) = &self.url {
                note(format_args!(
                    "`termlink console --pair phone` signs a device in at {public}"
                ));
            }
        }
        match console.serve(listener).await {}
    }
}

fn pair(cx: &Context<'_>, devices: &Devices, name: Name) -> Result<()> {
    let Some(public) = devices.remembered_url()? else {
        return Err(Code::NotFound
            .error("the console has no address that a device could reach")
            .hint(
                "First start it behind your HTTPS proxy: `termlink console --port 9200 --url URL`.",
            ));
    };

    // A browser keeps what follows the `#` to itself, so no server logs the code.
    let (code, expires) = devices.pair(name)?;
    let url = format!("{public}#pair/{code}");
    cx.out
        .result(&json!({ "url": url, "expires": expires }), || url.clone())?;

    if !cx.out.json {
        if let Ok(code) = QrCode::with_error_correction_level(&url, qrcode::EcLevel::L) {
            // The colours are set, since a scanner needs dark marks on light whatever the theme is.
            let style = anstyle::AnsiColor::Black.on(anstyle::AnsiColor::BrightWhite);
            for line in code.render::<Dense1x2>().build().lines() {
                note(crate::app::render::paint(style, line));
            }
        }
        note(format_args!(
            "Open it on the device before {}. It works once.",
            time(expires)
        ));
    }
    Ok(())
}

fn list(cx: &Context<'_>, devices: &[Device]) -> Result<()> {
    cx.out.result(&json!({ "devices": devices }), || {
        if devices.is_empty() {
            return "No device is signed in. `termlink console --pair NAME` adds one.".to_owned();
        }
        let row = |it: &Device| {
            [
                it.id.clone(),
                it.name.to_string(),
                time(it.created),
                time(it.expires),
            ]
        };
        table(["ID", "DEVICE", "SINCE", "UNTIL"], devices.iter().map(row))
    })
}
