//! `as-requested`, `one-writer`, and the rules of a `contract` step.

use rstest::rstest;
use serde_json::{Value as Json, json};

use super::builder::*;
use crate::invariant::Invariant::{AsRequested, CsiContract, OneWriter};
use crate::invariant::Kind::{self, *};
use crate::invariant::Party;

const MIB: u64 = 1 << 20;

fn kinds(history: History) -> Vec<Kind> {
    let violations = history.judgement().violations.into_iter();
    violations.filter_map(|it| Some(it.cause?.kind)).collect()
}

fn opened(bytes: u64, unlabelled: Json) -> History {
    let read = json!({"device": DEVICE, "regions": [], "bytes": bytes, "unlabelled": unlabelled});
    running().plug().mount("hp-1").io(json!({"read": read}))
}

#[rstest]
#[case(16 * MIB, json!("zeros"), &[])]
#[case(1024 * MIB, json!("zeros"), &[])]
#[case(16 * MIB - 512, json!("zeros"), &[TooSmall])]
#[case(16 * MIB, json!({"bytes": 4096}), &[NotBlank])]
fn a_new_block_device_is_large_enough_and_blank(
    #[case] bytes: u64,
    #[case] found: Json,
    #[case] expected: &[Kind],
) {
    assert_eq!(kinds(opened(bytes, found)), expected);
}

#[rstest]
fn noise_is_taken_for_encryption_only_if_the_driver_file_says_so(
    #[values(false, true)] encrypts: bool,
) {
    let driver = json!({"attaches": true, "stages": true, "encrypts": encrypts});
    let judgement = opened(16 * MIB, json!("noise"))
        .with("driver", driver)
        .judgement();
    assert_eq!(judgement.not_checked.contains_key(&AsRequested), !encrypts);
    assert_eq!(
        (judgement.notes.len(), judgement.violations.len()),
        (encrypts.into(), 0)
    );
}

fn published(history: History, asked: &Json, found: &Json) -> History {
    let call = json!({"id": "p", "method": "NodePublishVolume", "volume": HANDLE, "node": NODE, "path": "/t", "mount": asked});
    let answer = json!({"id": "p", "code": "Ok", "filesystem": found});
    history
        .then(json!({"call": call}))
        .then(json!({"answer": answer}))
}

#[rustfmt::skip]
#[rstest]
#[case::any_type(json!({}), json!({"mount": {"fsType": "xfs"}, "bytes": 11 * MIB}), &[])]
#[case::of_unknown_size(json!({}), json!({"mount": {}, "bytes": 0}), &[])]
#[case::half(json!({}), json!({"mount": {}, "bytes": 8 * MIB}), &[TooSmall])]
#[case::another_type(json!({"fsType": "xfs"}), json!({"mount": {"fsType": "ext4"}, "bytes": 0}), &[WrongFilesystem])]
#[case::a_share(json!({"fsType": "ext4"}), json!({"mount": {"fsType": "nfs4"}, "bytes": 0}), &[])]
#[case::a_folder(json!({"fsType": "ext4"}), json!({"mount": {"fsType": "xfs"}, "isAPart": true, "bytes": 0}), &[])]
#[case::more_options(json!({"options": ["noexec"]}), json!({"mount": {"options": ["nodev", "noexec"]}, "bytes": 0}), &[])]
#[case::fewer_options(json!({"options": ["noexec"]}), json!({"mount": {"options": ["nodev"]}, "bytes": 0}), &[MissingMountOption])]
#[case::read_only(json!({"readOnly": true}), json!({"mount": {"readOnly": true}, "bytes": 0}), &[])]
#[case::writable(json!({"readOnly": true}), json!({"mount": {}, "bytes": 0}), &[Writable])]
#[case::used(json!({}), json!({"mount": {}, "bytes": 0, "file": "old"}), &[NotBlank])]
fn a_filesystem_is_as_it_was_asked_for(#[case] asked: Json, #[case] found: Json, #[case] expected: &[Kind]) {
    assert_eq!(kinds(published(running(), &asked, &found)), expected);
}

#[test]
fn a_filesystem_is_new_only_at_its_first_publish() {
    let first = published(running(), &json!({}), &json!({"mount": {}, "bytes": 0}));
    let found = json!({"mount": {}, "bytes": 0, "file": "disk.img"});
    assert_eq!(kinds(published(first, &json!({}), &found)), []);
}

#[rstest]
#[case(json!({"refused": {}}), &[])]
#[case(json!({"wrote": {"region": 0, "sequence": 1}}), &[Writable])]
fn a_read_only_disk_takes_no_write(#[case] outcome: Json, #[case] expected: &[Kind]) {
    let mut history = opened(16 * MIB, json!("zeros")).io(outcome);
    history.header["volumes"]["a"]["readOnly"] = json!(true);
    assert_eq!(kinds(history), expected);
}

