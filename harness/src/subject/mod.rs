//! The hotplug implementation under test. Each trial has a controller and mounters of its own, so
//! that crashing them disturbs no other.

mod defect;
mod summaries;

use std::collections::BTreeSet;
use std::time::Duration;

use kube::api::Patch;
use plugfest_reference::api::{ClaimSource, Disk, Spec, Vmi};
use plugfest_reference::{READY_LINE, layout, requests};
use serde_json::{Value, json};

pub use self::defect::{Defect, DefectParser};
pub use self::summaries::{summarise_pod, summarise_vm};
use crate::cluster::Switch;
use crate::error::{Doing, Error, Result};
use crate::objects::{
    CLUSTER_BINDINGS, CLUSTER_ROLES, CRDS, Grant, Kind, Objects, RUN_LABEL, Run, items, name_of,
    parse_manifests, version_of,
};
use crate::probe::Request;
use crate::scenario::{Component, Process};
use crate::stage::Stage;
use crate::system::until;

pub const VMS: Kind = Kind(
    <Vmi as k8s_openapi::Resource>::API_VERSION,
    <Vmi as k8s_openapi::Resource>::URL_PATH_SEGMENT,
);
const START_TIME: Duration = Duration::from_secs(300);
const CLASSES_ROLE: &str = "reference-classes";

/// What all of a run's trials share.
async fn install(run: &Run) -> Result {
    let crds = CRDS.all(&run.client);
    run.create_roles(plugfest_reference::ROLES).await?;
    for crd in parse_manifests(plugfest_reference::CRD)? {
        if crds
            .get(name_of(&crd))
            .await?
            .is_some_and(|it| !is_a_runs(&it))
        {
            let problem =
                "the reference is deployed on this cluster, and would act on the trials' VMs";
            return Err(Error::unmet(
                problem,
                "remove it with `kubectl delete -f`, its CRD too",
            ));
        }
        let served = || async {
            // Another run may be removing it just now.
            crds.ensure(&run.label(crd.clone())).await?;
            let crd = crds.get(name_of(&crd)).await?.unwrap_or_default();
            let is = |kind| {
                items(&crd, "/status/conditions")
                    .any(|it| it["type"] == kind && it["status"] == "True")
            };
            match is("Established") && !is("Terminating") {
                true => VMS.all(&run.client).list(&run.selector()).await.map(drop),
                false => Err(Error::Reported(
                    "the API server does not serve the reference's VMs".to_owned(),
                )),
            }
        };
        until(START_TIME, served).await?;
    }
    Ok(())
}

/// Runs share the CRD, so it goes with the last of them, once that has removed its own roles.
pub async fn uninstall(run: &Run) -> Result {
    let (crds, roles) = (
        CRDS.all(&run.client),
        CLUSTER_ROLES.all(&run.client).list(RUN_LABEL).await?.0,
    );
    match roles
        .iter()
        .any(|role| name_of(role).ends_with(CLASSES_ROLE))
    {
        true => Ok(()),
        false => crds.delete_all(RUN_LABEL).await,
    }
}

fn is_a_runs(object: &Value) -> bool {
    object["metadata"]["labels"].get(RUN_LABEL).is_some()
}

/// One trial's controller and mounters.
pub struct Subject {
    namespace: String,
    processes: Vec<Process>,
    pub vms: Objects,
    /// Only the harness writes a VM's spec, and it does so one change at a time.
    editing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub struct Launch<'a> {
    /// The processes whose calls go through an API gate.
    pub gated: BTreeSet<Process>,
    pub state_class: Option<&'a str>,
    pub defect: Option<Defect>,
}

pub struct Volume {
    pub name: String,
    pub claim: String,
    pub identity: String,
}

pub enum Edit {
    Add(Vec<Volume>),
    Remove(Vec<String>),
}

impl Subject {
    /// With no nodes, it has no processes.
    pub fn new(stage: &Stage, namespace: &str, nodes: usize) -> Self {
        let mounters = (1..=nodes).map(|node| Process {
            component: Component::Mounter,
            node,
        });
        let controller = (nodes > 0).then_some(Process {
            component: Component::Controller,
            node: 1,
        });
        Self {
            namespace: namespace.to_owned(),
            processes: controller.into_iter().chain(mounters).collect(),
            vms: VMS.within(&stage.run.client, namespace),
            editing: Default::default(),
        }
    }

    pub fn processes(&self) -> &[Process] {
        &self.processes
    }

    /// Of the process, and of its API gate.
    pub fn name_of(&self, process: Process) -> String {
        format!("{}-{process}", self.namespace)
    }

    pub fn switch(&self, process: Process) -> Option<Switch> {
        self.processes
            .contains(&process)
            .then(|| Switch::of_process(process.node, self.name_of(process)))
    }

