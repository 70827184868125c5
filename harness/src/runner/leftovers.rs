//! Removes what a killed run left in a named cluster, or in a user's.
//!
//! That run's driver and mounters are started again, so that each mount and attachment is undone in
//! the ordinary way.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::nodes::repair_nodes;
use super::removal::remove_objects;
use super::test_environment::{SHARED, TestEnvironment};
use crate::cluster::Shared;
use crate::error::{Error, Result};
use crate::objects::{
    CLAIMS, CLUSTER_ROLES, Kind, NAMESPACES, Namespace, NamespacePhase, Object, Objects, PODS, PVS,
    Pv, Run,
};
use crate::probe::Probe;
use crate::probed_cluster::ProbedCluster;
use crate::progress::activity;
use crate::storage::spec::{Source, Spec};
use crate::storage::{LOOP_DRIVER, csi_drivers};
use crate::subject::{Choice, delete_abandoned_vms, vm_kinds};
use crate::system::until;

const CLEAN_TIME: Duration = Duration::from_secs(180);

pub async fn remove_or_warn(cluster: Shared, storage: &Arc<Spec>) {
    if let Err(error) = remove(cluster, storage).await {
        crate::console::warn(storage.secrets.blank(&error.explain()));
    }
}

/// `storage` matters only if that run had to start its driver itself.
pub async fn remove(cluster: Shared, storage: &Arc<Spec>) -> Result {
    let facts = cluster.facts();
    let (client, id) = (facts.client.clone(), facts.run_id.clone());
    let run = Run { client, id };
    let _removing = activity(format!("removing what run {} left", run.id));
    let shared: Option<Namespace> = NAMESPACES.all(&run.client).read(&run.name(SHARED)).await?;
    let was_closing = shared.is_some_and(|it| it.status.phase == NamespacePhase::Terminating);
    let removed = if facts.probed.is_empty() || was_closing {
        // There is no controller to take these off.
        for kind in vm_kinds() {
            for Object { metadata } in vms_of(&run, kind).await {
                let vms = Objects::new(&run.client, kind.0, kind.1, metadata.namespace.as_deref());
                vms.remove_finalizers(&metadata.name).await?;
            }
        }
        remove_objects(&run).await
    } else {
        let started = started_drivers(&run).await?;
        let bare = started.iter().find(|it| !it.ends_with(LOOP_DRIVER));
        let storage = match (&storage.source, bare) {
            (Source::Programs(_), _) if bare.is_some() || started.is_empty() => storage.clone(),
            (_, Some(bare)) => return Err(needs_its_driver(&run, bare)),
            _ => Arc::default(),
        };
        let (subject, stop) = (&Choice::Reference, &Default::default());
        let env = TestEnvironment::open(cluster.clone(), subject, &storage, 1.0, stop).await?;
        let emptied = match bare.filter(|it| **it != env.storage.driver.name) {
            // A run of the driver that was given would find its name taken.
            Some(bare) => (csi_drivers(&env.probed.release).all(&run.client))
                .delete(&env.storage.driver.name, false)
                .await
                .and(Err(needs_its_driver(&run, bare))),
            None => empty_namespaces(&env.probed).await,
        };
        // The probes stay for another try.
        emptied.inspect_err(|_| env.probed.probes.iter().for_each(Probe::hang_up))?;
        env.close().await
    };
    removed.and(cluster.close().await)
}

/// The drivers of the run's volumes, if it started them itself as plain processes.
async fn started_drivers(run: &Run) -> Result<BTreeSet<String>> {
    let roles = CLUSTER_ROLES.all(&run.client);
    let has_our_sidecars = roles.get(&run.name("sidecars")).await?.is_some();
    let pvs = pvs_of(run).await?.into_iter().filter(|_| has_our_sidecars);
    Ok(pvs.filter_map(|pv| Some(pv.spec.csi?.driver)).collect())
}

fn needs_its_driver(run: &Run, driver: &str) -> Error {
    let id = &run.id;
    Error::unmet(
        format!("run {id} left volumes that only its driver {driver} can delete"),
        "give `plugfest cluster clean` that run's --csi-command or --driver",
    )
}

async fn pvs_of(run: &Run) -> Result<Vec<Pv>> {
    let (mut pvs, prefix) = (PVS.all(&run.client).read_all::<Pv>("").await?, run.name(""));
    pvs.retain(|pv| pv.namespace().is_some_and(|it| it.starts_with(&prefix)));
    Ok(pvs)
}

/// The kind is not there if no trial had such a VM.
async fn vms_of(run: &Run, kind: Kind) -> Vec<Object> {
    (kind.all(&run.client).read_all(&run.selector()).await).unwrap_or_default()
}

pub(super) async fn empty_namespaces(probed: &Arc<ProbedCluster>) -> Result {
    let client = &probed.run.client;
    let namespaces = NAMESPACES.all(client).names(&probed.run.selector()).await?;
    let number_of = |it: &str| it.rsplit_once('-')?.1.parse::<usize>().ok();
    for namespace in namespaces.iter().filter(|it| number_of(it).is_some()) {
        // A node that is out of service may lack the driver.
        if let Some(Object { metadata }) = NAMESPACES.all(client).read(namespace).await? {
            repair_nodes(client, metadata).await?;
        }
        delete_abandoned_vms(probed, namespace).await?;
        let pods = PODS.within(client, namespace);
        for pod in pods.names("").await? {
            pods.remove_finalizers(&pod).await?;
            pods.delete(&pod, false).await?;
        }
        CLAIMS.within(client, namespace).delete_all("").await?;
    }
    PVS.all(client).delete_all(&probed.run.selector()).await?;
    let is_empty = || async {
        let pvs = pvs_of(&probed.run).await?.into_iter();
        let mut left = Vec::from_iter(pvs.map(|it| it.metadata.name));
        for kind in vm_kinds() {
            let vms = vms_of(&probed.run, kind).await;
            left.extend(vms.into_iter().map(|it| it.metadata.name));
        }
        let problem = format!("these are still there: {}", left.join(", "));
        let unmet = Error::unmet(problem, "see their events, and try again");
        left.is_empty().then_some(()).ok_or(unmet)
    };
    until(CLEAN_TIME, is_empty).await
}
