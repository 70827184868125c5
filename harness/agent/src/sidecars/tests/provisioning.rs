use crate::sidecars::parameters::{BadClass, SecretUse};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::api::storage::v1::StorageClass;
use plugfest_fixtures::csi::AccessMode::{MultiNodeReaderOnly, SingleNodeWriter};
use plugfest_fixtures::csi::volume_capability::Mount;
use plugfest_fixtures::csi::{Topology, Volume, VolumeCapability};
use rstest::rstest;
use serde_json::{Value, json};
use tonic::Code;

use super::super::claim::{self, Order, SELECTED_NODE};
use super::super::failure::Refusal;
use super::super::topology::{self, Nodes};
use super::super::volume;
use super::{DRIVER, answer, changed, plugin};

const NEW: &str = "volume.kubernetes.io/storage-provisioner";
const OLD: &str = "volume.beta.kubernetes.io/storage-provisioner";

fn claim(change: Value) -> PersistentVolumeClaim {
    let usual = json!({
        "metadata": { "name": "disk", "namespace": "ns", "uid": "1", "annotations": { NEW: DRIVER } },
        "spec": {
            "accessModes": ["ReadWriteOnce"], "storageClassName": "fast",
            "resources": { "requests": { "storage": "1Mi" } },
        },
    });
    changed(usual, change)
}

fn annotated(annotations: Value) -> Value {
    json!({ "metadata": { "annotations": annotations } })
}

fn on(node: Option<&str>) -> PersistentVolumeClaim {
    claim(annotated(json!({ SELECTED_NODE: node })))
}

fn class(change: Value) -> StorageClass {
    let usual = json!({
        "metadata": { "name": "fast" }, "provisioner": DRIVER, "mountOptions": ["noatime"],
        "parameters": { "tier": "gold", "csi.storage.k8s.io/fstype": "ext4" },
    });
    changed(usual, change)
}

fn order(claim_change: Value, class_change: Value) -> Result<Order, Refusal> {
    Order::new(&claim(claim_change), &class(class_change), &plugin())
}

fn made(capacity_bytes: i64) -> Volume {
    let segments = [("zone".to_owned(), "a".to_owned())].into();
    Volume {
        capacity_bytes,
        volume_id: "v1".to_owned(),
        volume_context: [("pool".to_owned(), "p".to_owned())].into(),
        accessible_topology: vec![Topology { segments }],
    }
}

#[rstest]
#[case(json!({}), true)]
#[case(annotated(json!({ NEW: null, OLD: DRIVER })), true)]
#[case(annotated(json!({ NEW: "other", OLD: DRIVER })), false)]
#[case(annotated(json!({ NEW: null })), false)]
#[case(json!({ "spec": { "volumeName": "pv" } }), false)]
fn a_claim_is_ours_if_unbound_and_handed_to_the_driver(#[case] change: Value, #[case] ours: bool) {
    assert_eq!(claim::is_ours(&claim(change), &plugin()), ours);
}

#[rstest]
#[case(json!({}), None, true)]
#[case(json!({ "volumeBindingMode": "WaitForFirstConsumer" }), None, false)]
#[case(json!({ "volumeBindingMode": "WaitForFirstConsumer" }), Some("n1"), true)]
#[case(json!({ "provisioner": "other" }), None, false)]
fn a_claim_is_due_when_its_class_says(
    #[case] change: Value,
    #[case] node: Option<&str>,
    #[case] due: bool,
) {
    assert_eq!(claim::is_due(&on(node), &class(change), &plugin()), due);
}

#[test]
fn the_request_has_a_capability_for_each_mode_and_no_reserved_parameter() {
    let modes = json!({ "spec": { "accessModes": ["ReadWriteOnce", "ReadOnlyMany"] } });
    let request = order(modes, json!({})).unwrap().request;
    let mount = Mount {
        fs_type: "ext4".to_owned(),
        mount_flags: vec!["noatime".to_owned()],
    };
    let modes = [SingleNodeWriter, MultiNodeReaderOnly];
    let capabilities = modes.map(|mode| VolumeCapability::new(Some(mount.clone()), mode));
    assert_eq!(request.name, "pvc-1");
    assert_eq!(request.capacity_range.unwrap().required_bytes, 1 << 20);
    assert_eq!(request.volume_capabilities, capabilities);
    assert_eq!(json!(request.parameters), json!({ "tier": "gold" }));
}

