//! A build of KubeVirt's controller, unmodified, with the reference's mounter and guest.
//!
//! It is made to serve a whole cluster. Here each trial has one, whose gate shows it only that
//! trial's namespace.

pub mod in_a_pod;

use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::definitions::definitions;
use super::interface::CONTROLLER;
use super::kinds::{self, Definer, KUBEVIRT_VMS, KUBEVIRTS, VIRT_CONTROLLER_ROLE};
use super::program::Program;
use crate::error::{Doing, Error, Result};
use crate::excerpt::last_lines;
use crate::gate::Confinement;
use crate::history::World;
use crate::objects::{CLAIMS, Grant, LEASES, Lease, PODS, manifest_name, parse_manifests};
use crate::probe::Request;
use crate::probed_cluster::ProbedCluster;
use crate::progress::activity;
use crate::scenario::Verb;
use crate::storage::upload;
use crate::system::until;

/// Of its lease too.
pub(super) const NAME: &str = "virt-controller";
const ROLES: &str = include_str!("roles.yaml");
const START_TIME: Duration = Duration::from_secs(30);
/// By default it listens on every interface, and on a port that only one can have.
const FLAGS: &str = "--listen=127.0.0.1 --port=0 --leader-elect-lease-duration=8s \
    --leader-elect-renew-deadline=7s --leader-elect-retry-period=2s";

#[derive(Default)]
pub struct VirtController {
    /// What runs it on the first node.
    command: Vec<String>,
    /// The kinds that are in no namespace.
    cluster_wide: Vec<String>,
}

impl VirtController {
    pub(super) async fn install(
        probed: &ProbedCluster,
        file: &Path,
        namespace: &str,
        timeout_scale: f64,
    ) -> Result<Self> {
        let run = &probed.run;
        for kind in [KUBEVIRTS, KUBEVIRT_VMS] {
            if kinds::definer_of(run, kind).await? == Definer::TheUser {
                return Err(Error::unmet(
                    "this cluster has a real KubeVirt, which would act on the trials' VMs too",
                    "leave out --virt-controller to test that one, or use --cluster local",
                ));
            }
        }
        let Some(probe) = probed.probes.first() else {
            return Ok(Self::default());
        };
        let cluster_wide = cluster_wide_kinds()?;
        run.create_roles(ROLES).await?;
        let definitions = definitions(&cluster_wide);
        let uploads = probed.uploads();
        probed.cluster.allow_programs_in(&uploads).await?;
        let ((), command) = tokio::try_join!(
            kinds::define(run, &definitions, KUBEVIRT_VMS),
            upload(probe, file, &uploads),
        )?;
        let controller = Self {
            command,
            cluster_wide,
        };
        let time = START_TIME.mul_f64(timeout_scale.clamp(1.0, 1000.0));
        controller.try_out(probed, namespace, time).await?;
        Ok(controller)
    }

    /// A program that cannot work is reported once, and not as a failure of every trial.
    async fn try_out(&self, probed: &ProbedCluster, namespace: &str, time: Duration) -> Result {
        let program = self.prepare(probed, namespace, false).await?;
        (program.start(probed, namespace, (CONTROLLER, NAME), true)).await?;
        let _activity = activity("waiting for virt-controller to take its lease");
        let leases = LEASES.within(&probed.run.client, namespace);
        let probe = probed.probe(1);
        if until(time, || leases.need::<Lease>(NAME)).await.is_err() {
            let what = format!("had not taken its leader lease after {time:?}");
            let log: String = probe.ask(Request::Log(NAME.to_owned())).await?;
            return Err(Error::program(NAME, what, last_lines(&log)));
        }
        probe.run([Request::Forget(NAME.to_owned())]).await
    }

    /// Gives a namespace the settings for a controller of its own.
    pub(super) async fn prepare(
        &self,
        probed: &ProbedCluster,
        namespace: &str,
        is_declarative: bool,
    ) -> Result<Program> {
        let installed = &probed.installed;
        let way = match is_declarative {
            true => "DeclarativeHotplugVolumes",
            false => "HotplugVolumes",
        };
        let settings = json!({
            "apiVersion": KUBEVIRTS.0,
            "kind": "KubeVirt",
            "metadata": {"name": "kubevirt"},
            "spec": {"configuration": {
                "imagePullPolicy": installed.pull_policy,
                "developerConfiguration": {
                    "useEmulation": true,
                    "featureGates": [way, "VMPersistentState"],
                    // It would want more programs in the launcher's image.
                    "disabledFeatureGates": ["ImageVolume"],
                },
            }},
            // With no phase, the settings are ignored.
            "status": {"phase": "Deploying"},
        });
        let installations = KUBEVIRTS.within(&probed.run.client, namespace);
        installations.ensure(&settings).await?;
        let uploads = probed.uploads().display().to_string();
        let mut argv = installed.internal(&["in-a-pod", namespace, &uploads]);
        argv.extend(self.command.iter().cloned());
        argv.extend(FLAGS.split_whitespace().map(str::to_owned));
        argv.push(format!("--launcher-image={}", installed.image));
        Ok(Program {
            argv,
            grants: &[
                Grant::InNamespace(NAME),
                Grant::Everywhere(VIRT_CONTROLLER_ROLE),
            ],
            confinement: Some(Confinement {
                namespace: namespace.to_owned(),
                except: self.cluster_wide.clone(),
            }),
        })
    }
}

/// Its cluster role lists them first.
fn cluster_wide_kinds() -> Result<Vec<String>> {
    let mut roles = parse_manifests(ROLES)?;
    roles.retain(|it| manifest_name(it).is_ok_and(|it| it.ends_with(VIRT_CONTROLLER_ROLE)));
    let kinds = json!(roles)[0]["rules"][0]["resources"].take();
    serde_json::from_value(kinds).doing("read virt-controller's role")
}

/// By the last words of a process that has ended.
pub fn has_lost_its_lease(log: &str) -> bool {
    last_lines(log).contains("leaderelection lost")
}

pub(super) fn adapt(mut mounter: Program) -> Program {
    mounter.argv.push("--kubevirt".to_owned());
    mounter.grants = &[Grant::InNamespace("kubevirt-mounter")];
    mounter
}

/// How often it has got as far as watching all that hotplug depends on. Its log does not say.
pub(super) fn times_ready(world: &World) -> usize {
    let watches = |resource| {
        let own = (world.requests.iter()).filter(|(from, _)| *from == CONTROLLER);
        (own.filter(|(_, it)| it.verb == Verb::Watch && it.resource == resource)).count()
    };
    let needed = [KUBEVIRT_VMS.1, "virtualmachines", PODS.1, CLAIMS.1];
    needed.into_iter().map(watches).min().unwrap_or(0)
}
