//! The controller's defects.

use std::cell::RefCell;
use std::collections::BTreeSet;

use k8s_openapi::api::core::v1 as core;
use serde_json::Value;

use super::handover::Pods;
use super::view::{Action, ClaimState, Decision, Pod, PodState, Role, View, Volumes};
use super::virtual_machine::{self, Change, fixed_part};
use crate::api::{
    MigrationPhase, RESTART_REQUIRED, RunStrategy, StateChangeRequest, VolumePhase, VolumeStatus,
};
use crate::defect::Defect;

/// Enough for any scenario to see, and few enough to leave room on the node for other trials.
const LARGEST_STORM: usize = 12;
/// Two emptyDirs and the service account's token.
const VOLUMES_BESIDE_CLAIMS: usize = 3;

pub(super) struct Hooks {
    defect: Option<Defect>,
    /// Each VM's UID with each volume that this process has seen it want.
    known: RefCell<BTreeSet<(String, String)>>,
}

impl Hooks {
    pub fn new(defect: Option<Defect>) -> Self {
        let known = RefCell::default();
        Self { defect, known }
    }

    pub fn read_pod(&self, object: &core::Pod) -> Option<Pod> {
        let mut pod = Pod::read(object)?;
        if self.defect == Some(Defect::TokenCount) && pod.role == Role::Attachment {
            let all = object.spec.as_ref()?.volumes.as_ref()?.len();
            let claims = all.saturating_sub(VOLUMES_BESIDE_CLAIMS);
            pod.volumes = pod.volumes.into_iter().take(claims).collect();
        }
        Some(pod)
    }

    pub fn decide(&self, view: &View, decide: fn(&View) -> Decision) -> Decision {
        let Some(defect) = self.defect else {
            return decide(view);
        };
        let mut decision = decide(&self.misread(defect, view.clone()));
        if !view.vm.has_ended() {
            misreport(defect, view, &mut decision.status.volume_status);
            misact(defect, view, &mut decision.actions);
        } else if defect == Defect::FailedVmKeepsPods
            && view.vm.metadata.deletion_timestamp.is_none()
        {
            // KubeVirt keeps a finished launcher too, and this leaves out its cleanup of the others.
            (decision.actions).retain(|it| !matches!(it, Action::DeletePod { .. }));
        }
        decision
    }

    pub fn change(
        &self,
        mut view: virtual_machine::View,
        decide: fn(&virtual_machine::View) -> Option<Change>,
    ) -> Option<Change> {
        let has_failed = view.instance.as_ref().is_some_and(|it| it.has_ended());
        if self.defect == Some(Defect::AlwaysRerun) && has_failed {
            view.vm.spec.run_strategy = RunStrategy::RerunOnFailure;
        }
        let (change, mut status) = (decide(&view), view.vm.status.clone());
        let has_disks = view
            .vm
            .spec
            .template
            .spec
            .hotplug_volumes()
            .next()
            .is_some();
        match (self.defect, change) {
            (Some(Defect::TemplateNotChanged), Some(Change::TemplateVolumes(_))) => {
                status.volume_requests.remove(0);
                Some(Change::Status(status))
            }
            (Some(Defect::DisksNotRestored), Some(Change::CreateInstance(spec))) => {
                Some(Change::CreateInstance(fixed_part(&spec)))
            }
            (Some(Defect::DeclaredRemovalIgnored), Some(Change::InstanceVolumes(spec)))
                if view
                    .instance
                    .is_some_and(|it| it.spec.volumes.len() > spec.volumes.len()) =>
            {
                None
            }
            // After kubevirt/kubevirt#13306.
            (Some(Defect::PlugNeedsRestart), None | Some(Change::Status(_)))
                if has_disks && status.volume_requests.is_empty() =>
            {
                let why = "the volumes have changed".to_owned();
                status
                    .conditions
                    .set(RESTART_REQUIRED, Some((true, "", why)));
                (status != view.vm.status).then_some(Change::Status(status))
            }
            (Some(Defect::FailedNotRerun), Some(Change::Status(mut status))) => {
                (status.state_change_requests).retain(|it| *it != StateChangeRequest::Start);
                Some(Change::Status(status))
            }
            (_, change) => change,
        }
    }

    pub fn manifest(&self, view: &View, role: Role, mut pod: Value) -> Value {
        match self.defect.filter(|_| role == Role::Attachment) {
            Some(Defect::BlockNotMapped) => {
                let is_in_guest = |device: &Value| {
                    let mut entries = view.vm.status.volume_status.iter();
                    entries.any(|it| it.phase.is_mounted() && device["name"] == it.name)
                };
                if let Value::Array(devices) = &mut pod["spec"]["containers"][0]["volumeDevices"] {
                    devices.retain(|device| !is_in_guest(device));
                }
            }
            Some(Defect::TokenCount) => pod["spec"]["automountServiceAccountToken"] = Value::Null,
            Some(Defect::NoTolerations) => pod["spec"]["tolerations"] = Value::Null,
            _ => {}
        }
        pod
    }

