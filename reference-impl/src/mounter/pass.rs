//! One pass over one VM: mount, tell the guest, unmount.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::runtime::reflector::{ObjectRef, Store};

use super::defect::Hooks;
use super::gone::unless_gone;
use super::launcher::Launcher;
use super::plan::{self, Change, Targets};
use super::pod_dir::Backing;
use super::record::{Entry, Record, Records};
use super::source::Source;
use crate::api::{Status, VmPhase, Vmi, VolumeStatus};
use plugfest_contract::Device;

pub(super) struct Node<'a> {
    pub pods: &'a Path,
    pub records: &'a Records,
    pub claims: &'a Store<PersistentVolumeClaim>,
    pub hooks: Hooks,
    pub serves_kubevirt: bool,
}

#[derive(Default)]
pub(super) struct Progress {
    /// Nothing when there is no guest to report on.
    pub status: Option<Status>,
    /// One volume's failure does not stop the others.
    pub failures: Vec<String>,
    /// It waits for something on the node, which no watch will announce.
    pub waiting: bool,
}

struct Pass<'a> {
    node: &'a Node<'a>,
    vm_uid: &'a str,
    launcher: Launcher,
    record: Record,
    fixed: BTreeSet<Device>,
    progress: Progress,
}

/// `vm` is absent once it is deleted.
pub(super) fn run(node: &Node, vm_uid: &str, vm: Option<&Vmi>) -> io::Result<Progress> {
    let active = vm.and_then(|vm| vm.status.active_pods.keys().next());
    let record = node.records.load(vm_uid)?;
    let Some(record) = record.or_else(|| active.map(|uid| Record::new(uid))) else {
        return Ok(Progress::default());
    };
    let launcher = Launcher::open(node.pods, &record.launcher_uid, node.serves_kubevirt)?;
    let fixed = unless_gone(launcher.grant_fixed())?.unwrap_or_default();
    let mut pass = Pass {
        node,
        vm_uid,
        launcher,
        record: node.hooks.record(vm, record),
        fixed,
        progress: Progress::default(),
    };
    match vm.filter(|vm| !vm.has_ended()) {
        Some(vm) if pass.launcher.has_guest() => pass.converge(vm)?,
        // The container runs a moment before the guest listens.
        Some(vm) if vm.status.phase == VmPhase::Scheduled => pass.progress.waiting = true,
        _ => {
            pass.release_all()?;
            let has_let_go = node.serves_kubevirt && !pass.progress.waiting;
            pass.progress.status = vm.filter(|_| has_let_go).and_then(plan::last_status);
        }
    }
    Ok(pass.progress)
}

impl Pass<'_> {
    fn converge(&mut self, vm: &Vmi) -> io::Result<()> {
        let wanted = plan::wanted(vm, &self.record);
        let targets = self.targets()?;
        let to_mount = self.node.hooks.to_mount(vm, &wanted);
        for entry in &to_mount {
            let mounted = self.mount(vm, entry, &targets);
            self.note(mounted, "mount", &entry.name);
        }
        let domain = plan::domain(vm, &wanted, &self.targets()?);
        let guest = self.launcher.sync_guest(&domain)?;
        for (name, error) in guest.errors {
            self.note(Err(io::Error::other(error)), "plug", &name);
        }
        self.unmount_except(&to_mount, &guest.open)?;
        let targets = self.targets()?;
        self.progress.status = Some(plan::status(vm, &self.record, &targets, &guest.open));
        Ok(())
    }

    fn targets(&self) -> io::Result<Targets> {
        let targets = self.launcher.targets()?;
        Ok(self.node.hooks.targets(&self.record, targets))
    }

    fn release_all(&mut self) -> io::Result<()> {
        unless_gone(self.launcher.sync_guest(&Default::default()))?;
        self.unmount_except(&[], &BTreeSet::new())?;
        // There is no VM left to report to. A dying guest holds its disks for a moment.
        for failure in self.progress.failures.drain(..) {
            tracing::warn!(vm = self.vm_uid, "{failure}");
            self.progress.waiting = true;
        }
        Ok(())
    }

    fn mount(&mut self, vm: &Vmi, entry: &VolumeStatus, targets: &Targets) -> io::Result<()> {
        let has_pod = !entry.hotplug_volume.uid.is_empty();
        let claim = ObjectRef::new(entry.claim()).within(vm.namespace());
        let source = match self.node.claims.get(&claim).filter(|_| has_pod) {
            Some(claim) => {
                let found = Source::find(self.node.pods, entry, &claim)?;
                (self.node.hooks).source(self.vm_uid, entry, &self.fixed, found)?
            }
            None => None,
        };
        let target = targets.get(&entry.name).copied();
        let mounted = target.and_then(|target| target.backing);
        let offered = source.as_ref().map(Source::backing).transpose()?;
        match (plan::change(target, offered), source, mounted) {
            (Change::Mount, Some(source), _) => {
                let rule = plan::rule_to_remove(&entry.name, &self.record, targets, &self.fixed);
                self.launcher.unmount(&entry.name, rule, true)?;
                self.remember(entry, source.backing()?)?;
                self.launcher.mount(&entry.name, &source)
            }
            (change, _, Some(backing)) => {
                self.remember(entry, backing)?;
                match change {
                    Change::Grant => self.launcher.grant(&entry.name, backing),
                    _ => Ok(()),
                }
            }
            _ => {
                self.progress.waiting |= has_pod;
                Ok(())
            }
        }
    }

    fn remember(&mut self, entry: &VolumeStatus, backing: Backing) -> io::Result<()> {
        let recorded = Entry {
            claim: entry.claim().to_owned(),
            device: match backing {
                Backing::Block(device) => Some(device),
                Backing::Image { .. } => None,
            },
        };
        let before = (self.record.volumes).insert(entry.name.clone(), recorded.clone());
        match before == Some(recorded) {
            true => Ok(()),
            false => self.node.records.store(self.vm_uid, &self.record),
        }
    }

    fn unmount_except(
        &mut self,
        wanted: &[&VolumeStatus],
        in_guest: &BTreeSet<String>,
    ) -> io::Result<()> {
        let mut targets = self.targets()?;
        let hooks = &self.node.hooks;
        for name in hooks.to_unmount(plan::unwanted(wanted, &self.record, &targets, in_guest)) {
            let rule = plan::rule_to_remove(&name, &self.record, &targets, &self.fixed);
            let target = hooks.target_of(self.vm_uid, &name, &self.record, &targets);
            let unmounted = target.and_then(|target| {
                self.launcher.unmount(&target, hooks.rule(rule), false)?;
                targets.remove(&name);
                self.record.volumes.remove(&name);
                self.node.records.store(self.vm_uid, &self.record)
            });
            self.note(unmounted, "unmount", &name);
        }
        Ok(())
    }

    fn note(&mut self, result: io::Result<()>, verb: &str, volume: &str) {
        match unless_gone(result) {
            Ok(Some(())) => {}
            Ok(None) => self.progress.waiting = true,
            Err(error) => {
                let failure = format!("cannot {verb} volume {volume}: {error}");
                self.progress.failures.push(failure);
            }
        }
    }
}
