//! The two kinds of VM that the mounter can serve: the reference's, and KubeVirt's.
//!
//! KubeVirt's controller expects other things of its node agent than the reference's does. Those are
//! made up for here, so that the mounter's decisions know one kind only.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{LIVE_MIGRATABLE, SYNCHRONIZED, Status, Vmi, VolumePhase};
use crate::cache::write_status;

pub(super) trait Served:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    fn vm(&self) -> &Vmi;

    /// Fails with a conflict unless this is the newest version.
    async fn write(&self, client: &Client, status: Status) -> kube::Result<Self>;
}

impl Served for Vmi {
    fn vm(&self) -> &Vmi {
        self
    }

    async fn write(&self, client: &Client, status: Status) -> kube::Result<Self> {
        write_status(client, self, status).await
    }
}

/// It is kept whole, since an update must carry the fields that the reference does not know.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub(super) struct KubevirtVmi {
    whole: Value,
    vm: Vmi,
}

impl k8s_openapi::Resource for KubevirtVmi {
    const API_VERSION: &'static str = "kubevirt.io/v1";
    const GROUP: &'static str = "kubevirt.io";
    const KIND: &'static str = <Vmi as k8s_openapi::Resource>::KIND;
    const VERSION: &'static str = "v1";
    const URL_PATH_SEGMENT: &'static str = <Vmi as k8s_openapi::Resource>::URL_PATH_SEGMENT;
    type Scope = NamespaceResourceScope;
}

impl k8s_openapi::Metadata for KubevirtVmi {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.vm.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.vm.metadata
    }
}

impl From<KubevirtVmi> for Value {
    fn from(vm: KubevirtVmi) -> Self {
        vm.whole
    }
}

impl TryFrom<Value> for KubevirtVmi {
    type Error = serde_json::Error;

    fn try_from(whole: Value) -> Result<Self, Self::Error> {
        let mut known = whole.clone();
        // KubeVirt lists the volumes that a VM boots with too.
        if let Some(Value::Array(entries)) = known.pointer_mut("/status/volumeStatus") {
            entries.retain(|entry| entry.get("hotplugVolume").is_some());
        }
        let mut vm: Vmi = serde_json::from_value(known)?;
        for entry in &mut vm.status.volume_status {
            let Some(volume) = vm.spec.volumes.iter().find(|it| it.name == entry.name) else {
                continue;
            };
            // Older releases do not name the claim.
            if entry.claim().is_empty() {
                entry.persistent_volume_claim_info.claim_name = volume.claim().to_owned();
            }
            // The controller falls back to these between two pods, and the agent keeps its mount.
            if matches!(entry.phase, VolumePhase::Pending | VolumePhase::Bound) {
                entry.phase = VolumePhase::AttachedToNode;
            }
        }
        Ok(Self { whole, vm })
    }
}

impl KubevirtVmi {
    /// Changes only what `status` changes.
    fn with(&self, status: &Status) -> Value {
        let (mut whole, before) = (self.whole.clone(), &self.vm.status);
        let written = &mut whole["status"];
        if status.phase != before.phase {
            written["phase"] = json!(status.phase);
            // Without it, the controller makes no attachment pod and does not say why.
            written["selinuxContext"] = json!("none");
        }
        for kind in [SYNCHRONIZED, LIVE_MIGRATABLE] {
            let new = status.conditions.get(kind);
            if new != before.conditions.get(kind) {
                let conditions = written["conditions"].as_array().into_iter().flatten();
                let others = conditions.filter(|it| it["type"] != kind).cloned();
                let mut new = new.map(|it| json!(it));
                for time in ["lastProbeTime", "lastTransitionTime"] {
                    new.iter_mut().for_each(|it| it[time] = Value::Null);
                }
                written["conditions"] = others.chain(new).collect();
            }
        }
        let (old, new) = (json!(before.migration_state), json!(status.migration_state));
        for (key, value) in new.as_object().into_iter().flatten() {
            if old[key] != *value {
                written["migrationState"][key] = value.clone();
            }
        }
        let changed = (status.volume_status.iter()).filter(|it| !before.volume_status.contains(it));
        for new in changed {
            let mut entries = written["volumeStatus"].as_array_mut().into_iter().flatten();
            let Some(entry) = entries.find(|it| it["name"] == new.name) else {
                continue;
            };
            entry["target"] = json!(new.target);
            // For a volume in the spec, the controller has no way out of that phase.
            let is_in_spec = self.vm.spec.volumes.iter().any(|it| it.name == new.name);
            if new.phase != VolumePhase::UnMountedFromPod || !is_in_spec {
                entry["phase"] = json!(new.phase);
                entry["reason"] = json!(new.reason);
                entry["message"] = json!(new.message);
            }
        }
        if status.node_name != before.node_name {
            whole["status"]["nodeName"] = json!(status.node_name);
            whole["metadata"]["labels"]["kubevirt.io/nodeName"] = json!(status.node_name);
            remove(&mut whole["status"], "evacuationNodeName");
        }
        if before.migration().is_some() && status.migration().is_none() {
            remove(
                &mut whole["metadata"]["labels"],
                "kubevirt.io/migrationTargetNodeName",
            );
        }
        whole
    }
}

