//! `show`, `diff` and `bisect`, on recorded histories and with no cluster.

mod common;

use rstest::rstest;

use self::common::Folder;

/// Has each of these histories of KubeVirt under its name.
fn folder_with(names: &[&str]) -> Folder {
    let (folder, root) = (Folder::new(), env!("CARGO_MANIFEST_DIR"));
    for name in names {
        let history = format!("{root}/tests/histories/kubevirt/{name}.jsonl");
        folder.write(
            name,
            &std::fs::read_to_string(history).expect("it is in the tree"),
        );
    }
    folder
}

const HANDOVER: &str = "v1.0.0-handover";

#[test]
fn a_timeline_narrows_to_one_volume_around_one_line() {
    let shown = folder_with(&[HANDOVER]).plugfest("show v1.0.0-handover --volume a --around 13");
    insta::assert_snapshot!(shown.is(0, "failed handover::slow-claim").printed);
}

#[test]
fn a_vm_s_timeline_has_its_volumes_and_no_plain_pod_s() {
    let folder = folder_with(&[HANDOVER]);
    folder.plugfest("show v1.0.0-handover").is(0, "clock claim");
    let shown = folder.plugfest("show v1.0.0-handover --vm vm");
    shown.is(0, "b CSI calls");
    assert!(!shown.printed.contains("clock claim") && !shown.printed.contains("pod clock"));
}

#[test]
fn a_timeline_has_node_faults() {
    let shown = folder_with(&["v1.9.0-node-lost"]).plugfest("show v1.9.0-node-lost");
    shown.is(0, "node-2 power: off").is(0, "node-2 power: on");
}

#[rstest]
#[case("show v1.0.0-handover --volume c", "no volume c: it has a, b, clock")]
#[case("show v1.0.0-handover --vm other", "no VM other: it has vm")]
#[case("show v1.0.0-handover --around 1", "no step in line 1: it has ")]
#[case("diff v1.0.0-handover v1.7.0-re-add", "give two runs of one scenario")]
#[case("bisect --filter one-disk", "give either --kubernetes OLD..NEW")]
#[case(
    "bisect --filter one-disk --kubernetes 1.33.4..1.32.3",
    "must be the older one"
)]
#[case(
    "bisect --filter one-disk --virt-controller /bin/sh none",
    "none is not an executable"
)]
#[case(
    "bisect --kubernetes 1.32.3..1.33.4",
    "<PATH|--trial <NAME>|--filter <TEXT>>"
)]
fn a_mistake_is_named(#[case] command: &str, #[case] says: &str) {
    (folder_with(&[HANDOVER, "v1.7.0-re-add"]).plugfest(command)).is(2, says);
}

#[rstest]
#[case(
    "v1.0.1-handover",
    HANDOVER,
    "B, in line 13, at 11.161s: a is no longer held by a running pod"
)]
#[case(
    "v1.2.1-state-claim",
    "v1.2.0-state-claim",
    "B, in line 14, at 4.728s: claim-before-launch"
)]
#[case(
    "v1.7.1-re-add",
    "v1.7.0-re-add",
    "A, in line 24, at 13.993s: a is Ready in VM vm"
)]
fn a_faulty_release_parts_from_its_fix_at_the_bug(
    #[case] good: &str,
    #[case] bad: &str,
    #[case] says: &str,
) {
    let compared = folder_with(&[good, bad]).plugfest(&format!("diff {good} {bad}"));
    let first = compared.is(1, "only in").printed.split("only in ").nth(1);
    assert!(first.unwrap().starts_with(says), "{}", compared.printed);
}

#[test]
fn names_and_times_make_no_difference() {
    let folder = folder_with(&[HANDOVER]);
    let history = std::fs::read_to_string(folder.path().join(HANDOVER)).unwrap();
    let later = |line: &str| {
        let mut record: serde_json::Value = serde_json::from_str(line).unwrap();
        if let Some(t) = record["t"].as_u64() {
            record["t"] = (t + t / 50).into();
        }
        record.to_string().replace("hp-volume-", "other-") + "\n"
    };
    folder.write("other", &String::from_iter(history.lines().map(later)));
    (folder.plugfest("diff v1.0.0-handover other")).is(0, "differ only in names, IDs and timing");
}
