//! A VM that moves or outlives its instance.

use rstest::rstest;
use serde_json::{Value as Json, json};

use super::builder::*;
use crate::invariant::Invariant::{
    Converges, DataIntact, NoOrphans, NoSyncFailed, OneWriter, PhaseOrder, StaysAttached,
};
use crate::invariant::Kind::{self, PodGoneBeforeUnmount};

const TARGET: &str = "node-2";

impl History {
    pub fn pod_on(self, node: &str, name: &str, role: &str, claims: &[&str]) -> Self {
        let pod = json!({"role": role, "owner": "vm-uid", "phase": "Running", "ready": true, "claims": claims, "node": node});
        self.object("pod", name, pod)
    }

    pub fn io_on(self, node: &str, pod: &str, outcome: Json) -> Self {
        let report = json!({"disk": "a", "identity": "ns/a", "outcome": outcome});
        self.then(json!({"io": {"node": node, "pod": format!("{pod}-uid"), "report": report}}))
    }

    pub fn wrote_on(self, node: &str, pod: &str) -> Self {
        self.io_on(node, pod, json!({"wrote": {"region": 0, "sequence": 2}}))
    }

    fn ends_on(self, node: &str) -> Self {
        self.then(json!({"migrated": {"vm": "vm", "node": node}}))
    }
}

/// It has a launcher on each node, and the target's finds these writes.
fn moving(writes: &[u64]) -> History {
    (plugged().pod_on(NODE, "launcher", "launcher", &[]))
        .pod_on(NODE, "hp-1", "attachment", &["a"])
        .intent(json!({"migrate": {"vm": "vm", "node": null}}))
        .pod_on(TARGET, "target", "launcher", &[])
        .pod_on(TARGET, "hp-2", "attachment", &["a"])
        .io_on(TARGET, "target", read(writes))
}

fn moved(writes: &[u64]) -> History {
    let written = moving(writes).closed().wrote_on(TARGET, "target");
    written.ends_on(TARGET).wanted(entry("Ready", "hp-2"))
}

fn without_its_source(history: History) -> History {
    let history = history.gone("pod", "hp-1").gone("pod", "launcher");
    history.detach().snapshot(json!([]))
}

#[test]
fn a_vm_may_move_to_another_node() {
    without_its_source(moved(&[1])).end().assert_passes();
}

#[test]
fn a_migration_must_come_to_an_end() {
    let history = moving(&[1]).end();
    history.assert_breaks(Converges, "the migration of VM vm is Pending");
}

#[rstest]
#[case(moved(&[1]), "launcher pod launcher")]
#[case(moved(&[1]), "a device node for disk a")]
#[case(without_its_source(moved(&[1])).snapshot(json!([{"mount": {"path": STAGED}}])), "still mounted")]
#[case::after_an_abort(moving(&[1]).ends_on(NODE), "launcher pod target")]
fn nothing_may_stay_on_the_node_that_a_migration_did_not_end_on(
    #[case] history: History,
    #[case] words: &str,
) {
    history.end().assert_breaks(NoOrphans, words);
}

#[test]
fn the_target_must_find_the_writes_of_the_source() {
    let history = without_its_source(moved(&[])).end();
    history.assert_breaks(DataIntact, "write 1");
}

#[rstest]
#[case(&[1], &[Kind::LostWrite])]
#[case(&[1, 2], &[])]
fn the_target_must_find_what_the_source_wrote_during_the_migration(
    #[case] found: &[u64],
    #[case] kinds: &[Kind],
) {
    let history = (plugged().pod_on(NODE, "launcher", "launcher", &[]))
        .intent(json!({"migrate": {"vm": "vm", "node": null}}))
        .pod_on(TARGET, "target", "launcher", &[])
        .wrote(2)
        .io_on(TARGET, "target", read(found));
    assert_eq!(history.kinds(DataIntact), kinds);
}

#[test]
fn a_pod_on_the_target_does_not_hold_the_disk_for_a_source_whose_guest_goes_on() {
    let robbed = moving(&[1]).gone("pod", "hp-1").snapshot(json!([]));
    let is_taken = |it: History| !it.kinds(StaysAttached).is_empty();
    assert!(is_taken(robbed.clone().wrote_on(NODE, "launcher")));
    assert!(is_taken(robbed.clone().ends_on(NODE)));
    // The news that the VM has left may just be late.
    assert!(!is_taken(robbed.ends_on(TARGET)));
}

#[rstest]
#[case::by_the_source(2, &[Kind::SecondWriter])]
#[case::by_nobody_that_is_known(3, &[])]
fn a_write_that_the_target_does_not_know_of_shows_a_second_writer(
    #[case] found: u64,
    #[case] kinds: &[Kind],
) {
    let ring = |last: u64| read(&[1, last])["read"]["regions"][0][1].clone();
    let changed = json!({"changed": {"expected": ring(1), "found": ring(found)}});
    let history = (moving(&[1]).wrote_on(NODE, "launcher")).io_on(TARGET, "target", changed);
    assert_eq!(history.kinds(OneWriter), kinds);
}

