//! Bearer tokens for Kubernetes' own components: random, and in a file that only its owner can read.

use serde::{Deserialize, Serialize};

use super::folder::ClusterFolder;
use crate::error::Result;
use crate::scenario::{Component, Process};
use crate::system::random_hex;

/// In the cluster's directory, for the API server.
pub const TOKEN_FILE: &str = "tokens.csv";
const FILE: &str = "tokens.json";

#[derive(Serialize, Deserialize)]
pub struct Tokens {
    pub admin: String,
    pub components: Vec<(Process, String)>,
}

impl Tokens {
    /// `central_group` is the group of the controller manager and the scheduler.
    pub fn create(folder: &ClusterFolder, nodes: &[String], central_group: &str) -> Result<Self> {
        let mut tokens = Self {
            admin: random_hex(16)?,
            components: Vec::new(),
        };
        let mut users = format!("{},admin,admin,system:masters\n", tokens.admin);
        let kubelet = |(node, name)| {
            let user = format!("system:node:{name}");
            (Component::Kubelet, node, user, "system:nodes")
        };
        let kubelets = (1..).zip(nodes).map(kubelet);
        let central = [Component::ControllerManager, Component::Scheduler]
            .map(|it| (it, 1, format!("system:kube-{it}"), central_group));
        for (component, node, user, group) in kubelets.chain(central) {
            let token = random_hex(16)?;
            users += &format!("{token},{user},{user},{group}\n");
            tokens.components.push((Process { component, node }, token));
        }
        folder.write(TOKEN_FILE, &users)?;
        folder.write_json(FILE, &tokens).map(|_| tokens)
    }

    pub fn read(folder: &ClusterFolder) -> Result<Self> {
        folder.read_json(FILE)
    }

    pub fn of(&self, process: Process) -> Option<String> {
        let found = self.components.iter().find(|(it, _)| *it == process);
        found.map(|(_, token)| token.clone())
    }
}
