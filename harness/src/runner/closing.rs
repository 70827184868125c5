//! The end of a test environment: its volumes, its driver, and its cluster.

use super::leftovers;
use super::test_environment::TestEnvironment;
use crate::error::Result;
use crate::probe::Probe;
use crate::storage::sweep;

/// For a vendor's storage. Returns the volumes that could not be deleted.
pub async fn delete_last_volumes(env: &TestEnvironment) -> Vec<String> {
    let (probed, storage) = (&env.probed, &env.storage);
    env.closing.cancel();
    if storage.spec.is_loop() {
        return Vec::new();
    }
    // Whatever these two cannot do shows in what is left.
    let _ = (probed.unless_overdue(async {
        let _ = env.driver_resources.backends.revive().await;
        sweep::restart_driver_if_needed(storage, probed).await;
    }))
    .await;
    if env.health.is_broken() && !env.is_throwaway() {
        let _ = leftovers::empty_namespaces(probed).await;
    }
    sweep::for_the_last_time(storage, probed).await
}

/// Removes the cluster too, if it was made for this run.
pub async fn close_with_its_cluster(env: &TestEnvironment) -> Result {
    let (cluster, is_broken) = (&env.probed.cluster, env.health.is_broken());
    if is_broken && !env.is_throwaway() {
        // Its trials could not clean up after themselves.
        env.probed.probes.iter().for_each(Probe::hang_up);
        let removed = leftovers::remove(cluster.clone(), &env.storage.spec).await;
        return removed.and(env.driver_resources.backends.remove().await);
    }
    let removed = env.close().await;
    (cluster.close().await).and(if is_broken { Ok(()) } else { removed })
}