#[test]
fn a_block_claim_has_no_filesystem() {
    let order = order(json!({ "spec": { "volumeMode": "Block" } }), json!({})).unwrap();
    assert!(order.request.volume_capabilities[0].is_block());
    let spec = (volume::manifest(&order, &made(0), &plugin(), "me").unwrap()).spec;
    assert_eq!(spec.unwrap().csi.unwrap().fs_type, None);
}

#[rstest]
#[case(json!({ "selector": {} }), Refusal::Selector)]
#[case(json!({ "dataSource": { "kind": "VolumeSnapshot", "name": "s" } }), Refusal::DataSource)]
#[case(json!({ "resources": null }), Refusal::NoSize)]
fn a_claim_that_cannot_be_honoured_is_refused(#[case] spec: Value, #[case] refusal: Refusal) {
    let order = order(json!({ "spec": spec }), json!({}));
    assert_eq!(order.err(), Some(refusal));
}

/// Each key that starts with a slash gets the reserved prefix.
fn with_parameters(given: &[(&str, &str)]) -> Result<Order, Refusal> {
    let mut class = class(json!({}));
    let key = |it: &str| it.replace('/', "csi.storage.k8s.io/");
    class.parameters = Some(
        given
            .iter()
            .map(|it| (key(it.0), it.1.to_owned()))
            .collect(),
    );
    Order::new(
        &claim(annotated(json!({ "team": "red" }))),
        &class,
        &plugin(),
    )
}

#[rstest]
#[case::own(&[("/node-stage-secret-name", "a"), ("/node-stage-secret-namespace", "b"), ("/secret-name", "c"), ("/secret-namespace", "d")], "b/a")]
#[case::default(&[("/secret-name", "c"), ("/secret-namespace", "d")], "d/c")]
#[case::deprecated(&[("csiNodeStageSecretName", "a"), ("csiNodeStageSecretNamespace", "b")], "b/a")]
#[case::templates(&[("/secret-name", "${pvc.name}.${pv.name}-${pvc.annotations['team']}"), ("/secret-namespace", "${pvc.namespace}")], "ns/disk.pvc-1-red")]
fn a_secret_is_named_in_each_way_that_external_provisioner_knows(
    #[case] given: &[(&str, &str)],
    #[case] expected: &str,
) {
    let secret = with_parameters(given).unwrap().secrets.node_stage.unwrap();
    assert_eq!(
        [secret.namespace.unwrap(), secret.name.unwrap()].join("/"),
        expected
    );
}

#[rstest]
#[case(&[("/node-stage-secret-namespace", "b")], BadClass::SecretReference(SecretUse::NodeStage))]
#[case(&[("/node-stage-secret-name", "a")], BadClass::SecretReference(SecretUse::NodeStage))]
#[case(&[("/secret-name", "a"), ("/secret-namespace", "${pvc.name}")], BadClass::SecretTemplate(SecretUse::Provisioner))]
#[case(&[("/secret-name", "${pvc.annotations['x']}"), ("/secret-namespace", "b")], BadClass::SecretTemplate(SecretUse::Provisioner))]
#[case(&[("/fstype", "xfs"), ("fsType", "xfs")], BadClass::TwoFsTypes)]
#[case(&[("/fs-type", "xfs")], BadClass::UnknownParameter("csi.storage.k8s.io/fs-type".into()))]
fn a_class_that_external_provisioner_refuses_is_refused(
    #[case] given: &[(&str, &str)],
    #[case] why: BadClass,
) {
    assert_eq!(with_parameters(given).err(), Some(why.into()));
}

