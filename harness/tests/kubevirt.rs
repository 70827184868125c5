//! KubeVirt as the subject, as far as that goes without KubeVirt. `ci/kubevirt` does the rest.

mod common;

use common::Folder;
use rstest::rstest;

const RUN: &str = "run --subject kubevirt --trial basics::one-disk::block";

/// Each was recorded with the release that it is named after.
#[rstest]
#[case("v1.0.0-handover", 1, "stays-attached: volume a was detached")]
#[case("v1.0.1-handover", 0, "passed handover::slow-claim")]
#[case("v1.2.0-state-claim", 1, "claim-before-launch: the launcher pod")]
#[case("v1.2.1-state-claim", 0, "passed state::pending-at-start")]
#[case("v1.4.0-restart-required", 1, "VM vm asks for a restart")]
#[case("v1.7.0-re-add", 1, "but it is Detaching")]
#[case("v1.7.1-re-add", 0, "passed replug::status-late")]
#[case("v1.9.0-added-again", 0, "passed replug::before-its-pod")]
#[case("v1.9.0-whole-handover", 0, "passed handover::block-stays-mapped")]
#[case("v1.9.0-whole-filesystem", 0, "kubevirt/pull/5649")]
#[case("v1.9.0-whole-unplug", 0, "kubevirt/pull/18044")]
#[case("v1.9.0-whole-read-only", 1, "failed: QEMU says: write failed")]
fn a_recorded_run_is_judged_as_it_was(#[case] name: &str, #[case] status: i32, #[case] says: &str) {
    let root = env!("CARGO_MANIFEST_DIR");
    let history = format!("{root}/tests/histories/kubevirt/{name}.jsonl");
    let folder = Folder::new();
    folder.write("history.jsonl", &std::fs::read_to_string(history).unwrap());
    folder.plugfest("check history.jsonl").is(status, says);
}

#[rstest]
#[case("Failed", 0, "passed node-loss::during-unplug")]
#[case("Running", 1, "launcher pod virt-launcher-vm-xwhhk is still there")]
fn the_launcher_of_an_instance_that_lost_its_node_may_stay_only_once_it_has_ended(
    #[case] phase: &str,
    #[case] status: i32,
    #[case] says: &str,
) {
    let history = include_str!("histories/kubevirt/v1.9.0-node-lost.jsonl");
    let state = |phase| format!(r#""phase":"{phase}","ready":false,"node":"node-2","claims":[]"#);
    let folder = Folder::new();
    folder.write(
        "history.jsonl",
        &history.replace(&state("Failed"), &state(phase)),
    );
    folder.plugfest("check history.jsonl").is(status, says);
}

#[rstest]
#[case::exits(
    "exit 7",
    "ended by itself (exit status: 7); its log ends:\n    last words"
)]
#[case::never_leads(
    "exec sleep 600",
    "had not taken its leader lease after 30s; its log ends:"
)]
#[ignore = "needs root"]
fn a_controller_that_cannot_work_is_one_error(#[case] then: &str, #[case] says: &str) {
    let folder = Folder::new();
    folder.write("program", &format!("#!/bin/sh\necho last words\n{then}\n"));
    let args = format!("{RUN} --virt-controller program");
    folder.plugfest(&args).is_one_error(3, says);
}

#[test]
#[ignore = "needs root"]
fn a_cluster_without_kubevirt_is_one_error() {
    (Folder::new().plugfest(RUN)).is_one_error(3, "KubeVirt is not installed on this cluster");
}
