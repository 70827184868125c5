//! One pass over one VM: mount, tell the guest, unmount.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::reflector::{ObjectRef, Store};

use super::defect::Hooks;
use super::gone::unless_gone;
use super::launcher::Launcher;
use super::migration::{self, Copy, Part, Transfer};
use super::plan::{self, Change, Targets};
use super::pod_dir::Backing;
use super::record::{Entry, Record, Records};
use super::source::Source;
use super::transfers::Transfers;
use crate::api::{MigrationState, Status, VmPhase, Vmi, VolumeStatus};
use crate::cache::is_shared;
use crate::guest::protocol::{Domain, Run};
use plugfest_contract::Device;

pub(super) struct Node<'a> {
    pub name: &'a str,
    pub pods: &'a Path,
    pub records: &'a Records,
    pub claims: &'a Store<PersistentVolumeClaim>,
    /// Nothing until the first migration.
    pub transfers: Option<Transfers>,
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
    pub transfer: Option<Transfer>,
}

struct Pass<'a> {
    node: &'a Node<'a>,
    vm_uid: &'a str,
    launcher: Launcher,
    record: Record,
    fixed: BTreeSet<Device>,
    progress: Progress,
}

/// `vm` is absent once it is deleted, or has nothing to do with this node any more.
pub(super) fn run(node: &Node, vm_uid: &str, vm: Option<&Vmi>) -> io::Result<Progress> {
    let part = vm.and_then(|vm| Some((vm, Part::of(vm, node.name)?)));
    let named = part.and_then(|(vm, part)| node.launcher_for(vm, part));
    let record = node.records.load(vm_uid)?;
    let Some(record) = record.or_else(|| named.as_deref().map(Record::new)) else {
        return Ok(Progress::default());
    };
    // The record of a launcher that an earlier migration has left is dealt with first.
    let is_named = named.as_ref().map(|it| *it == record.launcher_uid);
    let launcher = Launcher::open(node.pods, &record.launcher_uid, node.serves_kubevirt)?;
    let fixed = unless_gone(launcher.grant_fixed())?.unwrap_or_default();
    let mut pass = Pass {
        node,
        vm_uid,
        launcher,
        record: node.hooks.record(vm, part.map(|it| it.1), record),
        fixed,
        progress: Progress::default(),
    };
    let has_guest = pass.launcher.has_guest();
    match part.filter(|_| is_named != Some(false)) {
        Some((_, Part::Left(_))) => pass.leave(is_named.is_some())?,
        Some((vm, Part::Home)) if has_guest && !vm.has_ended() => pass.converge(vm)?,
        Some((vm, Part::Target(state))) if has_guest && !vm.has_ended() => match is_named {
            Some(_) => pass.receive(vm, state)?,
            None => pass.progress.waiting = true,
        },
        // The container runs a moment before the guest listens.
        Some((vm, part))
            if !vm.has_ended() && (part != Part::Home || vm.status.phase == VmPhase::Scheduled) =>
        {
            pass.progress.waiting = true
        }
        part => {
            pass.release_all()?;
            let has_let_go = node.serves_kubevirt && !pass.progress.waiting;
            let home = part.filter(|it| has_let_go && it.1 == Part::Home);
            pass.progress.status = home.and_then(|it| plan::last_status(it.0));
        }
    }
    Ok(pass.progress)
}

impl Node<'_> {
    /// Its UID. KubeVirt goes on listing a launcher that a migration has left.
    fn launcher_for(&self, vm: &Vmi, part: Part) -> Option<String> {
        let active = vm.status.active_pods.iter();
        let here = Vec::from_iter(active.filter(|it| it.1 == self.name).map(|it| it.0));
        let uid_of = |name| self.transfers.as_ref()?.pod(vm, name)?.uid();
        let has_guest = |uid: &&&String| {
            Launcher::open(self.pods, uid, self.serves_kubevirt).is_ok_and(|it| it.has_guest())
        };
        match part {
            Part::Home if here.len() > 1 => here
                .iter()
                .find(has_guest)
                .or(here.first())
                .copied()
                .cloned(),
            Part::Home => here.first().copied().cloned(),
            Part::Target(state) => uid_of(&state.target_pod).filter(|it| here.contains(&it)),
            Part::Left(name) => uid_of(name),
        }
    }

    fn copy(&self, vm: &Vmi) -> Copy {
        let known = self.transfers.as_ref().zip(vm.status.migration());
        known
            .map(|(transfers, state)| transfers.copy(vm, state))
            .unwrap_or_default()
    }

    fn is_shared(&self, vm: &Vmi, claim: &str) -> bool {
        let found = self
            .claims
            .get(&ObjectRef::new(claim).within(vm.namespace()));
        self.hooks.is_shared(found.is_some_and(|it| is_shared(&it)))
    }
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
        let (mut domain, copy) = (
            plan::domain(vm, &wanted, &self.targets()?),
            self.node.copy(vm),
        );
        domain.run = self
            .node
            .hooks
            .run(vm, &copy, migration::run_at_home(vm, &copy));
        let guest = match self.launcher.sync_guest(&domain) {
            // It is still at work on slow disks, and has not failed.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.progress.waiting = true;
                return Ok(());
            }
            answer => answer?,
        };
        for (name, error) in guest.errors {
            self.note(Err(io::Error::other(error)), "plug", &name);
        }
        self.unmount_except(&to_mount, &guest.open)?;
        let targets = self.targets()?;
        let mut status = plan::status(vm, &self.record, &targets, &guest.open);
        migration::say_if_migratable(vm, &mut status, |claim| self.node.is_shared(vm, claim));
        self.progress.transfer =
            migration::as_source(&mut status, &copy, guest.memory, Timestamp::now());
        self.progress.status = Some(status);
        Ok(())
    }

    /// On a migration's target, whose guest opens nothing yet.
    fn receive(&mut self, vm: &Vmi, state: &MigrationState) -> io::Result<()> {
        let entries = migration::disks_of_target(vm, state);
        let (wanted, targets) = (Vec::from_iter(&entries), self.targets()?);
        for entry in &wanted {
            let mounted = self.mount(vm, entry, &targets);
            self.note(mounted, "mount", &entry.name);
        }
        self.unmount_except(&wanted, &BTreeSet::new())?;
        let (targets, copy, mut status) = (self.targets()?, self.node.copy(vm), vm.status.clone());
        if let Some(why) = self.progress.failures.first() {
            (status.migration_state.iter_mut()).for_each(|it| it.fail(Timestamp::now(), why));
        } else if !self.progress.waiting
            && wanted
                .iter()
                .all(|it| plan::usable(&targets, &it.name).is_some())
        {
            if let Copy::Complete(memory) = copy.clone() {
                let run = Run::Pause;
                self.launcher.sync_guest(&Domain {
                    run,
                    memory,
                    ..Default::default()
                })?;
            }
            migration::as_target(&mut status, &copy, Timestamp::now());
        }
        self.progress.status = Some(status);
        Ok(())
    }

    /// The guest exits last, since the pods that hold its disks may go as soon as it has.
    fn leave(&mut self, is_its_guest: bool) -> io::Result<()> {
        self.release_all()?;
        if is_its_guest && !self.progress.waiting {
            let run = Run::Exit;
            unless_gone(self.launcher.sync_guest(&Domain {
                run,
                ..Default::default()
            }))?;
        }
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
