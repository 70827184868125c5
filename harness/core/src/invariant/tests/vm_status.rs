//! `no-sync-failed` and `fresh-pod-uid`.

use rstest::rstest;
use serde_json::json;

use super::builder::{History, entry, plugged, running};
use crate::invariant::Invariant::{FreshPodUid, NoSyncFailed};

fn warned(kind: &str, reason: &str) -> History {
    let event =
        json!({"kind": kind, "name": "vm", "warning": true, "reason": reason, "message": "no"});
    running().then(json!({"apiEvent": event})).end()
}

fn unsynchronized(phase: &str) -> History {
    let vm = json!({"phase": phase, "wants": {}, "entries": {}, "unsynchronized": "no"});
    running().object("vm", "vm", vm).no_entry().end()
}

#[rstest]
fn a_vm_must_get_no_failure_event(#[values("SyncFailed", "HotplugFailed")] reason: &str) {
    warned("VirtualMachineInstance", reason).assert_breaks(NoSyncFailed, reason);
}

#[test]
fn other_warnings_are_no_sync_failure() {
    warned("VirtualMachineInstance", "FailedCreate").assert_passes();
    warned("Pod", "SyncFailed").assert_passes();
}

#[test]
fn only_a_deleted_vm_s_launcher_may_hang_up() {
    let hung_up = "unknown error encountered sending command Delete: rpc error: code = Unavailable";
    let deleting = || running().rest().clean_up();
    deleting().sync_failed(hung_up).cleaned().assert_passes();
    (deleting().sync_failed("cannot unmount").cleaned()).assert_breaks(NoSyncFailed, "unmount");
    (running().sync_failed(hung_up).end()).assert_breaks(NoSyncFailed, hung_up);
}

#[test]
fn a_vm_may_be_out_of_sync_only_until_it_runs() {
    unsynchronized("Pending").assert_passes();
    unsynchronized("Running").assert_breaks(NoSyncFailed, "Synchronized=False");
}

/// The status names `hp-2`, which is Pending, with this UID.
fn pointing_at(uid: &str) -> History {
    let entry = json!({"claim": "a", "phase": "Ready", "podName": "hp-2", "podUid": uid});
    plugged().holder("hp-2", "Pending").wanted(entry)
}

fn handed_over(history: History) -> History {
    history.successor().gone("pod", "hp-1").end()
}

#[rstest]
#[case("hp-1-uid", "the UID of pod hp-1")]
#[case("hp-2-uid", "before that pod was ready")]
#[case("made-up", "which no pod ever had")]
fn a_pod_uid_must_be_that_of_the_named_pod_once_ready(#[case] uid: &str, #[case] words: &str) {
    handed_over(pointing_at(uid)).assert_breaks(FreshPodUid, words);
}

#[test]
fn a_pod_uid_may_be_empty() {
    handed_over(pointing_at("")).assert_passes();
}

#[test]
fn a_status_may_overtake_the_news_that_its_pod_is_ready() {
    let history = plugged().successor().overtaking();
    history.gone("pod", "hp-1").end().assert_passes();
}

#[test]
fn an_early_pod_uid_is_caught_even_if_it_arrives_late() {
    let history = pointing_at("hp-2-uid").holder("hp-2", "Running");
    handed_over(history.overtaking()).assert_breaks(FreshPodUid, "before that pod was ready");
}

#[test]
fn a_relist_may_hide_when_a_pod_became_ready() {
    let history = plugged().relist(2).wanted(entry("Ready", "hp-2"));
    handed_over(history).assert_passes();
}

#[test]
fn an_unwanted_volume_may_point_at_any_pod() {
    let entries = json!({"a": entry("Ready", "made-up")});
    let history = plugged().unplug().vm(json!({}), entries);
    history.closed().unmount().end().assert_passes();
}

#[test]
fn a_disk_that_is_added_again_may_keep_its_old_entry_only_until_that_is_written() {
    let old = entry("Ready", "hp-2");
    let removed = || {
        plugged()
            .holder("hp-2", "Pending")
            .vm(json!({}), json!({"a": old}))
    };
    let kinds = |history: History| handed_over(history).kinds(FreshPodUid);
    assert_eq!(kinds(removed().wanted(old.clone())), []);
    let written = removed()
        .wanted(old.clone())
        .wanted(entry("MountedToPod", "hp-2"));
    assert_eq!(kinds(written), [crate::invariant::Kind::UidBeforeReady]);
}
