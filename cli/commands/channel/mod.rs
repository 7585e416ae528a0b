//! `termlink channel …`

mod ack;
mod allow;
mod create;
mod delete;
mod deny;
mod export;
mod info;
mod lines;
mod list;
mod post;
mod redact;
mod set;
mod subscribe;
mod unread;
mod url;
mod verify;

commands! {
    Create => create,
    Set => set,
    Delete => delete,
    Post => post,
    Subscribe => subscribe,
    Unread => unread,
    Ack => ack,
    List => list,
    Info => info,
    Url => url,
    Allow => allow,
    Deny => deny,
    Redact => redact,
    Export => export,
    Verify => verify,
}
