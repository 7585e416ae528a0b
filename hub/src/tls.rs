//! The hub's certificate. Members trust its key instead; this is for other programs.

use std::fmt::Display;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use termlink_protocol::{Code, Error, Result};
use time::{Duration, OffsetDateTime};
use tokio_rustls::TlsAcceptor;

use crate::{DataDir, Options, files};

pub(crate) struct Tls {
    pub(crate) acceptor: TlsAcceptor,
    /// The authority that vouches for the certificate, as PEM.
    pub(crate) ca: Option<String>,
}

impl Tls {
    /// Issues a certificate for today's names from the hub's own, lasting authority.
    pub(crate) fn new(data: &DataDir, options: &Options) -> Result<Self> {
        let generate = || KeyPair::generate().map_err(failed);
        let ca_key =
            files::read_or_make(&data.path().join("ca.key"), || Ok(generate()?.serialize_pem()))?;
        let ca_key = KeyPair::from_pem(&ca_key).map_err(failed)?;
        let mut authority = CertificateParams::default();
        let name = format!("termlink hub {}", data.key().public().fingerprint());
        authority.distinguished_name.push(DnType::CommonName, name);
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let ca = files::read_or_make(&data.path().join("ca.pem"), || {
            Ok(authority.self_signed(&ca_key).map_err(failed)?.pem())
        })?;

        let hosts = options.advertised.iter().map(|endpoint| endpoint.host());
        let names: Vec<_> =
            hosts.chain(["localhost", "127.0.0.1", "::1"]).map(String::from).collect();
        let mut leaf = CertificateParams::new(names).map_err(failed)?;
        leaf.distinguished_name.push(DnType::CommonName, "termlink");
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        // Backdated for clocks that are behind, and within the 825 days that macOS accepts.
        leaf.not_before = OffsetDateTime::now_utc() - Duration::days(7);
        leaf.not_after = leaf.not_before + Duration::days(820);
        let key = generate()?;
        let leaf = leaf.signed_by(&key, &Issuer::new(authority, ca_key)).map_err(failed)?;

        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange; docs/security.md says so"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(failed)?
            .with_no_client_auth()
            .with_single_cert(
                vec![leaf.into()],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            )
            .map_err(failed)?;
        // Most clients are short-lived processes, which never resume a session.
        config.send_tls13_tickets = 0;
        Ok(Self { acceptor: Arc::new(config).into(), ca: Some(ca) })
    }
}

fn failed(cause: impl Display) -> Error {
    Code::Other
        .error(format!("cannot make the hub's certificate: {cause}"))
        .hint("Delete ca.key and ca.pem in the hub's directory to have them made again.")
}
