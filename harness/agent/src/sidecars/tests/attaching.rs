use k8s_openapi::api::storage::v1::VolumeAttachment;
use plugfest_fixtures::csi::AccessMode::{self, *};
use plugfest_fixtures::csi::{ControllerPublishRequest, VolumeCapability};
use rstest::rstest;
use serde_json::{Value, json};

use super::super::attachment::{self, Job, NODE_ID};
use super::super::capability::access_mode;
use super::super::failure::Refusal;
use super::{DRIVER, NOON, Plugin, changed, plugin};

fn attachment(change: Value) -> VolumeAttachment {
    let usual = json!({
        "metadata": { "annotations": { NODE_ID: "saved" } },
        "spec": { "attacher": DRIVER, "nodeName": "n1", "source": {} },
        "status": { "attached": false },
    });
    changed(usual, change)
}

fn deleting(finalizer: &str) -> Value {
    json!({ "metadata": { "deletionTimestamp": NOON, "finalizers": [finalizer] } })
}

#[rstest]
#[case::new(json!({}), true, Some(Job::Attach))]
#[case::failed(json!({ "status": { "attachError": { "message": "no" } } }), true, Some(Job::Attach))]
#[case::nothing_to_call(json!({}), false, Some(Job::MarkAttached))]
#[case::attached(json!({ "status": { "attached": true } }), true, None)]
#[case::foreign(json!({ "spec": { "attacher": "other" } }), true, None)]
#[case::never_confirmed(deleting("external-attacher/loop-test"), true, Some(Job::Detach))]
#[case::never_tried(deleting("other"), true, None)]
fn an_attachment_is_worked_on_until_it_is_as_asked(
    #[case] change: Value,
    #[case] attaches: bool,
    #[case] job: Option<Job>,
) {
    let mut plugin = plugin();
    plugin.attaches = attaches;
    assert_eq!(attachment::job(&attachment(change), &plugin), job);
}

#[rstest]
#[case("a-b.c_d", "external-attacher/a-b-c-d")]
#[case("disk.", "external-attacher/disk-X")]
fn the_finalizer_is_the_real_attachers(#[case] name: String, #[case] finalizer: &str) {
    assert_eq!(Plugin { name, ..plugin() }.attacher_finalizer(), finalizer);
}

#[rstest]
#[case(Job::Attach, Some("live"), Some("live"))]
#[case(Job::Attach, None, None)]
#[case(Job::Detach, Some("live"), Some("live"))]
#[case(Job::Detach, None, Some("saved"))]
fn only_a_detach_falls_back_on_the_saved_node_id(
    #[case] job: Job,
    #[case] registered: Option<&str>,
    #[case] id: Option<&str>,
) {
    let found = attachment::node_id(&attachment(json!({})), registered, job);
    assert_eq!(found.ok().as_deref(), id);
}

#[rstest]
#[case(&["ReadWriteOnce"], false, Some(SingleNodeWriter))]
#[case(&["ReadWriteOncePod"], false, Some(SingleNodeWriter))]
#[case(&["ReadWriteOnce"], true, Some(SingleNodeMultiWriter))]
#[case(&["ReadWriteOncePod"], true, Some(SingleNodeSingleWriter))]
#[case(&["ReadOnlyMany"], false, Some(MultiNodeReaderOnly))]
#[case(&["ReadWriteOnce", "ReadWriteMany"], false, Some(MultiNodeMultiWriter))]
#[case(&["ReadWriteOnce", "ReadOnlyMany"], false, None)]
#[case(&[], false, None)]
fn access_modes_map_to_the_one_that_allows_them_all(
    #[case] modes: &[&str],
    #[case] counts_writers: bool,
    #[case] mode: Option<AccessMode>,
) {
    let mut plugin = plugin();
    plugin.counts_writers = counts_writers;
    let modes = Vec::from_iter(modes.iter().map(ToString::to_string));
    assert_eq!(access_mode(&modes, &plugin).ok(), mode);
}

fn publish(change: Value, plugin: &Plugin) -> Result<ControllerPublishRequest, Refusal> {
    let usual = json!({
        "accessModes": ["ReadWriteMany"], "volumeMode": "Block",
        "csi": {
            "driver": DRIVER, "volumeHandle": "v1", "readOnly": true,
            "volumeAttributes": { "pool": "p" },
        },
    });
    attachment::publish_request(&changed(usual, change), "id", plugin)
}

#[rstest]
fn read_only_is_asked_only_of_a_driver_that_offers_it(#[values(false, true)] readonly: bool) {
    let mut plugin = plugin();
    plugin.attaches_read_only = readonly;
    let expected = ControllerPublishRequest {
        volume_id: "v1".to_owned(),
        node_id: "id".to_owned(),
        volume_capability: Some(VolumeCapability::new(None, MultiNodeMultiWriter)),
        volume_context: [("pool".to_owned(), "p".to_owned())].into(),
        readonly,
        ..Default::default()
    };
    assert_eq!(publish(json!({}), &plugin), Ok(expected));
}

#[test]
fn another_drivers_volume_is_not_published() {
    let request = publish(json!({ "csi": { "driver": "other" } }), &plugin());
    assert_eq!(request, Err(Refusal::ForeignVolume));
}
