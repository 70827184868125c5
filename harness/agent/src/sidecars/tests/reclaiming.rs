use rstest::rstest;
use serde_json::{Value, json};

use super::super::volume::{self, FINALIZER, Job};
use super::{DRIVER, NOON, Plugin, changed, plugin};

const ATTACHERS: &str = "external-attacher/loop-test";

fn job(change: Value, is_attached: bool, plugin: &Plugin) -> Option<Job> {
    let usual = json!({
        "metadata": {
            "finalizers": [FINALIZER],
            "annotations": { "pv.kubernetes.io/provisioned-by": DRIVER },
        },
        "spec": {
            "persistentVolumeReclaimPolicy": "Delete",
            "csi": { "driver": DRIVER, "volumeHandle": "v1" },
        },
        "status": { "phase": "Released" },
    });
    volume::job(&changed(usual, change), is_attached, plugin)
}

fn deleting(finalizers: &[&str]) -> Value {
    json!({ "metadata": { "deletionTimestamp": NOON, "finalizers": finalizers } })
}

fn remove(finalizer: &str) -> Option<Job> {
    Some(Job::RemoveFinalizer(finalizer.to_owned()))
}

#[rstest]
#[case::released(json!({}), false, Some(Job::Delete))]
#[case::attached(json!({}), true, None)]
#[case::bound(json!({ "status": { "phase": "Bound" } }), false, None)]
#[case::foreign(json!({ "spec": { "csi": { "driver": "other" } } }), false, None)]
#[case::made_by_hand(json!({ "metadata": { "annotations": null } }), false, None)]
#[case::retained(json!({ "spec": { "persistentVolumeReclaimPolicy": "Retain" } }), false, remove(FINALIZER))]
#[case::deleted_first(deleting(&[FINALIZER]), false, Some(Job::Delete))]
#[case::done(deleting(&["other"]), false, None)]
#[case::detached(deleting(&[ATTACHERS]), false, remove(ATTACHERS))]
#[case::not_detached(deleting(&[ATTACHERS]), true, None)]
fn a_volume_goes_only_once_released_and_detached(
    #[case] change: Value,
    #[case] is_attached: bool,
    #[case] expected: Option<Job>,
) {
    assert_eq!(job(change, is_attached, &plugin()), expected);
}

#[test]
fn an_attachment_holds_nothing_if_the_driver_does_not_attach() {
    let mut plugin = plugin();
    plugin.attaches = false;
    assert_eq!(job(json!({}), true, &plugin), Some(Job::Delete));
}
