//! A bug is recognised by its trigger and its kinds, and is waived only where the header says so.

use rstest::rstest;
use serde_json::json;

use super::builder::{History, NODE, PUBLISHED, STAGED, plugged, running, unplugged};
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

#[rstest]
#[case(&[("terminating", Some("late")), ("live", None)], true)]
#[case(&[("terminating", None), ("live", None)], false)]
#[case(&[("terminating", Some("late")), ("gone", None)], false)]
fn a_second_attach_is_known_only_while_a_detach_has_failed(
    #[case] versions: &[(&str, Option<&str>)],
    #[case] is_known: bool,
) {
    let history = versions.iter().fold(staging("stage"), |it, (life, error)| {
        let fields =
            json!({"life": life, "pv": "pv-a", "node": NODE, "attached": true, "error": error});
        it.object("attachment", "va", fields)
    });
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
