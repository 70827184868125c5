use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use rstest::rstest;
use serde_json::{Value, json};

use super::{NOON, changed};
use crate::sidecars::expansion::{Stage, due_size, status};

const KIB: i64 = 1024;

fn claim(change: Value) -> PersistentVolumeClaim {
    let usual = json!({
        "metadata": {"name": "a", "annotations": {}},
        "spec": {"resources": {"requests": {"storage": "4Ki"}}},
        "status": {"phase": "Bound", "capacity": {"storage": "1Ki"}},
    });
    changed(usual, change)
}

fn at(stage: &str) -> Value {
    json!({"allocatedResources": {"storage": "2Ki"}, "allocatedResourceStatuses": {"storage": stage}})
}

#[rstest]
#[case::raised(json!({}), Some(4))]
#[case::large_enough(json!({"capacity": {"storage": "8Ki"}}), None)]
#[case::not_bound(json!({"phase": "Pending"}), None)]
#[case::raised_again_meanwhile(at("ControllerResizeInProgress"), Some(2))]
#[case::with_kubelet(at("NodeResizeInProgress"), None)]
#[case::with_an_old_kubelet(json!({"conditions": [{"type": "FileSystemResizePending", "status": "True"}]}), None)]
fn one_expansion_ends_before_the_next_begins(#[case] status: Value, #[case] size: Option<i64>) {
    assert_eq!(
        due_size(&claim(json!({"status": status}))),
        size.map(|it| it * KIB)
    );
}

#[rstest]
#[case(Stage::Begun, true)]
#[case(Stage::AwaitsNode, false)]
#[case(Stage::Done, false)]
fn a_resizer_that_starts_again_goes_on_only_with_an_expansion_that_has_just_begun(
    #[case] stage: Stage,
    #[case] is_due: bool,
) {
    let other = json!({"type": "ModifyingVolume", "status": "True"});
    let before = claim(json!({"status": {"conditions": [other]}}));
    let patch = status(&before, stage, 4 * KIB, Time(NOON.parse().unwrap()));
    assert_eq!(patch["status"]["conditions"][0], other);
    let mut stored = json!(before);
    stored["status"]["allocatedResourceStatuses"] = json!({});
    assert_eq!(due_size(&changed(stored, patch)).is_some(), is_due);
}
