//! What the driver has done and not undone, by its own answers.

use std::collections::{BTreeMap, BTreeSet};

use super::calls::{Answer, Call};
use crate::scenario::{CsiMethod, GrpcCode};

/// Of one volume on one node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Held {
    pub attached: bool,
    pub staged: BTreeSet<String>,
    pub published: BTreeSet<String>,
}

#[derive(Default)]
pub struct Ledger {
    /// By handle and node.
    pub held: BTreeMap<(String, String), Held>,
    /// The handles of the volumes that exist.
    pub(super) existing: BTreeSet<String>,
    /// The names under which a volume was made, and those under which one may have been.
    pub(super) named: BTreeSet<String>,
    pub(super) unsure: BTreeSet<String>,
    /// The handles of those that had a loop device as soon as they were made.
    pub(super) born_with_a_loop: BTreeSet<String>,
}

impl Ledger {
    pub(super) fn see(&mut self, call: Call, answer: &Answer) {
        let key = (call.volume.clone(), call.node);
        let mut held = self.held.remove(&key).unwrap_or_default();
        let is_done = answer.code == GrpcCode::Ok;
        match call.method {
            CsiMethod::CreateVolume => match &answer.handle {
                Some(handle) if is_done => {
                    self.named.insert(call.volume);
                    self.existing.insert(handle.clone());
                    (self.born_with_a_loop).extend(answer.has_a_loop.then(|| handle.clone()));
                }
                _ => (self.unsure)
                    .extend((is_done || answer.code.is_uncertain()).then_some(call.volume)),
            },
            _ if !is_done => {}
            CsiMethod::DeleteVolume => drop(self.existing.remove(&call.volume)),
            CsiMethod::ControllerPublishVolume => held.attached = true,
            CsiMethod::ControllerUnpublishVolume => held.attached = false,
            CsiMethod::NodeStageVolume => drop(held.staged.insert(call.path)),
            CsiMethod::NodeUnstageVolume => drop(held.staged.remove(&call.path)),
            CsiMethod::NodePublishVolume => drop(held.published.insert(call.path)),
            CsiMethod::NodeUnpublishVolume => drop(held.published.remove(&call.path)),
            CsiMethod::ControllerExpandVolume | CsiMethod::NodeExpandVolume => {}
        }
        if held != Held::default() {
            self.held.insert(key, held);
        }
    }

    /// Its mounts go with its power, and what the storage has attached to it stays.
    pub(super) fn power_off(&mut self, node: &str) {
        self.held.retain(|(_, its), held| {
            if its == node {
                (held.staged, held.published) = Default::default();
            }
            *held != Held::default()
        });
    }

    /// On any node.
    pub fn is_held(&self, handle: &str) -> bool {
        self.held_on_nodes(handle).next().is_some()
    }

    /// To any node.
    pub fn is_attached(&self, handle: &str) -> bool {
        self.held_on_nodes(handle).any(|it| it.1.attached)
    }

    /// By node.
    pub fn held_on_nodes(&self, handle: &str) -> impl Iterator<Item = (&str, &Held)> {
        (self.held.range((handle.to_owned(), String::new())..))
            .take_while(move |((its, _), _)| its == handle)
            .map(|((_, node), held)| (node.as_str(), held))
    }

    /// The call's path is the only one at which its node has the volume published.
    pub fn is_the_last_publish(&self, call: &Call) -> bool {
        self.held_for(call).published.iter().eq([&call.path])
    }

    /// What the driver holds of a call's volume, on that call's node.
    pub fn held_for(&self, call: &Call) -> &Held {
        static NOTHING: Held = Held {
            attached: false,
            staged: BTreeSet::new(),
            published: BTreeSet::new(),
        };
        let key = (call.volume.clone(), call.node.clone());
        self.held.get(&key).unwrap_or(&NOTHING)
    }
}