#[test]
fn a_plain_fstype_reaches_the_pv_and_the_driver() {
    let order = with_parameters(&[("fsType", "xfs")]).unwrap();
    let manifest = volume::manifest(&order, &made(0), &plugin(), "me").unwrap();
    assert_eq!(json!(manifest)["spec"]["csi"]["fsType"], "xfs");
    assert_eq!(order.request.parameters["fsType"], "xfs");
}

#[test]
fn the_names_of_the_claim_and_the_pv_go_to_a_driver_that_is_to_get_them() {
    let mut plugin = plugin();
    plugin.gets_create_metadata = true;
    let order = Order::new(&claim(json!({})), &class(json!({})), &plugin).unwrap();
    let expected = json!({
        "tier": "gold",
        "csi.storage.k8s.io/pvc/name": "disk",
        "csi.storage.k8s.io/pvc/namespace": "ns",
        "csi.storage.k8s.io/pv/name": "pvc-1",
    });
    assert_eq!(json!(order.request.parameters), expected);
}

#[test]
fn the_manifest_joins_claim_class_and_answer() {
    let class = json!({ "reclaimPolicy": "Retain", "parameters": {
        "csi.storage.k8s.io/provisioner-secret-name": "admin",
        "csi.storage.k8s.io/provisioner-secret-namespace": "vault",
        "csi.storage.k8s.io/controller-publish-secret-name": "key",
        "csi.storage.k8s.io/controller-publish-secret-namespace": "vault",
    } });
    let order = order(json!({}), class).unwrap();
    let manifest = volume::manifest(&order, &made(2 << 20), &plugin(), "me").unwrap();
    let secret = volume::deletion_secret(&manifest);
    assert_eq!(secret, order.secrets.provisioner);
    let expected = json!({
        "apiVersion": "v1", "kind": "PersistentVolume",
        "metadata": {
            "name": "pvc-1",
            "finalizers": ["external-provisioner.volume.kubernetes.io/finalizer"],
            "annotations": {
                "pv.kubernetes.io/provisioned-by": DRIVER,
                "volume.kubernetes.io/provisioner-deletion-secret-name": "admin",
                "volume.kubernetes.io/provisioner-deletion-secret-namespace": "vault",
            },
        },
        "spec": {
            "accessModes": ["ReadWriteOnce"], "capacity": { "storage": "2048Ki" },
            "storageClassName": "fast", "mountOptions": ["noatime"],
            "persistentVolumeReclaimPolicy": "Retain",
            "claimRef": {
                "apiVersion": "v1", "kind": "PersistentVolumeClaim",
                "name": "disk", "namespace": "ns", "uid": "1",
            },
            "csi": {
                "driver": DRIVER, "volumeHandle": "v1", "fsType": "ext4",
                "controllerPublishSecretRef": { "name": "key", "namespace": "vault" },
                "volumeAttributes": {
                    "pool": "p", "storage.kubernetes.io/csiProvisionerIdentity": "me",
                },
            },
            "nodeAffinity": { "required": { "nodeSelectorTerms": [
                { "matchExpressions": [{ "key": "zone", "operator": "In", "values": ["a"] }] },
            ] } },
        },
    });
    assert_eq!(json!(manifest), expected);
}

#[rstest]
#[case(0, Ok("1024Ki"))]
#[case(2_000_001, Ok("2000001"))]
#[case(512, Err(Refusal::TooSmall { made: 512, requested: 1 << 20 }))]
fn the_size_is_never_less_than_requested(#[case] bytes: i64, #[case] size: Result<&str, Refusal>) {
    let order = order(json!({}), json!({})).unwrap();
    let manifest = volume::manifest(&order, &made(bytes), &plugin(), "me");
    let found = manifest.map(|it| json!(it)["spec"]["capacity"]["storage"].clone());
    assert_eq!(found, size.map(Value::from));
}

#[test]
fn a_driver_without_topology_gets_no_affinity() {
    let mut plugin = plugin();
    plugin.has_topology = false;
    let order = order(json!({}), json!({})).unwrap();
    let manifest = volume::manifest(&order, &made(0), &plugin, "me").unwrap();
    assert_eq!(manifest.spec.unwrap().node_affinity, None);
}

