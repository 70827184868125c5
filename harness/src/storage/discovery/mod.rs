//! Writes a driver file for a driver that a cluster has. It only reads the cluster.

mod roles;
#[cfg(test)]
mod tests;
mod write;

use std::collections::BTreeSet;

use self::roles::{Candidate, candidates, pods_around};
use super::classes;
use super::nodes::CsiNode;
use super::spec::Spec;
use crate::error::{Error, Result};
use crate::objects::{CSI_NODES, PODS, PVS, Pod, Pv};
use crate::scenario::Mode;

/// `spec` is what the user has said already, with a class or a `testdriver.yaml`.
pub async fn driver_file(client: &kube::Client, mut spec: Spec) -> Result<String> {
    let templates = classes::templates(client, &spec.classes, &Default::default()).await?;
    let driver = classes::driver_name(&templates, [spec.name.as_deref(), None])?.to_owned();
    let nodes: Vec<CsiNode> = CSI_NODES.all(client).read_all("").await?;
    if !nodes.iter().any(|it| it.entry_for(&driver).is_some()) {
        return Err(Error::unmet(
            format!("no node has registered a CSI driver {driver}"),
            "see that its pods run, and that the class's provisioner is a CSI driver",
        ));
    }
    let mut pods: Vec<Pod> = PODS.all(client).read_where("status.phase=Running").await?;
    // A node plugin for Windows often has the same labels.
    pods.retain(|it| {
        it.spec
            .node_selector
            .get("kubernetes.io/os")
            .is_none_or(|it| it == "linux")
    });
    let node = choose(client, candidates(&pods), &driver).await?;
    let found = pods_around(&node, &pods, &driver)?;
    let pvs: Vec<Pv> = PVS.all(client).read_all("").await?;
    let shared = spec
        .capabilities
        .rwx
        .iter()
        .copied()
        .chain(shared_modes(&pvs, &driver));
    spec.capabilities.rwx = Vec::from_iter(BTreeSet::from_iter(shared));
    let expands = templates[0].fields["allowVolumeExpansion"].as_bool();
    spec.capabilities.expansion = spec.capabilities.expansion.or(expands);
    spec.extra_create_metadata = found.sends_create_metadata.then_some(true);
    spec.name = Some(driver);
    Ok(write::driver_file(&spec, &found.pods))
}

/// No API says which pod serves a driver. Its pod mostly has its name, and its registrar logs it.
async fn choose<'a>(
    client: &kube::Client,
    mut all: Vec<Candidate<'a>>,
    driver: &str,
) -> Result<Candidate<'a>> {
    if all.iter().any(|it| it.names(driver)) {
        all.retain(|it| it.names(driver));
    } else if all.len() > 1 {
        let mut logged = Vec::new();
        for it in &all {
            let pods = PODS.within(client, it.namespace());
            let log = pods.log(&it.pod.metadata.name, &it.registrar.name).await;
            logged.extend(roles::has_word(&log, driver).then(|| it.clone()));
        }
        all = if logged.is_empty() { all } else { logged };
    }
    let names = Vec::from_iter(
        all.iter()
            .map(|it| format!("{}/{}", it.namespace(), it.pod.metadata.name)),
    );
    let problem = match &all[..] {
        [only] => return Ok(only.clone()),
        [] => format!(
            "no running pod has a registrar beside a CSI plugin, so {driver} cannot be found"
        ),
        _ => format!(
            "any of these pods could be the node plugin of {driver}: {}",
            names.join(", ")
        ),
    };
    Err(Error::unmet(
        problem,
        "write `pods` in a driver file yourself",
    ))
}

/// Those in which the cluster has a ReadWriteMany volume of the driver's.
fn shared_modes<'a>(pvs: &'a [Pv], driver: &'a str) -> impl Iterator<Item = Mode> {
    let specs = pvs.iter().map(|it| &it.spec);
    let own = specs.filter(move |it| it.csi.as_ref().is_some_and(|it| it.driver == driver));
    let shared = own.filter(|it| it.access_modes.iter().any(|it| it == "ReadWriteMany"));
    shared.map(|it| match it.volume_mode.as_deref() {
        Some("Block") => Mode::Block,
        _ => Mode::Filesystem,
    })
}
