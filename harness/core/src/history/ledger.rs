//! What the driver has done and not undone, by its own answers.

use std::collections::BTreeSet;

use super::calls::{Answer, Call};
use super::world::World;
use crate::scenario::{CsiMethod, GrpcCode};

/// Of one volume on one node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Held {
    pub attached: bool,
    pub staged: BTreeSet<String>,
    pub published: BTreeSet<String>,
}

impl World {
    /// Returns what happened, in words.
    pub(super) fn answer(&mut self, answer: &Answer) -> String {
        let Some(call) = self.in_flight.remove(&answer.id) else {
            return "a call was answered".to_owned();
        };
        let summary = format!("{} answered {}", call.method, answer.code);
        self.created_volumes.answer(&call, answer);
        if let Some(handle) = &answer.handle
            && let Some(claim) = self.claim_named_in(&call.volume).map(str::to_owned)
        {
            self.give_handle(&claim, handle);
        }
        if answer.code == GrpcCode::Ok {
            let key = (call.volume, call.node);
            let mut held = self.ledger.remove(&key).unwrap_or_default();
            match call.method {
                CsiMethod::ControllerPublishVolume => held.attached = true,
                CsiMethod::ControllerUnpublishVolume => held.attached = false,
                CsiMethod::NodeStageVolume => drop(held.staged.insert(call.path)),
                CsiMethod::NodeUnstageVolume => drop(held.staged.remove(&call.path)),
                CsiMethod::NodePublishVolume => drop(held.published.insert(call.path)),
                CsiMethod::NodeUnpublishVolume => drop(held.published.remove(&call.path)),
                CsiMethod::CreateVolume | CsiMethod::DeleteVolume => {}
            }
            if held != Held::default() {
                self.ledger.insert(key, held);
            }
        }
        summary
    }

    pub(super) fn give_handle(&mut self, claim: &str, handle: &str) {
        self.handles.insert(claim.to_owned(), handle.to_owned());
        self.claims_by_handle
            .entry(handle.to_owned())
            .or_insert_with(|| claim.to_owned());
    }

    /// Provisioners name a volume after its claim's UID.
    fn claim_named_in(&self, name: &str) -> Option<&str> {
        Some(self.claims_by_uid.within(name).min()?.1)
    }

    /// Nothing if the call is not about this trial.
    pub fn volume_of_call(&self, call: &Call) -> Option<&str> {
        match call.method {
            CsiMethod::CreateVolume => self.volume_of_claim(self.claim_named_in(&call.volume)?),
            _ => self.volume_of_handle(&call.volume),
        }
    }

    /// On any node.
    pub fn is_held(&self, handle: &str) -> bool {
        self.held_on_nodes(handle).next().is_some()
    }

    /// By node.
    pub fn held_on_nodes(&self, handle: &str) -> impl Iterator<Item = (&str, &Held)> {
        (self.ledger.range((handle.to_owned(), String::new())..))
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
        self.ledger.get(&key).unwrap_or(&NOTHING)
    }
}
