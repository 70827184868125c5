//! The subjects' kinds, and defining them. Runs on one cluster share the definitions.

use std::time::Duration;

use futures::future::try_join_all;
use k8s_openapi::Resource;
use plugfest_reference::api::{DataVolume, Migration, VirtualMachine, Vmi};
use serde_json::Value;

use super::definitions::definitions;
use crate::error::{Doing, Result};
use crate::history::ApiCall;
use crate::objects::{
    CLUSTER_ROLES, CRDS, Kind, Object, RUN_LABEL, Reconciled, Run, manifest_name, parse_manifests,
};
use crate::scenario::{Subject, Verb};
use crate::system::until;

pub const REFERENCE_VMS: Kind = Kind(Vmi::API_VERSION, Vmi::URL_PATH_SEGMENT);
pub const KUBEVIRT_VMS: Kind = Kind("kubevirt.io/v1", REFERENCE_VMS.1);
pub const KUBEVIRTS: Kind = Kind(KUBEVIRT_VMS.0, "kubevirts");
pub const REFERENCE_KINDS: Kinds = Kinds::of(REFERENCE_VMS, REFERENCE_VMS.0);
pub const KUBEVIRT_KINDS: Kinds = Kinds::of(KUBEVIRT_VMS, "cdi.kubevirt.io/v1beta1");
/// The ends of the names of the controllers' cluster roles.
pub const REFERENCE_ROLE: &str = "reference-classes";
pub const VIRT_CONTROLLER_ROLE: &str = "virt-controller-views";
/// KubeVirt's launchers go only to nodes that have it, from their agent.
pub const NODE_LABEL: &str = "kubevirt.io/schedulable";
const START_TIME: Duration = Duration::from_secs(300);

/// Those of one subject that a trial makes.
#[derive(Clone, Copy, PartialEq)]
pub struct Kinds {
    pub virtual_machines: Kind,
    pub migrations: Kind,
    pub instances: Kind,
    pub data_volumes: Kind,
}

impl Kinds {
    const fn of(instances: Kind, cdi: &'static str) -> Self {
        Self {
            virtual_machines: Kind(instances.0, VirtualMachine::URL_PATH_SEGMENT),
            migrations: Kind(instances.0, Migration::URL_PATH_SEGMENT),
            instances,
            data_volumes: Kind(cdi, DataVolume::URL_PATH_SEGMENT),
        }
    }

    /// Those that have finalizers, in the order in which they are to be deleted.
    pub fn of_vms(self) -> [Kind; 3] {
        [self.virtual_machines, self.migrations, self.instances]
    }
}

/// Of every subject that a run may have had.
pub fn vm_kinds() -> impl Iterator<Item = Kind> {
    [REFERENCE_KINDS, KUBEVIRT_KINDS]
        .into_iter()
        .flat_map(Kinds::of_vms)
}

/// KubeVirt's VMs have no status subresource.
pub fn may_write_status(subject: Subject, call: &ApiCall) -> bool {
    subject == Subject::Kubevirt
        && call.resource == KUBEVIRT_VMS.1
        && matches!(call.verb, Verb::Update | Verb::Patch)
}

/// Who has defined a kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Definer {
    Nobody,
    Plugfest,
    TheUser,
}

pub async fn definer_of(run: &Run, Kind(version, plural): Kind) -> Result<Definer> {
    let group = version.split('/').next().unwrap_or_default();
    let name = format!("{plural}.{group}");
    Ok(match CRDS.all(&run.client).read::<Object>(&name).await? {
        None => Definer::Nobody,
        Some(crd) if crd.metadata.label(RUN_LABEL).is_some() => Definer::Plugfest,
        Some(_) => Definer::TheUser,
    })
}

/// Returns once `vms` are served. The run must have its roles already.
pub async fn define(run: &Run, definitions: &[Value], vms: Kind) -> Result {
    let crds = CRDS.all(&run.client);
    let establish = async |crd: &Value| {
        // Another run may be removing it just now.
        crds.ensure(&run.label(crd.clone())).await?;
        let name = manifest_name(crd)?;
        let conditions = crds.need::<Reconciled>(name).await?.status.conditions;
        match conditions.is_true("Established") && !conditions.is_true("Terminating") {
            true => Ok(()),
            false => Err("the API server does not serve it").doing(format!("define {name}")),
        }
    };
    let mut established = Vec::new();
    for crd in definitions {
        established.push(until(START_TIME, || establish(crd)));
    }
    try_join_all(established).await?;
    let (vms, selector) = (vms.all(&run.client), run.selector());
    until(START_TIME, || vms.list(&selector)).await.map(drop)
}

/// A subject's go with the last run, once that has removed its own roles. A driver's go with their own.
pub async fn undefine(run: &Run) -> Result {
    let roles = CLUSTER_ROLES.all(&run.client).names(RUN_LABEL).await?;
    let is_the_last = !(roles.iter())
        .any(|it| it.ends_with(REFERENCE_ROLE) || it.ends_with(VIRT_CONTROLLER_ROLE));
    let shared = [parse_manifests(plugfest_reference::CRD)?, definitions(&[])].concat();
    let shared: Vec<_> = shared.iter().map(manifest_name).collect::<Result<_>>()?;
    let crds = CRDS.all(&run.client);
    for Object { metadata } in crds.read_all(RUN_LABEL).await? {
        let is_to_go = match shared.contains(&&*metadata.name) {
            true => is_the_last,
            false => metadata.label(RUN_LABEL) == Some(&run.id),
        };
        if is_to_go {
            crds.delete(&metadata.name, false).await?;
        }
    }
    Ok(())
}
