//! The ways to make a scenario smaller.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::case::Case;
use super::draft::{Draft, Item, StepId, leaves, text};
use super::waits::WaitExpectation;

/// The keys whose values name volumes.
const VOLUME_KEYS: [&str; 8] = [
    "volume",
    "volumes",
    "twice",
    "disks",
    "claim",
    "pv",
    "sameDiskAs",
    "object",
];
/// A step does something plainer without one of these.
const REFINEMENTS: [&str; 6] = ["nth", "as", "force", "early", "reply", "answer"];
/// A cut that takes more steps than this with it is one that a larger cut makes better.
const MOST_DEPENDENTS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cut {
    Steps(BTreeSet<StepId>),
    Volume(String),
    Vm(String),
    /// A step, and a key of it or of its point.
    Refinement(StepId, &'static str),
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
    let ids: Vec<_> = steps.iter().map(|it| it.id).collect();
    let chunks = |size: usize| {
        ids.rchunks(size)
            .map(|it| Cut::Steps(it.iter().copied().collect()))
    };
    let mut cuts = Vec::new();
    cuts.extend(vms.iter().filter(|_| vms.len() > 1).cloned().map(Cut::Vm));
    // Each of these takes the steps that wait for it and release it along.
    let gates = steps.iter().filter(|it| it.arms_a_gate()).map(|it| it.id);
    cuts.extend(gates.rev().map(|it| Cut::Steps([it].into())));
    let sizes = std::iter::successors(Some(ids.len() / 2), |it| Some(it / 2));
    cuts.extend(sizes.take_while(|it| *it >= 3).flat_map(chunks));
    cuts.extend(draft.names("volumes").into_iter().rev().map(Cut::Volume));
    cuts.extend(chunks(1));
    cuts.extend(vms.into_iter().map(Cut::Start));
    cuts.extend(parallels(&draft.items).into_iter().map(Cut::InTurn));
    for step in &steps {
        let has = |key: &&str| {
            [&step.body, &step.body["before"], &step.body["after"]]
                .iter()
                .any(|it| it.get(key).is_some())
        };
        let keys = REFINEMENTS.into_iter().filter(has);
        let keys = keys.filter(|key| *key != "as" || step.verb == "plug");
        cuts.extend(keys.map(|key| Cut::Refinement(step.id, key)));
    }
    cuts.extend(settings(draft).into_iter().map(Cut::Setting));
    let mut seen = BTreeSet::new();
    cuts.retain(|it| seen.insert(it.clone()));
    cuts
}

fn parallels(items: &[Item]) -> Vec<StepId> {
    let mut found = Vec::new();
    for item in items {
        if let Item::Parallel(branches) = item {
            found.extend(item.steps().first().map(|it| it.id));
            found.extend(branches.iter().flat_map(|it| parallels(it)));
        }
    }
    found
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
    let own = ["nodes", "bindings"]
        .into_iter()
        .filter(|it| draft.head.contains_key(*it));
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
                draft.edit(|it| it.id != id);
            }
        }
    }
    None
}

/// Without what only the cut had made use of.
fn tidied(before: &Draft, mut draft: Draft) -> Draft {
    for volume in draft.names("volumes") {
        if is_used(before, &volume) && !is_used(&draft, &volume) {
            remove(&mut draft, &["volumes", &volume]);
        }
    }
    if draft.names("volumes").is_empty() {
        draft.head.remove("volumes");
    }
    let vms = draft.names("vms");
    if let [only] = &Vec::from_iter(&vms)[..]
        && before.head.get("vms") != draft.head.get("vms")
    {
        draft.edit(|step| {
            let can_do_without = step
                .body
                .get("volumes")
                .or(step.body.get("volume"))
                .is_some();
            if let Some(body) = step
                .body
                .as_object_mut()
                .filter(|it| can_do_without && it.get("vm").map(text).as_ref() == Some(*only))
            {
                body.remove("vm");
            }
            true
        });
        let plugs = draft.steps().iter().any(|it| it.verb == "plug");
        if plugs && draft.head["vms"] == serde_json::json!({"vm": {}}) {
            draft.head.remove("vms");
        }
    }
    draft
}

pub fn is_used(draft: &Draft, volume: &str) -> bool {
    let steps = draft.steps().into_iter().map(|it| &it.body);
    steps
        .chain(draft.head.values())
        .any(|it| mentions(it, volume))
}

