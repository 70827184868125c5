//! A vendor's first volumes, which go through their whole life before any trial.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use plugfest_fixtures::csi::CreateVolumeResponse;
use serde_json::{Value, json};

use super::endpoint::CONTROLLER;
use super::spec::{Source, Spec};
use super::{Requests, Rpc, Storage, inventory, sweep};
use crate::error::{Error, Result};
use crate::history::{ClaimPhase, LeakedVolume};
use crate::objects::{
    ApiEvent, CLAIMS, Claim, EVENTS, Kind, Object, Objects, PODS, PVS, Pod, Pv, manifest_name,
};
use crate::probed_cluster::{ProbedCluster, add_claim};
use crate::progress::activity;
use crate::scenario::{AccessMode, Binding, GrpcCode, Mode, PodPhase};
use crate::secrets::Reference;
use crate::system::until;

const SMALLEST: &str = "16Mi";
/// A scenario's usual time-out. A driver that needs longer would fail every trial.
const STEP_TIME: Duration = Duration::from_secs(30);

pub struct WarmUp<'a> {
    pub probed: &'a ProbedCluster,
    /// One like a trial's.
    pub namespace: &'a str,
    /// Of the first node.
    pub selector: &'a Value,
    /// Those in which a trial takes the run's class as it is.
    pub modes: &'a BTreeSet<Mode>,
    pub timeout_scale: f64,
}

impl WarmUp<'_> {
    pub async fn run(&self, storage: &mut Storage) -> Result {
        let (probed, spec) = (self.probed, storage.spec.clone());
        inventory::begin(storage, probed).await?;
        if spec.is_loop() {
            return Ok(());
        }
        let _activity = activity("making, mounting and deleting a first volume");
        let time = self.step_time(&spec);
        // A wrong parameter gets the same refusal, so the same class must work in the other mode.
        let class = |mode| storage.classes.get(mode, Binding::Immediate);
        let named = |mode| (mode, probed.run.name(&format!("{mode}-mode")));
        if storage.capabilities.gated.is_ok()
            && spec.capabilities.block.is_none()
            && class(Mode::Block) == class(Mode::Filesystem)
            && can_create(storage, probed, named(Mode::Block), time).await == Some(false)
            && can_create(storage, probed, named(Mode::Filesystem), time).await == Some(true)
        {
            storage.capabilities.modes.remove(&Mode::Block);
        }
        let modes = storage.capabilities.modes.intersection(self.modes);
        let modes = Vec::from_iter(modes.filter(|_| storage.capabilities.room != Some(0)));
        let at_once = spec
            .most_volumes
            .into_iter()
            .chain(storage.capabilities.room)
            .min();
        for modes in modes.chunks(at_once.unwrap_or(usize::MAX).max(1)) {
            let lives = join_all(modes.iter().map(|it| self.try_out(storage, **it))).await;
            if let Some(error) = lives.into_iter().find_map(Result::err) {
                return Err(storage.plugins.with_logs(probed, error).await);
            }
        }
        Ok(())
    }

    fn step_time(&self, spec: &Spec) -> Duration {
        (STEP_TIME + spec.timeouts.allowance(1)).mul_f64(self.timeout_scale.clamp(1.0, 1000.0))
    }

    fn objects(&self, kind: Kind) -> Objects {
        kind.within(&self.probed.run.client, self.namespace)
    }

    /// The claim and the pod are named for the mode.
    async fn try_out(&self, storage: &Storage, mode: Mode) -> Result {
        let (probed, spec, name) = (self.probed, &storage.spec, &mode.to_string());
        let step_time = self.step_time(spec);
        let first_time = match spec.source {
            // Sidecars that have just started first wait for their leases.
            Source::Deployed(_)
                if spec.brings_its_driver() || storage.capabilities.gated.is_ok() =>
            {
                step_time.max(spec.start_time(self.timeout_scale))
            }
            _ => step_time,
        };
        let class = storage.classes.get(mode, Binding::Wffc);
        probed
            .learn_secrets(Reference::in_class(class, self.namespace))
            .await;
        storage
            .grant_secrets_of(&probed.run, class, self.namespace)
            .await?;
        let (claims, pods) = (self.objects(CLAIMS), self.objects(PODS));
        let mut claim = probed.run.named(name);
        claim["spec"] = storage.claim_spec(
            manifest_name(class)?,
            mode,
            AccessMode::ReadWriteOnce,
            SMALLEST,
        );
        let uid = claims
            .parse::<Object>(&claims.create(&claim).await?)?
            .metadata
            .uid;
        let mut pv = None;
        let used = probed.unless_overdue(async {
            pods.create(&self.pod(name, mode)).await?;
            pv = Some(self.await_binding(name, first_time).await?);
            self.await_mount(mode, step_time).await
        });
        let used = used.await.flatten();
        pods.delete(name, false).await?;
        claims.delete(name, false).await?;
        let Some(pv) = pv else {
            // The same name gives the volume that the provisioner has made, if it has made one.
            can_create(
                storage,
                probed,
                (mode, format!("pvc-{uid}")),
                storage.call_time(),
            )
            .await;
            return used;
        };
        let found: Option<Pv> = PVS.all(&probed.run.client).read(&pv).await?;
        let deleted = probed
            .unless_overdue(self.await_deletion(name, &pv, step_time))
            .await
            .flatten();
        if let Some(handle) = found
            .as_ref()
            .and_then(Pv::handle)
            .filter(|_| deleted.is_err())
        {
            let mut left = LeakedVolume::of_handle(handle.to_owned());
            left.pvs.extend([pv]);
            left.held.extend(
                storage
                    .nodes
                    .first()
                    .map(|it| (it.node.clone(), Default::default())),
            );
            storage.remember([left]);
        }
        used.and(deleted)
    }

    fn pod(&self, name: &str, mode: Mode) -> Value {
        let mut pod = self.probed.idle_pod(name);
        pod["spec"]["nodeSelector"] = self.selector.clone();
        add_claim(&mut pod, "disk", name, mode, "/disk");
        pod["spec"]["terminationGracePeriodSeconds"] = json!(1);
        pod
    }

    /// Returns the name of the PV.
    async fn await_binding(&self, name: &str, time: Duration) -> Result<String> {
        let is_bound = || async {
            let claim: Claim = self.objects(CLAIMS).need(name).await?;
            let is_bound = claim.status.phase == ClaimPhase::Bound;
            claim
                .spec
                .volume_name
                .filter(|_| is_bound)
                .ok_or(Error::Stopped)
        };
        let remedy = "check the storage class. For a mode that the driver lacks, see `capabilities` in a driver file, and for slow storage `timeouts`";
        self.wait(name, "provision", time, remedy, is_bound).await
    }

    async fn await_mount(&self, mode: Mode, time: Duration) -> Result {
        let name = &mode.to_string();
        let runs = || async {
            let pod: Pod = self.objects(PODS).need(name).await?;
            (pod.status.phase == PodPhase::Running)
                .then_some(())
                .ok_or(Error::Stopped)
        };
        let remedy = "check the class's Secrets and the tools that the driver needs on a node. For slow storage, see `timeouts` in a driver file";
        let remedy = match mode {
            Mode::Block => format!(
                "if the driver has no block mode, say `capabilities: {{block: false}}` in a driver file. Otherwise {remedy}"
            ),
            Mode::Filesystem => remedy.to_owned(),
        };
        self.wait(name, "attach and mount", time, &remedy, runs)
            .await
    }

    async fn await_deletion(&self, name: &str, pv: &str, time: Duration) -> Result {
        let is_gone = || async {
            let left = PVS.all(&self.probed.run.client).get(pv).await?;
            left.map_or(Ok(()), |_| Err(Error::Stopped))
        };
        let remedy =
            format!("see the driver's log, and delete the volume of PV {pv} in your storage");
        self.wait(name, "unmount, detach and delete", time, &remedy, is_gone)
            .await
    }

    /// The error quotes the last warning about the claim or the pod.
    async fn wait<T, F: Future<Output = Result<T>>>(
        &self,
        name: &str,
        verbs: &str,
        time: Duration,
        remedy: &str,
        ask: impl Fn() -> F,
    ) -> Result<T> {
        match until(time, ask).await {
            Err(Error::Stopped) => {}
            answer => return answer,
        }
        let mut events: Vec<ApiEvent> = self.objects(EVENTS).read_all("").await?;
        events.retain(|it| it.involved_object.name.as_deref() == Some(name));
        let last = (events.into_iter()).max_by_key(|it| (it.is_a_warning(), it.metadata.version));
        let said = last.and_then(|it| it.message).unwrap_or_default();
        let said = self.probed.secrets.blank_or_withhold(&said);
        let problem =
            format!("the driver did not {verbs} a first {name} volume in {time:?}: {said}");
        Err(Error::unmet(problem, remedy))
    }
}

