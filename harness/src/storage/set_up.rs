//! Brings the storage up on one cluster, and learns what it can do.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::abilities::{Abilities, Obstacle};
use super::backends::Backends;
use super::classes::{self, Classes};
use super::errands::Errand;
use super::manifests::{self, Installation};
use super::nodes::{self, Registration};
use super::pods::Pods;
use super::programs::Programs;
use super::spec::{Deployment, Source, Spec, Values};
use super::{CONTROLLER, Description, Plugins, Storage, csi_drivers, parse_quantity};
use crate::error::{Error, Result};
use crate::history::Remnant;
use crate::objects::{CLAIMS, EVENTS, PVS, SECRETS, name_of, text};
use crate::scenario::{Binding, Mode};
use crate::stage::Stage;
use crate::system::until;

const SECRET: &str = "driver";
const SMALLEST: &str = "16Mi";

/// What was started for the driver, and must go again even if the driver never comes up.
#[derive(Default)]
pub struct Fittings {
    pub backends: Backends,
    pub installation: Installation,
}

pub struct SetUp<'a> {
    pub stage: &'a Stage,
    pub spec: &'a Arc<Spec>,
    /// The run's own.
    pub namespace: &'a str,
    /// For each thing that has to start.
    pub start_time: Duration,
}

/// A driver that runs. `Err` says why it has no gates, and so has not described itself.
type Started = (Plugins, Result<Description, String>);

