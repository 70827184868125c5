//! Has the cluster's own CDI import an image, which a pod of ours serves.

use std::time::Duration;

use plugfest_agent::image_server::{PORT, RELEASE};
use plugfest_contract::layout::PRIVATE_PATH;
use serde_json::{Value, json};

use super::data_volume::DataVolume;
use crate::error::{Doing, Result};
use crate::history::ImportPhase;
use crate::objects::{CLAIMS, Object, PODS, Pod};
use crate::runner::trial::context::API_TIME;
use crate::runner::trial::guest_pod::describe;
use crate::scenario::{Disk, Import, PodPhase};
use crate::system::until;

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// Returns the claim's UID.
pub(super) async fn create(it: &DataVolume) -> Result<String> {
    let address = std::net::SocketAddr::new(serve(it).await?, PORT);
    let mut manifest = it.manifest(json!({"http": {"url": format!("http://{address}/disk.img")}}));
    manifest["metadata"]["annotations"] = json!({
        "cdi.kubevirt.io/storage.usePopulator": (it.import == Import::ByAPopulator).to_string(),
    });
    it.all().create(&manifest).await?;
    it.record(ImportPhase::Pending);
    let claims = it.cx.objects(CLAIMS);
    let claim = until(API_TIME, || claims.need::<Object>(&it.name)).await;
    Ok(claim
        .doing("get a DataVolume's claim from CDI")?
        .metadata
        .uid)
}

/// Returns the pod's address.
async fn serve(it: &DataVolume) -> Result<std::net::IpAddr> {
    let (pods, mut pod) = (
        it.cx.objects(PODS),
        it.pod_manifest("serve-image", &[], false),
    );
    let identity = describe(&it.cx, &Disk::of(&it.volume)).identity;
    if let Value::Array(args) = &mut pod["spec"]["containers"][0]["args"] {
        args.push(json!(format!("--disk=image:{PRIVATE_PATH}:{identity}")));
    }
    pod["spec"]["nodeSelector"] = it.cx.env.selectors[0].clone();
    // That of an earlier DataVolume with this name may not have gone yet.
    until(API_TIME, || pods.create(&pod)).await?;
    let address = || async {
        let status = pods.need::<Pod>(&it.pod()).await?.status;
        let address = status.pod_ip.filter(|_| status.phase == PodPhase::Running);
        (address.ok_or("its pod does not run")).doing("serve an image to CDI")
    };
    until(API_TIME, address).await
}

/// The server keeps CDI's importer waiting until the import has passed its gate.
pub(super) async fn follow(it: &DataVolume) -> Result {
    let (all, pods, mut last) = (it.all(), it.cx.objects(PODS), ImportPhase::Pending);
    let (server, release) = (format!("{}:{PORT}", it.pod()), format!("proxy{RELEASE}"));
    let (mut is_released, nothing) = (false, json!({}));
    while ![ImportPhase::Succeeded, ImportPhase::Failed].contains(&last) {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        let mut found = until(API_TIME, || all.get(&it.name))
            .await?
            .unwrap_or_default();
        // CDI has more phases, which say nothing of an import.
        let phase = serde_json::from_value(found["status"]["phase"].take()).unwrap_or(last);
        if std::mem::replace(&mut last, phase) != phase {
            it.record(phase);
        }
        if phase == ImportPhase::ImportInProgress && !is_released {
            it.pass_the_gate().await;
            until(API_TIME, || pods.post(&server, &release, &nothing)).await?;
            is_released = true;
        }
    }
    it.delete_pod().await
}
