//! Claims, by which agents tell each other which files they are working on.

use termlink_protocol::api::{Claim, ListClaims, PageClaimed, ReleaseClaims, TakeClaims};
use termlink_protocol::{ClaimPath, Code, Name, Result};

use crate::Client;

impl Client {
    /// Tells other agents which files this one is working on.
    pub fn claims(&self) -> Claims<'_> {
        Claims { client: self }
    }
}

/// The handle from [`Client::claims`].
#[derive(Clone, Copy, Debug)]
pub struct Claims<'a> {
    client: &'a Client,
}

impl Claims<'_> {
    /// Claims all of the request's paths, or fails with [`Code::Conflict`] and claims none.
    ///
    /// A claim is advice, and blocks no edit. It ends on release, at its time limit, or with the
    /// session in which it was taken. With a [`JobContext`](crate::JobContext), it belongs to that job.
    ///
    /// If the future is dropped, the paths may or may not be claimed.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, api::TakeClaims};
    /// # async fn example(client: Client) -> Result<()> {
    /// let request = TakeClaims::new("my-project".parse()?, vec!["src/parser".parse()?]);
    /// client.claims().take(request).await?;
    /// # Ok(()) }
    /// ```
    pub async fn take(self, mut request: TakeClaims) -> Result<Vec<Claim>> {
        let hub = self.client.membership();
        if let Some(note) = &request.note {
            hub.refuse_secret("the claim's note", note).await?;
        }
        request.job = request.job.or(hub.job_context.job);
        self.client.call(request).await
    }

    /// Like [`take`](Self::take), and waits until no other claim is in the way.
    pub async fn take_when_free(self, request: TakeClaims) -> Result<Vec<Claim>> {
        let list = |known| ListClaims::new(request.repository.clone(), known);
        loop {
            // The version comes first, so that a release just after the attempt is not missed.
            let version = self.client.call(list(None)).await?.version;
            let conflict = match self.take(request.clone()).await {
                Err(error) if error.code == Code::Conflict => error,
                outcome => return outcome,
            };

            // The claim that is in the way may have come and gone between the two.
            let retry = tokio::time::timeout(RETRY_AFTER, self.client.wait(list(Some(version))));
            match retry.await {
                Ok(Err(error)) if error.code == Code::TimedOut => {
                    let mut error = conflict.context("the time ran out");
                    error.code = Code::TimedOut;
                    return Err(error);
                }
                Ok(Err(error)) => return Err(error),
                _ => {}
            }
        }
    }

    /// Ends this identity's claims on `paths` and below them, or with no paths all of them.
    pub async fn release(self, repository: Name, paths: Vec<ClaimPath>) -> Result<Vec<Claim>> {
        let mut request = ReleaseClaims::new(repository, paths);
        request.job = self.client.membership().job_context.job;
        self.client.call(request).await
    }

    /// The ids of the repositories that have claims, and perhaps of some whose claims have ended.
    pub async fn repositories(self) -> Result<Vec<Name>> {
        self.client.all_pages(|after| PageClaimed { after }).await
    }

    /// The claims that hold in a repository, by path.
    pub async fn list(self, repository: Name) -> Result<Vec<Claim>> {
        Ok(self
            .client
            .call(ListClaims::new(repository, None))
            .await?
            .claims)
    }
}

/// How long a waiting taker goes without trying again, if it hears of no change.
const RETRY_AFTER: std::time::Duration = std::time::Duration::from_secs(10);