    pub async fn start(&self, stage: &Stage, launch: &Launch<'_>) -> Result {
        if !self.processes.is_empty() {
            stage
                .subject_installed
                .get_or_try_init(|| install(&stage.run))
                .await?;
        }
        let starts = self
            .processes
            .iter()
            .map(|process| self.start_one(stage, *process, launch));
        futures::future::try_join_all(starts).await.map(drop)
    }

    async fn start_one(&self, stage: &Stage, process: Process, launch: &Launch<'_>) -> Result {
        let (name, probe, installed) = (
            self.name_of(process),
            stage.probe(process.node),
            &stage.installed,
        );
        let role = process.component.to_string();
        let mut argv = installed.internal(&[&role, &format!("--namespace={}", self.namespace)]);
        if let Some(defect @ Defect::Reference(_)) = launch.defect {
            argv.push(format!("--defect={defect}"));
        }
        let grants: &[_] = if process.component == Component::Controller {
            argv.extend([
                format!("--image={}", installed.image),
                format!("--pull-policy={}", installed.pull_policy),
            ]);
            argv.extend(
                launch
                    .state_class
                    .map(|class| format!("--state-storage-class={class}")),
            );
            &[
                Grant::InNamespace("reference-controller"),
                Grant::Everywhere(CLASSES_ROLE),
            ]
        } else {
            argv.extend([
                format!("--node={}", probe.node),
                format!("--state-dir={}", stage.scratch().join(&name).display()),
            ]);
            &[Grant::InNamespace("reference-mounter")]
        };
        let token = stage
            .run
            .create_account(&self.namespace, &role, grants)
            .await?;
        let mut api = stage.cluster.facts().api.clone();
        if launch.gated.contains(&process) {
            api = probe
                .ask(Request::ApiGate {
                    name: name.clone(),
                    upstream: api,
                })
                .await?;
        }
        stage
            .spawn(process.node, &name, argv, Some(api.kubeconfig(&token)))
            .await
    }

    /// How often a process has got as far as acting on what it sees.
    pub async fn times_ready(&self, stage: &Stage, process: Process) -> Result<usize> {
        let log: String = stage
            .probe(process.node)
            .ask(Request::Log(self.name_of(process)))
            .await?;
        Ok(log.matches(READY_LINE).count())
    }

    pub async fn stop(&self, stage: &Stage) -> Result {
        for process in &self.processes {
            stage
                .probe(process.node)
                .run([Request::Forget(self.name_of(*process))])
                .await?;
        }
        CLUSTER_BINDINGS
            .all(&stage.run.client)
            .delete(&format!("{}-{CLASSES_ROLE}", self.namespace), false)
            .await
    }

    /// `region` is the part of each disk that its guest writes.
    pub fn manifest(
        name: &str,
        node_selector: Value,
        disks: Vec<Volume>,
        has_state: bool,
        region: &str,
    ) -> Result<Value> {
        let mut spec = Spec::default();
        spec.domain.devices.tpm.persistent = has_state;
        disks
            .into_iter()
            .try_for_each(|disk| add(&mut spec, disk, false))
            .doing("describe a VM")?;
        let mut manifest = json!({
            "apiVersion": VMS.0,
            "kind": "VirtualMachineInstance",
            "metadata": {"name": name, "annotations": {layout::REGION_ANNOTATION: region}},
            "spec": spec,
        });
        manifest["spec"]["nodeSelector"] = node_selector;
        Ok(manifest)
    }

    /// Returns the VM's new version, or why the change was turned down.
    pub async fn edit(&self, vm: &str, edit: Edit) -> Result<Result<u64, String>> {
        let _editing = self.editing.lock().await;
        let gone = || Err(format!("there is no VM {vm}"));
        let Some(mut object) = self.vms.get(vm).await? else {
            return Ok(gone());
        };
        let mut spec: Spec = serde_json::from_value(object["spec"].take()).doing("read a VM")?;
        let edited = match edit {
            Edit::Add(volumes) => volumes
                .into_iter()
                .try_for_each(|volume| add(&mut spec, volume, true)),
            Edit::Remove(names) => names
                .iter()
                .try_for_each(|name| requests::remove_volume(&mut spec, name)),
        };
        if let Err(refusal) = edited {
            return Ok(Err(refusal.to_string()));
        }
        let written = self
            .vms
            .patch(vm, Patch::Merge(&json!({"spec": spec})))
            .await?;
        Ok(written.map_or_else(gone, |vm| Ok(version_of(&vm))))
    }
}

fn add(spec: &mut Spec, volume: Volume, hotpluggable: bool) -> Result<(), requests::Refusal> {
    let disk = Disk {
        name: volume.name,
        serial: Some(volume.identity),
    };
    requests::add_volume(
        spec,
        disk,
        ClaimSource {
            claim_name: volume.claim,
            hotpluggable,
        },
    )
}
