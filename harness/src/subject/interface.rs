//! All that a trial does with its subject, whichever that is.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;

use super::defect::Defect;
use super::specs::VmApi;
use super::virt_api::VirtApi;
use crate::error::Result;
use crate::history::{Role, World};
use crate::objects::{Objects, Pod};
use crate::probe::Request;
use crate::scenario::{Component, NodeNumber, Plan, Process};

pub const CONTROLLER: Process = Process::only(Component::Controller);

/// The controller, and a mounter on each node. With no nodes there is not even a controller.
pub fn processes_on(nodes: usize) -> Vec<Process> {
    let component = Component::Mounter;
    let mounters = (1..=nodes).map(|node| Process { component, node });
    let controller = (nodes > 0).then_some(CONTROLLER);
    controller.into_iter().chain(mounters).collect()
}

#[derive(Default)]
pub struct Launch {
    /// The processes whose calls go through an API gate.
    pub gated: BTreeSet<Process>,
    pub state_class: Option<String>,
    pub is_declarative: bool,
    pub defect: Option<Defect>,
    /// The names of the nodes that get a VM.
    pub nodes: Vec<String>,
}

/// Something that a process changes once it is at work.
pub type SignOfLife<'a> = BoxFuture<'a, Result<Option<String>>>;

/// The controller and the mounters that serve one trial.
#[async_trait]
pub trait Subject: Send + Sync {
    fn api(&self) -> VmApi;

    /// Those of the trial's namespace.
    fn vms(&self) -> Objects;

    fn virt_api(&self) -> Box<dyn VirtApi + '_>;

    async fn start(&self, launch: &Launch) -> Result;

    /// On a node that has been rebooted.
    async fn start_on(&self, _node: NodeNumber, _: &Launch) -> Result {
        Ok(())
    }

    async fn stop(&self) -> Result;

    /// It stays down until it is started again.
    async fn kill(&self, process: Process) -> Result;

    async fn start_again(&self, process: Process) -> Result;

    /// How long it may take a process to get back to work.
    fn restart_time(&self) -> Duration;

    fn sign_of_life(&self, process: Process, world: &World) -> SignOfLife<'_>;

    /// One that only this trial has, by the name that its probe and its gate know it by.
    fn process_named(&self, name: &str) -> Option<Process>;

    /// Where the mounter on that node records what it has done for the VM with this UID.
    fn record_of(&self, node: NodeNumber, vm: &str) -> PathBuf;

    /// What the probe on the node of one of the subject's pods is to do for it.
    fn pod_tasks(&self, pod: &Pod, role: Role, plan: &Plan, world: &World) -> Vec<Request>;

    async fn log(&self, process: Process) -> Result<String>;
}
