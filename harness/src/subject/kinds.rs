//! The kinds that a run defines for its subject. Runs on one cluster share them.

use std::time::Duration;

use futures::future::try_join_all;
use serde_json::Value;

use super::{reference, virt_controller};
use crate::error::{Error, Result};
use crate::objects::{CLUSTER_ROLES, CRDS, Kind, RUN_LABEL, Run, items, name_of, parse_manifests};
use crate::system::until;

const START_TIME: Duration = Duration::from_secs(300);

/// Who has defined a kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Definer {
    Nobody,
    Plugfest,
    TheUser,
}

pub(super) async fn definer_of(run: &Run, Kind(version, plural): Kind) -> Result<Definer> {
    let group = version.split('/').next().unwrap_or_default();
    let name = format!("{plural}.{group}");
    Ok(match CRDS.all(&run.client).get(&name).await? {
        None => Definer::Nobody,
        Some(crd) if crd["metadata"]["labels"].get(RUN_LABEL).is_some() => Definer::Plugfest,
        Some(_) => Definer::TheUser,
    })
}

/// Returns once `vms` are served. The run must have its roles already.
pub(super) async fn define(run: &Run, definitions: &[Value], vms: Kind) -> Result {
    let crds = CRDS.all(&run.client);
    let establish = async |crd: &Value| {
        // Another run may be removing it just now.
        crds.ensure(&run.label(crd.clone())).await?;
        let found = crds.get(name_of(crd)).await?.unwrap_or_default();
        let is = |kind| {
            items(&found, "/status/conditions")
                .any(|it| it["type"] == kind && it["status"] == "True")
        };
        (is("Established") && !is("Terminating"))
            .then_some(())
            .ok_or_else(|| {
                Error::Reported(format!("the API server does not serve {}", name_of(crd)))
            })
    };
    let mut established = Vec::new();
    for crd in definitions {
        established.push(until(START_TIME, || establish(crd)));
    }
    try_join_all(established).await?;
    let (vms, selector) = (vms.all(&run.client), run.selector());
    until(START_TIME, || vms.list(&selector)).await.map(drop)
}

/// A subject's go with the last run, once that has removed its own roles. A driver's go with their own.
pub async fn undefine(run: &Run) -> Result {
    let roles = CLUSTER_ROLES.all(&run.client).list(RUN_LABEL).await?.0;
    let is_a_subjects = |role| {
        [reference::CLUSTER_ROLE, virt_controller::CLUSTER_ROLE]
            .iter()
            .any(|it| name_of(role).ends_with(it))
    };
    let is_the_last = !roles.iter().any(is_a_subjects);
    let mut shared = parse_manifests(plugfest_reference::CRD)?;
    shared.extend(virt_controller::definitions(&[]));
    let crds = CRDS.all(&run.client);
    for crd in crds.list(RUN_LABEL).await?.0 {
        let is_to_go = match shared.iter().any(|it| name_of(it) == name_of(&crd)) {
            true => is_the_last,
            false => crd["metadata"]["labels"][RUN_LABEL] == run.id,
        };
        if is_to_go {
            crds.delete(name_of(&crd), false).await?;
        }
    }
    Ok(())
}
