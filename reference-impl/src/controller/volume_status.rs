//! Decides the controller's half of each volume's status.

use super::handover::Pods;
use super::view::{ClaimState, Pod, Role, View, why_waiting};
use crate::api::{AttachPod, ClaimInfo, VolumePhase, VolumeStatus};

/// `pods` are those beside the launcher that has the guest. A removed volume waits for any other too.
pub(super) fn decide(view: &View, pods: &Pods) -> Vec<VolumeStatus> {
    let mut entries: Vec<_> = (view.vm.status.volume_status.iter().cloned())
        .filter_map(
            |entry| match view.vm.spec.wants(&entry.name, entry.claim()) {
                true => Some(wanted(view, pods, entry)),
                false => removed(view, entry),
            },
        )
        .collect();
    for volume in view.vm.spec.hotplug_volumes() {
        // A name that came back with another claim waits until its old entry is gone.
        let known = &view.vm.status.volume_status;
        if !known.iter().any(|entry| entry.name == volume.name) {
            let entry = VolumeStatus {
                name: volume.name.clone(),
                persistent_volume_claim_info: ClaimInfo {
                    claim_name: volume.claim().to_owned(),
                    ..Default::default()
                },
                ..Default::default()
            };
            entries.push(wanted(view, pods, entry));
        }
    }
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    entries
}

fn wanted(view: &View, pods: &Pods, mut entry: VolumeStatus) -> VolumeStatus {
    let claim = entry.claim().to_owned();
    let state = view.claim_state(&claim);
    let coming = pods.current.filter(|pod| pod.lists(&entry.name, &claim));
    let pod = pods.holder(&entry.name, &claim).or(coming);
    match pod {
        Some(pod) => entry.hotplug_volume = pointer_to(pod),
        None => entry.hotplug_volume.uid.clear(),
    }
    if entry.phase.is_mounted() {
        return entry;
    }
    if let Some(claim) = view.claims.get(&claim) {
        entry.persistent_volume_claim_info.volume_mode = claim.mode;
    }
    let why = why_waiting(&claim, state);
    let phase = match state {
        // The mounter may have acted on it already, so only the mounter may take it back.
        _ if entry.phase.is_with_mounter() => entry.phase,
        Some(ClaimState::Bound) => VolumePhase::Bound,
        _ => VolumePhase::Pending,
    };
    match (pod, state) {
        (Some(pod), _) => {
            let message = format!("attachment pod {} holds claim {claim}", pod.name);
            entry.enter(VolumePhase::AttachedToNode, "SuccessfulCreate", message);
        }
        (None, Some(_)) => entry.enter(phase, "PVCNotReady", why),
        (None, None) => entry.enter(phase, "FailedPvcNotFound", why),
    }
    entry
}

fn removed(view: &View, mut entry: VolumeStatus) -> Option<VolumeStatus> {
    let mut pods = view.pods_of(Role::Attachment);
    if entry.phase.is_with_mounter() {
        // The volume can be wanted again at any moment, and the mounter would follow this UID.
        if !pods.any(|pod| pod.is_ready() && pod.uid == entry.hotplug_volume.uid) {
            entry.hotplug_volume.uid.clear();
        }
        return Some(entry);
    }
    let pod = pods.find(|pod| pod.lists(&entry.name, entry.claim()))?;
    let message = format!("waiting for attachment pod {} to go", pod.name);
    entry.hotplug_volume = pointer_to(pod);
    entry.enter(VolumePhase::Detaching, "SuccessfulDelete", message);
    Some(entry)
}

fn pointer_to(pod: &Pod) -> AttachPod {
    AttachPod {
        name: pod.name.clone(),
        uid: match pod.is_ready() {
            true => pod.uid.clone(),
            false => String::new(),
        },
    }
}
