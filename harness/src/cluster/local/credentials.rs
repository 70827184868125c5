//! A local cluster's keys and tokens: random, and in a directory that only its owner can enter.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};

use super::layout::node_name;
use super::network;
use crate::cluster::folder::ClusterFolder;
use crate::cluster::tokens::Tokens;
use crate::error::{Doing, Result};
use crate::gate::Address;
use crate::scenario::Process;

pub struct Credentials {
    pub authority: String,
    pub tokens: Tokens,
}

pub fn kubeconfig_of(process: Process) -> String {
    format!("{}-{}.kubeconfig", process.component, process.node)
}

impl Credentials {
    pub fn create(folder: &ClusterFolder, nodes: usize) -> Result<Self> {
        let keys = keys().doing("make the cluster's keys")?;
        for (file, pem) in &keys {
            folder.write(file, pem)?;
        }
        let names: Vec<_> = (1..=nodes).map(node_name).collect();
        let credentials = Self {
            authority: keys[0].1.clone(),
            tokens: Tokens::create(folder, &names, "system:masters")?,
        };
        for (process, token) in &credentials.tokens.components {
            let kubeconfig = credentials.address().kubeconfig(token);
            folder.write(&kubeconfig_of(*process), &kubeconfig)?;
        }
        Ok(credentials)
    }

    pub fn read(folder: &ClusterFolder) -> Result<Self> {
        let authority = std::fs::read_to_string(folder.path.join("ca.crt"))
            .doing("read the cluster's certificate")?;
        Ok(Self {
            authority,
            tokens: Tokens::read(folder)?,
        })
    }

    pub fn address(&self) -> Address {
        Address {
            url: format!("https://{}", network::api_server()),
            authority: self.authority.clone(),
        }
    }
}

/// Files and their contents, the authority's certificate first.
fn keys() -> Result<Vec<(String, String)>, rcgen::Error> {
    let named = |name: &str, addresses: Vec<String>| {
        let mut params = CertificateParams::new(addresses)?;
        params.distinguished_name.push(DnType::CommonName, name);
        // Strict verification, which is Python's default from 3.13 on, demands these.
        params.use_authority_key_identifier_extension = true;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        Ok::<_, rcgen::Error>(params)
    };
    let mut authority = named("plugfest", Vec::new())?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.key_usages.push(KeyUsagePurpose::KeyCertSign);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let names = [
        "127.0.0.1",
        "kubernetes",
        "kubernetes.default",
        "kubernetes.default.svc",
        "kubernetes.default.svc.cluster.local",
        &network::address(1).to_string(),
        &network::API_SERVICE.to_string(),
    ];
    let server = named("kube-apiserver", names.map(str::to_owned).to_vec())?;
    let mut kubelet_client = named("kube-apiserver-kubelet-client", Vec::new())?;
    kubelet_client
        .distinguished_name
        .push(DnType::OrganizationName, "system:masters");
    let aggregator = named("aggregator", Vec::new())?;
    let mut files = vec![("ca.crt".to_owned(), authority.pem())];
    // Given no certificate, kubelet would spend a good part of a second on an RSA key.
    let kubelet = named("kubelet", Vec::new())?;
    for (name, params) in [
        ("server", server),
        ("kubelet-client", kubelet_client),
        ("aggregator", aggregator),
        ("kubelet", kubelet),
    ] {
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &authority)?;
        files.push((format!("{name}.crt"), certificate.pem()));
        files.push((format!("{name}.key"), key.serialize_pem()));
    }
    let accounts = KeyPair::generate()?;
    files.push(("accounts.key".to_owned(), accounts.serialize_pem()));
    files.push(("accounts.pub".to_owned(), accounts.public_key_pem()));
    Ok(files)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_api_servers_certificate_passes_strict_verification() {
        let folder = tempfile::tempdir().unwrap();
        for (file, pem) in super::keys().unwrap() {
            std::fs::write(folder.path().join(file), pem).unwrap();
        }
        let args = "verify -x509_strict -purpose sslserver -verify_hostname kubernetes.default -CAfile ca.crt server.crt";
        let verify = duct::cmd("openssl", args.split(' ')).dir(folder.path());
        assert_eq!(
            verify.stderr_to_stdout().unchecked().read().unwrap(),
            "server.crt: OK"
        );
    }
}
