//! Definitions with no schema, for the kinds that virt-controller watches.

use serde_json::{Value, json};

/// Each group's prefix, the versions that releases since 1.0 ask for, and its kinds.
#[rustfmt::skip]
const GROUPS: [(&str, &[&str], &[&str]); 9] = [
    ("", &["v1"], &["KubeVirt", "VirtualMachine", "VirtualMachineInstance", "VirtualMachineInstanceMigration", "VirtualMachineInstanceReplicaSet"]),
    ("backup.", &["v1alpha1"], &["VirtualMachineBackup", "VirtualMachineBackupTracker"]),
    ("cdi.", &["v1beta1"], &["CDI", "CDIConfig", "DataSource", "DataVolume", "StorageProfile"]),
    ("clone.", &["v1beta1", "v1alpha1"], &["VirtualMachineClone"]),
    ("export.", &["v1", "v1beta1", "v1alpha1"], &["VirtualMachineExport"]),
    ("instancetype.", &["v1beta1"], &["VirtualMachineInstancetype", "VirtualMachineClusterInstancetype", "VirtualMachinePreference", "VirtualMachineClusterPreference"]),
    ("migrations.", &["v1alpha1"], &["MigrationPolicy"]),
    ("pool.", &["v1beta1", "v1alpha1"], &["VirtualMachinePool"]),
    ("snapshot.", &["v1beta1", "v1alpha1"], &["VirtualMachineSnapshot", "VirtualMachineSnapshotContent", "VirtualMachineRestore"]),
];

const WITH_A_STATUS: [&str; 3] = [
    "DataVolume",
    "VirtualMachine",
    "VirtualMachineInstanceMigration",
];

/// virt-controller patches an instance's last disk away with `null`, which the API server drops only from a field that it knows.
fn schema(kind: &str) -> Value {
    let object = |known: Value| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": known});
    let list = json!({"type": "array", "items": object(json!({}))});
    let domain = object(json!({"devices": object(json!({"disks": list}))}));
    object(match kind {
        "VirtualMachineInstance" => {
            json!({"spec": object(json!({"volumes": list, "domain": domain}))})
        }
        _ => json!({}),
    })
}

/// `cluster_wide` has the plurals of those that are in no namespace.
pub fn definitions(cluster_wide: &[String]) -> Vec<Value> {
    let define = |prefix: &str, versions: &[&str], kind: &str| {
        let plural = format!("{}s", kind.to_lowercase()).replace("policys", "policies");
        let schema = schema(kind);
        let subresources = WITH_A_STATUS.contains(&kind).then(|| json!({"status": {}}));
        let version = |name: &&str| {
            json!({
                "name": name, "served": true, "storage": *name == versions[0],
                "schema": {"openAPIV3Schema": schema}, "subresources": subresources,
            })
        };
        json!({
            "metadata": {"name": format!("{plural}.{prefix}kubevirt.io")},
            "spec": {
                "group": format!("{prefix}kubevirt.io"),
                "scope": if cluster_wide.contains(&plural) { "Cluster" } else { "Namespaced" },
                "names": {"kind": kind, "plural": plural},
                "versions": Vec::from_iter(versions.iter().map(version)),
            },
        })
    };
    let mut all = Vec::new();
    for (prefix, versions, kinds) in GROUPS {
        all.extend(kinds.iter().map(|kind| define(prefix, versions, kind)));
    }
    all
}
