//! A vendor's first volume, which is made and deleted before any trial.

use std::time::Duration;

use plugfest_fixtures::csi::CreateVolumeResponse;

use super::endpoint::CONTROLLER;
use super::spec::Source;
use super::{Requests, Rpc, Storage, inventory, sweep};
use crate::error::{Error, Result};
use crate::history::{ClaimPhase, LeakedVolume};
use crate::objects::{ApiEvent, CLAIMS, Claim, EVENTS, Object, PVS, manifest_name};
use crate::probed_cluster::ProbedCluster;
use crate::progress::activity;
use crate::scenario::{AccessMode, Binding, GrpcCode, Mode};
use crate::system::until;

const SMALLEST: &str = "16Mi";
const CLAIM: &str = "first";

/// `namespace` is the run's own.
pub async fn warm_up(
    storage: &mut Storage,
    probed: &ProbedCluster,
    namespace: &str,
    start_time: Duration,
) -> Result {
    let time = start_time + storage.spec.timeouts.calls;
    inventory::begin(storage, probed).await?;
    let _activity = activity("making and deleting a first volume");
    if matches!(&storage.spec.source, Source::Deployed(it) if it.pods.is_some() || !it.manifests.is_empty())
    {
        await_provisioner(storage, probed, namespace, time).await?;
    }
    let can_be_asked = !storage.spec.is_loop() && storage.capabilities.gated.is_ok();
    // A wrong parameter gets the same refusal, so the same class must work in the other mode.
    let class = |mode| storage.classes.get(mode, Binding::Immediate);
    if can_be_asked
        && storage.spec.capabilities.block.is_none()
        && class(Mode::Block) == class(Mode::Filesystem)
        && can_create(storage, probed, Mode::Block, time).await == Some(false)
        && can_create(storage, probed, Mode::Filesystem, time).await == Some(true)
    {
        storage.capabilities.modes.remove(&Mode::Block);
    }
    Ok(())
}

/// CSI has no capability for block mode. A failure that is no refusal is left for the trials to show.
async fn can_create(
    storage: &Storage,
    probed: &ProbedCluster,
    mode: Mode,
    time: Duration,
) -> Option<bool> {
    storage.capabilities.modes.get(&mode)?;
    let class = storage.classes.get(mode, Binding::Immediate);
    let smallest = (mode, AccessMode::ReadWriteOnce, SMALLEST);
    let name = probed.run.name(&format!("{mode}-mode"));
    let request = (Requests::new(storage, probed, class, smallest).await).create(&name);
    let controller = storage.plugins.endpoint(probed, CONTROLLER).ok()?;
    let created =
        controller.call::<CreateVolumeResponse>(probed, Rpc::CreateVolume, &request, time);
    match created.await.map(|it| (it.code, it.response.volume)) {
        Ok((GrpcCode::InvalidArgument | GrpcCode::Unimplemented, _)) => return Some(false),
        Ok((GrpcCode::Ok, volume)) => {
            let handle = volume.unwrap_or_default().volume_id;
            sweep::now(storage, probed, vec![LeakedVolume::of_handle(handle)]).await;
            return Some(true);
        }
        Ok((code, _)) if !code.is_uncertain() => {}
        _ => may_exist(storage, name),
    }
    None
}

/// For a volume whose handle is not known.
fn may_exist(storage: &Storage, name: String) {
    storage.remember([LeakedVolume {
        name,
        ..Default::default()
    }]);
}

/// Sidecars that have just started first wait for their leases, which is no trial's fault.
async fn await_provisioner(
    storage: &Storage,
    probed: &ProbedCluster,
    namespace: &str,
    time: Duration,
) -> Result {
    let (run, modes) = (&probed.run, &storage.capabilities.modes);
    let mode = modes.last().copied().unwrap_or(Mode::Filesystem);
    let class = manifest_name(storage.classes.get(mode, Binding::Immediate))?;
    let (claims, mut claim) = (CLAIMS.within(&run.client, namespace), run.named(CLAIM));
    claim["spec"] = storage.claim_spec(class, mode, AccessMode::ReadWriteOnce, SMALLEST);
    claims.ensure(&claim).await?;
    let uid = claims.need::<Object>(CLAIM).await?.metadata.uid;
    let may_be_left = |_: &Error| may_exist(storage, format!("pvc-{uid}"));
    let is_bound = || async {
        let claim: Claim = claims.need(CLAIM).await?;
        if let (ClaimPhase::Bound, Some(pv)) = (claim.status.phase, claim.spec.volume_name) {
            return Ok(pv);
        }
        let mut events: Vec<ApiEvent> = EVENTS.within(&run.client, namespace).read_all("").await?;
        events.retain(|it| it.involved_object.name.as_deref() == Some(CLAIM));
        let last = (events.iter()).max_by_key(|it| (it.is_a_warning(), it.metadata.version));
        let said = last.and_then(|it| it.message.as_deref());
        let said = probed.secrets.blank_or_withhold(said.unwrap_or_default());
        Err(Error::unmet(
            format!("the driver provisioned no volume in {time:?}: {said}"),
            "check `storageClasses` in the driver file, and see the provisioner's log in storage_logs",
        ))
    };
    let bound = probed.unless_overdue(until(time, is_bound)).await;
    claims.delete(CLAIM, false).await?;
    let pv = bound.inspect_err(may_be_left)??;
    let is_gone = || async {
        let left = |_| {
            Err(Error::unmet(
                format!("the driver did not delete the volume of PV {pv} in {time:?}"),
                "see the provisioner's log in storage_logs, and delete that volume in your storage",
            ))
        };
        PVS.all(&run.client).get(&pv).await?.map_or(Ok(()), left)
    };
    (probed.unless_overdue(until(time, is_gone)).await).inspect_err(may_be_left)?
}
