//! Reading a whole list from the hub, a page at a time.

use termlink_protocol::Result;
use termlink_protocol::api::{Call, Paged};

use crate::Client;

impl Client {
    /// Joins all pages of a list. `request` is given the `after` of each page.
    pub(crate) async fn all_pages<T, C>(
        &self,
        request: impl Fn(Option<String>) -> C,
    ) -> Result<Vec<T>>
    where
        C: Call<Reply = Paged<T>>,
    {
        let mut items = Vec::new();
        let mut after = None;

        loop {
            let page = self.call(request(after)).await?;
            items.extend(page.items);
            if page.next.is_none() {
                return Ok(items);
            }
            after = page.next;
        }
    }
}
