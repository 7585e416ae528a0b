//! `termlink claim …`

mod list;
mod release;
mod take;

commands! {
    Take => take,
    List => list,
    Release => release,
}
