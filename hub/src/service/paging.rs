//! Lists that come a page at a time.

use serde::Serialize;
use serde::de::DeserializeOwned;
use termlink_protocol::api::Paged;
use termlink_protocol::limits::{Limit, REPLY_BYTES};
use termlink_protocol::{Code, Error, Result};

use crate::Hub;
use crate::model::schema::Folder;

impl Hub {
    /// The next page of a folder's values, each with its name there.
    pub(super) async fn page_of<T: DeserializeOwned>(
        &self,
        folder: Folder<T>,
        after: Option<&str>,
    ) -> Result<Paged<(String, T)>> {
        self.page_of_size(folder, after, PAGE_ENTRIES).await
    }

    /// Like [`page_of`](Self::page_of), for a reply that sums up many entries.
    pub(super) async fn page_of_size<T: DeserializeOwned>(
        &self,
        mut folder: Folder<T>,
        after: Option<&str>,
        size: usize,
    ) -> Result<Paged<(String, T)>> {
        if let Some(after) = after {
            check_place(after)?;
            folder = folder.after(after);
        }

        let entries = self.entries(folder.first(size)).await?;
        let last_of_full_page = entries.get(size - 1);
        let next = last_of_full_page.map(|(name, _)| name.clone());
        Ok(Paged::new(entries, next))
    }
}

/// Joins all pages of a list, for a request that has no pages. `page` is given each `after`.
///
/// It fails as soon as the list is too large for one reply, so the hub never holds more than that.
pub(super) async fn all_pages<T, F>(page: impl Fn(Option<String>) -> F) -> Result<Vec<T>>
where
    T: Serialize,
    F: Future<Output = Result<Paged<T>>>,
{
    let mut items = Vec::new();
    let mut bytes = 0;
    let mut after = None;

    loop {
        let page = page(after).await?;
        bytes += serde_json::to_vec(&page.items).map_or(0, |json| json.len());
        if bytes > REPLY_BYTES {
            return Err(too_large());
        }

        items.extend(page.items);
        if page.next.is_none() {
            return Ok(items);
        }
        after = page.next;
        tokio::task::yield_now().await;
    }
}

fn check_place(after: &str) -> Result<()> {
    if after.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Ok(());
    }

    Err(Code::Invalid
        .error("`after` is not a place in this list")
        .hint("Give the `next` of the page before."))
}

fn too_large() -> Error {
    Limit::Reply.error(REPLY_BYTES, "the list is too large for one reply")
}

/// How many entries of a folder one page looks at.
const PAGE_ENTRIES: usize = 256;
