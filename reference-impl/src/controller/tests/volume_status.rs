use rstest::rstest;

use super::*;
use crate::api::VolumePhase::{AttachedToNode, Bound, Detaching, Pending, Ready, UnMountedFromPod};

fn entries(view: &View) -> Vec<VolumeStatus> {
    decide(view).status.volume_status
}

#[rstest]
#[case::no_successor(vec![], "old", "old-uid")]
#[case::starting(vec![starting("new", "a b")], "old", "old-uid")]
#[case::terminating(vec![terminating(ready("new", "a b"))], "old", "old-uid")]
#[case::ready(vec![ready("new", "a b")], "new", "new-uid")]
fn a_disk_is_taken_from_its_old_pod_until_the_successor_is_ready(
    #[case] successor: Vec<Pod>,
    #[case] name: &str,
    #[case] uid: &str,
) {
    let view = running("a b").reporting("a", Ready);
    let a = &entries(&view.with([ready("old", "a")]).with(successor))[0];
    let pod = &a.hotplug_volume;
    assert_eq!((a.phase, &*pod.name, &*pod.uid), (Ready, name, uid));
}

#[test]
fn a_new_disk_is_taken_from_any_ready_pod_that_holds_it() {
    let view = running("a b").with([ready("old", "a"), starting("new", "a b")]);
    let pods = Vec::from_iter(entries(&view).into_iter().map(|it| it.hotplug_volume));
    let pods = Vec::from_iter(pods.iter().map(|it| (&*it.name, &*it.uid)));
    assert_eq!(pods, [("old", "old-uid"), ("new", "")]);
}

#[rstest]
#[case::ready(vec![ready("old", "a")], "old-uid")]
#[case::terminating(vec![terminating(ready("old", "a"))], "")]
#[case::gone(vec![], "")]
fn a_removed_volume_waits_for_the_mounter_with_no_stale_uid(
    #[case] pods: Vec<Pod>,
    #[case] uid: &str,
) {
    let a = &entries(&running("").reporting("a", Ready).with(pods))[0];
    assert_eq!((a.phase, &*a.hotplug_volume.uid), (Ready, uid));
}

#[rstest]
#[case::ready(vec![ready("old", "a")], Some(Detaching))]
#[case::terminating(vec![terminating(ready("old", "a"))], Some(Detaching))]
#[case::gone(vec![], None)]
fn an_unmounted_volume_s_entry_goes_after_its_pod(
    #[case] pods: Vec<Pod>,
    #[case] phase: Option<VolumePhase>,
) {
    let view = running("").reporting("a", UnMountedFromPod).with(pods);
    assert_eq!(entries(&view).first().map(|it| it.phase), phase);
}

#[rstest]
fn a_volume_that_is_wanted_again_comes_back(
    #[values(UnMountedFromPod, Detaching)] phase: VolumePhase,
) {
    let view = running("a").reporting("a", phase);
    assert_eq!(entries(&view)[0].phase, Bound);
    let view = view.with([ready("old", "a")]);
    assert_eq!(entries(&view)[0].phase, AttachedToNode);
    assert_eq!(decide(&view).actions, []);
}

#[test]
fn a_name_with_another_claim_waits_for_its_old_entry_to_go() {
    let view = running("a=other").with([ready("new", "a=other")]);
    let claims = |view: &View| -> Vec<_> {
        (entries(view).iter().map(|it| it.claim().to_owned())).collect()
    };
    assert_eq!(claims(&view.clone().reporting("a", Ready)), ["a"]);
    assert_eq!(claims(&view), ["other"]);
}

#[test]
fn an_entry_tells_the_mounter_its_claim_s_mode() {
    let a = &entries(&running("a").with([starting("new", "a")]))[0];
    let mode = a.persistent_volume_claim_info.volume_mode;
    assert_eq!((a.phase, mode), (AttachedToNode, VolumeMode::Block));
}

#[rstest]
#[case(None, "FailedPvcNotFound", "does not exist")]
#[case(Some(ClaimState::Lost), "PVCNotReady", "has lost its volume")]
#[case(Some(ClaimState::AwaitsBinding), "PVCNotReady", "is not bound yet")]
#[case(Some(ClaimState::NoClass), "PVCNotReady", "no storage class")]
#[case(Some(ClaimState::Terminating), "PVCNotReady", "is being deleted")]
fn a_bad_claim_holds_up_no_other_and_says_why_it_waits(
    #[case] state: Option<ClaimState>,
    #[case] reason: &str,
    #[case] why: &str,
    #[values(Pending, AttachedToNode)] phase: VolumePhase,
) {
    let view = running("a bad").claim("bad", state).reporting("bad", phase);
    assert_eq!(decide(&view).actions, [create("a")]);
    let [a, bad] = entries(&view.with([ready("new", "a")])).try_into().unwrap();
    assert_eq!(a.phase, AttachedToNode);
    assert_eq!(a.hotplug_volume.uid, "new-uid");
    assert_eq!((bad.phase, &*bad.reason), (phase, reason));
    assert!(bad.message.contains(why), "{}", bad.message);
}
