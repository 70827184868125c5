//! The reference as the subject.

use plugfest_reference::api::Vmi;

use super::kinds::{self, Definer};
use super::{Launch, Program};
use crate::error::{Error, Result};
use crate::objects::{Grant, Kind, Run, parse_manifests};
use crate::stage::Stage;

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

pub fn controller(stage: &Stage, namespace: &str, launch: &Launch) -> Program {
    let installed = &stage.installed;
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
pub fn mounter(stage: &Stage, namespace: &str, node: &str, name: &str) -> Program {
    Program {
        argv: stage.installed.internal(&[
            "mounter",
            &format!("--namespace={namespace}"),
            &format!("--node={node}"),
            &format!("--state-dir={}", stage.scratch().join(name).display()),
        ]),
        grants: &[Grant::InNamespace("reference-mounter")],
        confinement: None,
    }
}
