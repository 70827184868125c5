//! Removes what a killed run left in a user's cluster.
//!
//! That run's driver and mounters are started again, so that each mount and attachment is undone in
//! the ordinary way.

use std::sync::Arc;
use std::time::Duration;

use super::closing::remove_objects;
use super::site::Site;
use crate::cluster::Shared;
use crate::error::{Error, Result};
use crate::objects::{CLAIMS, NAMESPACES, PODS, PVS, Run, name_of, text};
use crate::storage::spec::{Source, Spec};
use crate::subject::{Choice, VM_KINDS, delete_abandoned_vms};
use crate::system::until;

const CLEAN_TIME: Duration = Duration::from_secs(180);

/// `storage` matters only if that run had to start its driver itself.
pub async fn remove(cluster: Shared, storage: &Arc<Spec>) -> Result {
    let facts = cluster.facts();
    let run = Run {
        client: facts.client.clone(),
        id: facts.run_id.clone(),
    };
    let removed = if facts.probed.is_empty() {
        // With no probes there is no controller either, to take these off.
        for kind in VM_KINDS {
            let vms = kind.all(&run.client).list(&run.selector()).await;
            for vm in vms.unwrap_or_default().0 {
                kind.within(&run.client, text(&vm, "/metadata/namespace"))
                    .remove_finalizers(name_of(&vm))
                    .await?;
            }
        }
        remove_objects(&run).await
    } else {
        let storage = match storage.source {
            Source::Programs(_) => storage.clone(),
            _ => Arc::default(),
        };
        let site = Site::open(
            cluster.clone(),
            &Choice::Reference,
            &storage,
            1.0,
            &Default::default(),
        )
        .await?;
        // If this fails, the probes stay for another try.
        empty_namespaces(&site).await?;
        site.close().await
    };
    removed.and(cluster.close().await)
}

pub(super) async fn empty_namespaces(site: &Site) -> Result {
    let (stage, client) = (&site.stage, &site.stage.run.client);
    let namespaces = NAMESPACES.all(client).list(&stage.run.selector()).await?.0;
    let is_a_trials = |name: &&str| {
        name.rsplit('-')
            .next()
            .is_some_and(|last| last.parse::<usize>().is_ok())
    };
    let trials: Vec<_> = namespaces.iter().map(name_of).filter(is_a_trials).collect();
    for namespace in &trials {
        delete_abandoned_vms(stage, namespace).await?;
        let pods = PODS.within(client, namespace);
        for pod in pods.list("").await?.0 {
            pods.remove_finalizers(name_of(&pod)).await?;
            pods.delete(name_of(&pod), false).await?;
        }
        CLAIMS.within(client, namespace).delete_all("").await?;
    }
    PVS.all(client).delete_all(&stage.run.selector()).await?;
    let is_empty = || async {
        let pvs = PVS.all(client).list("").await?.0;
        let mut left: Vec<_> = pvs
            .into_iter()
            .filter(|pv| text(pv, "/spec/claimRef/namespace").starts_with(&stage.run.name("")))
            .collect();
        for kind in VM_KINDS {
            let vms = kind.all(client).list(&stage.run.selector()).await;
            left.extend(vms.unwrap_or_default().0);
        }
        let left: Vec<_> = left.iter().map(name_of).collect();
        left.is_empty().then_some(()).ok_or_else(|| {
            Error::unmet(
                format!("these are still there: {}", left.join(", ")),
                "see their events, and try again",
            )
        })
    };
    until(CLEAN_TIME, is_empty).await
}
