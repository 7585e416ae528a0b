//! Decides whether connections use TLS, and loads the certificates for it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use termlink_protocol::Result;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::server::Server;
use super::url::{Parameters, invalid_url};
use super::verifier::Verifier;
use crate::util::crypto_provider;

/// How connections are encrypted.
#[derive(Clone)]
pub(super) struct Tls {
    pub(super) mode: SslMode,
    pub(super) connector: MakeRustlsConnect,
}

impl Tls {
    /// Unlike libpq, this never falls back to plain text for a server on another machine, and never
    /// takes a certificate unchecked.
    pub(super) fn new(
        parameters: &Parameters,
        servers: &[Server],
        home: Option<&Path>,
    ) -> Result<Self> {
        let mode = choose_mode(parameters, servers)?;
        let files = Files { parameters, home };

        let mut verifier = Verifier::trusting_nothing();
        let mut identity = None;
        if mode != SslMode::Disable {
            verifier = files.verifier()?;
            identity = files.identity()?;
        }

        let builder = ClientConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .map_err(invalid_url)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match identity {
            Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        config.enable_sni = parameters.get("sslsni") != Some("0");

        Ok(Self {
            mode,
            connector: MakeRustlsConnect::new(config),
        })
    }
}

fn choose_mode(parameters: &Parameters, servers: &[Server]) -> Result<SslMode> {
    let is_remote = !servers.iter().all(Server::is_local);
    let names_a_file = parameters.get("sslrootcert").or(parameters.get("sslcert"));

    let mode = match parameters.get("sslmode").unwrap_or("prefer") {
        "disable" => SslMode::Disable,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        "allow" | "prefer" if is_remote => SslMode::Require,
        "allow" | "prefer" if names_a_file.is_some() => SslMode::Prefer,
        "allow" | "prefer" => SslMode::Disable,
        _ => return Err(invalid_url("its sslmode is not known")),
    };

    if servers.iter().all(Server::is_socket) {
        return Ok(SslMode::Disable);
    }
    Ok(mode)
}

/// The files that the parameters name, or else those in `~/.postgresql`.
struct Files<'a> {
    parameters: &'a Parameters,
    home: Option<&'a Path>,
}

impl Files<'_> {
    fn verifier(&self) -> Result<Verifier> {
        let path = self.path("sslrootcert", "root.crt");
        let Some(path) = path.filter(|path| path != Path::new("system")) else {
            return Ok(Verifier::trusting_the_system());
        };

        let checks_name = self.parameters.get("sslmode") != Some("verify-ca");
        let roots = read_certificates("sslrootcert", &path)?;
        Ok(Verifier::trusting(roots, checks_name))
    }

    /// The certificate and key with which the hub proves who it is, if it has any.
    fn identity(&self) -> Result<Option<CertifiedKey>> {
        // libpq too goes on without a certificate whose file is missing.
        let path = self.path("sslcert", "postgresql.crt");
        let Some(path) = path.filter(|path| path.exists()) else {
            return Ok(None);
        };
        let chain = read_certificates("sslcert", &path)?;

        let Some(path) = self.path("sslkey", "postgresql.key") else {
            return Err(invalid_url("it has an sslcert, but no sslkey"));
        };
        let key = crypto_provider()
            .key_provider
            .load_private_key(read_key(&path)?)
            .map_err(|error| invalid_url(format!("sslkey: {error}")))?;
        Ok(Some(CertifiedKey::new(chain, key)))
    }

    fn path(&self, keyword: &str, default_name: &str) -> Option<PathBuf> {
        if let Some(path) = self.parameters.get(keyword) {
            return Some(path.into());
        }

        let path = self.home?.join(".postgresql").join(default_name);
        path.exists().then_some(path)
    }
}

fn read_certificates(keyword: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| invalid_url(format!("{keyword}: {error}")))?;

    if certificates.is_empty() {
        return Err(invalid_url(format!("{keyword} holds no PEM certificate")));
    }
    Ok(certificates)
}

fn read_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    let metadata = path
        .metadata()
        .map_err(|error| invalid_url(format!("sslkey: {error}")))?;

    // This is libpq's rule: only root's key may be read by a group.
    let forbidden_bits = if metadata.uid() == 0 { 0o037 } else { 0o077 };
    if metadata.mode() & forbidden_bits != 0 {
        return Err(invalid_url("others can read its sslkey")
            .hint(format!("Run `chmod 600 {}`.", path.display())));
    }

    PrivateKeyDer::from_pem_file(path)
        .map_err(|_| invalid_url("sslkey cannot be read as a PEM key without a passphrase"))
}
