//! TLS 1.3 with a raw public key (RFC 7250). A process makes its key when it begins to listen, and its peers learn the
//! public half from the database, so there is no certificate to issue or to renew.

use std::sync::Arc;

use ring::{rand::SystemRandom, signature::Ed25519KeyPair};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, ServerConfig, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{WebPkiSupportedAlgorithms, ring::sign::any_eddsa_type, verify_tls13_signature_with_raw_key},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::AlwaysResolvesServerRawPublicKeys,
    sign::CertifiedKey,
    version::TLS13,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// An acceptor with a new key, and that key's public half.
pub fn acceptor() -> Result<(TlsAcceptor, Vec<u8>), Error> {
    let pair = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).map_err(|_| Error::FailedToGetRandomBytes)?;
    let key = any_eddsa_type(&pair.as_ref().into())?;
    let public_key = key.public_key().ok_or_else(|| Error::General("the key has no public half".into()))?.to_vec();
    let identity = Arc::new(CertifiedKey::new(vec![public_key.clone().into()], key));
    let mut config = ServerConfig::builder_with_provider(Arc::new(chital_http::crypto()))
        .with_protocol_versions(&[&TLS13])?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(identity)));
    config.send_tls13_tickets = 0;
    Ok((Arc::new(config).into(), public_key))
}

/// A connector that accepts only the owner of `public_key`.
pub fn connector(public_key: Vec<u8>) -> Result<TlsConnector, Error> {
    let provider = chital_http::crypto();
    let verifier = PinnedKey { public_key, algorithms: provider.signature_verification_algorithms };
    let config = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(&[&TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    Ok(Arc::new(config).into())
}

#[derive(Debug)]
struct PinnedKey {
    public_key: Vec<u8>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for PinnedKey {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp_response: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if presented.as_ref() == self.public_key {
            Ok(ServerCertVerified::assertion())
        } else {
            Err(CertificateError::UnknownIssuer.into())
        }
    }

    fn verify_tls12_signature(
        &self,
        _message: &[u8],
        _presented: &CertificateDer<'_>,
        _signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(Error::General("TLS 1.2 is not offered".into()))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        _presented: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &self.public_key.as_slice().into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_connection_is_made_only_to_the_owner_of_the_published_key() {
        let ((listening, own_key), (_, other_key)) = (acceptor().unwrap(), acceptor().unwrap());
        for (key, is_expected) in [(own_key, true), (other_key, false)] {
            let (near, far) = tokio::io::duplex(1 << 16);
            let connecting = connector(key).unwrap().connect("chital".try_into().unwrap(), near);
            let (connected, accepted) = tokio::join!(connecting, listening.accept(far));
            assert_eq!((connected.is_ok(), accepted.is_ok()), (is_expected, is_expected));
        }
    }
}
