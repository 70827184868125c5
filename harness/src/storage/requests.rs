//! The requests for one volume of a class, as the sidecars and kubelet would make them.

use plugfest_agent::protocol::Strings;
use plugfest_agent::sidecars::parameters::{Names, SecretUse, create_metadata};
use plugfest_fixtures::csi::{self, VolumeCapability};
use serde_json::Value;

use super::Storage;
use super::classes::{parameters_of, secrets_for};
use crate::document::parse_quantity;
use crate::probed_cluster::ProbedCluster;
use crate::scenario::{AccessMode, Mode};

#[derive(Clone)]
pub struct Requests {
    pub capability: VolumeCapability,
    pub bytes: i64,
    pub parameters: Strings,
    /// For a driver that is told of a claim. There is none, so the volume's name stands in for it.
    namespace: Option<String>,
    pub topology: Option<csi::Topology>,
    /// For creating, attaching, staging and publishing.
    secrets: [Strings; 4],
    /// From the driver's answers so far.
    pub volume: csi::Volume,
    pub publish_context: Strings,
}

impl Requests {
    pub async fn new(
        storage: &Storage,
        probed: &ProbedCluster,
        class: &Value,
        (mode, access, size): (Mode, AccessMode, &str),
    ) -> Self {
        let parameters = parameters_of(class);
        let mount = (mode == Mode::Filesystem).then(|| csi::volume_capability::Mount {
            fs_type: parameters
                .fs_type()
                .ok()
                .flatten()
                .cloned()
                .unwrap_or_default(),
            mount_flags: serde_json::from_value(class["mountOptions"].clone()).unwrap_or_default(),
        });
        let access = match storage.access_mode(access) {
            AccessMode::ReadWriteMany => csi::AccessMode::MultiNodeMultiWriter,
            _ => csi::AccessMode::SingleNodeWriter,
        };
        let segments = storage.nodes.first().map(|it| it.topology.clone());
        let secrets = |call| secrets_for(probed, class, call, &storage.namespace);
        Self {
            capability: VolumeCapability::new(mount, access),
            bytes: parse_quantity(storage.size(size)).unwrap_or_default(),
            parameters: parameters.for_the_driver(),
            namespace: storage
                .spec
                .sends_create_metadata()
                .then(|| storage.namespace.clone()),
            topology: (segments.filter(|it| !it.is_empty()))
                .map(|segments| csi::Topology { segments }),
            secrets: [
                secrets(SecretUse::Provisioner).await,
                secrets(SecretUse::ControllerPublish).await,
                secrets(SecretUse::NodeStage).await,
                secrets(SecretUse::NodePublish).await,
            ],
            volume: Default::default(),
            publish_context: Strings::new(),
        }
    }

    pub fn id(&self) -> String {
        self.volume.volume_id.clone()
    }

    pub fn create(&self, name: &str) -> csi::CreateVolumeRequest {
        let mut parameters = self.parameters.clone();
        if let Some(namespace) = &self.namespace {
            let annotations = &Strings::new();
            parameters.extend(create_metadata(&Names {
                pv: name,
                claim: name,
                namespace,
                annotations,
            }));
        }
        csi::CreateVolumeRequest {
            name: name.to_owned(),
            capacity_range: Some(csi::CapacityRange {
                required_bytes: self.bytes,
                limit_bytes: 0,
            }),
            volume_capabilities: vec![self.capability.clone()],
            parameters,
            secrets: self.secrets[0].clone(),
            accessibility_requirements: self.topology.clone().map(|it| csi::TopologyRequirement {
                requisite: vec![it.clone()],
                preferred: vec![it],
            }),
        }
    }

    pub fn delete(&self) -> csi::DeleteVolumeRequest {
        let (volume_id, secrets) = (self.id(), self.secrets[0].clone());
        csi::DeleteVolumeRequest { volume_id, secrets }
    }

    pub fn validate(&self) -> csi::ValidateRequest {
        csi::ValidateRequest {
            volume_id: self.id(),
            volume_context: self.volume.volume_context.clone(),
            volume_capabilities: vec![self.capability.clone()],
            secrets: self.secrets[0].clone(),
        }
    }

    pub fn attach(&self, node_id: &str) -> csi::ControllerPublishRequest {
        csi::ControllerPublishRequest {
            volume_id: self.id(),
            node_id: node_id.to_owned(),
            volume_capability: Some(self.capability.clone()),
            readonly: false,
            secrets: self.secrets[1].clone(),
            volume_context: self.volume.volume_context.clone(),
        }
    }

    pub fn detach(&self, node_id: &str) -> csi::ControllerUnpublishRequest {
        csi::ControllerUnpublishRequest {
            volume_id: self.id(),
            node_id: node_id.to_owned(),
            secrets: self.secrets[1].clone(),
        }
    }

    pub fn stage(&self, path: &str) -> csi::NodeStageRequest {
        csi::NodeStageRequest {
            volume_id: self.id(),
            publish_context: self.publish_context.clone(),
            staging_target_path: path.to_owned(),
            volume_capability: Some(self.capability.clone()),
            secrets: self.secrets[2].clone(),
            volume_context: self.volume.volume_context.clone(),
        }
    }

    pub fn publish(&self, staging: &str, path: &str) -> csi::NodePublishRequest {
        csi::NodePublishRequest {
            volume_id: self.id(),
            publish_context: self.publish_context.clone(),
            staging_target_path: staging.to_owned(),
            target_path: path.to_owned(),
            volume_capability: Some(self.capability.clone()),
            readonly: false,
            secrets: self.secrets[3].clone(),
            volume_context: self.volume.volume_context.clone(),
        }
    }

    /// An unstage or an unpublish.
    pub fn undo(&self, path: &str) -> csi::NodeUndoRequest {
        let (volume_id, path) = (self.id(), path.to_owned());
        csi::NodeUndoRequest { volume_id, path }
    }
}
