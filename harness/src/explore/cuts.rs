//! The ways to make a scenario smaller.

use std::collections::BTreeSet;

use serde_json::{Map, Value as Json};

use super::case::Case;
use super::draft::{Draft, StepId, arms_a_gate, leaves, names, parallel};
use super::refinement::Refinement;
use super::waits::WaitExpectation;
use crate::scenario::{Action, Step};

/// A cut that takes more steps than this with it is one that a larger cut makes better.
const MOST_DEPENDENTS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cut {
    Steps(BTreeSet<StepId>),
    Volume(String),
    Vm(String),
    Refinement(StepId, Refinement),
    /// The path of a key outside the steps, so that it takes its default.
    Setting(Vec<String>),
    /// The first `start` of this VM, which then starts by itself.
    Start(String),
    /// The `parallel` that begins with this step runs its branches in turn.
    InTurn(StepId),
}

/// The boldest first.
pub fn cuts(draft: &Draft) -> Vec<Cut> {
    let (steps, vms) = (draft.steps(), draft.names("vms"));
    let ids: Vec<_> = steps.iter().map(|it| it.line).collect();
    let chunks = |size: usize| {
        ids.rchunks(size)
            .map(|it| Cut::Steps(it.iter().copied().collect()))
    };
    let mut cuts = Vec::new();
    cuts.extend(vms.iter().filter(|_| vms.len() > 1).cloned().map(Cut::Vm));
    // Each of these takes the steps that wait for it and release it along.
    let gates = steps.iter().filter(|it| arms_a_gate(it)).map(|it| it.line);
    cuts.extend(gates.rev().map(|it| Cut::Steps([it].into())));
    let sizes = std::iter::successors(Some(ids.len() / 2), |it| Some(it / 2));
    cuts.extend(sizes.take_while(|it| *it >= 3).flat_map(chunks));
    cuts.extend(draft.names("volumes").into_iter().rev().map(Cut::Volume));
    cuts.extend(chunks(1));
    cuts.extend(vms.into_iter().map(Cut::Start));
    cuts.extend(parallels(&draft.items).into_iter().map(Cut::InTurn));
    for step in &steps {
        cuts.extend(Refinement::all_of(step).map(|it| Cut::Refinement(step.line, it)));
    }
    cuts.extend(settings(draft).into_iter().map(Cut::Setting));
    let mut seen = BTreeSet::new();
    cuts.retain(|it| seen.insert(it.clone()));
    cuts
}

fn parallels(items: &[Step]) -> Vec<StepId> {
    let all = items.iter().flat_map(Step::all);
    let parallels = all.filter(|it| matches!(it.action, Action::Parallel(_)));
    parallels.filter_map(first_of).collect()
}

fn first_of(step: &Step) -> Option<StepId> {
    Some(leaves(std::slice::from_ref(step)).first()?.line)
}

fn settings(draft: &Draft) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    for section in ["vms", "volumes"] {
        for name in draft.names(section) {
            let keys = draft.head[section][&name].as_object().into_iter().flatten();
            let keys = keys.map(|(key, _)| key).filter(|it| *it != "autostart");
            paths.extend(keys.map(|key| vec![section.to_owned(), name.clone(), key.clone()]));
        }
    }
    let own = ["nodes", "bindings", "hotplug"].into_iter();
    let own = own.filter(|it| draft.head.contains_key(*it));
    paths.extend(own.map(|it| vec![it.to_owned()]));
    paths
}

/// Nothing unless what is left is a smaller scenario, with no more waits that its own faults hinder.
pub fn apply(case: &Case, cuts: &[Cut]) -> Option<Case> {
    let mut draft = case.draft.clone();
    cuts.iter().for_each(|cut| cut.apply(&mut draft));
    let mut smaller = without_dependents(case, draft)?;
    smaller.vouched = still_vouched(case, &smaller.draft);
    let hindered = |it: &Case| it.waits.count(WaitExpectation::Hindered);
    (smaller.size() < case.size() && hindered(&smaller) <= hindered(case)).then_some(smaller)
}

/// The reader knows which steps can no longer work: an `unplug` without its `plug`, say.
fn without_dependents(case: &Case, mut draft: Draft) -> Option<Case> {
    for _ in 0..MOST_DEPENDENTS {
        match Case::new(&case.plan.name, tidied(&case.draft, draft.clone())) {
            Ok(smaller) => return Some(smaller),
            Err(invalid) => {
                let id = invalid.step?;
                draft.edit(|it| it.line != id);
            }
        }
    }
    None
}

