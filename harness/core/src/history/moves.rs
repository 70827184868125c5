//! Which instance a VM has, and which node it is on, where the cluster decides that and no step.

use super::event::Event;
use super::objects::{Change, Migration, Role};
use super::world::World;
use crate::scenario::{Consumer, Intent, MigrationPhase};

impl World {
    /// The next record that follows from the objects seen so far. The runner adds it to the history.
    pub fn due_record(&self) -> Option<Event> {
        self.instances.iter().find_map(|(consumer, instance)| {
            let Consumer::Vm(name) = consumer else {
                return None;
            };
            if instance.uid.is_empty() {
                self.virtual_machines.get(name)?;
                let mut own = self.vms.values().filter(|it| it.name == *name);
                let new = own.find(|it| !self.consumers_by_uid.contains_key(&it.uid))?;
                let (consumer, uid) = (consumer.clone(), new.uid.clone());
                return Some(Event::Created { consumer, uid });
            }
            let known = self.desired.consumers.get(consumer)?.placement.node();
            let node = self.vms.get(&instance.uid)?.node.clone();
            let has_failed = (instance.migration.as_ref())
                .and_then(|uid| self.migration(uid))
                .is_some_and(|it| it.has_ended() && it.phase != MigrationPhase::Succeeded);
            let vm = name.clone();
            (!node.is_empty() && (node != known || has_failed))
                .then_some(Event::Migrated { vm, node })
        })
    }

    pub fn migration(&self, uid: &str) -> Option<&Change<Migration>> {
        self.migrations.iter().rfind(|it| it.uid == uid)
    }

    /// The last one with that name in the scenario.
    pub fn migration_called(&self, name: &str) -> Option<&Change<Migration>> {
        (self.migrations.iter()).rfind(|it| it.called.as_deref() == Some(name))
    }

    pub fn unfinished_migration(&self, vm: &str) -> Option<&Change<Migration>> {
        (self.migrations.iter()).rfind(|it| it.vm == vm && !it.has_ended())
    }

    pub fn is_moving(&self, consumer: &Consumer) -> bool {
        (self.desired.consumers.get(consumer)).is_some_and(|it| it.placement.is_moving())
    }

    /// A launcher of a VM that runs, on a node that a migration has not ended on.
    pub(super) fn is_left_behind(&self, pod: &str) -> bool {
        (self.instances.values()).any(|it| it.left_behind.contains(pod))
    }

    pub(super) fn see_migration(&mut self, new: &Change<Migration>) {
        if let Some(known) = self.migrations.iter_mut().rfind(|it| it.uid == new.uid) {
            return *known = new.clone();
        }
        self.migrations.push(new.clone());
        let (vm, node) = (new.vm.clone(), None);
        if let Some(instance) = self.instances.get_mut(&Consumer::Vm(vm.clone())) {
            instance.migration = Some(new.uid.clone());
            if new.is_evacuation {
                self.desired.apply(&Intent::Migrate { vm, node });
            }
        }
    }

    pub(super) fn end_migration(&mut self, vm: &str, node: &str) {
        self.desired.end_migration(vm, node);
        let Some(instance) = self.instances.get_mut(&Consumer::Vm(vm.to_owned())) else {
            return;
        };
        instance.migration = None;
        let own = self.all_pods.values().filter(|it| it.owner == instance.uid);
        for launcher in own.filter(|it| it.role == Role::Launcher) {
            if launcher.node != node {
                instance.left_behind.insert(launcher.uid.clone());
            } else if launcher.is_running() {
                // A migration can be called failed, and have moved the guest all the same.
                instance.left_behind.remove(&launcher.uid);
            }
        }
        (self.sessions).retain(|(pod, _), _| !instance.left_behind.contains(pod));
    }
}
