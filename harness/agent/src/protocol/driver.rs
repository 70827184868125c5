//! What the harness asks of a driver through a probe, past the gates, and the answers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

pub type Strings = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Description {
    pub name: String,
    pub version: String,
    pub provisions: bool,
    pub attaches: bool,
    pub stages: bool,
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
            ..controller.clone()
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CsiRequest {
    Create {
        name: String,
        is_block: bool,
        is_shared: bool,
        bytes: i64,
        parameters: Strings,
        topology: Strings,
    },
    Unpublish {
        handle: String,
        path: String,
    },
    Unstage {
        handle: String,
        path: String,
    },
    Detach {
        handle: String,
        node_id: String,
    },
    Delete {
        handle: String,
    },
}

/// A create whose outcome is not known gives an error instead.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    Done,
    /// With the volume's handle.
    Made(String),
    /// The driver has no such volumes.
    Unsupported,
    Refused,
}
