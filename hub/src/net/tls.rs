//! The hub's side of TLS, with its own certificate or the operator's.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use termlink_protocol::{Code, Detail, Error, Result, text};
pub(crate) use tokio_rustls::TlsAcceptor;

use crate::Options;
use crate::model::credentials::Credentials;
use crate::util::authority::{self, certificate_error};
use crate::util::{crypto_provider, lock};

pub(crate) fn acceptor(credentials: &Credentials, options: &Options) -> Result<TlsAcceptor> {
    let builder = ServerConfig::builder_with_provider(crypto_provider())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(certificate_error)?
        .with_no_client_auth();

    let mut config = match options.certificate.clone() {
        Some((chain, key)) => {
            let certificate = ReloadingCertificate::new(PemFiles { chain, key })?;
            builder.with_cert_resolver(Arc::new(certificate))
        }
        None => {
            let hub = credentials.key().public();
            let (certificate, key) =
                authority::issue(&hub, &credentials.ca_key, host_names(options))?;
            builder
                .with_single_cert(vec![certificate], key)
                .map_err(certificate_error)?
        }
    };

    // Most clients are short-lived processes, which never resume a session.
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config).into())
}

fn host_names(options: &Options) -> Vec<String> {
    let advertised = options.advertised.iter().map(|endpoint| endpoint.host());
    advertised
        .chain(["localhost", "127.0.0.1", "::1"])
        .map(String::from)
        .collect()
}

/// The operator's certificate, which is read again whenever its files change.
#[derive(Debug)]
struct ReloadingCertificate {
    files: PemFiles,
    loaded: Mutex<Loaded>,
}

#[derive(Debug)]
struct Loaded {
    modified: ModificationTimes,
    certificate: Arc<CertifiedKey>,
}

impl ReloadingCertificate {
    fn new(files: PemFiles) -> Result<Self> {
        let loaded = Loaded {
            modified: files.modified(),
            certificate: files.load()?,
        };
        Ok(Self {
            files,
            loaded: Mutex::new(loaded),
        })
    }
}

impl ResolvesServerCert for ReloadingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let modified = self.files.modified();
        let mut loaded = lock(&self.loaded);

        if loaded.modified != modified {
            loaded.modified = modified;
            match self.files.load() {
                Ok(certificate) => loaded.certificate = certificate,
                Err(error) => tracing::warn!("keeping the previous certificate: {error}"),
            }
        }
        Some(loaded.certificate.clone())
    }
}

#[derive(Debug)]
struct PemFiles {
    chain: PathBuf,
    key: PathBuf,
}

type ModificationTimes = [Option<SystemTime>; 2];

impl PemFiles {
    fn modified(&self) -> ModificationTimes {
        [&self.chain, &self.key].map(|path| path.metadata().and_then(|file| file.modified()).ok())
    }

    fn load(&self) -> Result<Arc<CertifiedKey>> {
        let chain = read_pem(&self.chain)?;
        let chain = CertificateDer::pem_slice_iter(chain.as_bytes())
            .collect::<Result<Vec<_>, _>>()
            .map_err(|error| unusable(&self.chain, error))?;

        let key = read_pem(&self.key)?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .map_err(|error| unusable(&self.key, error))?;

        let certificate = CertifiedKey::from_der(chain, key, &crypto_provider())
            .map_err(|error| unusable(&self.chain, error))?;
        Ok(Arc::new(certificate))
    }
}

fn read_pem(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(|error| unusable(path, error))?;
    Ok(text::decode(&bytes).into_owned())
}

fn unusable(path: &Path, cause: impl Display) -> Error {
    Code::Invalid
        .error(format!("cannot use {}: {cause}", path.display()))
        .detail(Detail::BadTlsFiles)
}
