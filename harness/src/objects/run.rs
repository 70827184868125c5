//! What one run makes in a cluster.

use std::time::Duration;

use kube::Client;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::api::{ACCOUNTS, BINDINGS, CLASSES, CLUSTER_BINDINGS, CLUSTER_ROLES, Kind, NAMESPACES};
use super::manifests::{manifest_name, parse_manifests};
use crate::error::{Doing, Result};

/// On all that a run makes in a cluster: that run's id.
pub const RUN_LABEL: &str = "plugfest.test/run";

/// A live run changes a namespace this often, which is how `cluster clean` knows to leave it alone.
pub const HEARTBEAT: Duration = Duration::from_secs(2);

/// What a run makes outside its namespaces, besides a CSIDriver and a CRD, in the order of removal.
pub const RUN_KINDS: [Kind; 4] = [NAMESPACES, CLASSES, CLUSTER_BINDINGS, CLUSTER_ROLES];

/// One run's view of a cluster. What it makes bears its id, in a label and mostly in the name too.
#[derive(Clone)]
pub struct Run {
    pub client: Client,
    pub id: String,
}

impl Run {
    pub fn name(&self, suffix: &str) -> String {
        format!("plugfest-{}-{suffix}", self.id)
    }

    pub fn selector(&self) -> String {
        format!("{RUN_LABEL}={}", self.id)
    }

    pub fn label(&self, mut manifest: Value) -> Value {
        manifest["metadata"]["labels"][RUN_LABEL] = json!(self.id);
        manifest
    }

    pub fn named(&self, name: &str) -> Value {
        self.label(json!({"metadata": {"name": name}}))
    }

    /// Until it is dropped.
    pub fn beat(&self, namespace: String) -> AbortOnDropHandle<()> {
        let namespaces = NAMESPACES.all(&self.client);
        AbortOnDropHandle::new(tokio::spawn(async move {
            for beat in 0_u64.. {
                let (key, beat) = ("plugfest.test/heartbeat", Some(beat.to_string()));
                // The namespace may not be there yet, or the API server not just now.
                let _ = namespaces.annotate(&namespace, key, beat).await;
                tokio::time::sleep(HEARTBEAT).await;
            }
        }))
    }

    pub async fn create_roles(&self, yaml: &str) -> Result {
        let roles = CLUSTER_ROLES.all(&self.client);
        for mut role in parse_manifests(yaml)? {
            let name = self.name(manifest_name(&role)?.trim_start_matches("plugfest-"));
            role["metadata"]["name"] = json!(name);
            roles.ensure(&self.label(role)).await?;
        }
        Ok(())
    }

    /// Makes a service account that has one of this run's roles, and returns a token for it.
    pub async fn create_account(
        &self,
        namespace: &str,
        account: &str,
        grants: &[Grant],
    ) -> Result<String> {
        const TOKEN_SECONDS: u32 = 7 * 24 * 3600;
        let accounts = ACCOUNTS.within(&self.client, namespace);
        accounts.ensure(&self.named(account)).await?;
        for grant in grants {
            let (bindings, role) = match grant {
                Grant::InNamespace(role) => (BINDINGS.within(&self.client, namespace), role),
                Grant::Everywhere(role) => (CLUSTER_BINDINGS.all(&self.client), role),
            };
            let mut binding = self.named(&format!("{namespace}-{role}"));
            binding["roleRef"] = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": self.name(role)});
            binding["subjects"] =
                json!([{"kind": "ServiceAccount", "namespace": namespace, "name": account}]);
            bindings.ensure(&binding).await?;
        }
        let request = json!({"spec": {"expirationSeconds": TOKEN_SECONDS}});
        let answer = accounts.post(account, "token", &request).await?;
        let token = answer["status"]["token"].as_str().map(str::to_owned);
        (token.ok_or("missing field `token`")).doing(format!("get a token for {account}"))
    }
}

#[derive(Clone, Copy)]
pub enum Grant {
    InNamespace(&'static str),
    Everywhere(&'static str),
}
