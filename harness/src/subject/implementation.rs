//! What all of a cluster's trials share of the subject.

use std::sync::Arc;

use super::capabilities::SubjectCapabilities;
use super::choice::Choice;
use super::installed::{Installed, Kubevirt};
use super::interface::{Subject, processes_on};
use super::kinds::{Definer, KUBEVIRT_KINDS, definer_of};
use super::processes::{Controller, Processes};
use super::virt_controller::VirtController;
use crate::error::Result;
use crate::probed_cluster::ProbedCluster;
use crate::scenario::Hotplug;

const BY_REQUEST: &str = "it plugs by editing a template, which this KubeVirt ignores while it has the feature gate HotplugVolumes";
const DECLARATIVE: &str = "it gives a disk to a VirtualMachine's instance alone, for which this KubeVirt lacks the feature gate HotplugVolumes";

pub struct Implementation {
    pub choice: Choice,
    pub capabilities: SubjectCapabilities,
    /// The cluster has a CDI that acts on its DataVolumes.
    pub has_cdi: bool,
    probed: Arc<ProbedCluster>,
    programs: Programs,
}

enum Programs {
    OfEachTrial(Arc<Controller>),
    Installed(Arc<Kubevirt>),
}

impl Implementation {
    /// Fails unless it is fit to be judged. `namespace` is the run's own.
    pub async fn open(
        choice: &Choice,
        probed: &Arc<ProbedCluster>,
        namespace: &str,
        scale: f64,
    ) -> Result<Self> {
        let mut capabilities = SubjectCapabilities::of(choice);
        let has_cdi = *choice != Choice::Reference
            && definer_of(&probed.run, KUBEVIRT_KINDS.data_volumes).await? == Definer::TheUser;
        let programs = match choice {
            Choice::Reference => {
                Programs::OfEachTrial(Controller::Reference(Default::default()).into())
            }
            Choice::VirtController(file) => {
                let controller = VirtController::install(probed, file, namespace, scale).await?;
                Programs::OfEachTrial(Controller::Kubevirt(controller).into())
            }
            Choice::Installed => {
                let kubevirt = Kubevirt::find(probed, namespace).await?;
                capabilities.crash_controller = kubevirt.can_crash_controller().await?;
                if !has_cdi {
                    let why = "it has a DataVolume, and this cluster has no CDI";
                    capabilities.data_volumes = Err(why.to_owned());
                }
                match kubevirt.hotplug {
                    Hotplug::Requests => capabilities.declarative = Err(BY_REQUEST.to_owned()),
                    Hotplug::Declarative => {
                        capabilities.temporary_plugs = Err(DECLARATIVE.to_owned())
                    }
                }
                capabilities.partly_checked = kubevirt.partly_checked().await?;
                Programs::Installed(kubevirt.into())
            }
        };
        Ok(Self {
            choice: choice.clone(),
            capabilities,
            has_cdi,
            probed: probed.clone(),
            programs,
        })
    }

    /// For a trial that needs the subject on so many nodes.
    pub fn subject(&self, namespace: &str, nodes: usize) -> Box<dyn Subject> {
        match &self.programs {
            Programs::OfEachTrial(it) => Box::new(Processes {
                controller: it.clone(),
                probed: self.probed.clone(),
                namespace: namespace.to_owned(),
                processes: processes_on(nodes),
            }),
            Programs::Installed(it) => Box::new(Installed::new(it, namespace)),
        }
    }
}
