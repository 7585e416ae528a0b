//! Posting to a service. Its address is often a secret, so no error repeats it.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use termlink_client::{Code, Result};
use ureq::http::{Response, Uri, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::target::Refusal;

pub(crate) struct Url(pub(super) Uri);

impl Url {
    /// Parses the value of `flag`.
    pub(crate) fn parse(text: &str, flag: &str) -> Result<Self> {
        match text.trim().parse::<Uri>() {
            Ok(uri) if matches!(uri.scheme_str(), Some("http" | "https")) => Ok(Self(uri)),
            _ => Err(Code::Invalid
                .error(format!("{flag} is not a URL"))
                .hint("Write it whole, with its https://.")),
        }
    }

    pub(crate) fn has_path(&self) -> bool {
        self.0.path() != "/"
    }
}

pub(super) async fn post(
    url: &Url,
    headers: Vec<(&'static str, String)>,
    body: String,
) -> Result<(), Refusal> {
    let mut request = AGENT.post(url.0.clone());
    for (name, value) in headers {
        request = request.header(name, value);
    }
    // To a proxy, a loopback address would mean its own machine.
    if matches!(url.0.host(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        request = request.config().proxy(None).build();
    }

    let sent = tokio::task::spawn_blocking(move || request.send(body)).await;
    let response = sent
        .map_err(Refusal::because)?
        .map_err(|error| match error {
            ureq::Error::BadUri(_) => Refusal::because("the address is not valid"),
            error => Refusal::because(error),
        })?;

    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    Err(Refusal {
        reason: format!("the service answered {status}"),
        retry_after: retry_after(&response),
        is_about_content: matches!(status.as_u16(), 400 | 413 | 422),
    })
}

/// The header holds a number of seconds, or a date.
fn retry_after<T>(response: &Response<T>) -> Option<Duration> {
    let value = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?;
    let pause = match value.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let date = httpdate::parse_http_date(value).ok()?;
            date.duration_since(SystemTime::now()).ok()?
        }
    };
    Some(pause.min(LONGEST_PAUSE))
}

/// It trusts the system's authorities. A redirect is a refusal, since following one drops the body.
static AGENT: LazyLock<ureq::Agent> = LazyLock::new(|| {
    let system = rustls_native_certs::load_native_certs().certs;
    let roots = system
        .iter()
        .map(|der| Certificate::from_der(der).to_owned());
    #[allow(deprecated, reason = "ring is the only provider here")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::from(roots))
        .unversioned_rustls_crypto_provider(Arc::new(provider));

    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_global(Some(Duration::from_secs(30)))
        .build()
        .new_agent()
});

const LONGEST_PAUSE: Duration = Duration::from_secs(86_400);
