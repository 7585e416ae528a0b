//! `termlink wormhole …`

mod done;
mod enter;
mod jump;

commands! {
    Jump => jump,
    Done => done,
    #[command(hide = true)]
    Enter => enter,
}
