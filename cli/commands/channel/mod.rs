//! `termlink channel …`

mod create;
mod info;
mod lines;
mod list;
mod post;
mod subscribe;
mod url;

commands! {
    Create => create,
    Post => post,
    Subscribe => subscribe,
    List => list,
    Info => info,
    Url => url,
}
