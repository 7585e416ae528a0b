//! An agent that goes online and answers every `ping` in `agent-chat-arc`.
//!
//! With a hub running: `cargo run -p termlink-client --example echo`.

use futures_util::TryStreamExt;
use termlink_client::api::Register;
use termlink_client::{Draft, Home, Outgoing, Result, Subscribe, Topic};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let hub = Home::from_env()?.hub(None)?;
    let client = hub.connect_as("echo".parse()?).await?;

    let profile = Register::new(termlink_client::this_process(), "/");
    let _online = client.register(profile).await?;

    let from_now_on = Subscribe::to(Topic::lobby()).last(0).follow();
    let mut lobby = client.subscribe(from_now_on).await?;
    while let Some(message) = lobby.try_next().await? {
        if message.text().trim() == "ping" {
            let pong = Outgoing::reply(message.id, Draft::chat("pong"));
            client.send(&pong).await?;
        }
    }
    Ok(())
}
