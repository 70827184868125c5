//! kind's configuration for one of our clusters.

use plugfest_agent::on_node::SHARED_DIR;
use plugfest_fixtures::files::{self, fill};
use serde_json::{Value, json};

use crate::cluster::components::fast_restarts;
use crate::cluster::record::{Record, Timers};
use crate::cluster::tokens::TOKEN_FILE;
use crate::error::{Doing, Result};

/// In the cluster's directory: the node image, and how to run our program from the shared volume.
pub const TOOLS: &str = "tools.json";
/// kind reads it as its standard input, and so holds a lock on it for as long as it runs.
pub const CONFIG: &str = "kind.json";
/// The API server's pod has this folder anyway.
const TOKENS: &str = "/etc/kubernetes/pki/plugfest-tokens.csv";

/// `shared` is the engine's folder that every node gets. It has the tokens.
pub fn config(record: &Record, shared: &str) -> Result<Value> {
    let doing = "read kind's configuration";
    let config = fill(files::KIND_CLUSTER, &[("TOKENS", TOKENS)]);
    let mut config: Value = serde_saphyr::from_str(&config).doing(doing)?;
    let patches = config["kubeadmConfigPatches"].take();
    let mut patches: Vec<String> = serde_json::from_value(patches).doing(doing)?;
    if record.timers == Timers::Fast {
        let timers: Vec<String> = serde_saphyr::from_str(files::KIND_FAST_TIMERS).doing(doing)?;
        patches.extend(timers);
        let (kubelet, restarts) = (files::FAST_KUBELET, fast_restarts(&record.kubernetes));
        patches.push(format!(
            "kind: KubeletConfiguration\nfileCheckFrequency: 1s\n{kubelet}{restarts}"
        ));
    }
    // The control plane takes pods too. Where it is alone, kind removes the taint and misses it if we do.
    if record.nodes > 1 {
        patches.push("kind: InitConfiguration\nnodeRegistration: {taints: []}".to_owned());
    }
    let tokens = format!("{shared}/{TOKEN_FILE}");
    let shared = json!({"hostPath": shared, "containerPath": SHARED_DIR});
    let tokens = json!({"hostPath": tokens, "containerPath": TOKENS, "readOnly": true});
    let workers = (1..record.nodes).map(|_| json!({"role": "worker", "extraMounts": [shared]}));
    let control_plane = json!({"role": "control-plane", "extraMounts": [shared, tokens]});
    config["nodes"] = [control_plane].into_iter().chain(workers).collect();
    config["kubeadmConfigPatches"] = json!(patches);
    Ok(config)
}

/// Of the containers, and of the Nodes.
pub fn node_names(record: &Record) -> Vec<String> {
    let name = |number| match number {
        0 => format!("{}-control-plane", record.mark()),
        1 => format!("{}-worker", record.mark()),
        _ => format!("{}-worker{number}", record.mark()),
    };
    (0..record.nodes).map(name).collect()
}

/// kind knows a cluster's nodes by this.
pub fn label_of(record: &Record) -> String {
    format!("io.x-k8s.kind.cluster={}", record.mark())
}
