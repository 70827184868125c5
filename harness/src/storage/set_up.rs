//! Brings the storage up on one cluster, and learns what it can do.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use plugfest_agent::protocol::Description;
use serde_json::{Value, json};
use strum::VariantArray;
use tokio::sync::Semaphore;

use super::backends::Backends;
use super::capabilities::{DriverCapabilities, Skip};
use super::classes::{self, ClassTemplate, Classes};
use super::inventory_command::Inventory;
use super::manifests::{self, Installation};
use super::nodes::{self, Registration, csi_drivers};
use super::pods::Pods;
use super::programs::Programs;
use super::services::Services;
use super::spec::{Deployment, Source, Spec, Values};
use super::{Plugins, Storage};
use crate::error::{Error, Result};
use crate::objects::{SECRETS, api_types};
use crate::probe::Request;
use crate::probed_cluster::ProbedCluster;
use crate::progress::activity;
use crate::scenario::{Binding, Mode};
use crate::secrets::Reference;
use crate::system::until;

const SECRET: &str = "driver";

/// What was started for the driver, and must go again even if the driver never comes up.
#[derive(Default)]
pub struct DriverResources {
    pub backends: Backends,
    pub installation: Installation,
    pub services: Services,
}

/// For a driver that the cluster has already.
const KNOWN_TIME: Duration = Duration::from_secs(5);
const OTHER_NODES_TIME: Duration = Duration::from_secs(15);

pub struct SetUp<'a> {
    pub probed: &'a ProbedCluster,
    pub spec: &'a Arc<Spec>,
    /// The run's own.
    pub namespace: &'a str,
    /// For each thing that has to start.
    pub start_time: Duration,
}

/// A driver that runs. `Err` says why it has no gates, and so has not described itself.
type Started = (Plugins, Result<Description, String>);

api_types! {
    CsiDriver { spec: CsiDriverSpec }
    CsiDriverSpec { attach_required: bool }
}