#[test]
fn a_second_launcher_may_wait_and_must_not_run() {
    let second = |phase| plugged().pod("second", "launcher", phase, &[]);
    assert_eq!(kinds(second("Pending")), []);
    let history = second("Running").gone("pod", "second").end();
    history.assert_breaks(OneWriter, "in launcher second and in launcher launcher");
}

fn tested(rule: &str, code: &str, flaw: Option<&str>) -> History {
    let tested = json!({"rule": rule, "volume": "b", "code": code, "message": "no", "flaw": flaw});
    let history = running().with("notChecked", json!({}));
    let call = json!({"id": "c", "method": "CreateVolume", "volume": "another's"});
    let answer = json!({"id": "c", "code": "Internal", "message": "no"});
    let history = history
        .then(json!({"call": call}))
        .then(json!({"answer": answer}));
    history.then(json!({"tested": tested})).end()
}

#[test]
fn a_broken_must_fails_with_its_rule_and_a_broken_should_is_noted() {
    tested("create-without-name", "InvalidArgument", None).assert_passes();
    let words = "MUST refuse a CreateVolume with no name (CSI, Error Scheme), but it answered Internal (no)";
    tested("create-without-name", "Internal", None).assert_breaks(CsiContract, words);
    tested("create-again", "Ok", Some("it gave another"))
        .assert_breaks(CsiContract, "but it gave another");
    let should = tested("detach-unknown-is-ok", "NotFound", None);
    should.assert_passes();
    assert!(
        should
            .judgement()
            .notes
            .iter()
            .any(|it| it.contains("SHOULD"))
    );
}

#[rstest]
#[case("create-without-name", true)]
#[case("delete-without-id", false)]
fn a_waiver_for_one_rule_covers_no_other(#[case] rule: &str, #[case] covers: bool) {
    let allow = json!([{"invariant": "csi-contract", "rule": rule, "why": "w"}]);
    let history = tested("create-without-name", "Ok", None).with("allow", allow);
    assert_eq!(kinds(history).is_empty(), covers);
}

#[rstest]
#[case::two_fifths(100, 60 * MIB, &[])]
#[case::more_than_two_fifths(100, 60 * MIB - 1, &[TooSmall])]
#[case::a_tenth_and_128_mib(10_000, 8872 * MIB, &[])]
#[case::more_than_that(10_000, 8872 * MIB - 1, &[TooSmall])]
fn a_filesystem_that_a_contract_step_mounts_may_lack(
    #[case] mib: u64,
    #[case] bytes: u64,
    #[case] expected: &[Kind],
) {
    let mounted = json!({"volume": "a", "asked": {}, "found": {"mount": {}, "bytes": bytes}});
    let mut history = running().then(json!({"mounted": mounted}));
    history.header["volumes"]["a"]["bytes"] = json!(mib * MIB);
    assert_eq!(kinds(history), expected);
}

#[rstest]
#[case(plugged().claim_gone("a"), &[NotBlank])]
#[case(plugged().claim_gone("b"), &[])]
#[case(plugged().claim("a", "Bound"), &[])]
fn a_written_disk_is_new_again_only_once_its_claim_has_gone(
    #[case] history: History,
    #[case] expected: &[Kind],
) {
    let read = json!({"device": DEVICE, "regions": [], "unlabelled": {"bytes": 0}});
    assert_eq!(
        history.io(json!({"read": read})).kinds(AsRequested),
        expected
    );
}

#[test]
fn rules_that_were_left_out_are_noted() {
    let history = running()
        .with_gates()
        .then(json!({"untested": {"what": "snapshots"}}));
    assert_eq!(
        Vec::from_iter(history.judgement().notes),
        ["not tested: snapshots"]
    );
}

#[rstest]
#[case::a_filesystem(published(running(), &json!({}), &json!({"mount": {}, "bytes": MIB})), Some(Party::Driver))]
#[case::a_device(opened(MIB, json!("zeros")).with_gates(), Some(Party::Driver))]
#[case::a_device_with_no_gate(opened(MIB, json!("zeros")), None)]
fn a_small_disk_is_the_driver_s_fault_if_it_published_that(
    #[case] history: History,
    #[case] party: Option<Party>,
) {
    assert_eq!(history.blamed(AsRequested, ""), party);
}

#[test]
fn another_volume_s_calls_are_no_evidence_of_a_broken_rule() {
    let mut violations = tested("create-without-name", "Ok", None)
        .judgement()
        .violations;
    let blame = violations.remove(0).blame.unwrap();
    assert_eq!((blame.party, blame.calls), (Party::Driver, vec![]));
}
