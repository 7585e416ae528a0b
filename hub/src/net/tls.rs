//! The hub's certificate. Members trust its key instead; this is for other programs.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use termlink_protocol::{Code, Error, Result, SecretKey};
use time::{Duration, OffsetDateTime};
use tokio_rustls::TlsAcceptor;

use crate::{Credentials, Options, lock};

pub(crate) struct Tls {
    pub(crate) acceptor: TlsAcceptor,
    /// The authority that vouches for the certificate, as PEM; none for the operator's.
    pub(crate) ca: Option<String>,
}

impl Tls {
    pub(crate) fn new(credentials: &Credentials, options: &Options) -> Result<Self> {
        let provider = crate::util::crypto_provider();
        let builder = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(failed)?
            .with_no_client_auth();
        let (mut config, ca) = match options.certificate.clone() {
            Some((chain, key)) => (
                builder.with_cert_resolver(Arc::new(Renewed::new([chain, key], provider)?)),
                None,
            ),
            None => {
                let (leaf, key) = issue(credentials, options)?;
                (
                    builder.with_single_cert(vec![leaf], key).map_err(failed)?,
                    Some(credentials.ca.clone()),
                )
            }
        };
        // Most clients are short-lived processes, which never resume a session.
        config.send_tls13_tickets = 0;
        Ok(Self {
            acceptor: Arc::new(config).into(),
            ca,
        })
    }
}

/// Not the default, P-384, which takes each client a millisecond to check.
fn generate() -> Result<KeyPair> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(failed)
}

pub(crate) fn new_key() -> Result<String> {
    Ok(generate()?.serialize_pem())
}

/// The certificate of a hub's own, lasting authority.
pub(crate) fn new_authority(hub: &SecretKey, key: &str) -> Result<String> {
    Ok(authority(hub)
        .self_signed(&KeyPair::from_pem(key).map_err(failed)?)
        .map_err(failed)?
        .pem())
}

fn authority(hub: &SecretKey) -> CertificateParams {
    let mut authority = CertificateParams::default();
    let name = format!("termlink hub {}", hub.public().fingerprint());
    authority.distinguished_name.push(DnType::CommonName, name);
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    authority
}

/// A certificate for today's names, with its key.
fn issue(
    credentials: &Credentials,
    options: &Options,
) -> Result<(CertificateDer<'static>, PrivateKeyDer<'static>)> {
    let issuer = Issuer::new(
        authority(&credentials.key()),
        KeyPair::from_pem(&credentials.ca_key).map_err(failed)?,
    );
    let hosts = options.advertised.iter().map(|endpoint| endpoint.host());
    let names: Vec<_> = hosts
        .chain(["localhost", "127.0.0.1", "::1"])
        .map(String::from)
        .collect();
    let mut leaf = CertificateParams::new(names).map_err(failed)?;
    leaf.distinguished_name.push(DnType::CommonName, "termlink");
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    leaf.use_authority_key_identifier_extension = true;
    // Backdated for clocks that are behind, and within the 825 days that macOS accepts.
    leaf.not_before = OffsetDateTime::now_utc() - Duration::days(7);
    leaf.not_after = leaf.not_before + Duration::days(820);
    let key = generate()?;
    let leaf = leaf.signed_by(&key, &issuer).map_err(failed)?;

    Ok((
        leaf.into(),
        PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
    ))
}

/// The operator's certificate, read again whenever its files change.
#[derive(Debug)]
struct Renewed {
    /// The chain and the key.
    paths: [PathBuf; 2],
    provider: Arc<CryptoProvider>,
    current: Mutex<(Modified, Arc<CertifiedKey>)>,
}

type Modified = [Option<SystemTime>; 2];

impl Renewed {
    fn new(paths: [PathBuf; 2], provider: Arc<CryptoProvider>) -> Result<Self> {
        let current = Mutex::new((Self::modified(&paths), Self::load(&paths, &provider)?));
        Ok(Self {
            paths,
            provider,
            current,
        })
    }

    fn modified(paths: &[PathBuf; 2]) -> Modified {
        paths
            .each_ref()
            .map(|path| path.metadata().and_then(|file| file.modified()).ok())
    }

    fn load([chain, key]: &[PathBuf; 2], provider: &CryptoProvider) -> Result<Arc<CertifiedKey>> {
        let unusable = |path: &PathBuf, cause: &dyn Display| {
            Code::Invalid
                .error(format!("cannot use {}: {cause}", path.display()))
                .hint("`--tls-cert` takes a PEM chain, leaf first, and `--tls-key` its unencrypted PEM key.")
        };
        let read = |path| {
            let text = std::fs::read_to_string(path).map_err(|error| unusable(path, &error))?;
            Result::<_>::Ok(text.trim_start_matches('\u{feff}').to_owned())
        };
        let certificates =
            CertificateDer::pem_slice_iter(read(chain)?.as_bytes()).collect::<Result<Vec<_>, _>>();
        let certificates = certificates.map_err(|error| unusable(chain, &error))?;
        let secret = PrivateKeyDer::from_pem_slice(read(key)?.as_bytes())
            .map_err(|error| unusable(key, &error))?;
        CertifiedKey::from_der(certificates, secret, provider)
            .map(Arc::new)
            .map_err(|error| unusable(chain, &error))
    }
}

impl ResolvesServerCert for Renewed {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (modified, mut current) = (Self::modified(&self.paths), lock(&self.current));
        if std::mem::replace(&mut current.0, modified) != modified {
            match Self::load(&self.paths, &self.provider) {
                Ok(renewed) => current.1 = renewed,
                Err(error) => tracing::warn!("keeping the previous certificate: {error}"),
            }
        }
        Some(current.1.clone())
    }
}

fn failed(cause: impl Display) -> Error {
    Code::Other
        .error(format!("cannot make the hub's certificate: {cause}"))
        .hint("Delete ca.key and ca.pem in the hub's directory to have them made again.")
}
