//! The end of a site: its volumes, its driver, and all else that the run put into the cluster.

use std::time::Duration;

use super::leftovers;
use super::site::{Site, release_of};
use crate::error::{Doing, Result};
use crate::objects::{NAMESPACES, RUN_KINDS, Run, name_of};
use crate::probe::{Probe, Request};
use crate::stage::Stage;
use crate::storage::{self, Fittings};
use crate::subject;
use crate::system::until;

const CLOSE_TIME: Duration = Duration::from_secs(120);

impl Site {
    /// For a vendor's storage. Returns the volumes that could not be deleted.
    pub(super) async fn wind_up_storage(&self) -> Vec<String> {
        let (stage, storage) = (&self.stage, &self.storage);
        self.closing.cancel();
        if storage.spec.is_loop() {
            return Vec::new();
        }
        // Whatever these two cannot do shows in what is left.
        let _ = (stage.unless_overdue(async {
            let _ = self.fittings.backends.revive().await;
            storage.revive_if_needed(stage).await;
        }))
        .await;
        if self.board.why_broken().is_some() && !stage.cluster.facts().is_throwaway {
            let _ = leftovers::empty_namespaces(self).await;
        }
        storage.sweep_for_the_last_time(stage).await
    }

    /// Removes the cluster too, if it was made for this run.
    pub(super) async fn close_with_its_cluster(&self) -> Result {
        let (cluster, is_broken) = (&self.stage.cluster, self.board.why_broken().is_some());
        if is_broken && !cluster.facts().is_throwaway {
            // Its trials could not clean up after themselves.
            self.stage.probes.iter().for_each(Probe::hang_up);
            let removed = leftovers::remove(cluster.clone(), &self.storage.spec).await;
            return removed.and(self.fittings.backends.remove().await);
        }
        let struck = self.close().await;
        (cluster.close().await).and(if is_broken { Ok(()) } else { struck })
    }

    pub async fn close(&self) -> Result {
        strike(&self.stage, &self.fittings).await
    }
}

/// Takes away all that the run has put into the cluster.
pub(super) async fn strike(stage: &Stage, fittings: &Fittings) -> Result {
    let struck = async {
        let mut outcome = match stage.cluster.facts().is_throwaway {
            true => Ok(()),
            false => fittings.installation.remove().await,
        };
        for probe in &stage.probes {
            outcome = outcome.and(probe.run([Request::Bye]).await);
            probe.hang_up();
        }
        match stage.cluster.facts().is_throwaway {
            true => outcome,
            false => outcome.and(remove_objects(&stage.run).await),
        }
    };
    let struck = tokio::time::timeout(2 * CLOSE_TIME, struck).await;
    let struck = struck.doing("clean the cluster up in time").flatten();
    struck.and(fittings.backends.remove().await)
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
