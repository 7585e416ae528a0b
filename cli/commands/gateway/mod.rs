//! `termlink gateway …`

mod start;
mod token;

commands! {
    Start => start,
    Token => token,
}
