//! Which claims get a volume, and what the driver is asked for.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, SecretReference};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::ResourceExt;
use plugfest_fixtures::csi::{CapacityRange, CreateVolumeRequest, VolumeCapability};

use super::api::annotation;
use super::capability::{access_mode, mount};
use super::driver::Plugin;
use super::failure::{Failure, Refusal};
use super::parameters::{Names, Parameters, SecretUse, create_metadata};
use crate::document::parse_quantity;

pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
const OLD_PROVISIONER: &str = "volume.beta.kubernetes.io/storage-provisioner";
const OLD_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

/// All that it takes to finish provisioning, even once the claim is gone.
pub struct Order {
    pub claim: PersistentVolumeClaim,
    pub class: StorageClass,
    pub secrets: SecretReferences,
    pub fs_type: Option<String>,
    pub request: CreateVolumeRequest,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SecretReferences {
    pub provisioner: Option<SecretReference>,
    pub controller_publish: Option<SecretReference>,
    pub controller_expand: Option<SecretReference>,
    pub node_stage: Option<SecretReference>,
    pub node_publish: Option<SecretReference>,
    pub node_expand: Option<SecretReference>,
}

/// It has no volume yet, and the PV controller has handed it to this driver. One whose source is of
/// another API group than the snapshots' is a populator's.
pub fn is_ours(claim: &PersistentVolumeClaim, plugin: &Plugin) -> bool {
    let volume = claim.spec.as_ref().and_then(|it| it.volume_name.as_ref());
    let provisioner = annotation(claim, PROVISIONER).or(annotation(claim, OLD_PROVISIONER));
    let source = claim
        .spec
        .as_ref()
        .and_then(|it| it.data_source_ref.as_ref());
    let group = source.and_then(|it| it.api_group.as_deref());
    plugin.provisions
        && matches!(group, None | Some("" | "snapshot.storage.k8s.io"))
        && volume.is_none_or(String::is_empty)
        && provisioner == Some(&plugin.name)
}

pub fn is_due(claim: &PersistentVolumeClaim, class: &StorageClass, plugin: &Plugin) -> bool {
    let waits = class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer");
    class.provisioner == plugin.name && (!waits || selected_node(claim).is_some())
}

/// The driver has no room where the scheduler wants the volume.
pub fn needs_another_node(order: &Order, failure: &Failure) -> bool {
    failure.answer_to("CreateVolume") == Some(tonic::Code::ResourceExhausted)
        && order.request.accessibility_requirements.is_some()
        && selected_node(&order.claim).is_some()
}

pub fn class_name(claim: &PersistentVolumeClaim) -> Option<&str> {
    let name = annotation(claim, OLD_CLASS);
    let name = name.or_else(|| claim.spec.as_ref()?.storage_class_name.as_deref());
    name.filter(|it| !it.is_empty())
}

pub fn selected_node(claim: &PersistentVolumeClaim) -> Option<&str> {
    annotation(claim, SELECTED_NODE)
}

pub fn volume_name(claim_uid: &str) -> String {
    format!("pvc-{claim_uid}")
}

impl Order {
    /// The request still lacks what has to be looked up: the topology and the secret's content.
    pub fn new(
        claim: &PersistentVolumeClaim,
        class: &StorageClass,
        plugin: &Plugin,
    ) -> Result<Self, Refusal> {
        let spec = claim.spec.clone().unwrap_or_default();
        if spec.selector.is_some() {
            return Err(Refusal::Selector);
        }
        if spec.data_source.is_some() || spec.data_source_ref.is_some() {
            return Err(Refusal::DataSource);
        }
        let requests = spec.resources.and_then(|it| it.requests);
        let size = requests.and_then(|it| parse_quantity(&it.get("storage")?.0));
        let given = Parameters(class.parameters.clone().unwrap_or_default());
        given.check()?;
        let (options, fs_type) = (class.mount_options.as_ref(), given.fs_type()?);
        let mount = mount(spec.volume_mode.as_deref(), fs_type, options);
        let capability = |mode| {
            access_mode(&[mode], plugin).map(|mode| VolumeCapability::new(mount.clone(), mode))
        };
        let capabilities = spec.access_modes.into_iter().flatten().map(capability);
        let names = Names {
            pv: &volume_name(&claim.uid().unwrap_or_default()),
            claim: &claim.name_any(),
            namespace: &claim.namespace().unwrap_or_default(),
            annotations: claim.annotations(),
        };
        let mut parameters = given.for_the_driver();
        if plugin.gets_create_metadata {
            parameters.extend(create_metadata(&names));
        }
        let request = CreateVolumeRequest {
            name: names.pv.to_owned(),
            capacity_range: Some(CapacityRange {
                required_bytes: size.ok_or(Refusal::NoSize)?,
                limit_bytes: 0,
            }),
            volume_capabilities: capabilities.collect::<Result<_, _>>()?,
            parameters,
            ..Default::default()
        };
        Ok(Self {
            claim: claim.clone(),
            class: class.clone(),
            secrets: SecretReferences::of(&given, &names)?,
            fs_type: fs_type.cloned(),
            request,
        })
    }
}

impl SecretReferences {
    fn of(given: &Parameters, names: &Names) -> Result<Self, Refusal> {
        let secret = |call| given.secret(call, names);
        Ok(Self {
            provisioner: secret(SecretUse::Provisioner)?,
            controller_publish: secret(SecretUse::ControllerPublish)?,
            controller_expand: secret(SecretUse::ControllerExpand)?,
            node_stage: secret(SecretUse::NodeStage)?,
            node_publish: secret(SecretUse::NodePublish)?,
            node_expand: secret(SecretUse::NodeExpand)?,
        })
    }
}
