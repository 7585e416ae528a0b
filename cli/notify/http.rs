//! Posting to a service. Its address is often a secret, so no error repeats it.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use axum::BoxError;
use axum::body::Bytes;
use hyper::{Request, Response, Uri, header};
use hyper_util::rt::TokioIo;
use termlink_client::internal::connect_tcp;
use termlink_client::protocol::Endpoint;
use termlink_client::{Code, Result};
use termlink_host::text::preview;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;

use super::target::Refusal;

pub(crate) struct Url(pub(super) Uri);

impl Url {
    /// Parses the value of `flag`.
    pub(crate) fn parse(text: &str, flag: &str) -> Result<Self> {
        match text.trim().parse::<Uri>() {
            Ok(uri) if text.is_ascii() && matches!(uri.scheme_str(), Some("http" | "https")) => {
                Ok(Self(uri))
            }
            _ => Err(Code::Invalid
                .error(format!("{flag} is not a URL"))
                .hint("Write it whole, with its https://, and percent-encode what is not ASCII.")),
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
    let response = timeout(TIME_LIMIT, exchange(&url.0, headers, body)).await;
    let response = response
        .map_err(|_| Refusal::because("the service did not answer in time"))?
        .map_err(Refusal::because)?;
    // A redirect is a refusal too, since following one drops the body.
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }

    let words =
        String::from_utf8_lossy(response.body()).replace(url.0.path().trim_start_matches('/'), "…");
    let reason = format!(
        "the service answered {status}: {}",
        preview(&words, REASON_CHARS)
    );
    Err(Refusal {
        reason: reason.trim_end_matches([':', ' ']).to_owned(),
        retry_after: retry_after(&response),
        is_about_content: matches!(status.as_u16(), 400 | 413 | 422),
    })
}

async fn exchange(
    uri: &Uri,
    headers: Vec<(&'static str, String)>,
    body: String,
) -> Result<Response<Bytes>, BoxError> {
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    let (login, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let endpoint: Endpoint = format!("{}://{host}", uri.scheme_str().unwrap_or_default())
        .parse()
        .map_err(|_| "the address is not valid")?;

    let mut request = Request::post(uri.path_and_query().map_or("/", |path| path.as_str()))
        .header(header::HOST, host)
        .header(header::USER_AGENT, "termlink");
    if !login.is_empty() {
        request = request.header(
            header::AUTHORIZATION,
            format!("Basic {}", data_encoding::BASE64.encode(login.as_bytes())),
        );
    }
    for (name, value) in headers {
        request = request.header(name, value);
    }

    let tcp = connect_tcp(&endpoint).await?;
    let stream = if endpoint.uses_tls() {
        Either::Left(
            TLS.connect(endpoint.host().to_owned().try_into()?, tcp)
                .await?,
        )
    } else {
        Either::Right(tcp)
    };
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let answer = async move {
        let (head, body) = sender.send_request(request.body(body)?).await?.into_parts();
        let body = axum::body::to_bytes(axum::body::Body::new(body), ANSWER_BYTES).await;
        Ok(Response::from_parts(head, body.unwrap_or_default()))
    };
    tokio::join!(answer, connection).0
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

/// It trusts the system's authorities.
static TLS: LazyLock<TlsConnector> = LazyLock::new(|| {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);

    #[allow(deprecated, reason = "ring is the only provider here")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .expect("ring supports the usual versions of TLS");
    Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into()
});

const TIME_LIMIT: Duration = Duration::from_secs(30);

const ANSWER_BYTES: usize = 64 << 10;

const REASON_CHARS: usize = 200;

const LONGEST_PAUSE: Duration = Duration::from_secs(86_400);