/// Makes a volume and deletes it, since CSI has no capability for block mode. Nothing for a failure that is no refusal.
async fn can_create(
    storage: &Storage,
    probed: &ProbedCluster,
    (mode, name): (Mode, String),
    time: Duration,
) -> Option<bool> {
    storage.capabilities.modes.get(&mode)?;
    if storage.capabilities.gated.is_err() {
        may_exist(storage, name);
        return None;
    }
    let class = storage.classes.get(mode, Binding::Immediate);
    let smallest = (mode, AccessMode::ReadWriteOnce, SMALLEST);
    let request = (Requests::new(storage, probed, class, smallest).await).create(&name);
    let controller = storage.plugins.endpoint(probed, CONTROLLER).ok()?;
    // A driver that has just started may not reach its own backend yet.
    let create = || async {
        let reply = controller
            .call::<CreateVolumeResponse>(probed, Rpc::CreateVolume, &request, time)
            .await?;
        (!reply.code.is_uncertain())
            .then_some((reply.code, reply.response.volume))
            .ok_or(Error::Stopped)
    };
    match probed.unless_overdue(until(time, create)).await.flatten() {
        Ok((GrpcCode::InvalidArgument | GrpcCode::Unimplemented, _)) => return Some(false),
        Ok((GrpcCode::Ok, volume)) => {
            let handle = volume.unwrap_or_default().volume_id;
            sweep::now(storage, probed, vec![LeakedVolume::of_handle(handle)]).await;
            return Some(true);
        }
        Ok((code, _)) if code != GrpcCode::AlreadyExists => {}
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
