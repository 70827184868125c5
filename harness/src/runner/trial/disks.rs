//! Plugs and unplugs disks, and waits for each: in the step, or beside the later steps.

use tokio_util::sync::CancellationToken;

use super::current_step::{CurrentStep, Taken};
use super::guest_pod::describe;
use super::virtual_machines;
use crate::error::Result;
use crate::history::{Intent, Seen, Time, World};
use crate::invariant::Judge;
use crate::scenario::{AccessMode, Action, Consumer, Disk, Feature, Object, Plan};
use crate::subject::{Edit, Edited};

#[derive(Default)]
pub struct Disks {
    /// An installed KubeVirt takes one change at a time.
    editing: tokio::sync::Mutex<()>,
    steps_ended: CancellationToken,
}

/// What a step has asked for one disk.
#[derive(Clone)]
struct Change {
    vm: String,
    disk: Disk,
    is_plug: bool,
    /// It goes to the VirtualMachine, and from there to any instance.
    persists: bool,
    since: Time,
}

impl Disks {
    pub async fn change(
        &self,
        step: &CurrentStep,
        vm: &str,
        disks: &[Disk],
        refused: bool,
        persist: bool,
    ) -> Taken {
        let (cx, is_plug) = (&step.cx, matches!(step.action, Action::Plug { .. }));
        let has_a_template = cx.plan.vms[vm].run_strategy.is_some();
        if has_a_template {
            await_virtual_machine(step, vm, disks, persist).await?;
        }
        let intents = cx.intents(&step.action);
        let leaves_the_template = |disk: &Disk| {
            (intents.iter()).any(
                |it| matches!(it, Intent::RemoveFromTemplate { name, .. } if *name == disk.name),
            )
        };
        let changes = Vec::from_iter(disks.iter().map(|disk| Change {
            vm: vm.to_owned(),
            disk: disk.clone(),
            is_plug,
            persists: has_a_template
                && persist
                && (is_plug || refused || leaves_the_template(disk)),
            since: cx.history.now(),
        }));
        step.intend(&[]);
        for changes in changes.chunk_by(|one, next| one.persists == next.persists) {
            let answer = self.request(step, changes).await?;
            if refused {
                return step.refused(answer);
            }
            let (version, Change { vm, persists, .. }) =
                (step.accepted(answer)?, changes[0].clone());
            let seen = move |world: &World| match persists {
                true => world.virtual_machines.get(&vm).map(|it| it.version),
                false => world.vm(&vm).map(|it| it.version),
            };
            step.await_the_watch(move |world| seen(world).is_none_or(|it| it >= version))
                .await?;
        }
        if !step.wait {
            self.set_deadlines(step, changes);
            return Ok(());
        }
        for change in changes {
            let (expected, volume) = (change.expected(), change.disk.volume.clone());
            step.wait_for(&expected, Some(&volume), move |it: &World| {
                change.is_done(it)
            })
            .await?;
        }
        Ok(())
    }

    /// They are all alike but for their disks.
    async fn request(&self, step: &CurrentStep, changes: &[Change]) -> Result<Edited> {
        let (cx, first, disks) = (&step.cx, &changes[0], changes.iter().map(|it| &it.disk));
        let edit = match first.is_plug {
            true => Edit::Add(disks.map(|it| describe(cx, it)).collect()),
            false => Edit::Remove(disks.map(|it| it.name.clone()).collect()),
        };
        let _editing = self.editing.lock().await;
        let (api, vm) = (cx.subject.virt_api(), &first.vm);
        match first.persists {
            true => api.edit_virtual_machine(vm, edit, cx.plan.hotplug).await,
            false => api.edit_instance(vm, edit).await,
        }
    }

