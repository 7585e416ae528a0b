//! A list of claims, as the front ends show it.

use serde::Serialize;
use termlink_client::api::Claim;
pub(crate) use termlink_host::agent::checkout::Checkout;

use crate::app::render::{table, time};

#[derive(Serialize)]
pub(crate) struct ClaimsView {
    pub(crate) claims: Vec<Claim>,
}

impl ClaimsView {
    pub(crate) fn text(&self, if_none: &str) -> String {
        if self.claims.is_empty() {
            return if_none.to_owned();
        }

        let row = |claim: &Claim| {
            [
                claim.path.to_string(),
                claim.holder.to_string(),
                time(claim.expires),
                claim.note.clone().unwrap_or_default(),
            ]
        };
        table(
            ["PATH", "HOLDER", "UNTIL", "NOTE"],
            self.claims.iter().map(row),
        )
    }
}
