//! A bug is recognised by its trigger and its kinds, and is waived only where the header says so.

use rstest::rstest;
use serde_json::json;

use super::builder::{History, NODE, PUBLISHED, STAGED, entry, plugged, running, unplugged};
use super::calls::{ATTACH, PUBLISH, UNPUBLISH, UNSTAGE, after};
use crate::invariant::known_bugs::{self, Origin};
use crate::invariant::{Kind, Verdict};

/// The number at the end of the address of the bug that the last violation of this kind is.
fn bug_of(history: &History, kind: Kind) -> Option<String> {
    let violations = history.judgement().violations;
    let causes = violations.into_iter().flat_map(|it| it.cause);
    let url = causes.rev().find(|it| it.kind == kind).unwrap().bug?;
    url.rsplit('/').next().map(str::to_owned)
}

fn staging(story: &str) -> History {
    let crash = |who, node| json!({"crash": {"component": who, "node": node}});
    let start = with_a_pv().call("ControllerPublishVolume", "");
    story.split(' ').fold(start, |it, word| match word {
        "stage" => it.call("NodeStageVolume", STAGED),
        "publish" => it.call("NodePublishVolume", PUBLISHED),
        "unpublish" => it.call("NodeUnpublishVolume", PUBLISHED),
        "unpublishing" => it.asked("x", UNPUBLISH, json!({})),
        "mounted" => it.snapshot(json!([{"mount": {"path": STAGED}}])),
        "detach" => it.call("ControllerUnpublishVolume", ""),
        "other-kubelet" => it.intent(crash("kubelet", 2)),
        victim => it.intent(crash(victim, 1)),
    })
}

fn with_a_pv() -> History {
    let pv = json!({"claim": "a", "handle": super::builder::HANDLE, "phase": "Bound"});
    running()
        .with("notChecked", json!({}))
        .object("pv", "pv-a", pv)
}

#[rstest]
#[case("stage kubelet", Kind::StageLeft, true)]
#[case("stage publish unpublish kubelet detach", Kind::StillStaged, true)]
#[case("stage publish unpublish", Kind::StageLeft, false)]
#[case("stage publish unpublishing kubelet", Kind::StageLeft, true)]
#[case("stage kubelet mounted", Kind::MountLeft, true)]
#[case("kubelet mounted", Kind::MountLeft, false)]
#[case("stage mounter", Kind::StageLeft, false)]
#[case("stage publish kubelet unpublish", Kind::StageLeft, false)]
#[case("stage kubelet stage", Kind::StageLeft, false)]
#[case("kubelet stage", Kind::StageLeft, false)]
#[case("stage other-kubelet", Kind::StageLeft, false)]
#[case("stage kubelet", Kind::AttachLeft, false)]
fn a_forgotten_unstage_is_known_only_by_its_trigger_and_its_own_effects(
    #[case] story: &str,
    #[case] kind: Kind,
    #[case] is_known: bool,
) {
    let bug = bug_of(&staging(story).end(), kind);
    assert_eq!(bug.as_deref(), is_known.then_some("121937"));
}

#[test]
fn a_restart_counts_for_the_node_that_the_header_gives_that_number() {
    let history = |story| staging(story).with("nodes", json!(["first", NODE])).end();
    assert_eq!(bug_of(&history("stage kubelet"), Kind::StageLeft), None);
    assert!(bug_of(&history("stage other-kubelet"), Kind::StageLeft).is_some());
}

/// The VolumeAttachment of `a` has these lives and errors in turn.
fn detaching(history: History, versions: &[(&str, Option<&str>)]) -> History {
    versions.iter().fold(history, |it, (life, error)| {
        it.attachment().but(json!({"life": life, "error": error}))
    })
}

#[rstest]
#[case(&[("terminating", Some("late")), ("gone", None)], true)]
#[case(&[("terminating", None), ("gone", None)], false)]
#[case(&[("terminating", Some("late"))], false)]
#[case(&[("terminating", Some("late")), ("gone", None), ("live", None), ("gone", None)], false)]
fn an_attach_that_is_never_asked_for_is_known_only_after_a_slow_detach(
    #[case] versions: &[(&str, Option<&str>)],
    #[case] is_known: bool,
) {
    let history = detaching(running(), versions)
        .waiting()
        .wanted(entry("Bound", "hp-1"));
    let bug = bug_of(&history.unmet(1, Some("a")), Kind::DiskNotReady);
    assert_eq!(bug.as_deref(), is_known.then_some("120595"));
}

#[rstest]
#[case(&[("terminating", Some("late")), ("live", None)], true)]
#[case(&[("terminating", None), ("live", None)], false)]
#[case(&[("terminating", Some("late")), ("gone", None)], false)]
fn a_second_attach_is_known_only_while_a_detach_has_failed(
    #[case] versions: &[(&str, Option<&str>)],
    #[case] is_known: bool,
) {
    let history = detaching(staging("stage"), versions);
    let history = history.answered("ControllerPublishVolume", "node-2", "", "Ok");
    let bug = bug_of(&history, Kind::SecondNode);
    assert_eq!(bug.as_deref(), is_known.then_some("124334"));
}

#[rstest]
#[case(&[], Verdict::Failed)]
#[case(&[Origin::Kubernetes], Verdict::KnownFailure)]
fn to_be_recognised_is_not_to_be_waived(#[case] waived: &[Origin], #[case] verdict: Verdict) {
    let history = staging("stage kubelet detach").with("waivedBugs", json!(known_bugs::of(waived)));
    assert_eq!(history.end().judgement().verdict, verdict);
}

