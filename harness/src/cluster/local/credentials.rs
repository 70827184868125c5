//! A local cluster's keys and tokens: random, and in a directory that only its owner can enter.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde::{Deserialize, Serialize};

use super::network;
use super::node;
use crate::cluster::Home;
use crate::error::{Doing, Result};
use crate::gate::Address;
use crate::scenario::{Component, Process};
use crate::system::{random_hex, write_private};

const FILE: &str = "credentials.json";

#[derive(Serialize, Deserialize)]
pub struct Credentials {
    pub authority: String,
    pub admin: String,
    components: Vec<(Process, String)>,
}

pub fn kubeconfig_of(process: Process) -> String {
    format!("{}-{}.kubeconfig", process.component, process.node)
}

impl Credentials {
    pub fn create(home: &Home, nodes: usize) -> Result<Self> {
        let keys = keys().doing("make the cluster's keys")?;
        for (file, pem) in &keys {
            write_private(&home.path.join(file), pem)?;
        }
        let mut credentials = Self {
            authority: keys[0].1.clone(),
            admin: random_hex(16)?,
            components: Vec::new(),
        };
        let mut users = format!("{},admin,admin,system:masters\n", credentials.admin);
        let kubelets = (1..=nodes).map(|node| (Component::Kubelet, node));
        for (component, node) in
            kubelets.chain([(Component::ControllerManager, 1), (Component::Scheduler, 1)])
        {
            let (process, token) = (Process { component, node }, random_hex(16)?);
            let (user, group) = match component {
                Component::Kubelet => (format!("system:node:{}", node::name(node)), "system:nodes"),
                _ => (format!("system:kube-{component}"), "system:masters"),
            };
            users += &format!("{token},{user},{user},{group}\n");
            write_private(
                &home.path.join(kubeconfig_of(process)),
                &credentials.address().kubeconfig(&token),
            )?;
            credentials.components.push((process, token));
        }
        write_private(&home.path.join("tokens.csv"), &users)?;
        home.write_json(FILE, &credentials).map(|()| credentials)
    }

    pub fn read(home: &Home) -> Result<Self> {
        home.read_json(FILE)
    }

    pub fn address(&self) -> Address {
        Address {
            url: format!("https://{}", network::api_server()),
            authority: self.authority.clone(),
        }
    }

    pub fn token_of(&self, process: Process) -> Option<&str> {
        self.components
            .iter()
            .find(|(it, _)| *it == process)
            .map(|(_, token)| token.as_str())
    }
}

/// Files and their contents, the authority's certificate first.
fn keys() -> Result<Vec<(String, String)>, rcgen::Error> {
    let named = |name: &str, addresses: Vec<String>| {
        let mut params = CertificateParams::new(addresses)?;
        params.distinguished_name.push(DnType::CommonName, name);
        Ok::<_, rcgen::Error>(params)
    };
    let mut authority = named("plugfest", Vec::new())?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let names = [
        "127.0.0.1",
        "kubernetes.default.svc",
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
        files.push((
            format!("{name}.crt"),
            params.signed_by(&key, &authority)?.pem(),
        ));
        files.push((format!("{name}.key"), key.serialize_pem()));
    }
    let accounts = KeyPair::generate()?;
    files.push(("accounts.key".to_owned(), accounts.serialize_pem()));
    files.push(("accounts.pub".to_owned(), accounts.public_key_pem()));
    Ok(files)
}
