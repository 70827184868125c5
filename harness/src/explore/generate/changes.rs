//! The episodes that change what is wanted.

use serde_json::json;

use super::{Disk, ScenarioBuilder, set, waiting};
use crate::explore::draft::Item;

/// A name that different volumes have in turn.
const SLOT: &str = "data";

#[derive(Clone)]
pub(super) struct Change {
    pub vm: usize,
    pub volumes: Vec<usize>,
    pub is_plug: bool,
}

impl ScenarioBuilder<'_> {
    pub(super) fn users(&self, volume: usize) -> impl Iterator<Item = usize> {
        (0..self.vms.len()).filter(move |it| self.vms[*it].disks.contains_key(&volume))
    }

    /// The plug or unplug of this volume, unless it is in use where it cannot be shared.
    fn toggle(&self, vm: usize, volume: usize) -> Option<Change> {
        let is_plug = !self.vms[vm].disks.contains_key(&volume);
        let is_near = self
            .users(volume)
            .all(|it| self.vms[it].node == self.vms[vm].node);
        (is_near || self.volumes[volume].is_shareable).then(|| Change {
            vm,
            volumes: vec![volume],
            is_plug,
        })
    }

    pub(super) fn plug_several(&mut self, vm: usize) -> Option<Change> {
        let free = (0..self.volumes.len()).filter(|it| self.users(*it).next().is_none());
        let mut volumes: Vec<_> = free.collect();
        volumes.truncate(self.dice.between(1, 2));
        (!volumes.is_empty()).then_some(Change {
            vm,
            volumes,
            is_plug: true,
        })
    }

    /// `undo` is the chance that it is about the same disk as the last.
    pub(super) fn any_change(&mut self, undo: usize) -> Option<Change> {
        if let Some((vm, volume)) = self.focus.filter(|_| self.dice.chance(undo)) {
            return self.toggle(vm, volume);
        }
        let pairs =
            (0..self.vms.len()).flat_map(|vm| (0..self.volumes.len()).map(move |it| (vm, it)));
        let changes = pairs.filter_map(|(vm, volume)| self.toggle(vm, volume));
        // To leave a disk, and to share one, are where most can go wrong.
        let weight = |it: &Change| 1 + self.users(it.volumes[0]).count().pow(2);
        let changes: Vec<_> = changes.map(|it| (weight(&it), it)).collect();
        let mut change = self.dice.weighted(changes)?;
        let others = (0..self.volumes.len()).filter(|it| *it != change.volumes[0]);
        let alike = others.filter(|it| {
            self.toggle(change.vm, *it)
                .is_some_and(|it| it.is_plug == change.is_plug)
        });
        let alike: Vec<_> = alike.collect();
        change
            .volumes
            .extend(self.dice.pick(alike).filter(|_| self.dice.chance(25)));
        Some(change)
    }

    pub(super) fn make(&mut self, change: &Change, wait: bool) {
        let names: Vec<_> = change
            .volumes
            .iter()
            .map(|it| self.volumes[*it].name)
            .collect();
        let mut body = self.of_vm(change.vm, json!({"volumes": names}));
        for volume in &change.volumes {
            self.focus = Some((change.vm, *volume));
            if !change.is_plug {
                self.vms[change.vm].disks.remove(volume);
                continue;
            }
            let alias = self.alias(change, *volume);
            set(&mut body, "as", alias);
            let (vm, own) = (&mut self.vms[change.vm], &mut self.volumes[*volume]);
            let earlier = vm.names.insert(alias.unwrap_or(own.name), *volume);
            self.is_plain &= earlier.is_none_or(|it| it == *volume);
            let state = match earlier {
                _ if wait => Disk::Working,
                None => Disk::Coming,
                Some(_) => Disk::Unsure,
            };
            vm.disks.insert(*volume, state);
            (own.is_unprovisioned, own.may_be_attached) = (false, true);
        }
        self.step(
            if change.is_plug { "plug" } else { "unplug" },
            waiting(body, wait),
        );
    }

    fn alias(&mut self, change: &Change, volume: usize) -> Option<&'static str> {
        let vm = &self.vms[change.vm];
        let holder = vm.names.get(SLOT).copied();
        let is_free = holder.is_none_or(|it| it == volume || !vm.disks.contains_key(&it));
        let chance = match holder {
            _ if change.volumes.len() > 1 || !is_free => 0,
            Some(holder) if holder == volume => 80,
            _ if self.users(volume).next().is_some() => 70,
            Some(_) => 40,
            None => 8,
        };
        self.dice.chance(chance).then_some(SLOT)
    }

    pub(super) fn change(&mut self, wait: bool) -> Option<()> {
        let change = self.any_change(25)?;
        self.make(&change, wait);
        Some(())
    }

    /// Up to `most` changes that do not wait.
    pub(super) fn hurry(&mut self, least: usize, most: usize) {
        for _ in 0..self.dice.between(least, most) {
            let change = self.any_change(50);
            change.into_iter().for_each(|it| self.make(&it, false));
        }
    }

    pub(super) fn flurry(&mut self) -> Option<()> {
        self.hurry(2, 4);
        Some(())
    }

    /// Waits for the disks that are on their way into this VM.
    pub(super) fn settle(&mut self, vm: usize) {
        for (volume, state) in self.vms[vm].disks.clone() {
            if state == Disk::Coming {
                let ready = json!({"volume": self.volumes[volume].name, "phase": "Ready"});
                self.step("await", self.of_vm(vm, ready));
                self.vms[vm].disks.insert(volume, Disk::Working);
            }
        }
    }

    /// For a volume that nobody wants.
    pub(super) fn await_detach(&mut self, volume: usize) {
        if std::mem::take(&mut self.volumes[volume].may_be_attached) {
            self.step(
                "await",
                json!({"volume": self.volumes[volume].name, "detached": true}),
            );
        }
    }

    /// A VM and a disk of it that works, or will once the VM has settled.
    pub(super) fn any_disk(&mut self) -> Option<(usize, usize)> {
        let disks = self.vms.iter().enumerate().flat_map(|(index, vm)| {
            let is_sure = vm.disks.values().all(|it| *it != Disk::Unsure);
            vm.disks
                .keys()
                .filter(move |_| is_sure)
                .map(move |it| (index, *it))
        });
        self.dice.pick(Vec::from_iter(disks))
    }

    fn any_free_volume(&mut self) -> Option<usize> {
        let free = (0..self.volumes.len()).filter(|it| self.users(*it).next().is_none());
        self.dice.pick(Vec::from_iter(free))
    }

    pub(super) fn delete_attachment_pod(&mut self, wait: bool) -> Option<()> {
        let (vm, _) = self.any_disk()?;
        self.settle(vm);
        self.take_the_pod_from(vm, wait);
        Some(())
    }

    pub(super) fn take_the_pod_from(&mut self, vm: usize, wait: bool) {
        let mut body = json!({"attachmentPod": self.vms[vm].name});
        set(&mut body, "force", self.dice.chance(25).then_some(true));
        self.step("delete", waiting(body, wait));
        self.vms[vm]
            .disks
            .values_mut()
            .for_each(|it| *it = Disk::Unsure);
    }

    pub(super) fn restart_vm(&mut self) -> Option<()> {
        let vm = self.dice.below(self.vms.len());
        let name = self.vms[vm].name;
        if self.dice.chance(30) {
            let force = self.dice.chance(50);
            self.step("delete", json!({"launcherPod": name, "force": force}));
            self.step("await", json!({"vm": name, "phase": "Failed"}));
        }
        let wait = self.dice.chance(50);
        self.step("stop", waiting(json!({"vm": name}), wait));
        self.step("start", json!(name));
        self.vms[vm].disks.clear();
        self.change(wait).or(Some(()))
    }

    pub(super) fn visit_of_a_pod(&mut self) -> Option<()> {
        let volume = self.any_free_volume()?;
        let name = format!("pod-{}", self.items.len());
        let mut pod = json!({"name": name, "volumes": self.volumes[volume].name});
        let (node, wait) = (self.dice.between(1, self.nodes), self.dice.chance(70));
        set(&mut pod, "node", (node > 1).then_some(node));
        self.step("pod", waiting(pod, wait));
        let mut deletion = json!({"pod": name});
        set(&mut deletion, "force", self.dice.chance(25).then_some(true));
        self.step("delete", waiting(deletion, wait));
        (
            self.volumes[volume].is_unprovisioned,
            self.volumes[volume].may_be_attached,
        ) = (false, true);
        Some(())
    }

    /// A disk is asked for while it has no claim.
    pub(super) fn renew_claim(&mut self) -> Option<()> {
        let volume = self.any_free_volume()?;
        let (name, vm) = (self.volumes[volume].name, self.dice.below(self.vms.len()));
        let plug = self.toggle(vm, volume)?;
        if self
            .items
            .iter()
            .flat_map(Item::steps)
            .any(|it| crate::explore::cuts::mentions(&it.body, name))
        {
            self.await_detach(volume);
            self.delete_claim(volume);
            self.step("create", json!({"claim": name}));
            self.is_plain = false;
            self.make(&plug, true);
        } else {
            self.head["volumes"][name]["create"] = json!(false);
            self.make(&plug, false);
            self.step("create", json!({"claim": name}));
        }
        Some(())
    }

    /// Two changes at once, to different volumes and VMs.
    pub(super) fn side_by_side(&mut self) -> Option<()> {
        let first = self.dice.below(self.volumes.len());
        let changes = [
            self.toggle(0, first)?,
            self.vms
                .get(1)
                .and_then(|_| self.toggle(1, (first + 1) % self.volumes.len()))?,
        ];
        let mut branches = Vec::new();
        for mut change in changes {
            let start = self.items.len();
            self.make(&change, true);
            if self.dice.chance(30) {
                change.is_plug = !change.is_plug;
                self.make(&change, true);
            }
            branches.push(self.items.split_off(start));
        }
        self.items.push(Item::Parallel(branches));
        Some(())
    }

    pub(super) fn refusal(&mut self) -> Option<()> {
        let (vm, volume) = (
            self.dice.below(self.vms.len()),
            self.dice.below(self.volumes.len()),
        );
        let verb = if self.vms[vm].disks.contains_key(&volume) {
            "plug"
        } else {
            "unplug"
        };
        self.step(
            verb,
            self.of_vm(
                vm,
                json!({"volumes": self.volumes[volume].name, "refused": true}),
            ),
        );
        self.step(
            "expect",
            json!({"vm": self.vms[vm].name, "phase": "Running"}),
        );
        Some(())
    }
}
