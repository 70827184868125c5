//! What an instance is to be. A VirtualMachine's template has the same form.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub node_selector: BTreeMap<String, String>,
    /// As a pod has it.
    #[serde(skip_serializing_if = "is_default")]
    pub affinity: Value,
    pub eviction_strategy: EvictionStrategy,
    pub domain: Domain,
    pub volumes: Vec<Volume>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum EvictionStrategy {
    #[default]
    None,
    LiveMigrate,
    LiveMigrateIfPossible,
    External,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Domain {
    pub devices: Devices,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Devices {
    pub disks: Vec<Disk>,
    pub tpm: Tpm,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tpm {
    pub persistent: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Disk {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub serial: Option<String>,
    /// What only KubeVirt reads, such as the bus.
    #[serde(flatten)]
    pub more: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Volume {
    pub name: String,
    #[serde(flatten)]
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Source {
    PersistentVolumeClaim {
        claim_name: String,
        #[serde(default, skip_serializing_if = "is_default")]
        hotpluggable: bool,
    },
    DataVolume {
        name: String,
        #[serde(default, skip_serializing_if = "is_default")]
        hotpluggable: bool,
    },
}

impl Source {
    pub fn of_claim(claim: &str, hotpluggable: bool) -> Self {
        Self::PersistentVolumeClaim {
            claim_name: claim.to_owned(),
            hotpluggable,
        }
    }

    pub fn claim(&self) -> &str {
        let (Self::PersistentVolumeClaim { claim_name: it, .. }
        | Self::DataVolume { name: it, .. }) = self;
        it
    }
}

impl Volume {
    pub fn claim(&self) -> &str {
        self.source.claim()
    }

    pub fn is_hotpluggable(&self) -> bool {
        let (Source::PersistentVolumeClaim { hotpluggable, .. }
        | Source::DataVolume { hotpluggable, .. }) = self.source;
        hotpluggable
    }
}

impl Spec {
    pub fn hotplug_volumes(&self) -> impl Iterator<Item = &Volume> {
        self.volumes.iter().filter(|it| it.is_hotpluggable())
    }

    /// The claim counts as well as the name: a name that comes back with another claim is another
    /// volume.
    pub fn wants(&self, name: &str, claim: &str) -> bool {
        (self.hotplug_volumes()).any(|volume| volume.name == name && volume.claim() == claim)
    }

    /// A merge patch that gives another spec these volumes and disks.
    pub fn volumes_patch(&self) -> Value {
        json!({"volumes": self.volumes, "domain": {"devices": {"disks": self.domain.devices.disks}}})
    }
}
