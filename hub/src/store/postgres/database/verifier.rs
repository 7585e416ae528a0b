//! Checks the database's certificate.
//!
//! rustls follows the web's rules. They refuse what PostgreSQL's manual has operators make: a
//! self-signed certificate that is also an authority, one of X.509 version 1, and one with only a
//! common name. libpq takes these, and so does this verifier when `sslrootcert` vouches for them.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, SubjectAltName};
use x509_cert::{Certificate, Version};

use crate::util::crypto_provider;

#[derive(Debug)]
pub(super) struct Verifier {
    roots: RootCertStore,
    /// The certificates in `sslrootcert`. This is empty if the roots are the system's.
    own_roots: Vec<Certificate>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub(super) fn trusting_nothing() -> Self {
        Self {
            roots: RootCertStore::empty(),
            own_roots: Vec::new(),
            checks_name: true,
            algorithms: crypto_provider().signature_verification_algorithms,
        }
    }

    /// Anyone can get a certificate from a public authority, so this always checks the name.
    pub(super) fn trusting_the_system() -> Self {
        let mut verifier = Self::trusting_nothing();
        let roots = rustls_native_certs::load_native_certs().certs;
        verifier.roots.add_parsable_certificates(roots);
        verifier
    }

    pub(super) fn trusting(roots: Vec<CertificateDer<'_>>, checks_name: bool) -> Self {
        let mut verifier = Self::trusting_nothing();
        verifier.checks_name = checks_name;
        verifier.own_roots = roots.iter().filter_map(|root| parse(root).ok()).collect();
        verifier.roots.add_parsable_certificates(roots);
        verifier
    }

    /// Whether `sslrootcert` holds this certificate, or the issuer of this version 1 certificate.
    fn vouches_for(&self, certificate: &Certificate) -> bool {
        if self.own_roots.contains(certificate) {
            return true;
        }

        let mut roots = self.own_roots.iter();
        certificate.tbs_certificate.version == Version::V1
            && roots.any(|root| is_authority(root) && self.has_signed(root, certificate))
    }

    fn has_signed(&self, issuer: &Certificate, certificate: &Certificate) -> bool {
        let issuer = &issuer.tbs_certificate;
        if issuer.subject != certificate.tbs_certificate.issuer {
            return false;
        }
        let Ok(message) = certificate.tbs_certificate.to_der() else {
            return false;
        };

        let key = issuer
            .subject_public_key_info
            .subject_public_key
            .raw_bytes();
        let signature = certificate.signature.raw_bytes();
        let mut algorithms = self.algorithms.all.iter();
        algorithms.any(|algorithm| algorithm.verify_signature(key, &message, signature).is_ok())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let certificate = parse(end_entity)?;
        if self.vouches_for(&certificate) {
            check_dates(&certificate, now)?;
        } else {
            verify_server_cert_signed_by_trust_anchor(
                &ParsedCertificate::try_from(end_entity)?,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }

        let fits_by_common_name = !self.own_roots.is_empty() && has_common_name(&certificate, name);
        if self.checks_name && !fits_by_common_name {
            let parsed = ParsedCertificate::try_from(end_entity)
                .map_err(|_| CertificateError::NotValidForName)?;
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        // rustls cannot take the key out of a version 1 certificate by itself.
        let key = parse(certificate)?.tbs_certificate.subject_public_key_info;
        let key = key.to_der().map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse(der: &[u8]) -> Result<Certificate, CertificateError> {
    Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)
}

fn is_authority(certificate: &Certificate) -> bool {
    let fields = &certificate.tbs_certificate;
    match fields.get::<BasicConstraints>() {
        Ok(Some((_, constraints))) => constraints.ca,
        Ok(None) => fields.version == Version::V1 && fields.subject == fields.issuer,
        Err(_) => false,
    }
}

fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let validity = &certificate.tbs_certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet);
    }
    if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired);
    }
    Ok(())
}

/// The common name counts only if the certificate has no alternative name of the host's kind.
fn has_common_name(certificate: &Certificate, host: &ServerName<'_>) -> bool {
    let fields = &certificate.tbs_certificate;
    let alternatives = match fields.get::<SubjectAltName>() {
        Ok(Some((_, SubjectAltName(names)))) => names,
        Ok(None) => Vec::new(),
        Err(_) => return false,
    };
    let is_of_the_hosts_kind = |name: &GeneralName| match host {
        ServerName::DnsName(_) => matches!(name, GeneralName::DnsName(_)),
        _ => matches!(name, GeneralName::IpAddress(_)),
    };
    if alternatives.iter().any(is_of_the_hosts_kind) {
        return false;
    }

    let mut attributes = fields.subject.0.iter().flat_map(|part| part.0.iter());
    let Some(common_name) = attributes.find(|attribute| attribute.oid == COMMON_NAME) else {
        return false;
    };
    let pattern = String::from_utf8_lossy(common_name.value.value());
    name_fits(&pattern, &host.to_str())
}

/// A leading `*` stands for the first label of the host's name.
fn name_fits(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, hosts_domain))) => domain.eq_ignore_ascii_case(hosts_domain),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}