    fn misread(&self, defect: Defect, mut view: View) -> View {
        let mut take_state_claim = |state, instead| {
            let claim = (view.vm.state_claim()).and_then(|name| view.claims.get_mut(&name));
            if let Some(claim) = claim.filter(|it| it.state == state) {
                claim.state = instead;
            }
        };
        match defect {
            Defect::LaunchBeforeClaimBound => {
                take_state_claim(ClaimState::AwaitsBinding, ClaimState::Bound);
            }
            Defect::WaitForWffcClaim => {
                take_state_claim(ClaimState::AwaitsConsumer, ClaimState::AwaitsBinding);
            }
            Defect::ForgetOnRestart => {
                let mut known = self.known.borrow_mut();
                let key = |name: &String| (view.vm.uid().to_owned(), name.clone());
                known.extend(view.vm.spec.hotplug_volumes().map(|it| key(&it.name)));
                view.pods.retain(|pod| {
                    pod.role != Role::Attachment
                        || pod.volumes.keys().all(|name| known.contains(&key(name)))
                });
            }
            Defect::UnplugOrder => {
                for entry in &mut view.vm.status.volume_status {
                    if !view.vm.spec.wants(&entry.name, entry.claim()) {
                        entry.phase = VolumePhase::UnMountedFromPod;
                    }
                }
            }
            Defect::ExitedPodKept => {
                for pod in &mut view.pods {
                    if pod.role == Role::Attachment && pod.state == PodState::Finished {
                        pod.state = PodState::Starting;
                    }
                }
            }
            // KubeVirt's podVolumesMatchesReadyVolumes, which goes by the volumes' names.
            Defect::ClaimNotCompared => {
                for pod in (view.pods.iter_mut()).filter(|pod| pod.role == Role::Attachment) {
                    for volume in view.vm.spec.hotplug_volumes() {
                        if let Some(claim) = pod.volumes.get_mut(&volume.name) {
                            volume.claim().clone_into(claim);
                        }
                    }
                }
            }
            Defect::ImportNotAwaited => {
                for claim in view.claims.values_mut() {
                    if claim.state == ClaimState::AwaitsImport {
                        (claim.state, claim.lacks_data) = (ClaimState::Bound, false);
                    }
                }
            }
            // After kubevirt/kubevirt#13297.
            Defect::ImportNotTriggered => {
                for claim in view.claims.values_mut().filter(|it| it.lacks_data) {
                    claim.state = ClaimState::AwaitsImport;
                }
            }
            Defect::DeadTargetAwaited if let Some(state) = view.vm.status.migration() => {
                let target = view.launcher().map(|it| Pod {
                    name: state.target_pod.clone(),
                    uid: state.target_attachment_pod_uid.clone(),
                    ..it.clone()
                });
                view.pods.extend(target);
            }
            _ => {}
        }
        view
    }
}

fn misreport(defect: Defect, view: &View, entries: &mut [VolumeStatus]) {
    let pods = Pods::of(view);
    for new in entries {
        let old = (view.vm.status.volume_status.iter()).find(|it| it.name == new.name);
        let Some(old) = old.filter(|it| view.vm.spec.wants(&it.name, it.claim())) else {
            continue;
        };
        let has_pod = (view.pods_of(Role::Attachment))
            .any(|pod| pod.is_live() && pod.lists(&old.name, old.claim()));
        match defect {
            Defect::StalePodUid if let Some(pod) = pods.current => {
                new.hotplug_volume.name = pod.name.clone();
            }
            // After kubevirt/kubevirt#16937.
            Defect::OnlyNewestPodServes if !pods.current.is_some_and(Pod::is_ready) => {
                new.hotplug_volume.uid.clear();
            }
            Defect::ReadyRegress if old.phase.is_mounted() && !has_pod => {
                new.phase = VolumePhase::Bound;
            }
            Defect::ReaddTerminating if has_dying_pod(view, old) => *new = old.clone(),
            Defect::ReaddDetaching if old.phase == VolumePhase::Detaching && has_pod => {
                new.phase = VolumePhase::Detaching;
            }
            _ => {}
        }
    }
}