#[test]
fn a_virtual_machine_asks_for_a_restart_only_after_a_patch_of_its_template() {
    let asks = |history: History| {
        let vm = json!({"wants": {}, "restartRequired": "a volume has changed"});
        history.object("virtualMachine", "vm", vm).end()
    };
    asks(plugged()).assert_breaks(NoSyncFailed, "a volume has changed");
    let patched = plugged().intent(json!({"patchTemplate": {"vm": "vm"}}));
    assert_eq!(asks(patched).kinds(NoSyncFailed), []);
}

#[test]
fn only_a_vm_that_has_had_a_migration_may_close_the_connection_to_a_launcher() {
    let closing = "rpc error: code = Canceled desc = grpc: the client connection is closing";
    let kinds = |vm: &str, message| {
        let migration = json!({"vm": vm, "phase": "Succeeded"});
        let history = plugged().object("migration", "move", migration);
        history.sync_failed(message).kinds(NoSyncFailed)
    };
    assert_eq!(kinds("vm", closing), []);
    assert_eq!(kinds("other", closing), [Kind::FailureEvent]);
    assert_eq!(kinds("vm", "cannot unmount"), [Kind::FailureEvent]);
}

#[test]
fn the_template_must_have_each_persistent_disk() {
    let disk = json!({"name": "a", "volume": "a"});
    let with = |wants: Json| {
        (plugged().intent(json!({"addToTemplate": {"vm": "vm", "disk": disk}})))
            .object("virtualMachine", "vm", json!({"wants": wants}))
            .end()
    };
    with(json!({"a": "a"})).assert_passes();
    assert_eq!(with(json!({})).kinds(Converges), [Kind::TemplateDiffers]);
}

#[test]
fn a_data_volume_must_have_its_image() {
    let mut history = running().step(2).plug().mount("hp-1");
    let mut blank = read(&[]);
    blank["read"]["unlabelled"] = "zeros".into();
    history = history.io(blank);
    assert_eq!(history.kinds(DataIntact), []);
    history.header["volumes"]["a"]["isImported"] = true.into();
    assert_eq!(history.kinds(DataIntact), [Kind::NotImported]);
}

#[rstest]
#[case::on_the_target(moving(&[1]).ask_to_unplug().gone("pod", "hp-2"), TARGET, "target-uid")]
#[case::on_no_node_yet(moving(&[1]).ask_to_unplug().holder("hp-3", "Pending").gone("pod", "hp-1").gone("pod", "hp-3"), NODE, "launcher-uid")]
fn each_launcher_s_disk_must_be_unmounted_before_its_last_pod_goes(
    #[case] history: History,
    #[case] node: &str,
    #[case] launcher: &str,
) {
    let history = history.snapshot(json!([{"target": {"pod": launcher, "name": "a"}}]));
    assert_eq!(
        history.but(json!({"node": node})).kinds(PhaseOrder),
        [PodGoneBeforeUnmount]
    );
}

/// `a` is in the template of a VM whose first instance has gone.
fn stopped() -> History {
    let disk = json!({"name": "a", "volume": "a"});
    let history = plugged().intent(json!({"addToTemplate": {"vm": "vm", "disk": disk}}));
    let gone = json!({"phase": "Succeeded", "wants": {}, "entries": {}, "life": "gone"});
    // Every instance here has one UID, so the first must leave no status for the next to go back from.
    let history = (history.unplug().closed())
        .unwanted("UnMountedFromPod")
        .stop();
    without_its_source(history).object("vm", "vm", gone)
}

fn started_again(history: History) -> History {
    let launched = history
        .start(json!([]), None)
        .pod_on(NODE, "second", "launcher", &[]);
    launched.no_entry()
}

#[test]
fn a_disk_of_the_template_is_owed_to_each_new_instance_with_its_data() {
    stopped().end().assert_passes();
    started_again(stopped())
        .end()
        .assert_breaks(Converges, "has no status");
    let back = |writes| {
        (started_again(stopped()).mount("hp-2"))
            .io_on(NODE, "second", read(writes))
            .wrote_on(NODE, "second")
            .wanted(entry("Ready", "hp-2"))
            .end()
    };
    back(&[1]).assert_passes();
    back(&[]).assert_breaks(DataIntact, "write 1");
}

#[test]
fn a_disk_that_has_left_the_template_is_not_owed() {
    let removed = stopped().intent(json!({"removeFromTemplate": {"vm": "vm", "name": "a"}}));
    started_again(removed).end().assert_passes();
}