fn remove(object: &mut Value, key: &str) {
    object.as_object_mut().map(|it| it.remove(key));
}

impl Served for KubevirtVmi {
    fn vm(&self) -> &Vmi {
        &self.vm
    }

    /// This kind has no status subresource.
    async fn write(&self, client: &Client, status: Status) -> kube::Result<Self> {
        let updated = Self {
            whole: self.with(&status),
            vm: self.vm.clone(),
        };
        if updated.whole == self.whole {
            return Ok(updated);
        }
        let api = Api::namespaced(client.clone(), self.vm.namespace());
        (api.replace(self.vm.name(), &Default::default(), &updated)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::VmPhase;

    fn vm(phase: &str, is_in_spec: bool) -> KubevirtVmi {
        let volume =
            json!({"name": "a", "persistentVolumeClaim": {"claimName": "c", "hotpluggable": true}});
        let vm = json!({
            "metadata": {"name": "vm"},
            "spec": {"volumes": Vec::from_iter(is_in_spec.then_some(volume)), "architecture": "amd64"},
            "status": {
                "phase": "Scheduled",
                "conditions": [{"type": "Ready", "status": "True", "lastProbeTime": null}],
                "volumeStatus": [
                    {"name": "a", "target": "sda", "phase": phase, "hotplugVolume": {}, "size": 1},
                    {"name": "boot", "target": ""},
                ],
            },
        });
        vm.try_into().unwrap()
    }

    #[test]
    fn a_wanted_volume_that_fell_back_stays_with_the_mounter_and_is_written_as_it_was() {
        let vm = vm("Bound", true);
        let [entry] = &vm.vm.status.volume_status[..] else {
            panic!("the boot disk counts as hotplugged");
        };
        assert!(entry.phase.is_with_mounter() && entry.claim() == "c");
        assert_eq!(vm.with(&vm.vm.status), vm.whole);
    }

    #[test]
    fn a_report_keeps_every_field_that_it_is_not_about() {
        let vm = vm("MountedToPod", true);
        let (mut status, mut expected) = (vm.vm.status.clone(), vm.whole.clone());
        status.phase = VmPhase::Running;
        status.volume_status[0].enter(VolumePhase::Ready, "VolumeReady", "there".into());
        status.set_sync_failure(Some(("SyncFailed", "why".into())));
        expected["status"] = json!({
            "phase": "Running",
            "selinuxContext": "none",
            "conditions": [
                {"type": "Ready", "status": "True", "lastProbeTime": null},
                {"type": "Synchronized", "status": "False", "reason": "SyncFailed", "message": "why",
                 "lastProbeTime": null, "lastTransitionTime": null},
            ],
            "volumeStatus": [
                {"name": "a", "target": "sda", "phase": "Ready", "reason": "VolumeReady",
                 "message": "there", "hotplugVolume": {}, "size": 1},
                {"name": "boot", "target": ""},
            ],
        });
        assert_eq!(vm.with(&status), expected);
    }

    #[rstest::rstest]
    #[case(false, "UnMountedFromPod")]
    #[case(true, "Ready")]
    fn only_a_removed_volume_is_reported_as_unmounted(
        #[case] is_in_spec: bool,
        #[case] phase: &str,
    ) {
        let vm = vm("Ready", is_in_spec);
        let mut status = vm.vm.status.clone();
        status.volume_status[0].target.clear();
        status.volume_status[0].phase = VolumePhase::UnMountedFromPod;
        let entry = &vm.with(&status)["status"]["volumeStatus"][0];
        assert_eq!([&entry["phase"], &entry["target"]], [phase, ""]);
    }
}
