//! What a cluster's nodes and its admission do not allow. It is found before the first trial.

use serde_json::json;

use crate::error::{Error, Result};
use crate::objects::{PODS, status_of};
use crate::probe::{Request, ip};
use crate::probed_cluster::ProbedCluster;

pub async fn has_ip(probed: &ProbedCluster) -> bool {
    match probed
        .probes
        .first()
        .filter(|_| probed.cluster.own_nodes().is_some())
    {
        Some(probe) => probe.run([ip("rule")]).await.is_ok(),
        None => false,
    }
}

/// On cgroup v2, a kernel that blinds every BPF program and hides its own addresses withholds the
/// instructions, even from root.
pub async fn hides_device_filters(probed: &ProbedCluster) -> Result<bool> {
    for probe in &probed.probes {
        let read = |path: &str| probe.ask::<Option<String>>(Request::Read(path.into()));
        let is_strictest = |it: Option<String>| it.is_some_and(|it| it.trim() == "2");
        if read("/sys/fs/cgroup/cgroup.controllers").await?.is_some()
            && is_strictest(read("/proc/sys/kernel/kptr_restrict").await?)
            && is_strictest(read("/proc/sys/net/core/bpf_jit_harden").await?)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A pod that is refused would look like a controller that never makes one.
pub async fn must_admit_pods(probed: &ProbedCluster, namespace: &str) -> Result {
    let mut pod = probed.idle_pod("admitted");
    pod["spec"]["securityContext"]["runAsUser"] = json!(0);
    match PODS
        .within(&probed.run.client, namespace)
        .dry_run(&pod)
        .await
    {
        Err(error) if matches!(status_of(&error), Some(400 | 403 | 422)) => Err(Error::unmet(
            format!("this cluster refuses the trials' pods: {}", error.explain()),
            "exempt the namespaces with the label plugfest.test/run from that policy",
        )),
        answer => answer,
    }
}
