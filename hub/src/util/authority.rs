//! The hub's own certificate authority, and the certificates that it issues.
//!
//! Members trust the hub's key and need none of this. It is for other programs, such as browsers.

use std::fmt::Display;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use termlink_protocol::{Code, Error, PublicKey, Result};
use time::{Duration, OffsetDateTime};

/// A new private key for an authority, as PEM.
pub(crate) fn new_key() -> Result<String> {
    Ok(generate_key()?.serialize_pem())
}

/// The authority's own, lasting certificate, as PEM.
pub(crate) fn new_certificate(hub: &PublicKey, ca_key: &str) -> Result<String> {
    let ca_key = KeyPair::from_pem(ca_key).map_err(certificate_error)?;
    let certificate = authority_params(hub)
        .self_signed(&ca_key)
        .map_err(certificate_error)?;
    Ok(certificate.pem())
}

/// A server certificate for the host names in `names`, with its key.
pub(crate) fn issue(
    hub: &PublicKey,
    ca_key: &str,
    names: Vec<String>,
) -> Result<(CertificateDer<'static>, PrivateKeyDer<'static>)> {
    let ca_key = KeyPair::from_pem(ca_key).map_err(certificate_error)?;
    let issuer = Issuer::new(authority_params(hub), ca_key);

    let mut params = CertificateParams::new(names).map_err(certificate_error)?;
    params
        .distinguished_name
        .push(DnType::CommonName, "termlink");
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    // It is backdated for clocks that are behind, and stays within the 825 days that macOS accepts.
    params.not_before = OffsetDateTime::now_utc() - Duration::days(7);
    params.not_after = params.not_before + Duration::days(820);

    let key = generate_key()?;
    let certificate = params.signed_by(&key, &issuer).map_err(certificate_error)?;
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    Ok((certificate.into(), key.into()))
}

pub(crate) fn certificate_error(cause: impl Display) -> Error {
    Code::Other
        .error(format!("cannot make the hub's certificate: {cause}"))
        .hint("Delete ca.key and ca.pem in the hub's directory to have them made again.")
}

fn authority_params(hub: &PublicKey) -> CertificateParams {
    let name = format!("termlink hub {}", hub.fingerprint());

    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

/// Makes a P-256 key. The default, P-384, takes each client a millisecond to check.
fn generate_key() -> Result<KeyPair> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(certificate_error)
}
