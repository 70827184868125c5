//! What the harness asks of a driver through a probe, past the gates, and the answers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::history::{AtPath, Filesystem};
use crate::scenario::GrpcCode;

pub type Strings = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Description {
    pub name: String,
    pub version: String,
    pub provisions: bool,
    pub attaches: bool,
    pub stages: bool,
    pub lists: bool,
    pub expands_in_controller: bool,
    pub expands_on_node: bool,
    /// Only a volume that no node has.
    pub expands_offline: bool,
}

impl Description {
    /// Of the whole driver, from what its two sockets say.
    pub fn of_both(controller: &Self, node: &Self) -> Result<Self> {
        let name = &controller.name;
        if *name != node.name {
            let theirs = &node.name;
            let problem =
                format!("the controller calls itself `{name}`, and the node plugin `{theirs}`");
            return Err(Error::unmet(problem, "give both the same name"));
        }
        if !controller.provisions {
            return Err(Error::unmet(
                format!("the driver {name} does not say that it can create volumes"),
                "the suite needs CREATE_DELETE_VOLUME: see that the controller service is switched on",
            ));
        }
        Ok(Self {
            stages: node.stages,
            expands_on_node: node.expands_on_node,
            ..controller.clone()
        })
    }
}

/// A driver's answer to any call. A call that got none is an error instead.
#[derive(Serialize, Deserialize)]
pub struct RawAnswer {
    pub code: GrpcCode,
    pub message: String,
    pub has_details: bool,
    /// The response of a call that succeeded.
    pub base64: String,
}

/// What is at a staging path or a target path.
#[derive(Serialize, Deserialize)]
pub struct Target {
    pub at_path: Option<AtPath>,
    pub filesystem: Option<Filesystem>,
    /// Of the last mount at the path or below it.
    pub mount_point: Option<String>,
    /// The numbers of its filesystem and its inode.
    pub inode: Option<(u64, u64)>,
    /// A block device takes writes through a read-only mount of its node, unless this is so.
    pub is_device_read_only: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DiskUse {
    /// The number of its write, which is 1 on a new disk.
    pub sequence: u64,
    /// What must stay as it is between two uses, as this one found it and as it left it.
    pub found: Strings,
    pub left: Strings,
}
