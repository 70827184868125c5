//! Makes a claim's volume and its PersistentVolume. The PV controller binds the two.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::{CSINode, StorageClass};
use kube::api::{ListParams, Patch};
use kube::{Api, ResourceExt};
use plugfest_fixtures::csi::DeleteVolumeRequest;
use serde_json::json;

use super::api::{Clients, tolerate};
use super::claim::{self, Order, SELECTED_NODE};
use super::failure::{Failure, Outcome};
use super::topology::{self, Nodes};
use super::volume;
use crate::system::lock;

const FAILED: &str = "ProvisioningFailed";

pub struct Provisioner {
    clients: Arc<Clients>,
    /// Tells the volumes of this process from those of its predecessors.
    identity: String,
    /// By the claim's UID: orders whose volume may exist though no PersistentVolume names it.
    in_progress: Mutex<BTreeMap<String, Arc<Order>>>,
}

impl Provisioner {
    pub fn new(clients: Arc<Clients>) -> Self {
        let started = k8s_openapi::jiff::Timestamp::now().as_millisecond();
        Self {
            identity: format!("{started}-{}", clients.driver.plugin.name),
            clients,
            in_progress: Mutex::default(),
        }
    }

    pub async fn provision(&self, namespace: &str, name: &str, uid: &str) -> Outcome {
        let claims = Api::namespaced(self.clients.client.clone(), namespace);
        let volume_name = claim::volume_name(uid);
        let existing = self.clients.find(&volume_name, "read the PersistentVolume");
        if let Some(PersistentVolume { .. }) = existing.await? {
            lock(&self.in_progress).remove(uid);
            return Ok(());
        }
        let in_progress = lock(&self.in_progress).get(uid).cloned();
        let order = match in_progress {
            Some(order) => order,
            None => match self.next_order(&claims, name, uid).await? {
                Some(order) => Arc::new(order),
                None => return Ok(()),
            },
        };
        lock(&self.in_progress).insert(uid.to_owned(), order.clone());
        let Err(failure) = self.create_volume(&order, uid).await else {
            return Ok(());
        };
        self.clients.warn(&order.claim, FAILED, &failure).await;
        match claim::needs_another_node(&order, &failure) {
            true => reschedule(&claims, &order.claim).await,
            false => Err(failure),
        }
    }

    async fn next_order(
        &self,
        claims: &Api<PersistentVolumeClaim>,
        name: &str,
        uid: &str,
    ) -> Outcome<Option<Order>> {
        let claim = (claims.get_opt(name).await).map_err(Failure::api("read the claim"))?;
        let claim = claim.filter(|it| it.metadata.uid.as_deref() == Some(uid));
        let Some(claim) = claim.filter(|it| claim::is_ours(it, &self.clients.driver.plugin)) else {
            return Ok(None);
        };
        let order = self.order(&claim).await;
        if let Err(failure) = &order {
            self.clients.warn(&claim, FAILED, failure).await;
        }
        order
    }

    async fn order(&self, claim: &PersistentVolumeClaim) -> Outcome<Option<Order>> {
        let plugin = &self.clients.driver.plugin;
        let Some(class) = claim::class_name(claim) else {
            return Ok(None);
        };
        let class = self.clients.all::<StorageClass>().get(class).await;
        let class = class.map_err(Failure::api("read the storage class"))?;
        if !claim::is_due(claim, &class, plugin) {
            return Ok(None);
        }
        let mut order = Order::new(claim, &class, plugin)?;
        let secret = order.secrets.provisioner.as_ref();
        order.request.secrets = self.clients.secrets(secret).await?;
        if plugin.has_topology {
            let requirement = topology::requirement(claim, &class, &self.nodes().await?)?;
            order.request.accessibility_requirements = Some(requirement);
        }
        Ok(Some(order))
    }

    async fn nodes(&self) -> Outcome<Nodes> {
        let (nodes, registered) = (self.clients.all::<Node>(), self.clients.all::<CSINode>());
        let all = ListParams::default();
        let lists = tokio::try_join!(nodes.list_metadata(&all), registered.list(&all));
        let (nodes, registered) = lists.map_err(Failure::api("list the nodes"))?;
        let driver = &self.clients.driver.plugin.name;
        let keys = |node: &CSINode| {
            let keys = &topology::registration(node, driver)?.topology_keys;
            Some((node.name_any(), keys.clone().unwrap_or_default()))
        };
        Ok(Nodes {
            labels: (nodes.iter().map(|it| (it.name_any(), it.labels().clone()))).collect(),
            keys: registered.iter().filter_map(keys).collect(),
        })
    }

    /// Finishes the order once the volume either has a PersistentVolume or surely does not exist.
    async fn create_volume(&self, order: &Order, uid: &str) -> Outcome {
        let finish = || drop(lock(&self.in_progress).remove(uid));
        let made = self.clients.driver.create(order.request.clone()).await;
        if made.as_ref().is_err_and(|failure| !failure.is_uncertain()) {
            finish();
        }
        let made = made?;
        match volume::manifest(order, &made, &self.clients.driver.plugin, &self.identity) {
            Ok(manifest) => {
                let volumes = self.clients.all();
                let created = volumes.create(&Default::default(), &manifest).await;
                tolerate(409, created).map_err(Failure::api("create the PersistentVolume"))?;
                tracing::info!(volume = order.request.name, "provisioned");
                finish();
                Ok(())
            }
            Err(refusal) => {
                let (volume_id, secrets) = (made.volume_id, order.request.secrets.clone());
                let request = DeleteVolumeRequest { volume_id, secrets };
                self.clients.driver.delete(request).await?;
                finish();
                Err(refusal.into())
            }
        }
    }
}

/// Without its selected node, the claim goes back to the scheduler.
async fn reschedule(claims: &Api<PersistentVolumeClaim>, claim: &PersistentVolumeClaim) -> Outcome {
    let metadata = json!({ "uid": claim.uid(), "annotations": { SELECTED_NODE: null } });
    let patch = Patch::Merge(json!({ "metadata": metadata }));
    let patched = (claims.patch(&claim.name_any(), &Default::default(), &patch)).await;
    tolerate(404, patched).map_err(Failure::api("take the selected node off the claim"))
}
