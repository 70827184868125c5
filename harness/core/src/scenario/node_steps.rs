//! Reads the steps that take a node away.

use super::reader::Reader;
use super::{Action, DeleteTarget, Fault, Intent, NodeNumber, Process};
use crate::document::{Fields, Node, Read};

impl Reader {
    /// Any but the first, which a step that names no node means.
    pub fn spare_node(&mut self, step: &Node, fields: &Fields) -> Read<NodeNumber> {
        self.needs.edits_node = true;
        match self.node(fields)? {
            1 => {
                let mistake = fields
                    .get("node")
                    .unwrap_or(step)
                    .mistake("node 1 runs the control plane, and cannot be taken away");
                Err(mistake.help("use `node: 2`, in a scenario with `nodes: 2`"))
            }
            node => Ok(node),
        }
    }

    pub fn partition(&mut self, step: &Node, fields: &Fields) -> Read<Action> {
        let (gate, node) = (fields.need("as")?.name()?, self.spare_node(step, fields)?);
        self.must_not_await(step, Intent::Rejoin(node.to_string()), "cut off")?;
        Ok(Action::Partition { gate, node })
    }

    pub fn out_of_service(&mut self, step: &Node, fields: &Fields) -> Read<Action> {
        let (gate, node) = (fields.need("as")?.name()?, self.spare_node(step, fields)?);
        self.must_not_await(step, Intent::InService(node.to_string()), "out of service")?;
        Ok(Action::OutOfService { gate, node })
    }

    /// The release of either would end both.
    fn must_not_await(&self, step: &Node, end: Intent, state: &str) -> Read<()> {
        let mut faults = self.desired.gates.iter();
        match faults.find(|it| matches!(it.1, Some(Fault::OfANode(its)) if *its == end)) {
            Some((gate, _)) => {
                let mistake = step.mistake(format!("the node is already {state} at this step"));
                Err(mistake.help(format!("release `{gate}` first")))
            }
            None => Ok(()),
        }
    }

    /// kubelet registers its node only when it starts.
    pub fn deleted_node(&mut self, number: &Node, fields: &Fields) -> Read<DeleteTarget> {
        fields.refuse(&["force"], "node")?;
        let node = self.spare_node(number, fields)?;
        match self.desired.dead_nodes.contains(&node.to_string()) {
            true => Ok(DeleteTarget::Node(node)),
            false => {
                let help = format!("put `crash: {{component: node, node: {node}}}` before it");
                Err(number
                    .mistake("only a node that has no power can be deleted")
                    .help(help))
            }
        }
    }

    pub fn must_have_power(&self, at: &Node, process: Process) -> Read<()> {
        let node = process.node;
        match process != Process::node(node) && self.desired.dead_nodes.contains(&node.to_string())
        {
            true => {
                let mistake = at.mistake(format!("node {node} has no power at this step"));
                Err(mistake.help("restart the node, which starts all that runs on it"))
            }
            false => Ok(()),
        }
    }
}
