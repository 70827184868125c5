//! When a step has taken a VM's disks away, so that trouble with them is nobody's failure.

use std::collections::BTreeSet;

use super::objects::{Change, Pod, Role};
use super::world::{Exposure, SessionKey, World};
use crate::scenario::{Consumer, DamageKind, Wanted};

impl Exposure {
    pub fn see_a_write(&mut self, disk: &str) {
        self.recovered
            .extend(self.is_replaced.then(|| disk.to_owned()));
    }
}

impl World {
    pub(super) fn expose(&mut self, vm: &Consumer, pods: &[String]) {
        // The pods of a migration's target hold nothing that the guest uses.
        let is_at_home = |wanted: &&Wanted| {
            let mut pods = pods.iter().map(|it| self.all_pods.get(it));
            pods.any(|it| it.is_none_or(|it| it.may_be_on(wanted.placement.node())))
        };
        let wanted = self.desired.consumers.get(vm).filter(is_at_home);
        if let (Some(instance), Some(wanted)) = (self.instances.get_mut(vm), wanted) {
            let earlier = instance.exposure.take().into_iter();
            let earlier = earlier.flat_map(|it| it.deleted);
            instance.exposure = Some(Exposure {
                deleted: earlier.chain(pods.iter().cloned()).collect(),
                is_replaced: false,
                names: wanted.past.names(),
                recovered: BTreeSet::new(),
            });
        }
    }

    pub(super) fn end_exposure(&mut self, pod: &Change<Pod>) {
        let owner = self.instances.values_mut().find(|it| it.uid == pod.owner);
        if let Some(exposure) = owner.and_then(|owner| owner.exposure.as_mut())
            && pod.role == Role::Attachment
            && pod.is_running()
            && !exposure.deleted.contains(&pod.uid)
        {
            exposure.is_replaced = true;
        }
    }

    fn exposure_of(&self, pod: &str) -> Option<&Exposure> {
        self.instance_of(pod)?.1.exposure.as_ref()
    }

    /// Whether a step's deletion of the attachment pods excuses trouble with this disk.
    pub fn is_exposed(&self, key: &SessionKey) -> bool {
        self.owner_of(&key.0).is_some_and(|(_, wanted)| {
            self.exposure_of(&key.0).is_some_and(|it| {
                wanted.past.is_among_the_first(it.names, &key.1)
                    && !wanted.fixed.contains(&key.1)
                    && !it.recovered.contains(&key.1)
            })
        })
    }

    /// A step took the disk's node, mount or device rule away, and the guest has not opened it since.
    pub fn lacks_its_target(&self, key: &SessionKey) -> bool {
        self.sessions.get(key).is_some_and(|session| {
            let (vm, disk) = (&session.consumer, &key.1);
            let harms = [DamageKind::Removed, DamageKind::Forbidden];
            let mut harms = harms.iter().filter_map(|it| self.gates.harm(vm, disk, *it));
            harms.any(|it| it.is_under_way() || Some(session.last_read) <= it.last_done)
        })
    }

    pub fn was_deleted_by_a_step(&self, pod: &str) -> bool {
        self.exposure_of(pod)
            .is_some_and(|it| it.deleted.contains(pod))
    }
}
