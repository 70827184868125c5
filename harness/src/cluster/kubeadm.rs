//! Crashing Kubernetes' own components on nodes that kubeadm set up.

use std::path::PathBuf;

use plugfest_fixtures::files::COMPONENT_SCRIPT;

use super::components::program_of;
use super::interface::ProcessControl;
use crate::probe::Request;
use crate::scenario::{Component, NodeNumber};

/// The command line for one of the script's verbs. It has to run in the node's own namespaces.
pub fn command(verb: &str, component: Component) -> Option<Vec<String>> {
    let program = program_of(component)?;
    let words = ["sh", "-c", COMPONENT_SCRIPT, "component.sh", verb, program];
    Some(words.map(str::to_owned).to_vec())
}

/// `on_node` is what a probe must put before a command to run it in the node's own namespaces.
pub fn process_control(
    node: NodeNumber,
    component: Component,
    on_node: &[String],
) -> Option<ProcessControl> {
    let run = |verb| Some(Request::Run([on_node, &command(verb, component)?].concat()));
    Some(ProcessControl {
        node,
        kill: vec![run("kill")?],
        start: vec![run("start")?],
        log: run("log")?,
        credentials: None,
        carries_probe: false,
    })
}

pub fn kubeconfig_of(component: Component) -> PathBuf {
    format!("/etc/kubernetes/{component}.conf").into()
}
