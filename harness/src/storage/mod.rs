//! The storage under test: a CSI driver, its gates, our sidecars, and the storage classes.

mod classes;
mod describe;
mod quantity;
mod registrar;
pub mod sidecars;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use futures::future::try_join_all;
use plugfest_fixtures::files::{self, fill};
use serde_json::Value;

use self::classes::Classes;
pub use self::describe::{Description, describe};
pub use self::quantity::parse_quantity;
pub use self::registrar::registrar;
use crate::cluster::Switch;
use crate::error::{Error, Result};
use crate::objects::{CSI_NODES, Grant, Kind, items, parse_manifests, text};
use crate::probe::Request;
use crate::scenario::{Component, Feature, NodeNumber, Plan, Process};
use crate::stage::Stage;
use crate::system::{last_lines, until};

const START_TIME: Duration = Duration::from_secs(300);
/// As long as kubelet's. With the usual 10 s, a call that is held for longer is given up, and the
/// back-off that builds up is charged to the wait after its release.
const SIDECAR_DEADLINE: &str = "--timeout=120";
const CONTROLLER: Process = Process {
    component: Component::CsiController,
    node: 1,
};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Storage")]
#[group(id = "storage-options")]
pub struct Options {
    /// Test the driver of this class, which the cluster already has [default: our loop driver]
    #[arg(long, env = "PLUGFEST_STORAGE_CLASS", value_name = "NAME")]
    pub storage_class: Option<String>,
}

pub struct Storage {
    pub driver: Description,
    /// The name of each node, by the driver's id for it.
    pub nodes_by_id: BTreeMap<String, String>,
    pub classes: Classes,
    /// We run the driver, behind gates. `Err` says why not.
    pub is_ours: Result<(), String>,
    /// How many of the nodes it serves.
    nodes: usize,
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
    pub async fn start(stage: &Stage, namespace: &str, options: &Options) -> Result<Self> {
        match (
            &options.storage_class,
            &stage.cluster.facts().abilities.reach_nodes,
        ) {
            (Some(class), _) => Self::of_class(stage, class).await,
            (None, Ok(())) => Self::start_loop_driver(stage, namespace).await,
            (None, Err(why)) => Err(Error::unmet(
                format!("the loop driver cannot run: {why}"),
                "name a class of the cluster's own with --storage-class",
            )),
        }
    }

    async fn of_class(stage: &Stage, class: &str) -> Result<Self> {
        let model = classes::find(&stage.run, class).await?;
        let name = text(&model, "/provisioner").to_owned();
        let described = csi_drivers(&stage.release)
            .all(&stage.run.client)
            .get(&name)
            .await?
            .unwrap_or_default();
        Ok(Self {
            classes: Classes::create(&stage.run, &name, &model).await?,
            driver: Description {
                name,
                attaches: described["spec"]["attachRequired"] != false,
                ..Default::default()
            },
            nodes_by_id: BTreeMap::new(),
            is_ours: Err("the driver has no gate in front of it".to_owned()),
            nodes: stage.cluster.facts().nodes.len(),
        })
    }

    async fn start_loop_driver(stage: &Stage, namespace: &str) -> Result<Self> {
        let (run, volumes) = (
            &stage.run,
            stage.cluster.facts().volumes_dir.join(&stage.run.id),
        );
        let nodes = nodes_sharing(stage, &volumes).await?;
        let plugins = (1..=nodes).map(|node| Process {
            component: Component::CsiNode,
            node,
        });
        let described = try_join_all(
            [CONTROLLER]
                .into_iter()
                .chain(plugins)
                .map(|process| start_plugin(stage, process, &volumes)),
        )
        .await?;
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
        let classes = Classes::create(run, &driver.name, &Value::Null).await?;
        let ids = try_join_all((1..=nodes).map(|node| register(stage, node, &driver.name)));
        let (ids, ()) = tokio::try_join!(ids, start_sidecars(stage, namespace))?;
        Ok(Self {
            driver,
            nodes_by_id: ids.into_iter().collect(),
            classes,
            is_ours: Ok(()),
            nodes,
        })
    }

    /// Why a plan cannot run on this storage.
    pub fn obstacle(&self, plan: &Plan) -> Option<String> {
        let needs = |feature| plan.needs.features.contains(&feature);
        match &self.is_ours {
            _ if plan.nodes > self.nodes => Some(
                "the loop driver serves several nodes only where they share a kernel and a folder"
                    .to_owned(),
            ),
            _ if needs(Feature::Attach) && !self.driver.attaches => {
                Some("it needs a driver that attaches".to_owned())
            }
            Err(why) if plan.has_csi_points() => Some(format!("it acts on CSI calls, and {why}")),
            Err(_) if plan.tampers_with_a_pv() => {
                Some("it could leave a disk behind in your storage".to_owned())
            }
            Err(_) if needs(Feature::Stage) || needs(Feature::Rwx) => {
                Some("nothing says whether the driver has what it requires".to_owned())
            }
            _ => None,
        }
    }

    pub fn switch(&self, process: Process) -> Option<Switch> {
        let is_plugin = matches!(
            process.component,
            Component::CsiController | Component::CsiNode
        );
        (is_plugin && self.is_ours.is_ok())
            .then(|| Switch::of_process(process.node, process.to_string()))
    }
}

/// All the nodes, if they have the first one's kernel and see its files in `folder`; or else that one.
async fn nodes_sharing(stage: &Stage, folder: &std::path::Path) -> Result<usize> {
    let (nodes, marker) = (stage.cluster.facts().nodes.len(), folder.join("kernel"));
    let kernel = |node| {
        stage
            .probe(node)
            .ask::<Option<String>>(Request::Read("/proc/sys/kernel/random/boot_id".into()))
    };
    stage
        .probe(1)
        .run([Request::Write {
            path: marker.clone(),
            content: kernel(1).await?.unwrap_or_default(),
        }])
        .await?;
    for node in 2..=nodes {
        if stage
            .probe(node)
            .ask::<Option<String>>(Request::Read(marker.clone()))
            .await?
            != kernel(node).await?
        {
            return Ok(1);
        }
    }
    Ok(nodes)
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
            stage
                .installed
                .internal(&["sidecars", &socket, SIDECAR_DEADLINE]),
            Some(kubeconfig),
        )
        .await
}
