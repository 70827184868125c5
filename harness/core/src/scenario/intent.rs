//! The changes that a step makes to what is wanted. Histories store them.

use serde::{Deserialize, Serialize};

use super::plan::Consumer;
use super::step::{Disk, Process};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Intent {
    /// `state` is the volume among `disks` that holds its persistent state.
    Start {
        consumer: Consumer,
        node: String,
        disks: Vec<Disk>,
        state: Option<String>,
    },
    Stop(Consumer),
    Plug {
        vm: String,
        disk: Disk,
    },
    Unplug {
        vm: String,
        name: String,
    },
    DeleteLauncher {
        vm: String,
    },
    DeleteAttachmentPods {
        vm: String,
        uids: Vec<String>,
    },
    /// A VirtualMachine is to have this disk from each start on.
    AddToTemplate {
        vm: String,
        disk: Disk,
    },
    RemoveFromTemplate {
        vm: String,
        name: String,
    },
    /// Something else of the template changes, which may need a restart.
    PatchTemplate {
        vm: String,
    },
    /// With no `node`, to any other.
    Migrate {
        vm: String,
        node: Option<String>,
    },
    Crash(Process),
    Restart(Process),
    /// Of a node.
    PowerOff(String),
    PowerOn(String),
    /// A node's taints are replaced, with Kubernetes' out-of-service taint among them or without it.
    OutOfService(String),
    InService(String),
    /// A node gets a taint that evicts its pods.
    Evict(String),
    /// A node is cut off from the API server.
    Partition(String),
    Rejoin(String),
    /// A node fault has ended its guest, or has made Kubernetes give it up.
    Lose(Consumer),
    Resize {
        volume: String,
        bytes: u64,
        /// The size that the image on a filesystem volume is to get.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        image: Option<u64>,
    },
}
