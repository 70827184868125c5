use serde_json::{Value, json};

use super::*;
use crate::objects::parse;

const DRIVER: &str = "disk.example.test";

/// Each container has the volume `socket` at the given path.
fn pod(name: &str, labels: Value, socket: Value, containers: &[(&str, &str, &str)]) -> Pod {
    let container = |(name, mount, args): &(&str, &str, &str)| {
        let mounts = json!([{"name": "socket", "mountPath": mount}]);
        json!({"name": name, "image": "registry.test/image", "args": Vec::from_iter(args.split(' ')), "volumeMounts": mounts})
    };
    let mut volume = socket;
    volume["name"] = json!("socket");
    let pod = json!({
        "metadata": {"name": name, "namespace": "csi", "uid": name, "resourceVersion": "1", "labels": labels},
        "spec": {"containers": Vec::from_iter(containers.iter().map(container)), "volumes": [volume]},
        "status": {"phase": "Running"},
    });
    parse("pods", &pod).unwrap()
}

fn host(driver: &str) -> Value {
    json!({"hostPath": {"path": format!("/var/lib/kubelet/plugins/{driver}")}})
}

fn node() -> Pod {
    let containers = [
        ("liveness-probe", "/csi", "--csi-address=/csi/csi.sock"),
        (
            "node-driver-registrar",
            "/csi",
            "--csi-address=/csi/csi.sock",
        ),
        ("disk", "/plugin", "--endpoint=unix://plugin/csi.sock"),
    ];
    let labels = json!({"app": "disk", "helm.sh/chart": "disk-1", "controller-revision-hash": "1"});
    pod("node", labels, host(DRIVER), &containers)
}

fn controller(name: &str, driver: &str) -> Pod {
    let args = format!("--endpoint=unix:///csi/csi.sock --name={driver}");
    let containers = [
        (
            "csi-provisioner",
            "/s",
            "--csi-address /s/csi.sock --extra-create-metadata",
        ),
        ("disk-provisioner", "/csi", &args),
        ("csi-resizer", "/run/csi", "--csi-address=/run/csi/csi.sock"),
    ];
    pod(
        name,
        json!({"app": "disk", "role": name}),
        json!({"emptyDir": {}}),
        &containers,
    )
}

fn file_for(pods: &[Pod]) -> Result<String> {
    let found = pods_around(&candidates(pods)[0], pods, DRIVER)?;
    let spec = Spec {
        name: Some(DRIVER.to_owned()),
        classes: vec![Default::default()],
        extra_create_metadata: found.sends_create_metadata.then_some(true),
        ..Default::default()
    };
    let text = write::driver_file(&spec, &found.pods);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &text).unwrap();
    let options = crate::storage::Options {
        driver: Some(file.path().into()),
        ..Default::default()
    };
    options.load().map(|_| text)
}

#[test]
fn the_controller_is_the_one_that_names_the_driver_and_each_selector_chooses_one_workload() {
    let other = controller("other", &format!("other.{DRIVER}"));
    insta::assert_snapshot!(file_for(&[node(), other, controller("ours", DRIVER)]).unwrap(), @r#"
    version: 1
    name: "disk.example.test"
    pods:
      namespace: "csi"
      node: {selector: "app=disk,!role", container: "disk", socket: "/plugin/csi.sock"}
      controller: {selector: "app=disk,role=ours", container: "disk-provisioner", socket: "/csi/csi.sock"}
      provisioner: {container: "csi-provisioner"}
      resizer: {container: "csi-resizer"}
    storageClasses:
      - {}
    # If its volumes can be ReadWriteMany, add `rwx: true` here.
    capabilities: {}
    extraCreateMetadata: true
    "#);
}

#[test]
fn a_provisioner_in_a_pod_of_its_own_can_call_the_node_plugin() {
    let container = [("csi-provisioner", "/csi", "--csi-address=/csi/csi.sock")];
    let provisioner = pod(
        "provisioner",
        json!({"app": "provisioner"}),
        host(DRIVER),
        &container,
    );
    let file = file_for(&[node(), provisioner]).unwrap();
    assert!(
        file.contains(r#"controller: {selector: "app=disk", container: "disk""#),
        "{file}"
    );
    assert!(
        file.contains(
            r#"provisioner: {container: "csi-provisioner", selector: "app=provisioner"}"#
        ),
        "{file}"
    );
}

#[rstest::rstest]
#[case(&[], "has a provisioner for")]
#[case(&["one", "two"], "could be the controller plugin of disk.example.test: one, two")]
fn a_controller_is_never_guessed(#[case] controllers: &[&str], #[case] says: &str) {
    let pods = controllers.iter().map(|it| controller(it, DRIVER));
    let error = file_for(&Vec::from_iter(pods.chain([node()])))
        .unwrap_err()
        .explain();
    assert!(error.contains(says), "{error}");
}
