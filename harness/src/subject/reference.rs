//! The reference as the subject.

use plugfest_reference::api::Vmi;

use super::kinds::{self, Definer};
use super::{Launch, Program};
use crate::error::{Error, Result};
use crate::objects::{Grant, Kind, Run, parse_manifests};
use crate::probed_cluster::ProbedCluster;

pub const VMS: Kind = Kind(
    <Vmi as k8s_openapi::Resource>::API_VERSION,
    <Vmi as k8s_openapi::Resource>::URL_PATH_SEGMENT,
);
pub const CLUSTER_ROLE: &str = "reference-classes";

pub async fn install(run: &Run) -> Result {
    if kinds::definer_of(run, VMS).await? == Definer::TheUser {
        return Err(Error::unmet(
            "the reference is deployed on this cluster, and would act on the trials' VMs",
            "remove it with `kubectl delete -f`, its CRD too",
        ));
    }
    run.create_roles(plugfest_reference::ROLES).await?;
    kinds::define(run, &parse_manifests(plugfest_reference::CRD)?, VMS).await
}

pub fn controller(probed: &ProbedCluster, namespace: &str, launch: &Launch) -> Program {
    let installed = &probed.installed;
    let mut argv = installed.internal(&[
        "controller",
        &format!("--namespace={namespace}"),
        &format!("--image={}", installed.image),
        &format!("--pull-policy={}", installed.pull_policy),
    ]);
    argv.extend((launch.state_class).map(|class| format!("--state-storage-class={class}")));
    Program {
        argv,
        grants: &[
            Grant::InNamespace("reference-controller"),
            Grant::Everywhere(CLUSTER_ROLE),
        ],
        confinement: None,
    }
}

/// `name` is the process's.
pub fn mounter(probed: &ProbedCluster, namespace: &str, node: &str, name: &str) -> Program {
    Program {
        argv: probed.installed.internal(&[
            "mounter",
            &format!("--namespace={namespace}"),
            &format!("--node={node}"),
            &format!("--state-dir={}", probed.scratch().join(name).display()),
        ]),
        grants: &[Grant::InNamespace("reference-mounter")],
        confinement: None,
    }
}