#[rstest]
#[case(Code::ResourceExhausted, true, Some("n1"), true)]
#[case(Code::ResourceExhausted, false, Some("n1"), false)]
#[case(Code::ResourceExhausted, true, None, false)]
#[case(Code::Internal, true, Some("n1"), false)]
fn only_a_full_selected_node_is_given_up(
    #[case] code: Code,
    #[case] has_topology: bool,
    #[case] node: Option<&str>,
    #[case] again: bool,
) {
    let mut order = Order::new(&on(node), &class(json!({})), &plugin()).unwrap();
    order.request.accessibility_requirements = has_topology.then(Default::default);
    let failure = answer("CreateVolume", code);
    assert_eq!(claim::needs_another_node(&order, &failure), again);
}

/// The driver is on n1 to n4, and on `bare`, which lacks its label.
fn nodes() -> Nodes {
    let mut nodes = Nodes::default();
    for (node, zone) in [("n1", "c"), ("n2", "a"), ("n3", "b"), ("n4", "a")] {
        let labels = json!({ "zone": zone, "host": node });
        (nodes.labels).insert(node.to_owned(), changed(labels, json!({})));
    }
    nodes.labels.insert("bare".to_owned(), Default::default());
    let keys = |node: &String| (node.clone(), vec!["zone".to_owned()]);
    nodes.keys = nodes.labels.keys().map(keys).collect();
    nodes
}

fn allowing(zones: &[&str]) -> Value {
    let expression = json!({ "key": "zone", "values": zones });
    json!({ "allowedTopologies": [{ "matchLabelExpressions": [expression] }] })
}

fn show(places: &[Topology]) -> String {
    let show = |place: &Topology| String::from_iter(place.segments.values().cloned());
    Vec::from_iter(places.iter().map(show)).join(" ")
}

#[rstest]
#[case(Some("n3"), json!({}), Ok(["a b c", "b c a"]))]
#[case(Some("n1"), allowing(&["z", "c", "a", "c"]), Ok(["a c z", "c z a"]))]
#[case(None, allowing(&["b"]), Ok(["b", "b"]))]
#[case(Some("n1"), allowing(&["a"]), Err(Refusal::NodeNotAllowed("n1".into())))]
#[case(Some("new"), json!({}), Err(Refusal::Unregistered("new".into())))]
#[case(Some("bare"), json!({}), Err(Refusal::NoTopology("node bare".into())))]
fn the_selected_node_is_preferred_among_all_allowed(
    #[case] node: Option<&str>,
    #[case] change: Value,
    #[case] expected: Result<[&str; 2], Refusal>,
) {
    let found = topology::requirement(&on(node), &class(change), &nodes());
    let found = found.map(|it| [show(&it.requisite), show(&it.preferred)]);
    assert_eq!(found, expected.map(|it| it.map(str::to_owned)));
}

#[test]
fn a_term_with_two_keys_allows_every_combination() {
    let class = class(json!({ "allowedTopologies": [{ "matchLabelExpressions": [
        { "key": "rack", "values": ["1", "2"] }, { "key": "zone", "values": ["a", "b"] },
    ] }] }));
    let found = topology::requirement(&on(None), &class, &nodes()).unwrap();
    assert_eq!(show(&found.requisite), "1a 1b 2a 2b");
}

#[test]
fn without_a_selected_node_claims_spread_by_name() {
    let preferred = |number| {
        let claim = claim(json!({ "metadata": { "name": format!("disk-{number}") } }));
        let found = topology::requirement(&claim, &class(json!({})), &nodes());
        show(&found.unwrap().preferred)
    };
    let orders = std::collections::BTreeSet::from_iter((0..10).map(preferred));
    assert_eq!(Vec::from_iter(orders), ["a b c", "b c a", "c a b"]);
}

#[test]
fn a_driver_that_is_on_no_node_has_no_topology_yet() {
    let found = topology::requirement(&on(None), &class(json!({})), &Nodes::default());
    assert_eq!(found, Err(Refusal::NoTopology("any node".into())));
}
