//! Reads the steps that change a VM's disks, or move it.

use std::collections::BTreeSet;

use super::reader::{self, Reader, SAY_REFUSED};
use super::steps::{disk_name, taken};
use super::{Action, Disk, Hotplug, RunStrategy};
use crate::document::{Fields, Mistake, Node, Read};

impl Reader {
    pub fn plug(&mut self, body: &Node, fields: &Fields) -> Read<Action> {
        let (vm, refused) = (self.vm_of(body, fields)?, fields.flag("refused", false)?);
        let (list, alias) = self.disk_list(fields)?;
        let disks = list.set(|item| {
            let volume = self.volume(item)?;
            let name = alias.clone().unwrap_or_else(|| volume.clone());
            match self.volumes[&volume].state_of {
                Some(_) => Err(item.mistake("a state claim cannot be plugged")),
                None => self.for_a_vm(item).map(|volume| Disk { name, volume }),
            }
        })?;
        let persist = self.persist(&vm, fields)?;
        Ok(Action::Plug {
            vm,
            disks,
            refused,
            persist,
        })
    }

    pub fn unplug(&mut self, body: &Node, fields: &Fields) -> Read<Action> {
        let (vm, refused) = (self.vm_of(body, fields)?, fields.flag("refused", false)?);
        let (list, alias) = self.disk_list(fields)?;
        let (desired, mut gone) = (&self.desired, BTreeSet::new());
        if self.vms[&vm].run_strategy.is_none() {
            (desired.instance(&vm)).map_err(|it| reader::refused(body, &it))?;
        }
        let disks = list.set(|item| {
            let Some(name) = &alias else {
                // A word does not mean a disk that an earlier word of the list has taken out.
                let (word, is_there) =
                    (item.text()?, |it: &Disk| refused || gone.insert(it.clone()));
                let present = desired.disks_called(&vm, &word).find(is_there);
                return present.map_or_else(|| Ok(Disk::of(&self.volume(item)?)), Ok);
            };
            let disk = Disk::named(name, &self.volume(item)?);
            if refused || desired.disk_called(&vm, name).as_ref() == Some(&disk) {
                return Ok(disk);
            }
            let cause = format!("`{item}` is not plugged into VM {vm} as `{name}` at this step");
            Err(item.mistake(cause).help(SAY_REFUSED))
        })?;
        let persist = self.persist(&vm, fields)?;
        Ok(Action::Unplug {
            vm,
            disks,
            refused,
            persist,
        })
    }

    /// A step's `volumes`, and its `as`.
    fn disk_list(&mut self, fields: &Fields) -> Read<(Node, Option<String>)> {
        let list = self.spread(fields.need("volumes")?);
        let alias = fields.maybe("as", |alias| match list.items().len() {
            1 if self.groups.contains_key(&alias.to_string()) => Err(taken(alias)),
            1 => disk_name(alias),
            _ => Err(alias.mistake("`as` names one volume, not several")),
        })?;
        Ok((list, alias))
    }

    fn persist(&self, vm: &str, fields: &Fields) -> Read<bool> {
        let Some(flag) = fields.get("persist") else {
            return Ok(true);
        };
        self.must_be_a_virtual_machine(vm, flag)?;
        if !flag.boolean()? && self.hotplug == Some(Hotplug::Declarative) {
            let mistake =
                flag.mistake("with `hotplug: declarative`, every change is made to the template");
            return Err(mistake.help("use `hotplug: requests`"));
        }
        flag.boolean()
    }

    pub fn must_be_a_virtual_machine(&self, vm: &str, at: &Node) -> Read<RunStrategy> {
        self.vms[vm].run_strategy.ok_or_else(|| {
            let mistake = at.mistake(format!("VM {vm} is no VirtualMachine"));
            mistake.help("give it `kind: VirtualMachine` under `vms`")
        })
    }

    pub fn restart_vm(&mut self, body: &Node, fields: &Fields) -> Read<Action> {
        fields.refuse(&["component", "node"], "vm")?;
        let vm = self.vm_of(body, fields)?;
        match self.must_be_a_virtual_machine(&vm, body)? {
            RunStrategy::Once => {
                let mistake = body.mistake("a VM with the run strategy `Once` cannot be restarted");
                Err(mistake.help("`stop` it, and `start` it"))
            }
            _ => Ok(Action::RestartVm(vm)),
        }
    }

    pub fn migrate(&mut self, body: &Node, fields: &Fields) -> Read<Action> {
        let refused = fields.flag("refused", false)?;
        if refused {
            fields.refuse(&["as"], "refused")?;
        } else if self.nodes < 2 {
            return Err(body.mistake("this needs two nodes").help("say `nodes: 2`"));
        }
        Ok(Action::Migrate {
            vm: self.vm_of(body, fields)?,
            node: fields.maybe("node", |it| self.node_number(it))?,
            name: fields.maybe("as", Node::name)?,
            refused,
        })
    }

    pub fn migration(&self, node: &Node) -> Read<String> {
        let (name, all) = (node.text()?, &self.desired.migrations);
        match all.contains(&name) {
            true => Ok(name),
            false => Err(Mistake::unknown(
                node.at,
                "migration",
                &name,
                &Vec::from_iter(all),
            )),
        }
    }

    pub fn drain(&mut self, fields: &Fields) -> Read<Action> {
        self.needs.edits_node = true;
        let (gate, node) = (fields.need("as")?.name()?, self.node(fields)?);
        Ok(Action::Drain { gate, node })
    }
}