/// Without what only the cut had made use of.
fn tidied(before: &Draft, mut draft: Draft) -> Draft {
    for volume in draft.names("volumes") {
        if before.uses(&volume) && !draft.uses(&volume) {
            remove(&mut draft.head, &["volumes", &volume]);
        }
    }
    if draft.names("volumes").is_empty() {
        draft.head.remove("volumes");
    }
    let (vms, only_the_default) = (draft.head.get("vms"), serde_json::json!({"vm": {}}));
    let plugs = |it: &&Step| matches!(it.action, Action::Plug { .. });
    if vms == Some(&only_the_default)
        && vms != before.head.get("vms")
        && draft.steps().iter().any(plugs)
    {
        draft.head.remove("vms");
    }
    draft
}

fn still_vouched(case: &Case, draft: &Draft) -> BTreeSet<StepId> {
    let before = &case.draft;
    let is_as_it_was = |(key, value): (&String, &Json)| match key.as_str() {
        "volumes" => (draft.names(key).iter()).all(|it| draft.head[key][it] == value[it]),
        _ => draft.head.get(key) == Some(value),
    };
    let pairs = before.items.iter().zip(&draft.items);
    let common = leaves(&draft.items[..pairs.take_while(|(a, b)| a == b).count()]);
    let is_alike = before.head.iter().all(is_as_it_was);
    let is_vouched = |it: &StepId| is_alike && case.vouched.contains(it);
    common.iter().map(|it| it.line).filter(is_vouched).collect()
}

impl Cut {
    fn apply(&self, draft: &mut Draft) {
        match self {
            Self::Steps(ids) => draft.edit(|it| !ids.contains(&it.line)),
            Self::Volume(name) => {
                remove(&mut draft.head, &["volumes", name]);
                let vms = draft.head.get_mut("vms").and_then(Json::as_object_mut);
                for (_, vm) in vms.into_iter().flatten() {
                    if let Some(Json::Array(disks)) = vm.get_mut("disks") {
                        disks.retain(|it| it != name);
                    }
                }
                draft.edit(|step| match &mut step.action {
                    Action::Plug { disks, .. } | Action::Unplug { disks, .. } => {
                        disks.retain(|it| it.volume != *name);
                        !disks.is_empty()
                    }
                    Action::Pod { volumes, twice, .. } => {
                        volumes.retain(|it| it != name);
                        twice.retain(|it| it != name);
                        !volumes.is_empty()
                    }
                    _ => !names(step, name),
                });
            }
            Self::Vm(name) => remove(&mut draft.head, &["vms", name]),
            Self::Refinement(id, refinement) => draft.edit(|step| {
                if step.line == *id {
                    refinement.remove(&mut step.action);
                }
                true
            }),
            Self::Setting(path) => remove(&mut draft.head, path),
            Self::Start(name) => {
                let (steps, vms) = (draft.steps(), draft.head.get("vms"));
                let action = Action::Start(name.clone());
                let start = steps.iter().find(|it| it.action == action);
                let is_manual = vms.is_some_and(|it| it[name].get("autostart").is_some());
                if let Some(id) = start.map(|it| it.line).filter(|_| is_manual) {
                    remove(&mut draft.head, &["vms", name, "autostart"]);
                    draft.edit(|it| it.line != id);
                }
            }
            Self::InTurn(id) => draft.items = in_turn(std::mem::take(&mut draft.items), *id),
        }
    }
}

fn in_turn(items: Vec<Step>, id: StepId) -> Vec<Step> {
    let flatten = |step: Step| match (first_of(&step) == Some(id), step.action) {
        (true, Action::Parallel(branches)) => branches.concat(),
        (false, Action::Parallel(branches)) => vec![parallel(
            branches.into_iter().map(|it| in_turn(it, id)).collect(),
        )],
        (_, action) => vec![Step { action, ..step }],
    };
    items.into_iter().flat_map(flatten).collect()
}

fn remove(map: &mut Map<String, Json>, path: &[impl AsRef<str>]) {
    match path {
        [key] => drop(map.remove(key.as_ref())),
        [key, rest @ ..] if let Some(Json::Object(inner)) = map.get_mut(key.as_ref()) => {
            remove(inner, rest)
        }
        _ => {}
    }
}
