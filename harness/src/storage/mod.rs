//! The storage under test: a CSI driver, its gates, its backends, and the storage classes.

mod backends;
mod capabilities;
mod classes;
pub mod discovery;
mod endpoint;
mod grants;
pub mod inventory;
mod inventory_command;
mod manifests;
mod nodes;
mod own_volumes;
mod placement;
mod plugins;
mod pods;
mod programs;
mod requests;
mod services;
mod set_up;
mod sidecar_pods;
mod sidecars;
mod sockets;
pub mod spec;
pub mod sweep;
mod upload;
mod warm_up;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use plugfest_agent::protocol::Description;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use self::capabilities::DriverCapabilities;
pub use self::capabilities::{Skip, disks_of, volumes_of};
use self::classes::Classes;
pub use self::classes::describe_class;
pub use self::endpoint::{CONTROLLER, Reply, Rpc, node_plugin};
use self::inventory_command::Inventory;
use self::nodes::Registration;
pub use self::nodes::{csi_drivers, registrations};
pub use self::own_volumes::OwnVolumes;
pub use self::placement::placement;
pub use self::plugins::Plugins;
pub use self::programs::LOOP_DRIVER;
pub use self::requests::Requests;
pub use self::set_up::{DriverResources, SetUp};
pub use self::spec::{Options, Spec};
pub use self::upload::upload;
pub use self::warm_up::WarmUp;
use crate::document::parse_quantity;
use crate::error::Result;
use crate::history::LeakedVolume;
use crate::objects::Run;
use crate::scenario::{AccessMode, Mode};
use crate::system::lock;

pub struct Storage {
    pub spec: Arc<Spec>,
    pub driver: Description,
    pub classes: Classes,
    pub capabilities: DriverCapabilities,
    pub plugins: Arc<Plugins>,
    /// One for each volume that a node still takes, where there is a limit.
    pub slots: Option<Semaphore>,
    /// The first nodes, as far as they have the driver.
    pub nodes: Vec<Registration>,
    pub inventory: Inventory,
    /// The run's own.
    namespace: String,
    leaked_volumes: Mutex<Vec<LeakedVolume>>,
}

fn larger<'a>(minimum: Option<&'a str>, size: &'a str) -> &'a str {
    (minimum.filter(|it| parse_quantity(it) > parse_quantity(size))).unwrap_or(size)
}

impl Storage {
    /// For a call that plugfest makes itself.
    fn call_time(&self) -> Duration {
        Duration::from_secs(15) + self.spec.timeouts.calls
    }

    /// The name of the node that the driver knows by this id.
    pub fn node_with_id(&self, id: &str) -> Option<&str> {
        let found = self.nodes.iter().find(|it| it.id == id);
        found.map(|it| it.node.as_str())
    }

    /// They get another try when the storage closes.
    pub fn remember(&self, leaked_volumes: impl IntoIterator<Item = LeakedVolume>) {
        lock(&self.leaked_volumes).extend(leaked_volumes);
    }

    /// A driver in pods has sidecars of its own, with their own rights.
    pub async fn grant_secrets_of(&self, run: &Run, class: &Value, claims: &str) -> Result {
        match *self.plugins {
            Plugins::Programs(_) => {
                grants::grant_secrets(run, &self.namespace, class, claims).await
            }
            _ => Ok(()),
        }
    }

    /// A scenario's size, raised to what the driver needs.
    pub fn size<'a>(&'a self, size: &'a str) -> &'a str {
        larger(self.spec.minimum_size.as_deref(), size)
    }

    /// The bytes of a resize. Where the driver's minimum has raised the first size, they are raised in proportion.
    pub fn grown_size(&self, first: &str, size: &str) -> u64 {
        let bytes = |it: &str| u128::from(parse_quantity(it).map_or(0, i64::cast_unsigned));
        let raised = bytes(size) * bytes(self.size(first)) / bytes(first).max(1);
        raised.min(i64::MAX as u128) as u64
    }

    /// As for [`size`](Self::size).
    pub fn access_mode(&self, access: AccessMode) -> AccessMode {
        let stand_in = (self.spec.access_mode).filter(|_| access == AccessMode::ReadWriteOnce);
        stand_in.unwrap_or(access)
    }

    pub fn claim_spec(&self, class: &str, mode: Mode, access: AccessMode, size: &str) -> Value {
        json!({
            "accessModes": [self.access_mode(access)],
            "volumeMode": if mode == Mode::Block { "Block" } else { "Filesystem" },
            "storageClassName": class,
            "resources": {"requests": {"storage": self.size(size)}},
        })
    }
}
