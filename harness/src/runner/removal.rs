//! Takes away all that a run has put into a cluster.

use std::time::Duration;

use super::nodes::repair_nodes;
use crate::error::{Doing, Result};
use crate::objects::{NAMESPACES, Object, RUN_KINDS, Run};
use crate::probe::Request;
use crate::probed_cluster::ProbedCluster;
use crate::storage::{self, DriverResources};
use crate::subject;
use crate::system::until;

const CLOSE_TIME: Duration = Duration::from_secs(120);

pub async fn remove_run(probed: &ProbedCluster, driver_resources: &DriverResources) -> Result {
    let removed = async {
        let mut outcome = match probed.cluster.facts().is_throwaway {
            true => Ok(()),
            false => driver_resources.installation.remove().await,
        };
        for probe in &probed.probes {
            outcome = outcome.and(probe.run([Request::Bye]).await);
            probe.hang_up();
        }
        match probed.cluster.facts().is_throwaway {
            true => outcome,
            false => outcome.and(remove_objects(&probed.run).await),
        }
    };
    let removed = tokio::time::timeout(2 * CLOSE_TIME, removed).await;
    let removed = removed.doing("clean the cluster up in time").flatten();
    removed.and(driver_resources.backends.remove().await)
}

/// All but the probes' namespace, which is the cluster's to remove.
pub async fn remove_objects(run: &Run) -> Result {
    let (client, ours) = (&run.client, &run.selector());
    // A step may have restarted the API server just now.
    until(CLOSE_TIME, || crate::cluster::api_is_ready(client)).await?;
    for namespace in NAMESPACES.all(client).read_all::<Object>(ours).await? {
        repair_nodes(client, namespace.metadata).await?;
    }
    let drivers = storage::csi_drivers(&release_of(client).await?);
    for kind in RUN_KINDS.into_iter().chain([drivers]) {
        for name in kind.all(client).names(ours).await? {
            if name != run.name("probes") {
                kind.all(client).delete(&name, false).await?;
            }
        }
    }
    subject::undefine(run).await
}

pub async fn release_of(client: &kube::Client) -> Result<semver::Version> {
    let answer = client.apiserver_version().await;
    let info = answer.doing("ask the API server for its version")?;
    let version = semver::Version::parse(info.git_version.trim_start_matches('v'));
    version.doing(format!("read the version `{}`", info.git_version))
}