    /// A change that no step waits for is owed in time all the same, whatever later steps do to other disks.
    fn set_deadlines(&self, step: &CurrentStep, mut changes: Vec<Change>) {
        let (cx, step, ended) = (&step.cx, step.clone(), self.steps_ended.clone());
        if may_hinder_unseen(&cx.plan) {
            return;
        }
        // Any later step may be the one that waits for it.
        let longest = cx
            .plan
            .all_steps()
            .into_iter()
            .filter_map(|it| it.within)
            .max();
        let time = cx.timeout(step.within.or(longest.max(Some(cx.plan.timeout))));
        let demand = async move {
            let history = &step.cx.history;
            while !changes.is_empty() {
                let next = |it: &Judge| {
                    changes
                        .iter()
                        .position(|change| change.is_over(it.world()) || change.is_owed(it.world()))
                };
                let place = history.until(next).await;
                let change = changes[place].clone();
                let test =
                    move |world: &World| match change.is_owed(world) && !change.is_over(world) {
                        true => change.is_done(world),
                        false => Ok(()),
                    };
                let change = &changes[place];
                if let Err(seen) = history.wait_within_budget(time, test).await {
                    let expected = format!(
                        "{} within {time:?}, with nothing in its own way",
                        change.expected()
                    );
                    step.unmet(&expected, &seen, Some(&change.disk.volume));
                } else if !history.look(|world| change.is_over(world)) {
                    continue;
                }
                changes.remove(place);
            }
        };
        cx.spawn(async move {
            ended.run_until_cancelled(demand).await;
            Ok(())
        });
    }

    /// The wait for rest takes over.
    pub fn end_deadlines(&self) {
        self.steps_ended.cancel();
    }
}

/// It can keep a disk waiting in a way that the history does not show.
fn may_hinder_unseen(plan: &Plan) -> bool {
    let patches = |it: &Action| matches!(it, Action::Patch { object, .. } if *object != Object::DefaultServiceAccount);
    let mut volumes = plan.volumes.values();
    plan.needs.features.contains(&Feature::VolumeLimit)
        || plan.tampers_with().next().is_some()
        || plan.all_steps().iter().any(|it| patches(&it.action))
        || volumes
            .any(|it| it.same_disk_as.is_some() || it.access_mode == AccessMode::ReadWriteOncePod)
}

/// virt-api turns a request down while an earlier one for its disk is queued, and one for an instance that does not run.
async fn await_virtual_machine(
    step: &CurrentStep,
    vm: &str,
    disks: &[Disk],
    persist: bool,
) -> Taken {
    virtual_machines::create_stopped(step, vm).await?;
    let (name, disks) = (vm.to_owned(), disks.to_vec());
    let takes_it = move |world: &World| {
        let mut queued = world
            .virtual_machines
            .get(&name)
            .into_iter()
            .flat_map(|it| &it.requests);
        match queued.find(|it| disks.iter().any(|disk| disk.name == **it)) {
            Some(disk) => Err(format!(
                "it has not carried out the last one for disk {disk}"
            )),
            None if persist => Ok(()),
            None => Ok(world.runs(&Consumer::Vm(name.clone()))?),
        }
    };
    step.wait_for(&format!("VM {vm} to take a request"), None, takes_it)
        .await
}

impl Change {
    fn consumer(&self) -> Consumer {
        Consumer::Vm(self.vm.clone())
    }

    fn expected(&self) -> String {
        match self.is_plug {
            true => format!("disk {} to work", self.disk.name),
            false => format!("the status entry of disk {} to go", self.disk.name),
        }
    }

    fn is_done(&self, world: &World) -> Seen {
        let (consumer, name) = (self.consumer(), &self.disk.name);
        if let Some(vm) = world
            .virtual_machines
            .get(&self.vm)
            .filter(|_| self.persists)
        {
            if vm.requests.contains(name) || vm.wants.contains_key(name) != self.is_plug {
                return Err("the VirtualMachine has not carried the request out".to_owned());
            } else if !world.desired.consumers.contains_key(&consumer) {
                return Ok(());
            }
        }
        let entry = world.vm(&self.vm).and_then(|vm| vm.entries.get(name));
        match (self.is_plug, entry) {
            (true, _) => Ok(world.disk_works(&consumer, name, self.since)?),
            (false, Some(entry)) => Err(format!("it is {} ({})", entry.phase, entry.reason)),
            (false, None) => Ok(()),
        }
    }

    /// It is done, or a later step wants something else of its disk.
    fn is_over(&self, world: &World) -> bool {
        let wanted = world.desired.consumers.get(&self.consumer());
        let expected = self.is_plug.then_some(&self.disk.volume);
        wanted.is_none_or(|it| it.disks.get(&self.disk.name) != expected)
            || self.is_done(world).is_ok()
    }

    fn is_owed(&self, world: &World) -> bool {
        world.owes_progress(&self.consumer(), &self.disk.volume)
    }
}
