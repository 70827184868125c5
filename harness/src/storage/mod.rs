//! The storage under test: a CSI driver, its gates, our sidecars, and the storage classes.

mod describe;
mod quantity;
mod registrar;
pub mod sidecars;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use futures::future::try_join_all;
use plugfest_fixtures::files::{self, fill};
use serde_json::{Value, json};

pub use self::describe::{Description, describe};
pub use self::quantity::parse_quantity;
pub use self::registrar::registrar;
use crate::cluster::Switch;
use crate::error::{Error, Result};
use crate::objects::{CLASSES, CSI_NODES, Grant, Kind, items, name_of, parse_manifests, text};
use crate::probe::Request;
use crate::scenario::{Binding, Component, NodeNumber, Process, Volume};
use crate::stage::Stage;
use crate::system::{last_lines, until};

const START_TIME: Duration = Duration::from_secs(300);
const CONTROLLER: Process = Process {
    component: Component::CsiController,
    node: 1,
};

pub struct Storage {
    pub driver: Description,
    /// The name of each node, by the driver's id for it.
    pub nodes_by_id: BTreeMap<String, String>,
    classes: Vec<Value>,
}

pub fn csi_drivers(release: &semver::Version) -> Kind {
    Kind(
        if release.minor < 18 {
            "storage.k8s.io/v1beta1"
        } else {
            "storage.k8s.io/v1"
        },
        "csidrivers",
    )
}

impl Storage {
    /// `namespace` is for the sidecars' service account.
    pub async fn start(stage: &Stage, namespace: &str) -> Result<Self> {
        let (run, nodes) = (&stage.run, 1..=stage.probes.len());
        let volumes = stage.cluster.facts().volumes_dir.join(&run.id);
        let plugins = nodes.clone().map(|node| Process {
            component: Component::CsiNode,
            node,
        });
        let plugins = [CONTROLLER]
            .into_iter()
            .chain(plugins)
            .map(|process| start_plugin(stage, process, &volumes));
        let described = try_join_all(plugins).await?;
        let driver = Description {
            stages: described[1].stages,
            ..described[0].clone()
        };
        let kind = csi_drivers(&stage.release);
        let version = kind.0.trim_start_matches("storage.k8s.io/");
        let values = [
            ("VERSION", version),
            ("DRIVER", &driver.name),
            ("ATTACH", &driver.attaches.to_string()),
        ];
        for manifest in parse_manifests(&fill(files::CSI_DRIVER, &values))? {
            kind.all(&run.client).ensure(&run.label(manifest)).await?;
        }
        let values = [("PREFIX", &*run.name("class")), ("DRIVER", &driver.name)];
        let classes: Vec<_> = parse_manifests(&fill(files::STORAGE_CLASSES, &values))?
            .into_iter()
            .map(|it| run.label(it))
            .collect();
        for class in &classes {
            CLASSES.all(&run.client).ensure(class).await?;
        }
        let ids = try_join_all(nodes.map(|node| register(stage, node, &driver.name)));
        let (ids, ()) = tokio::try_join!(ids, start_sidecars(stage, namespace))?;
        Ok(Self {
            driver,
            nodes_by_id: ids.into_iter().collect(),
            classes,
        })
    }

    /// The class for a volume. One with parameters of its own is new, and is named `own_name`.
    pub fn class_for(&self, volume: &Volume, own_name: &str) -> Value {
        let index = match volume.binding {
            Binding::Wffc => 0,
            Binding::Immediate => 1,
            Binding::Unset => 2,
        };
        let mut class = self.classes[index].clone();
        for (key, value) in &volume.parameters {
            class["metadata"]["name"] = json!(own_name);
            class["parameters"][key] = json!(value);
        }
        class
    }

    pub fn is_shared_class(&self, class: &Value) -> bool {
        self.classes.iter().any(|it| name_of(it) == name_of(class))
    }

    pub fn switch(&self, process: Process) -> Option<Switch> {
        let is_ours = matches!(
            process.component,
            Component::CsiController | Component::CsiNode
        );
        is_ours.then(|| Switch::of_process(process.node, process.to_string()))
    }
}

async fn start_plugin(
    stage: &Stage,
    process: Process,
    volumes: &std::path::Path,
) -> Result<Description> {
    let probe = stage.probe(process.node);
    let args = [
        "driver",
        &format!("--socket={}", socket(stage, process, "driver").display()),
        &format!("--name={}.loop.plugfest.test", stage.run.id),
        &format!("--node={}", probe.node),
        &format!("--state-dir={}", volumes.display()),
    ];
    stage
        .spawn(
            process.node,
            &process.to_string(),
            stage.installed.internal(&args),
            None,
        )
        .await?;
    let node = if process == CONTROLLER {
        String::new()
    } else {
        probe.node.clone()
    };
    probe
        .run([Request::CsiGate {
            listen: socket(stage, process, "gate"),
            upstream: socket(stage, process, "driver"),
            node,
        }])
        .await?;
    await_plugin(stage, process).await
}

pub async fn await_plugin(stage: &Stage, process: Process) -> Result<Description> {
    let probe = stage.probe(process.node);
    match until(START_TIME, || {
        probe.ask(Request::Describe(socket(stage, process, "driver")))
    })
    .await
    {
        Err(error) => Err(Error::Program {
            program: format!("the CSI driver ({process})"),
            what: format!("was not ready after {START_TIME:?} ({})", error.explain()),
            log: last_lines(
                &probe
                    .ask::<String>(Request::Log(process.to_string()))
                    .await?,
            ),
        }),
        described => described,
    }
}

/// Under kubelet's directory, which kubelet and the probe both see.
fn socket(stage: &Stage, process: Process, side: &str) -> PathBuf {
    stage
        .plugin_dir()
        .join(format!("{}-{side}.sock", process.component))
}

/// Returns the driver's id for the node, and the node's name.
async fn register(stage: &Stage, node: NodeNumber, driver: &str) -> Result<(String, String)> {
    let (probe, csi_nodes) = (stage.probe(node), CSI_NODES.all(&stage.run.client));
    let endpoint = socket(
        stage,
        Process {
            component: Component::CsiNode,
            node,
        },
        "gate",
    );
    probe
        .run([Request::Register {
            driver: driver.to_owned(),
            endpoint,
        }])
        .await?;
    let registered = || async {
        let csi_node = csi_nodes.get(&probe.node).await?.unwrap_or_default();
        let entry = items(&csi_node, "/spec/drivers").find(|it| text(it, "/name") == driver);
        let problem = format!(
            "kubelet on {} has not registered the driver {driver}",
            probe.node
        );
        entry
            .map(|it| (text(it, "/nodeID").to_owned(), probe.node.clone()))
            .ok_or(Error::unmet(problem, "see kubelet's log"))
    };
    until(START_TIME, registered).await
}

async fn start_sidecars(stage: &Stage, namespace: &str) -> Result {
    stage.run.create_roles(files::SIDECAR_ROLE).await?;
    let token = stage
        .run
        .create_account(namespace, "sidecars", &[Grant::Everywhere("sidecars")])
        .await?;
    let socket = format!("--socket={}", socket(stage, CONTROLLER, "gate").display());
    let kubeconfig = stage.cluster.facts().api.kubeconfig(&token);
    stage
        .spawn(
            1,
            "sidecars",
            stage.installed.internal(&["sidecars", &socket]),
            Some(kubeconfig),
        )
        .await
}
