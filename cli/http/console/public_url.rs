//! The address at which a reverse proxy serves the console.

use std::fmt;
use std::str::FromStr;

use axum::http::Uri;
use termlink_client::{Code, Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct PublicUrl {
    /// The scheme and the host, as a browser writes them in `Origin`.
    pub(super) origin: String,
    /// The path, which begins and ends with a slash.
    pub(super) prefix: String,
}

impl PublicUrl {
    /// The console's own part of a request's address. A proxy may have left the prefix on.
    pub(super) fn route_in<'a>(&self, address: &'a str) -> &'a str {
        let Some(rest) = address.strip_prefix(self.prefix.trim_end_matches('/')) else {
            return address;
        };

        // The prefix may be `/console/`, with which some routes begin too.
        let is_route = ["/console/", "/v1/"].iter().any(|it| rest.starts_with(it));
        let is_file = rest == "/" || rest.strip_prefix('/').is_some_and(super::files::exists);
        if is_route || is_file { rest } else { address }
    }
}

impl FromStr for PublicUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = || {
            Code::Invalid
                .error("that is not a plain HTTPS address")
                .hint("Write https://HOST or https://HOST/PREFIX. A sign-in must not cross the network unencrypted.")
        };

        let uri: Uri = text.parse().map_err(|_| invalid())?;
        let host = uri.authority().ok_or_else(invalid)?.as_str().to_lowercase();
        if uri.scheme_str() != Some("https") || text.contains(['?', '#', '@', ';']) {
            return Err(invalid());
        }

        Ok(Self {
            origin: format!("https://{}", host.trim_end_matches(":443")),
            prefix: format!("{}/", uri.path().trim_end_matches('/')),
        })
    }
}

impl fmt::Display for PublicUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin, self.prefix)
    }
}
