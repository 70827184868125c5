//! The end of a test environment: its volumes, its driver, and all else that the run put into the cluster.

use std::time::Duration;

use super::leftovers;
use super::test_environment::{TestEnvironment, release_of};
use crate::error::{Doing, Result};
use crate::objects::{NAMESPACES, RUN_KINDS, Run, name_of};
use crate::probe::{Probe, Request};
use crate::probed_cluster::ProbedCluster;
use crate::storage::{self, DriverResources};
use crate::subject;
use crate::system::until;

const CLOSE_TIME: Duration = Duration::from_secs(120);

impl TestEnvironment {
    /// For a vendor's storage. Returns the volumes that could not be deleted.
    pub(super) async fn wind_up_storage(&self) -> Vec<String> {
        let (probed, storage) = (&self.probed, &self.storage);
        self.closing.cancel();
        if storage.spec.is_loop() {
            return Vec::new();
        }
        // Whatever these two cannot do shows in what is left.
        let _ = (probed.unless_overdue(async {
            let _ = self.driver_resources.backends.revive().await;
            storage.revive_if_needed(probed).await;
        }))
        .await;
        if self.router.why_broken().is_some() && !probed.cluster.facts().is_throwaway {
            let _ = leftovers::empty_namespaces(self).await;
        }
        storage.sweep_for_the_last_time(probed).await
    }

    /// Removes the cluster too, if it was made for this run.
    pub(super) async fn close_with_its_cluster(&self) -> Result {
        let (cluster, is_broken) = (&self.probed.cluster, self.router.why_broken().is_some());
        if is_broken && !cluster.facts().is_throwaway {
            // Its trials could not clean up after themselves.
            self.probed.probes.iter().for_each(Probe::hang_up);
            let removed = leftovers::remove(cluster.clone(), &self.storage.spec).await;
            return removed.and(self.driver_resources.backends.remove().await);
        }
        let removed = self.close().await;
        (cluster.close().await).and(if is_broken { Ok(()) } else { removed })
    }

    pub async fn close(&self) -> Result {
        remove_run(&self.probed, &self.driver_resources).await
    }
}

/// Takes away all that the run has put into the cluster.
pub(super) async fn remove_run(
    probed: &ProbedCluster,
    driver_resources: &DriverResources,
) -> Result {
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
pub(super) async fn remove_objects(run: &Run) -> Result {
    // A step may have restarted the API server just now.
    until(CLOSE_TIME, || crate::cluster::api_is_ready(&run.client)).await?;
    for namespace in NAMESPACES.all(&run.client).list(&run.selector()).await?.0 {
        super::nodes::repair_nodes(&run.client, &namespace).await?;
    }
    for kind in RUN_KINDS
        .into_iter()
        .chain([storage::csi_drivers(&release_of(&run.client).await?)])
    {
        let objects = kind.all(&run.client);
        for object in objects
            .list(&run.selector())
            .await?
            .0
            .iter()
            .filter(|it| name_of(it) != run.name("probes"))
        {
            objects.delete(name_of(object), false).await?;
        }
    }
    subject::undefine(run).await
}
