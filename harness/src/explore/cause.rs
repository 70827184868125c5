//! Tells failures apart. The first violation of a run is its cause, and the rest are consequences.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use crate::invariant::{Invariant, Violation};
use crate::scenario::{Action, Plan};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub invariant: Invariant,
    /// What was seen, without the names, numbers and paths that differ from one scenario to the next.
    gist: String,
}

impl Cause {
    pub fn of(plan: &Plan, violation: &Violation) -> Self {
        let message = violation.message.as_str();
        // It does not matter which wait came upon the same state.
        let seen = match violation.invariant {
            Invariant::Converges if message.starts_with("expected ") => {
                message.split_once(", but ")
            }
            Invariant::Converges => message.split_once(": "),
            _ => None,
        };
        let seen = seen.map_or(message, |(_, seen)| seen);
        // Kubernetes' warnings follow, which depend on timing.
        let seen = seen.split(';').next().unwrap_or_default();
        let names = names(plan);
        let words = seen.split([' ', ',', ':', '(', ')', '`']).filter(|word| {
            // The article goes with a volume of that name.
            word.len() > 1 && word.chars().all(char::is_alphabetic) && !names.contains(word)
        });
        Self {
            invariant: violation.invariant,
            gist: Vec::from_iter(words).join(" "),
        }
    }

    /// The same in every run, so that a cause that is found again replaces its own file.
    pub fn name(&self) -> String {
        format!(
            "{}-{}",
            self.invariant,
            hex::encode(&Sha256::digest(&self.gist)[..3])
        )
    }
}

fn names(plan: &Plan) -> BTreeSet<&str> {
    let mut names: BTreeSet<_> = plan.volumes.keys().chain(plan.vms.keys()).collect();
    for step in plan.all_steps() {
        match &step.action {
            Action::Plug { disks, .. } => names.extend(disks.iter().map(|it| &it.name)),
            Action::Pod { name, .. } => drop(names.insert(name)),
            _ => {}
        }
    }
    names.into_iter().map(String::as_str).collect()
}