impl SetUp<'_> {
    pub async fn run(&self, resources: &mut DriverResources) -> Result<Storage> {
        let Self { probed, spec, .. } = *self;
        let values = self.prepare(&mut resources.backends).await?;
        // An installed driver's log has these already. A class from `manifests` is not there yet.
        let _ = self.templates(&values).await;
        let (plugins, described) = match &spec.source {
            Source::Deployed(given) => {
                resources
                    .services
                    .start(probed, self.namespace, given)
                    .await?;
                self.deploy(given, &values, &mut resources.installation)
                    .await?
            }
            _ => self.run_programs(&values).await?,
        };
        let plugins = Arc::new(plugins);
        match self.learn(&plugins, described, &values).await {
            Err(error) => Err(plugins.with_logs(probed, error).await),
            storage => storage,
        }
    }

    /// Makes the classes of a driver that runs, and finds out what it can do.
    async fn learn(
        &self,
        plugins: &Arc<Plugins>,
        described: Result<Description, String>,
        values: &Values,
    ) -> Result<Storage> {
        let Self { probed, spec, .. } = *self;
        let mut templates = self.templates(values).await?;
        let said = described.as_ref().ok().map(|it| it.name.as_str());
        let name = classes::driver_name(&templates, [said, spec.name.as_deref()])?.to_owned();
        let driver = match &described {
            Ok(driver) => driver.clone(),
            Err(_) => self.describe_by_the_api(name).await?,
        };
        if matches!(**plugins, Plugins::Programs(_)) && !spec.secrets.values().is_empty() {
            (templates.iter_mut()).for_each(|it| it.use_secret(self.namespace, SECRET));
        }
        let found = self.registrations(plugins, &driver.name).await?;
        let reach = self.reach(&found);
        let most = reach.as_ref().map_or(usize::MAX, |it| it.0);
        let usable = &found[..most.min(found.len())];
        let topology = nodes::allowed_topologies(usable);
        let classes = Classes::create(&probed.run, &driver.name, &templates, &topology).await?;
        let mut capabilities = DriverCapabilities {
            attaches: driver.attaches,
            stages: (described.as_ref().ok().map(|it| it.stages)).or(spec.capabilities.stage),
            expands: (described.as_ref().ok())
                .map(|it| it.expands_in_controller || it.expands_on_node)
                .or(spec.capabilities.expansion),
            description: described.as_ref().ok().cloned(),
            grows_mounted_filesystems: self
                .can_grow_mounted(&classes, described.as_ref().ok())
                .await?,
            rwx: match spec.is_loop() {
                true => Mode::VARIANTS.to_vec(),
                false => spec.capabilities.rwx.clone(),
            },
            modes: classes.modes(),
            volume_limit: usable.iter().filter_map(|it| it.limit).min(),
            room: usable.iter().filter_map(|it| it.room).min(),
            is_node_local: matches!(reach, Some((_, Skip::Inapplicable(_)))),
            reach,
            gated: described.map(drop),
        };
        if spec.capabilities.block == Some(false) {
            capabilities.modes.remove(&Mode::Block);
        }
        Ok(Storage {
            slots: (capabilities.room).map(|it| Semaphore::new(it.min(u32::MAX as usize))),
            spec: spec.clone(),
            driver,
            nodes: found,
            classes,
            capabilities,
            plugins: plugins.clone(),
            inventory: Inventory::new(probed, spec, values).await?,
            namespace: self.namespace.to_owned(),
            leaked_volumes: Mutex::default(),
        })
    }

    /// ext4 asks for a capability that root lacks in some sandboxes. Other filesystems do not, and a
    /// driver that does nothing on the node grows none there.
    async fn can_grow_mounted(
        &self,
        classes: &Classes,
        driver: Option<&Description>,
    ) -> Result<bool> {
        let parameters = classes::parameters_of(classes.get(Mode::Filesystem, Binding::Immediate));
        let fs_type = parameters.fs_type().ok().flatten();
        let needs_it = fs_type.is_none_or(|it| it.starts_with("ext"))
            && driver.is_none_or(|it| it.expands_on_node);
        match self.probed.probes.first().filter(|_| needs_it) {
            Some(probe) => probe.ask(Request::MayExceedLimits).await,
            None => Ok(true),
        }
    }

    /// It learns the Secrets that they name, before the driver can be sent one.
    async fn templates(&self, values: &Values) -> Result<Vec<ClassTemplate>> {
        let templates =
            classes::templates(&self.probed.run.client, &self.spec.classes, values).await?;
        let named =
            (templates.iter()).flat_map(|it| Reference::in_class(&it.fields, self.namespace));
        self.probed.learn_secrets(named.collect()).await;
        Ok(templates)
    }

    /// Returns what the placeholders stand for.
    async fn prepare(&self, backends: &mut Backends) -> Result<Values> {
        let (run, secrets) = (&self.probed.run, self.spec.secrets.values());
        let mut values = Values::default().with("namespace", self.namespace);
        if !secrets.is_empty() {
            let mut secret = run.named(SECRET);
            secret["stringData"] = json!(secrets);
            let objects = SECRETS.within(&run.client, self.namespace);
            objects.ensure(&secret).await?;
            self.probed.secrets.count_as_read(Reference {
                namespace: self.namespace.to_owned(),
                name: SECRET.to_owned(),
            });
            values = values.with("secret", SECRET);
        }
        for (key, value) in secrets {
            values = values.with(format!("secret.{key}"), value);
        }
        *backends = Backends::new(self.start_time);
        for (name, backend) in &self.spec.backends {
            values = backends.add(self.probed, name, backend, values).await?;
        }
        Ok(values)
    }

    async fn run_programs(&self, values: &Values) -> Result<Started> {
        let Self { probed, spec, .. } = *self;
        if let Err(why) = &probed.cluster.facts().capabilities.reach_nodes {
            return Err(Error::unmet(
                format!("plugfest cannot run a driver here: {why}"),
                "name a class of the cluster's own with --storage-class",
            ));
        }
        let (programs, fields) = match &spec.source {
            Source::Programs(given) => {
                let nodes = match spec.capabilities.multi_node {
                    Some(false) => 1,
                    _ => probed.cluster.facts().nodes.len(),
                };
                // The guest is not root, and a bare driver has no manifest to say who opens its volumes to it.
                let mut fields = json!({"fsGroupPolicy": "File"});
                for (key, value) in given.csi_driver.as_object().into_iter().flatten() {
                    fields[key] = value.clone();
                }
                let kubeconfig = match given.needs_a_kubeconfig() {
                    true => Some(Programs::kubeconfig(probed, self.namespace).await?),
                    false => None,
                };
                let programs =
                    Programs::start(probed, given, values, kubeconfig, nodes, self.start_time);
                (programs.await?, fields)
            }
            _ => (
                Programs::start_loop_driver(probed, self.start_time).await?,
                Value::Null,
            ),
        };
        let driver = programs.describe(probed).await?;
        tokio::try_join!(
            programs.register(probed, &driver, &fields),
            programs.start_sidecars(probed, self.namespace, spec)
        )?;
        Ok((Plugins::Programs(programs), Ok(driver)))
    }

    async fn deploy(
        &self,
        given: &Deployment,
        values: &Values,
        installation: &mut Installation,
    ) -> Result<Started> {
        let (probed, capabilities) = (self.probed, &self.probed.cluster.facts().capabilities);
        manifests::load_images(probed, &given.images).await?;
        let installed = async {
            installation
                .add(probed, self.namespace, given, values)
                .await?;
            let Some(mut selection) = given.pods.clone() else {
                return Ok(None);
            };
            selection.namespace = values.public().fill(&selection.namespace);
            Pods::find(probed, &selection, self.start_time)
                .await
                .map(Some)
        };
        let found = match probed.cluster.own_nodes().is_some() && !given.manifests.is_empty() {
            true => nodes::preferring_the_first(probed, installed).await?,
            false => installed.await?,
        };
        let no_gate = |why: &str| Err(format!("the driver has no gate in front of it{why}"));
        let Some(pods) = found else {
            return Ok((
                Plugins::Unknown,
                no_gate(": `plugfest driver-file` writes a driver file that says where to put one"),
            ));
        };
        let described = match (&capabilities.reach_nodes, pods.unprobed_node(probed)) {
            (Err(why), _) => no_gate(&format!(": {why}")),
            _ if capabilities.disrupt.is_err() && !pods.are_ours => {
                no_gate(", which needs --allow-disruptive")
            }
            (_, Some(node)) => no_gate(&format!(
                ": its controller is on {node}, which has no probe"
            )),
            _ => match pods.put_gates_in(probed).await {
                Ok(driver) => Ok(driver),
                Err(error) => {
                    return Err(Plugins::Pods(Box::new(pods)).with_logs(probed, error).await);
                }
            },
        };
        Ok((Plugins::Pods(Box::new(pods)), described))
    }

    async fn describe_by_the_api(&self, name: String) -> Result<Description> {
        let objects = csi_drivers(&self.probed.release).all(&self.probed.run.client);
        let object: Option<CsiDriver> = objects.read(&name).await?;
        Ok(Description {
            name,
            attaches: object.is_none_or(|it| it.spec.attach_required),
            stages: self.spec.capabilities.stage == Some(true),
            ..Default::default()
        })
    }

    async fn registrations(&self, plugins: &Plugins, driver: &str) -> Result<Vec<Registration>> {
        let (client, names) = (&self.probed.run.client, &self.probed.cluster.facts().nodes);
        let is_new = self.spec.brings_its_driver();
        let (least, most, time) = match plugins {
            Plugins::Programs(it) => (it.nodes, it.nodes, self.start_time),
            Plugins::Pods(it) => (it.nodes(), it.nodes(), self.start_time),
            Plugins::Unknown if is_new => (1, names.len(), self.start_time),
            // A class alone may be of a provisioner that is no CSI driver.
            Plugins::Unknown => (self.spec.name.iter().count(), names.len(), KNOWN_TIME),
        };
        let registered = async |least: usize| {
            let found = nodes::registrations(client, &names[..most], driver).await?;
            match names[..least].get(found.len()) {
                Some(node) => Err(Error::unmet(
                    format!("kubelet on {node} has not registered the driver {driver}"),
                    "see that the driver is installed and answers NodeGetInfo, and see kubelet's log",
                )),
                None => Ok(found),
            }
        };
        let _activity = activity("waiting for kubelet to register the driver");
        let some = until(time, || registered(least)).await?;
        if !is_new || some.len() == most {
            return Ok(some);
        }
        // Its pods start at about the same time, but it need not have one on every node.
        match until(OTHER_NODES_TIME, || registered(most)).await {
            Ok(all) => Ok(all),
            Err(_) => registered(least).await,
        }
    }

    fn reach(&self, found: &[Registration]) -> Option<(usize, Skip)> {
        let nodes = self.probed.cluster.facts().nodes.len();
        if self.spec.is_loop() && found.len() < nodes {
            let why =
                "the loop driver serves several nodes only where they share a kernel and a folder";
            return Some((found.len(), Skip::Untestable(why.to_owned())));
        }
        nodes::reach(found, nodes, self.spec.capabilities.multi_node)
    }
}
