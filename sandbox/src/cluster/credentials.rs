//! The certificates, key and admin token of one cluster. They are generated at each start.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use uuid::Uuid;

pub struct Credentials {
    cluster: String,
    pub authority_pem: String,
    /// For 127.0.0.1.
    pub certificate: Certificate,
    pub key: KeyPair,
    pub admin_token: String,
}

impl Credentials {
    pub fn generate(cluster: &str) -> anyhow::Result<Credentials> {
        let new_key = || KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256);
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "undrift-sandbox");
        let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;

        let key = new_key()?;
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &authority)?;
        let admin_token = Uuid::new_v4().to_string();
        Ok(Credentials { cluster: cluster.to_owned(), authority_pem: authority.pem(), certificate, key, admin_token })
    }

    pub fn tls(&self) -> anyhow::Result<Arc<ServerConfig>> {
        let key = PrivateKeyDer::Pkcs8(self.key.serialize_der().into());
        #[allow(deprecated, reason = "ring has no post-quantum algorithms, which loopback can do without")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![self.certificate.der().clone()], key)?;
        Ok(Arc::new(config))
    }

    /// The admin's kubeconfig for a server that presents the certificate.
    pub fn write_kubeconfig(&self, path: &Path, url: &str) -> anyhow::Result<()> {
        let cluster = json!({"server": url, "certificate-authority-data": STANDARD.encode(&self.authority_pem)});
        let name = &self.cluster;
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": self.admin_token}}],
        });
        std::fs::write(path, format!("{kubeconfig:#}\n")).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// One kubeconfig with the contexts of all those that [`Credentials::write_kubeconfig`] wrote. The first is current.
pub fn merge_kubeconfigs(sources: &[&Path], path: &Path) -> anyhow::Result<()> {
    let read = |source: &&Path| anyhow::Ok(serde_json::from_slice(&std::fs::read(source)?)?);
    let all: Vec<Value> = sources.iter().map(read).collect::<anyhow::Result<_>>()?;
    let mut merged = all[0].clone();
    for list in ["contexts", "clusters", "users"] {
        merged[list] = all.iter().map(|kubeconfig| kubeconfig[list][0].clone()).collect();
    }
    std::fs::write(path, format!("{merged:#}\n")).with_context(|| format!("cannot write {}", path.display()))
}
