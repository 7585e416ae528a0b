//! TLS for a client that trusts the hub's key and not its certificate.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::ring::kx_group::{SECP256R1, SECP384R1, X25519};
use rustls::crypto::{
    SupportedKxGroup, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::version::{TLS12, TLS13};
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, SignatureScheme, SupportedProtocolVersion,
};
use termlink_protocol::Endpoint;
use tokio_rustls::TlsConnector;

/// For the connection that ends at the hub.
pub(super) static HUB_CONNECTOR: LazyLock<TlsConnector> =
    LazyLock::new(|| connector(&[&TLS13], &[X25519]));

/// For the outer connection of a tunnel, which ends at a proxy. The proxy is trusted with nothing,
/// so this takes whatever it is likely to offer.
pub(super) static PROXY_CONNECTOR: LazyLock<TlsConnector> =
    LazyLock::new(|| connector(&[&TLS13, &TLS12], &[X25519, SECP256R1, SECP384R1]));

/// The name to ask a server for. With an IP address, none is sent.
pub(super) fn server_name(endpoint: &Endpoint) -> ServerName<'static> {
    let no_name = IpAddr::from(Ipv4Addr::UNSPECIFIED).into();
    ServerName::try_from(endpoint.host().to_owned()).unwrap_or(no_name)
}

fn connector(
    versions: &[&'static SupportedProtocolVersion],
    groups: &[&'static dyn SupportedKxGroup],
) -> TlsConnector {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange; docs/security.md says so"
    )]
    let mut provider = rustls::crypto::ring::default_provider();
    // The default starts with P-384, which would take half of a cold command's time.
    provider.kx_groups = groups.to_vec();

    let verifier = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
    let config = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(versions)
        .expect("ring supports TLS 1.2 and 1.3")
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth();
    Arc::new(config).into()
}

/// Accepts any certificate. The server is identified afterwards, and before anything is sent,
/// by signing this session's exporter value with the pinned key.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