fn misact(defect: Defect, view: &View, actions: &mut Vec<Action>) {
    let wanted: Volumes = (view.vm.spec.hotplug_volumes())
        .map(|volume| (volume.name.clone(), volume.claim().to_owned()))
        .collect();
    let pods = || view.pods_of(Role::Attachment);
    match defect {
        Defect::DeleteOldPodFirst => {
            let old = pods().filter(|pod| pod.volumes != wanted);
            let deletes: Vec<_> = old.filter_map(Pod::delete).collect();
            actions.retain(|action| match action {
                Action::CreatePod(Role::Attachment, volumes) => *volumes == wanted,
                action => !deletes.contains(action),
            });
            actions.splice(..0, deletes);
        }
        Defect::RemovalAwaitsArrival if !Pods::of(view).current.is_some_and(Pod::is_ready) => {
            let has_a_wanted_disk =
                |pod: &&Pod| pod.volumes.keys().any(|it| wanted.contains_key(it));
            let deletes = Vec::from_iter(pods().filter(has_a_wanted_disk).filter_map(Pod::delete));
            actions.retain(|it| !deletes.contains(it));
        }
        Defect::ArrivalAwaitsArrival => {
            let all = Pods::of(view);
            let is_held = |(name, claim): (&String, &String)| all.holder(name, claim).is_some();
            actions.retain(|action| match action {
                Action::CreatePod(Role::Attachment, it) => *it == wanted || it.iter().all(is_held),
                _ => true,
            });
        }
        // After kubevirt/kubevirt#17783.
        Defect::TargetPodOnlyWhilePending
            if (view.migrations.last())
                .is_some_and(|it| it.phase > Some(MigrationPhase::Pending)) =>
        {
            actions.retain(|it| !matches!(it, Action::CreateTargetPod(..)));
        }
        Defect::FailedTargetKept => {
            let others = (view.pods_of(Role::Launcher)).filter(|it| !it.migration.is_empty());
            let deletes = Vec::from_iter(others.filter_map(Pod::delete));
            actions.retain(|it| !deletes.contains(it));
        }
        Defect::SourcePodDeletedEarly if let Some(state) = view.vm.status.migration() => {
            actions.retain(|it| !matches!(it, Action::CreatePod(..)));
            let own = pods().filter(|it| it.node == state.source_node);
            actions.extend(own.filter_map(Pod::delete));
        }
        Defect::EvacuationIgnored => actions.retain(|it| *it != Action::Evacuate),
        Defect::PodStorm => {
            let mut fitting = pods().filter(|pod| pod.is_live() && pod.volumes == wanted);
            let is_on_its_way = fitting.next().is_some_and(|it| !it.is_ready())
                && fitting.all(|pod| pod.state == PodState::Starting);
            if is_on_its_way && pods().count() < LARGEST_STORM {
                actions.push(Action::CreatePod(Role::Attachment, wanted));
            }
        }
        Defect::ReaddTerminating => {
            let mut entries = view.vm.status.volume_status.iter();
            if entries.any(|it| wanted.contains_key(&it.name) && has_dying_pod(view, it)) {
                actions.retain(|it| !matches!(it, Action::CreatePod(Role::Attachment, _)));
            }
        }
        Defect::DeletedClaimDropped if Pods::of(view).current.is_some_and(Pod::is_ready) => {
            let is_going =
                |claim: &String| view.claim_state(claim) == Some(ClaimState::Terminating);
            let old = pods().filter(|pod| pod.volumes.values().any(is_going));
            let deletes: Vec<_> = old.filter_map(Pod::delete).collect();
            actions.retain(|action| !deletes.contains(action));
            actions.extend(deletes);
        }
        // KubeVirt's handleHotplugVolumes, which returns at the first claim that it cannot find.
        Defect::MissingClaimBlocksAll
            if view.launcher().is_some()
                && wanted.values().any(|it| !view.claims.contains_key(it)) =>
        {
            actions.retain(|it| *it == Action::AddFinalizer);
        }
        // KubeVirt makes no pod while an old one is Pending, and this leaves out that one's deletion.
        Defect::PendingPodAwaited => {
            let starting = pods().filter(|pod| pod.state == PodState::Starting);
            let deletes: Vec<_> = starting.filter_map(Pod::delete).collect();
            actions.retain(|action| match action {
                Action::CreatePod(Role::Attachment, _) => deletes.is_empty(),
                action => !deletes.contains(action),
            });
        }
        _ => {}
    }
}

fn has_dying_pod(view: &View, entry: &VolumeStatus) -> bool {
    entry.phase == VolumePhase::Detaching
        && (view.pods_of(Role::Attachment))
            .any(|pod| pod.terminating && pod.lists(&entry.name, entry.claim()))
}
