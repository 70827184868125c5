//! The names that a scenario has declared and what it wants so far, so that a step that cannot work is caught in the file.

use std::collections::BTreeMap;

use plugfest_contract::block::MOST_REGIONS;

use super::{
    Action, Component, Consumer, Desired, Disk, Hotplug, Needs, NodeNumber, Process, Refusal, Vm,
    Volume,
};
use crate::document::{Fields, Mistake, Node, Read, Value};

pub const DEFAULT_VM: &str = "vm";
/// Each has two regions, so that a consumer and its successor of the same name can overlap.
pub(super) const MOST_CONSUMERS: usize = MOST_REGIONS as usize / 2;

#[derive(Default)]
pub(super) struct Reader {
    pub nodes: usize,
    pub hotplug: Option<Hotplug>,
    pub vms: BTreeMap<String, Vm>,
    /// The file has no `vms`, so the first step that needs one brings it about.
    pub implies_vm: bool,
    pub volumes: BTreeMap<String, Volume>,
    /// The volumes that each name with a `count` stands for.
    pub groups: BTreeMap<String, Vec<String>>,
    /// What `count: limit` stands for.
    pub volume_limit: usize,
    pub consumers: Vec<Consumer>,
    /// Of the claims that have been resized.
    pub sizes: BTreeMap<String, String>,
    pub desired: Desired,
    pub needs: Needs,
}

pub(super) fn known<T>(node: &Node, kind: &str, names: &BTreeMap<String, T>) -> Read<String> {
    let (name, all) = (node.text()?, || Vec::from_iter(names.keys()));
    match names.contains_key(&name) {
        true => Ok(name),
        false => Err(Mistake::unknown(node.at, kind, &name, &all())),
    }
}

pub(super) fn too_many_consumers(at: &Node) -> Mistake {
    let cause = format!("the scenario passes the limit of {MOST_CONSUMERS} VMs and pods");
    at.mistake(cause)
}

/// As if the file had this text there.
pub(super) fn word(there: &Node, text: &str) -> Node {
    let (at, value) = (there.at, Value::Text(text.into()));
    Node { at, value }
}

impl Reader {
    pub fn group(&self, name: &Node) -> Option<&Vec<String>> {
        self.groups.get(name.as_str()?)
    }

    pub fn volume(&self, node: &Node) -> Read<String> {
        if self.group(node).is_none() {
            return known(node, "volume", &self.volumes);
        }
        let mistake = node.mistake(format!("`{node}` stands for several volumes"));
        Err(mistake.help(format!("name one of them, like `{node}-1`")))
    }

    /// The list, with each group's volumes in the place of its name.
    pub fn spread(&self, list: &Node) -> Node {
        let mut items = Vec::new();
        for item in list.items() {
            // A list that is longer has a mistake in it already, and must not grow huge.
            match self.group(item) {
                Some(names) if items.len() <= self.volumes.len() => {
                    items.extend(names.iter().map(|name| word(item, name)));
                }
                _ => items.push(item.clone()),
            }
        }
        let (at, value) = (list.at, Value::List(items.into()));
        Node { at, value }
    }

    pub fn node(&self, fields: &Fields) -> Read<NodeNumber> {
        let number = fields.maybe("node", |node| self.node_number(node))?;
        Ok(number.unwrap_or(1))
    }

    pub fn node_number(&self, node: &Node) -> Read<NodeNumber> {
        let nodes = self.nodes;
        node.number(1..=nodes).map_err(|_| {
            let help = format!("nodes are numbered from 1, and the scenario has `nodes: {nodes}`");
            node.expected("one of the scenario's nodes").help(help)
        })
    }

    pub fn vm(&mut self, node: &Node) -> Read<String> {
        if node.to_string() == DEFAULT_VM {
            self.imply_vm(node)?;
        }
        known(node, "VM", &self.vms)
    }

    /// The step's `vm`, which may be left out when there is only one.
    pub fn vm_of(&mut self, step: &Node, fields: &Fields) -> Read<String> {
        if let Some(vm) = fields.get("vm") {
            return self.vm(vm);
        }
        self.imply_vm(step)?;
        let (cause, help) = match self.vms.keys().collect::<Vec<_>>()[..] {
            [only] => return Ok(only.clone()),
            [] => ("this step needs a VM", "declare one under `vms`"),
            _ => ("there are several VMs", "say which with `vm`"),
        };
        Err(step.mistake(cause).help(help))
    }

    fn imply_vm(&mut self, at: &Node) -> Read<()> {
        if self.implies_vm && self.vms.is_empty() {
            self.vms.insert(DEFAULT_VM.to_owned(), Vm::default());
            self.take(at, &Action::Start(DEFAULT_VM.to_owned()))?;
        }
        Ok(())
    }

