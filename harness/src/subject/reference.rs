//! The reference as the subject.

use super::interface::Launch;
use super::kinds::{self, Definer, REFERENCE_ROLE, REFERENCE_VMS};
use super::program::Program;
use crate::error::{Error, Result};
use crate::objects::{Grant, Run, parse_manifests};
use crate::probed_cluster::ProbedCluster;

pub async fn install(run: &Run) -> Result {
    if kinds::definer_of(run, REFERENCE_VMS).await? == Definer::TheUser {
        return Err(Error::unmet(
            "the reference is deployed on this cluster, and would act on the trials' VMs",
            "remove it with `kubectl delete -f`, its CRD too",
        ));
    }
    run.create_roles(plugfest_reference::ROLES).await?;
    let definitions = parse_manifests(plugfest_reference::CRD)?;
    kinds::define(run, &definitions, REFERENCE_VMS).await
}

pub fn controller(probed: &ProbedCluster, namespace: &str, launch: &Launch) -> Program {
    let installed = &probed.installed;
    let mut argv = installed.internal(&[
        "controller",
        &format!("--namespace={namespace}"),
        &format!("--image={}", installed.image),
        &format!("--pull-policy={}", installed.pull_policy),
    ]);
    argv.extend((launch.state_class.iter()).map(|class| format!("--state-storage-class={class}")));
    argv.extend(launch.is_declarative.then(|| "--declarative".to_owned()));
    Program {
        argv,
        grants: &[
            Grant::InNamespace("reference-controller"),
            Grant::Everywhere(REFERENCE_ROLE),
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
            &format!("--pods-dir={}", probed.kubelet_dir().join("pods").display()),
            &format!("--state-dir={}", probed.scratch().join(name).display()),
        ]),
        grants: &[Grant::InNamespace("reference-mounter")],
        confinement: None,
    }
}