impl SetUp<'_> {
    pub async fn run(&self, fittings: &mut Fittings) -> Result<Storage> {
        let Self { stage, spec, .. } = *self;
        let values = self.prepare(&mut fittings.backends).await?;
        let (plugins, described) = match &spec.source {
            Source::Deployed(given) => {
                self.deploy(given, &values, &mut fittings.installation)
                    .await?
            }
            _ => self.run_programs(&values).await?,
        };
        let mut models = classes::models(&stage.run.client, &spec.classes, &values).await?;
        let said = described.as_ref().ok().map(|it| it.name.as_str());
        let name = classes::driver_name(&models, [said, spec.name.as_deref()])?.to_owned();
        let driver = match &described {
            Ok(driver) => driver.clone(),
            Err(_) => self.describe_by_the_api(name).await?,
        };
        if matches!(plugins, Plugins::Programs(_)) && !spec.secrets.values().is_empty() {
            models
                .iter_mut()
                .for_each(|it| it.use_secret(self.namespace, SECRET));
        }
        let found = self.registrations(&plugins, &driver.name).await?;
        let reach = self.reach(&found);
        let usable = &found[..reach
            .as_ref()
            .map_or(found.len(), |it| it.0.min(found.len()))];
        let topology = nodes::allowed_topologies(usable);
        let classes = Classes::create(&stage.run, &driver.name, &models, &topology).await?;
        let mut abilities = Abilities {
            attaches: driver.attaches,
            stages: (described.as_ref().ok().map(|it| it.stages)).or(spec.capabilities.stage),
            rwx: spec.capabilities.rwx.unwrap_or(spec.is_loop()),
            modes: classes.modes(),
            volume_limit: usable.iter().filter_map(|it| it.room).min(),
            reach,
            gated: described.map(drop),
        };
        if spec.capabilities.block == Some(false) {
            abilities.modes.remove(&Mode::Block);
        }
        let mut storage = Storage {
            slots: abilities
                .volume_limit
                .map(|it| Semaphore::new(it.min(u32::MAX as usize))),
            spec: spec.clone(),
            driver,
            nodes: found,
            classes,
            abilities,
            plugins,
            remnants: Mutex::default(),
        };
        match &spec.source {
            Source::Programs(_) if spec.capabilities.block.is_none() => {
                self.try_block_mode(&mut storage).await
            }
            Source::Deployed(it) if it.pods.is_some() || !it.manifests.is_empty() => {
                self.await_provisioner(&storage).await?
            }
            _ => {}
        }
        Ok(storage)
    }

    /// Returns what the placeholders stand for.
    async fn prepare(&self, backends: &mut Backends) -> Result<Values> {
        let (run, secrets) = (&self.stage.run, self.spec.secrets.values());
        let mut values = Values::default().with("namespace", self.namespace);
        if !secrets.is_empty() {
            let mut secret = run.named(SECRET);
            secret["stringData"] = json!(secrets);
            SECRETS
                .within(&run.client, self.namespace)
                .ensure(&secret)
                .await?;
            values = values.with("secret", SECRET);
        }
        for (key, value) in secrets {
            values = values.with(format!("secret.{key}"), value);
        }
        *backends = Backends::new(self.start_time);
        for (name, backend) in &self.spec.backends {
            values = backends.add(self.stage, name, backend, values).await?;
        }
        Ok(values)
    }

    async fn run_programs(&self, values: &Values) -> Result<Started> {
        let Self { stage, spec, .. } = *self;
        if let Err(why) = &stage.cluster.facts().abilities.reach_nodes {
            return Err(Error::unmet(
                format!("plugfest cannot run a driver here: {why}"),
                "name a class of the cluster's own with --storage-class",
            ));
        }
        let (programs, fields) = match &spec.source {
            Source::Programs(given) => {
                let nodes = match spec.capabilities.multi_node {
                    Some(false) => 1,
                    _ => stage.cluster.facts().nodes.len(),
                };
                // The guest is not root, and a bare driver has no manifest to say who opens its volumes to it.
                let mut fields = json!({"fsGroupPolicy": "File"});
                for (key, value) in given.csi_driver.as_object().into_iter().flatten() {
                    fields[key] = value.clone();
                }
                (
                    Programs::start(stage, given, values, nodes, self.start_time).await?,
                    fields,
                )
            }
            _ => (
                Programs::start_loop_driver(stage, self.start_time).await?,
                Value::Null,
            ),
        };
        let driver = programs.describe(stage).await?;
        tokio::try_join!(
            programs.register(stage, &driver, &fields),
            programs.start_sidecars(stage, self.namespace, spec.timeouts.calls)
        )?;
        Ok((Plugins::Programs(programs), Ok(driver)))
    }

    async fn deploy(
        &self,
        given: &Deployment,
        values: &Values,
        installation: &mut Installation,
    ) -> Result<Started> {
        let (stage, abilities) = (self.stage, &self.stage.cluster.facts().abilities);
        manifests::load_images(stage, &given.images).await?;
        installation
            .add(stage, self.namespace, given, values)
            .await?;
        let no_gate = |why: &str| Err(format!("the driver has no gate in front of it{why}"));
        let Some(mut selection) = given.pods.clone() else {
            return Ok((Plugins::Unknown, no_gate("")));
        };
        selection.namespace = values.fill(&selection.namespace);
        let pods = Pods::find(stage, &selection, self.start_time).await?;
        let described = match (&abilities.reach_nodes, pods.unprobed_node(stage)) {
            (Err(why), _) => no_gate(&format!(": {why}")),
            _ if abilities.disrupt.is_err() && given.manifests.is_empty() => {
                no_gate(", which needs --allow-disruptive")
            }
            (_, Some(node)) => no_gate(&format!(
                ": its controller is on {node}, which has no probe"
            )),
            _ => Ok(pods.put_gates_in(stage).await?),
        };
        Ok((Plugins::Pods(pods), described))
    }

    async fn describe_by_the_api(&self, name: String) -> Result<Description> {
        let objects = csi_drivers(&self.stage.release).all(&self.stage.run.client);
        let object = objects.get(&name).await?.unwrap_or_default();
        Ok(Description {
            name,
            attaches: object["spec"]["attachRequired"] != false,
            stages: self.spec.capabilities.stage == Some(true),
            ..Default::default()
        })
    }

    async fn registrations(&self, plugins: &Plugins, driver: &str) -> Result<Vec<Registration>> {
        let (client, names) = (&self.stage.run.client, &self.stage.cluster.facts().nodes);
        let is_new = self.spec.brings_its_driver();
        let (least, most, time) = match plugins {
            Plugins::Programs(it) => (it.nodes, it.nodes, self.start_time),
            Plugins::Pods(it) => (it.nodes(), it.nodes(), self.start_time),
            Plugins::Unknown if is_new => (1, names.len(), self.start_time),
            // A class alone may be of a provisioner that is no CSI driver.
            Plugins::Unknown => (
                self.spec.name.iter().count(),
                names.len(),
                Duration::from_secs(5),
            ),
        };
        let registered = || async {
            let found = nodes::registrations(client, &names[..most], driver).await?;
            match found.len() < least {
                true => Err(Error::unmet(
                    format!(
                        "kubelet on {} has not registered the driver {driver}",
                        names[found.len()]
                    ),
                    "see that the driver is installed and answers NodeGetInfo, and see kubelet's log",
                )),
                false => Ok(found),
            }
        };
        until(time, registered).await
    }

    fn reach(&self, found: &[Registration]) -> Option<(usize, Obstacle)> {
        let nodes = self.stage.cluster.facts().nodes.len();
        if self.spec.is_loop() && found.len() < nodes {
            let why =
                "the loop driver serves several nodes only where they share a kernel and a folder";
            return Some((found.len(), Obstacle::Untestable(why.to_owned())));
        }
        nodes::reach(found, nodes, self.spec.capabilities.multi_node)
    }

    fn size(&self) -> &str {
        super::larger(self.spec.minimum_size.as_deref(), SMALLEST)
    }

    /// CSI has no capability for it. Any other failure is left for the trials to show.
    async fn try_block_mode(&self, storage: &mut Storage) {
        let (stage, name) = (self.stage, self.stage.run.name("block-mode"));
        let class = storage.classes.get(Mode::Block, Binding::Immediate);
        let mut parameters: std::collections::BTreeMap<String, String> =
            serde_json::from_value(class["parameters"].clone()).unwrap_or_default();
        parameters.retain(|key, _| !key.starts_with("csi.storage.k8s.io/"));
        let create = Errand::CreateBlock {
            name: name.clone(),
            bytes: parse_quantity(self.size()).unwrap_or_default(),
            parameters,
            topology: storage
                .nodes
                .first()
                .map(|it| it.topology.clone())
                .unwrap_or_default(),
        };
        let (Ok(controller), true) = (
            storage.plugins.endpoint(stage, CONTROLLER),
            storage.abilities.modes.contains(&Mode::Block),
        ) else {
            return;
        };
        let secrets = storage.secrets_for(stage, "provisioner").await;
        let time = self.start_time + self.spec.timeouts.calls;
        match controller.send(stage, create, &secrets, time).await {
            Ok(None) => drop(storage.abilities.modes.remove(&Mode::Block)),
            Ok(Some(handle)) => drop(storage.sweep(stage, vec![Remnant::of_handle(handle)]).await),
            Err(Error::Reported(_)) => {}
            Err(_) => storage.remember([Remnant {
                name,
                ..Default::default()
            }]),
        }
    }

    /// Sidecars that have just started first wait for their leases, which is no trial's fault.
    async fn await_provisioner(&self, storage: &Storage) -> Result {
        let (run, time) = (&self.stage.run, self.start_time + self.spec.timeouts.calls);
        let mode = storage
            .abilities
            .modes
            .last()
            .copied()
            .unwrap_or(Mode::Filesystem);
        let class = name_of(storage.classes.get(mode, Binding::Immediate));
        let (claims, mut claim) = (
            CLAIMS.within(&run.client, self.namespace),
            run.named("first"),
        );
        claim["spec"] = storage.claim_spec(
            class,
            mode,
            crate::scenario::AccessMode::ReadWriteOnce,
            SMALLEST,
        );
        claims.ensure(&claim).await?;
        let is_bound = || async {
            let claim = claims.get("first").await?.unwrap_or_default();
            if claim["status"]["phase"] == "Bound" {
                return Ok(text(&claim, "/spec/volumeName").to_owned());
            }
            let events = EVENTS.within(&run.client, self.namespace).list("").await?.0;
            let last = events
                .iter()
                .filter(|it| it["involvedObject"]["name"] == "first");
            let last =
                last.max_by_key(|it| (it["type"] == "Warning", crate::objects::version_of(it)));
            Err(Error::unmet(
                format!(
                    "the driver provisioned no volume in {time:?}: {}",
                    last.map_or("", |it| text(it, "/message"))
                ),
                "check `storageClasses` in the driver file, and see the provisioner's log",
            ))
        };
        let bound = until(time, is_bound).await;
        claims.delete("first", false).await?;
        let pv = bound?;
        let is_gone = || async {
            let left = |_| {
                Err(Error::unmet(
                    format!("the driver did not delete the volume of PV {pv} in {time:?}"),
                    "see the provisioner's log, and delete that volume in your storage",
                ))
            };
            PVS.all(&run.client).get(&pv).await?.map_or(Ok(()), left)
        };
        until(time, is_gone).await
    }
}
