//! The storage under test: a CSI driver, its gates, its backends, and the storage classes.

mod backends;
mod capabilities;
mod classes;
mod endpoint;
mod grants;
mod manifests;
mod nodes;
mod plugins;
mod pods;
mod programs;
mod set_up;
pub mod spec;
mod sweep;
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
use self::endpoint::{CONTROLLER, node_plugin};
use self::nodes::Registration;
pub use self::plugins::Plugins;
pub use self::set_up::{DriverResources, SetUp};
use self::spec::Source;
pub use self::spec::{Options, Spec};
pub use self::upload::upload;
use crate::cluster::Placement;
use crate::document::parse_quantity;
use crate::error::Result;
use crate::history::LeakedVolume;
use crate::objects::{CSI_NODES, Kind, name_of};
use crate::scenario::{AccessMode, Mode};
pub use crate::secrets::{Reference, Secrets};

pub const LOOP_DRIVER: &str = "loop.plugfest.test";

pub struct Storage {
    pub spec: Arc<Spec>,
    pub driver: Description,
    pub classes: Classes,
    pub capabilities: DriverCapabilities,
    pub plugins: Plugins,
    /// One for each volume that a node still takes, where there is a limit.
    pub slots: Option<Semaphore>,
    /// The first nodes, as far as they have the driver.
    pub nodes: Vec<Registration>,
    /// The run's own.
    namespace: String,
    leaked_volumes: Mutex<Vec<LeakedVolume>>,
}

pub fn csi_drivers(release: &semver::Version) -> Kind {
    match release.minor {
        ..18 => Kind("storage.k8s.io/v1beta1", "csidrivers"),
        _ => Kind("storage.k8s.io/v1", "csidrivers"),
    }
}

fn larger<'a>(minimum: Option<&'a str>, size: &'a str) -> &'a str {
    (minimum.filter(|it| parse_quantity(it) > parse_quantity(size))).unwrap_or(size)
}

impl Storage {
    /// The name of the node that the driver knows by this id.
    pub fn node_with_id(&self, id: &str) -> Option<&str> {
        let found = self.nodes.iter().find(|it| it.id == id);
        found.map(|it| it.node.as_str())
    }

    /// Its size and access mode are raised to what the driver needs.
    pub fn claim_spec(&self, class: &str, mode: Mode, access: AccessMode, size: &str) -> Value {
        let stand_in = (self.spec.access_mode).filter(|_| access == AccessMode::ReadWriteOnce);
        json!({
            "accessModes": [stand_in.unwrap_or(access)],
            "volumeMode": if mode == Mode::Block { "Block" } else { "Filesystem" },
            "storageClassName": class,
            "resources": {"requests": {"storage": larger(self.spec.minimum_size.as_deref(), size)}},
        })
    }
}

impl Spec {
    /// How long each part of the storage may take to start.
    pub fn start_time(&self, timeout_scale: f64) -> Duration {
        let usual = Duration::from_secs(match self.source {
            Source::Programs(_) => 60,
            Source::Loop | Source::Deployed(_) => 300,
        });
        (self.timeouts.start.unwrap_or(usual)).mul_f64(timeout_scale.clamp(1.0, 1000.0))
    }

    /// Where a driver is that the cluster has already.
    pub async fn placement(&self, client: &kube::Client) -> Result<Placement> {
        let Source::Deployed(given) = &self.source else {
            return Ok(Placement::default());
        };
        let mut placement = Placement::default();
        if let Some(pods) = given.pods.as_ref().filter(|_| given.manifests.is_empty()) {
            placement.controllers = pods::nodes_of(client, pods, &pods.controller).await?;
            placement.served = pods::nodes_of(client, pods, &pods.node).await?;
        } else if given.manifests.is_empty() {
            let models = classes::models(client, &self.classes, &Default::default()).await?;
            let driver = classes::driver_name(&models, [self.name.as_deref(), None])?;
            let all = CSI_NODES.all(client).list("").await?.0;
            let served = all
                .iter()
                .filter(|it| nodes::entry_for(it, driver).is_some());
            placement.served = served.map(|it| name_of(it).to_owned()).collect();
        }
        Ok(placement)
    }
}