fn on_kubevirt(history: History) -> Verdict {
    let bugs = known_bugs::of(&[Origin::VirtController, Origin::VirtHandler]);
    let history = history.with("waivedBugs", json!(bugs));
    history.end().judgement().verdict
}

#[rstest]
#[case::removed(unplugged(), Verdict::KnownFailure)]
#[case::wanted(plugged(), Verdict::Failed)]
fn kubevirt_s_failure_to_mount_is_known_only_for_a_removed_disk(
    #[case] history: History,
    #[case] verdict: Verdict,
) {
    let history = history.sync_failed("failed to mount block hotplug volume a: no such file");
    assert_eq!(history.clone().end().judgement().verdict, Verdict::Failed);
    assert_eq!(on_kubevirt(history), verdict);
}

#[rstest]
#[case("hp-1-uid", Verdict::KnownFailure)]
#[case("hp-2-uid", Verdict::Failed)]
fn kubevirt_s_failure_to_mount_a_wanted_disk_is_known_only_for_a_pod_that_has_gone(
    #[case] pod: &str,
    #[case] verdict: Verdict,
) {
    let history = plugged().successor().gone("pod", "hp-1");
    let history = history.sync_failed(&format!("failed to mount volume a: /pods/{pod}/a"));
    assert_eq!(on_kubevirt(history), verdict);
}

#[rstest]
#[case("persistentvolumeclaims", &[UNSTAGE], true)]
#[case("persistentvolumeclaims", &[UNSTAGE, PUBLISH], true)]
#[case("persistentvolumeclaims", &[PUBLISH, UNSTAGE], false)]
#[case("pods", &[UNSTAGE], false)]
fn an_unstage_in_use_is_known_only_while_a_new_kubelet_cannot_read_the_claim(
    #[case] resource: &str,
    #[case] calls: &[&str],
    #[case] is_known: bool,
) {
    let read =
        json!({"verb": "get", "resource": resource, "from": {"component": "kubelet", "node": 1}});
    let history = plugged()
        .gate(json!({"api": read}), "hold")
        .restart("kubelet")
        .hit();
    let history = calls.iter().fold(history, |it, method| it.done(method));
    let bug = bug_of(&history.snapshot(json!([])), Kind::UnstagedInUse);
    assert_eq!(bug.as_deref(), is_known.then_some("120150"));
}

#[rstest]
#[case("p", "Pending", true)]
#[case("p", "Failed", false)]
#[case("other", "Pending", false)]
fn a_pod_that_does_not_run_is_known_only_if_it_waits_with_one_claim_twice(
    #[case] with_a_claim_twice: &str,
    #[case] phase: &str,
    #[case] is_known: bool,
) {
    let history = running().with("podsWithAClaimTwice", json!([with_a_claim_twice]));
    let bug = bug_of(&history.plain_pod(phase).unmet(1, None), Kind::NotRunning);
    assert_eq!(bug.as_deref(), is_known.then_some("127004"));
}

#[rstest]
#[case("ns/a", "/volumeDevices/", true)]
#[case("ns/a", "/globalmount/", false)]
#[case("ns/b", "/volumeDevices/", false)]
fn a_wrong_staging_path_is_known_only_for_two_block_volumes_on_one_disk(
    #[case] identity_of_b: &str,
    #[case] path: &str,
    #[case] is_known: bool,
) {
    let mut history = after(&[ATTACH]).exchange(PUBLISH, json!({"staging": path}), json!({}));
    history.header["volumes"]["b"]["identity"] = json!(identity_of_b);
    let bug = bug_of(&history, Kind::NotStaged);
    assert_eq!(bug.as_deref(), is_known.then_some("105899"));
}

#[rstest]
#[case("1.31.9", true)]
#[case("1.32.0", false)]
fn a_node_over_its_limit_is_known_only_before_1_32(#[case] release: &str, #[case] is_known: bool) {
    let driver = json!({"attaches": true, "stages": true, "limit": 0});
    let history = running()
        .with("driver", driver)
        .with("kubernetes", json!(release));
    let bug = bug_of(&history.attachment(), Kind::OverAttachLimit);
    assert_eq!(bug.as_deref(), is_known.then_some("126502"));
}

#[rstest]
#[case::after_its_launcher("controller", true, true)]
#[case::beside_its_launcher("controller", false, false)]
#[case::by_the_garbage_collector("controller-manager", true, false)]
fn a_stalled_controller_is_known_only_if_it_has_deleted_an_attachment_pod_whose_launcher_is_gone(
    #[case] deleter: &str,
    #[case] launcher_goes: bool,
    #[case] is_known: bool,
) {
    let url = "https://github.com/kubevirt/kubevirt/issues/18177";
    let pod = |role| json!({"role": role, "owner": "vm-uid", "phase": "Running", "ready": true, "claims": [], "node": "node-2"});
    let call = json!({"verb": "delete", "resource": "pods", "name": "hp-2"});
    let mut history = (running().with("waivedBugs", json!([url])))
        .object("pod", "launcher", json!({"role": "launcher", "owner": "vm-uid", "phase": "Running", "ready": true, "claims": [], "node": NODE}))
        .intent(json!({"migrate": {"vm": "vm", "node": null}}))
        .object("pod", "target", pod("launcher"))
        .object("pod", "hp-2", pod("attachment"))
        .then(json!({"request": {"from": {"component": deleter, "node": 1}, "call": call}}));
    if launcher_goes {
        history = history.gone("pod", "target");
    }
    let history = (history.gone("pod", "hp-2"))
        .then(json!({"migrated": {"vm": "vm", "node": NODE}}))
        .plug()
        .unmet(1, Some("a"));
    let bug = bug_of(&history, Kind::NoStatus);
    assert_eq!(bug.as_deref(), is_known.then_some("18177"));
}