pub fn mentions(value: &Json, volume: &str) -> bool {
    let is_it = |it: &Json| text(it).rsplit('/').next() == Some(volume);
    let in_entry = |(key, value): (&String, &Json)| match value {
        _ if !VOLUME_KEYS.contains(&key.as_str()) || value.is_object() => mentions(value, volume),
        Json::Array(names) => names.iter().any(is_it),
        name => is_it(name),
    };
    match value {
        Json::Object(entries) => entries.iter().any(in_entry),
        Json::Array(items) => items.iter().any(|it| mentions(it, volume)),
        _ => false,
    }
}

fn still_vouched(case: &Case, draft: &Draft) -> BTreeSet<StepId> {
    let before = &case.draft;
    let is_as_it_was = |(key, value): (&String, &Json)| match key.as_str() {
        "volumes" => (draft.names(key).iter()).all(|it| draft.head[key][it] == value[it]),
        _ => draft.head.get(key) == Some(value),
    };
    let common = before
        .items
        .iter()
        .zip(&draft.items)
        .take_while(|(a, b)| a == b);
    let common = leaves(&draft.items[..common.count()])
        .into_iter()
        .map(|it| it.id);
    let is_alike = before.head.iter().all(is_as_it_was);
    common
        .filter(|it| is_alike && case.vouched.contains(it))
        .collect()
}

impl Cut {
    fn apply(&self, draft: &mut Draft) {
        match self {
            Self::Steps(ids) => draft.edit(|it| !ids.contains(&it.id)),
            Self::Volume(name) => {
                remove(draft, &["volumes", name]);
                let unlist = |list: Option<&mut Json>| {
                    let list = list.and_then(Json::as_array_mut);
                    list.into_iter()
                        .for_each(|it| it.retain(|it| text(it) != *name));
                };
                let vms = draft.head.get_mut("vms").and_then(Json::as_object_mut);
                vms.into_iter()
                    .flatten()
                    .for_each(|(_, vm)| unlist(vm.get_mut("disks")));
                draft.edit(|step| {
                    unlist(step.body.get_mut("volumes"));
                    !mentions(&step.body, name) && step.body["volumes"] != Json::Array(Vec::new())
                });
            }
            Self::Vm(name) => remove(draft, &["vms", name]),
            Self::Refinement(id, key) => draft.edit(|step| {
                for path in ["", "/before", "/after"]
                    .into_iter()
                    .filter(|_| step.id == *id)
                {
                    let fields = step.body.pointer_mut(path).and_then(Json::as_object_mut);
                    fields.into_iter().for_each(|it| drop(it.remove(*key)));
                }
                true
            }),
            Self::Setting(path) => remove(draft, path),
            Self::Start(name) => {
                let steps = draft.steps();
                let start = steps
                    .iter()
                    .find(|it| it.verb == "start" && text(&it.body["vm"]) == *name);
                let is_manual = draft
                    .head
                    .get("vms")
                    .is_some_and(|it| it[name].get("autostart").is_some());
                if let Some(id) = start.map(|it| it.id).filter(|_| is_manual) {
                    remove(draft, &["vms", name, "autostart"]);
                    draft.edit(|it| it.id != id);
                }
            }
            Self::InTurn(id) => draft.items = in_turn(std::mem::take(&mut draft.items), *id),
        }
    }
}

fn in_turn(items: Vec<Item>, id: StepId) -> Vec<Item> {
    let flatten = |item: Item| {
        let is_it = item.steps().first().is_some_and(|it| it.id == id);
        match item {
            Item::Parallel(branches) if is_it => branches.concat(),
            Item::Parallel(branches) => vec![Item::Parallel(
                branches.into_iter().map(|it| in_turn(it, id)).collect(),
            )],
            step => vec![step],
        }
    };
    items.into_iter().flat_map(flatten).collect()
}

fn remove(draft: &mut Draft, path: &[impl AsRef<str>]) {
    let Some((last, parents)) = path.split_last() else {
        return;
    };
    let parent = (parents.iter()).try_fold(&mut draft.head, |map, key| {
        map.get_mut(key.as_ref())?.as_object_mut()
    });
    parent
        .into_iter()
        .for_each(|it| drop(it.remove(last.as_ref())));
}
