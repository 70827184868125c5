//! What a step can do without, and so become plainer.

use strum::VariantArray;

use crate::scenario::{Action, Effect, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, VariantArray)]
pub enum Refinement {
    Nth,
    Alias,
    /// `force`, `early`, `reply` or `answer`, of which a step has at most one.
    Manner,
}

impl Refinement {
    pub fn all_of(step: &Step) -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied().filter(|it| {
            let mut plainer = step.action.clone();
            it.remove(&mut plainer);
            plainer != step.action
        })
    }

    pub fn remove(self, action: &mut Action) {
        match (self, action) {
            (Self::Nth, Action::Arm(gate)) => gate.first = 1,
            (Self::Alias, Action::Plug { disks, .. }) => {
                disks.iter_mut().for_each(|it| it.name = it.volume.clone())
            }
            (Self::Manner, Action::Delete { force, .. }) => *force = false,
            (Self::Manner, Action::Release { answer, .. }) => *answer = None,
            (Self::Manner, Action::Arm(gate)) => match gate.effect {
                Effect::HoldReply => gate.effect = Effect::Hold,
                Effect::LoseEarly | Effect::LoseAndCancel => gate.effect = Effect::Lose,
                _ => {}
            },
            _ => {}
        }
    }
}