    /// A volume that a VM is given.
    pub fn for_a_vm(&self, node: &Node) -> Read<String> {
        let volume = self.volume(node)?;
        let cause = "a VM cannot have a volume with `readOnly`";
        match self.volumes[&volume].is_read_only {
            true => Err(node.mistake(cause).help("give it to a `pod`")),
            false => Ok(volume),
        }
    }

    /// Nothing would keep a plain pod from starting before the import.
    pub fn for_a_pod(&self, node: &Node) -> Read<String> {
        let volume = self.volume(node)?;
        match self.volumes[&volume].import {
            Some(_) => Err(node
                .mistake("a pod cannot have a DataVolume")
                .help("give it to a VM")),
            None => Ok(volume),
        }
    }

    pub fn data_volume(&self, node: &Node) -> Read<String> {
        let volume = self.volume(node)?;
        let mistake = || node.mistake(format!("`{volume}` is no DataVolume"));
        (self.volumes[&volume].import)
            .ok_or_else(|| mistake().help("give it `kind: DataVolume`"))?;
        Ok(volume)
    }

    pub fn pod(&self, node: &Node) -> Read<String> {
        let pods = self.consumers.iter().filter_map(|consumer| match consumer {
            Consumer::Pod(name) => Some((name.clone(), ())),
            Consumer::Vm(_) => None,
        });
        known(node, "pod", &pods.collect())
    }

    /// `body` is where the file has the step.
    pub fn take(&mut self, body: &Node, action: &Action) -> Read<()> {
        (self.desired.take(action, &self.vms)).map_err(|it| refused(body, &it))?;
        let started = match action {
            Action::Start(vm) => Some(Consumer::Vm(vm.clone())),
            Action::Pod { name, .. } => Some(Consumer::Pod(name.clone())),
            _ => None,
        };
        self.consumers
            .extend(started.filter(|it| !self.consumers.contains(it)));
        match self.consumers.len() > MOST_CONSUMERS {
            true => Err(too_many_consumers(body)),
            false => Ok(()),
        }
    }

    /// The disk that a condition or a fault means, by its volume or by its name in the VM.
    pub fn plugged_disk(&mut self, node: &Node, fields: &Fields) -> Read<(String, Disk)> {
        let (name, vm) = (node.text()?, fields.maybe("vm", |vm| self.vm(vm))?);
        let mut matching = (self.vms.keys())
            .filter(|owner| vm.as_ref().is_none_or(|vm| vm == *owner))
            .filter_map(|owner| Some((owner, self.desired.record(owner)?.plugged.get(&name)?)));
        match (matching.next(), matching.next()) {
            (Some((owner, disk)), None) => Ok((owner.clone(), disk.clone())),
            (Some(_), Some(_)) => Err(node
                .mistake(format!("several VMs have had `{name}`"))
                .help("say which with `vm`")),
            (None, _) => {
                self.volume(node)?;
                Err(node.mistake(format!("volume `{name}` has not been plugged at this step")))
            }
        }
    }

    pub fn process(&self, component: &Node, fields: &Fields) -> Read<Process> {
        let component: Component = component.keyword("component")?;
        if !component.is_on_every_node() {
            fields.refuse(&["node"], component.into())?;
        }
        let node = self.node(fields)?;
        Ok(Process { component, node })
    }

    pub fn needs_api(&self, step: &Node) -> Read<()> {
        let cause = "this step needs the API server, which is down";
        match self.desired.down.contains(&Process::API_SERVER) {
            true => Err(step.mistake(cause).help("restart it first")),
            false => Ok(()),
        }
    }
}

pub(super) const SAY_REFUSED: &str = "say `refused: true` to test that it is turned down";

/// It points at the name that is refused, if the step spells that out.
pub(super) fn refused(body: &Node, refusal: &Refusal) -> Mistake {
    use Refusal::*;
    let (IsThere(Consumer::Vm(name) | Consumer::Pod(name))
    | IsNotThere(Consumer::Vm(name) | Consumer::Pod(name))
    | HasDisk { volume: name, .. }
    | LacksDisk { name, .. }
    | HasClaim(name)
    | IsArmed(name)
    | IsReleased(name)) = refusal;
    let values = body.entries().unwrap_or_default().iter().map(|it| &it.1);
    let mut words = values.chain([body]).flat_map(Node::items);
    let at = words.find(|it| it.as_str() == Some(name)).unwrap_or(body);
    let mistake = at.mistake(refusal.to_string());
    let help = match refusal {
        IsThere(Consumer::Pod(_)) => "delete it first, or choose another name".to_owned(),
        IsThere(_) => "a VM starts by itself, unless `vms` gives it `autostart: false`".to_owned(),
        HasDisk { .. } | LacksDisk { .. } => SAY_REFUSED.to_owned(),
        HasClaim(_) => format!("declare it as `{name}: {{create: false}}`"),
        IsArmed(_) => "release it first, or choose another name".to_owned(),
        IsNotThere(_) | IsReleased(_) => return mistake,
    };
    mistake.help(help)
}
