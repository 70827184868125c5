//! Which records make which others due, and when a look at the nodes is asked for.

use rstest::rstest;
use serde_json::json;

use super::builder::{History, entry, plugged, running, target};
use super::calls::{PUBLISH, UNPUBLISH};

/// The reason for doubt, once the history has ended with no more records than an end must have.
#[track_caller]
fn assert_lacks(history: History, records: Option<&str>) {
    let look = |it: History| it.snapshot(json!([target()]));
    let resting = look(history).then(json!({"rest": {}}));
    let history = look(resting.then(json!({"cleanUp": {}}))).cleaned();
    let reason = history.judge().judgement().reason;
    match records.zip(reason.as_ref()) {
        Some((records, reason)) => assert!(reason.contains(records), "{reason}"),
        None => assert_eq!(reason.as_deref(), records),
    }
}

fn step(text: &str) -> History {
    History::new().step(1).but(json!({"text": text}))
}

fn class() -> History {
    step("claim: a").then(json!({"class": {"name": "class", "waitsForConsumer": false}}))
}

fn started() -> History {
    step("start: vm").start(json!([]), None)
}

/// The VM runs, and the subject has created one of these.
fn creating(resource: &str) -> History {
    let from = json!({"component": "controller", "node": 1});
    let request = json!({"from": from, "call": {"verb": "create", "resource": resource}});
    let history = started().then(json!({"request": request}));
    history
        .pod("launcher", "launcher", "Pending", &[])
        .pod("launcher", "launcher", "Running", &[])
        .no_entry()
}

/// The guest has opened `a`, of which no attachment and no call is known.
fn opened() -> History {
    running().plug().holder("hp-1", "Running").read(&[])
}

#[rstest]
#[case::a_restart_step(step("restart: kubelet"), Some("what the steps asked for"))]
#[case::and_its_intent(step("restart: kubelet").restart("kubelet"), None)]
#[case::a_start(step("start: vm").intent(json!({"start": {"consumer": {"vm": "vm"}, "node": "n", "disks": []}})), Some("the creation"))]
#[case::a_pending_vm(started().no_entry().but(json!({"phase": "Pending"})), None)]
#[case::a_running_vm(started().no_entry(), Some("the pods' status"))]
#[case::and_its_launcher(creating("pods"), None)]
#[case::an_event_that_was_made(creating("events"), Some("Kubernetes' events"))]
#[case::a_plain_pod(step("pod: p").plain_pod("Running"), Some("the PVs"))]
#[case::a_claim(step("claim: a").claim("a", "Pending"), Some("the storage classes"))]
#[case::and_its_class(class().claim("a", "Pending"), None)]
#[case::a_bound_claim(class().claim("a", "Bound"), Some("the PVs"))]
#[case::a_ready_disk(running().wanted(entry("Ready", "hp-1")), Some("the guests' reads"))]
#[case::a_disk_in_use(opened().wrote(1), None)]
#[case::of_a_driver_that_attaches(opened().wrote(1).with("driver", json!({"attaches": true, "stages": true})), Some("the VolumeAttachments"))]
fn a_record_makes_those_due_that_must_come_with_it(
    #[case] history: History,
    #[case] records: Option<&str>,
) {
    assert_lacks(history, records);
}

#[rstest]
#[case::with_no_gate(opened(), true)]
#[case::while_it_is_published(plugged().with_gates(), true)]
#[case::once_it_is_not(plugged().with_gates().done(UNPUBLISH), false)]
#[case::during_a_call(plugged().with_gates().asked("x", PUBLISH, json!({})), false)]
#[case::with_no_means_to_look(opened().with("nodesNotChecked", json!("no probe")), false)]
fn a_look_must_find_something_of_a_disk_in_use(#[case] history: History, #[case] must: bool) {
    let history = history.snapshot(json!([])).wrote(2);
    assert_lacks(history, must.then_some("finds the disks in use"));
}

#[rstest]
#[case::only_open(opened(), false)]
#[case::in_use(opened().wrote(1), true)]
#[case::looked_at(opened().wrote(1).snapshot(json!([target()])), false)]
#[case::perhaps_looked_at_too_soon(opened().snapshot_at_once(json!([target()])).wrote(1), true)]
fn one_look_is_asked_for_while_a_disk_is_in_use(#[case] history: History, #[case] is_asked: bool) {
    assert_eq!(history.judge().needs_snapshot(), is_asked);
}
