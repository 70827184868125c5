//! A scenario that can be edited: its declarations as a document, and its steps as typed values.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value as Json, json};

use crate::document::{self, Diagnostic, Node, Value};
use crate::error::{Error, Result};
use crate::scenario::{Action, Binding, Disk, Feature, Mode, Plan, Step};

/// The keys of the format, in the order in which they are written. Any other comes first.
#[rustfmt::skip]
pub(super) const KEYS: &[&str] = &[
    "version", "description", "source", "tags", "nodes", "requires", "modes", "bindings", "timeout", "hotplug",
    "vms", "name", "rules", "volumes", "component", "as", "gate", "call", "csi", "api", "scheduling",
    "terminating", "transfer", "importing", "resource", "from", "invariant", "volume", "vm", "pod", "claim", "pv",
    "attachmentPod", "launcherPod", "migration", "event", "object", "node", "before", "during", "after", "path", "mode",
    "binding", "accessMode", "sameDiskAs", "size", "count", "parameters", "create", "readOnly", "autostart", "disks",
    "persistentState", "runStrategy", "evictionStrategy", "usePopulator", "twice", "fill", "target", "phase", "detached", "deleted", "equals", "exists", "merge", "code",
    "answer", "reply", "early", "cancel", "nth", "times", "hits", "persist", "refused", "force", "wait", "within",
    "kind", "rule", "until", "sometimes", "reason", "url", "kubernetes", "subject", "steps", "allow", "knownFailures",
];
/// The declarations whose values may be numbers or booleans. All else is text, however it looks.
const TYPED: [&str; 10] = [
    "version",
    "nodes",
    "node",
    "size",
    "count",
    "create",
    "autostart",
    "readOnly",
    "usePopulator",
    "sometimes",
];
/// More than the members of a `count: limit` that a file can name one by one.
const ROOMY_LIMIT: usize = 3;

/// A draft has no lines, so a step's `line` is a number that it keeps through every edit.
pub type StepId = usize;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Draft {
    /// Everything but the steps.
    pub head: Map<String, Json>,
    /// The name of a group stands in them as if it were one volume's.
    pub items: Vec<Step>,
}

pub fn parallel(branches: Vec<Vec<Step>>) -> Step {
    Action::Parallel(branches).into()
}

pub fn arms_a_gate(step: &Step) -> bool {
    matches!(step.action, Action::Arm(_))
}

/// It sets nothing in motion.
pub fn is_passive(step: &Step) -> bool {
    use Action::{Arm, Await, Expect, Observe};
    matches!(step.action, Arm(_) | Await(_) | Expect(_) | Observe(_))
}

/// All but the `parallel` steps themselves.
pub fn leaves(items: &[Step]) -> Vec<&Step> {
    let all = items.iter().flat_map(Step::all);
    all.filter(|it| !matches!(it.action, Action::Parallel(_)))
        .collect()
}

impl Draft {
    /// The scenario of this one trial.
    pub fn of(plan: &Plan) -> Result<Self> {
        let mut draft = Self::with_every_step(plan)?;
        plan.autostart.map(|index| draft.items.remove(index));
        Ok(draft.numbered())
    }

    /// With a step for the VMs that start by themselves, so that a gate can be armed before it.
    pub fn with_explicit_start(plan: &Plan) -> Result<Self> {
        let mut draft = Self::with_every_step(plan)?;
        for step in plan.autostart.iter().flat_map(|it| plan.steps[*it].all()) {
            if let Action::Start(vm) = &step.action {
                draft.head.entry("vms").or_insert(json!({}))[vm]["autostart"] = json!(false);
            }
        }
        Ok(draft.numbered())
    }

    fn with_every_step(plan: &Plan) -> Result<Self> {
        let has_a_limit = plan.needs.features.contains(&Feature::VolumeLimit);
        let roomy = has_a_limit.then(|| plan.with_volume_limit(ROOMY_LIMIT));
        let roomy = roomy.and_then(Result::ok);
        let Plan { steps, groups, .. } = roomy.as_ref().unwrap_or(plan);
        let (head, items) = (head_of(plan)?, steps.to_vec());
        let mut draft = Self { head, items };
        draft.edit(|step| {
            regroup(&mut step.action, groups);
            true
        });
        Ok(draft)
    }

    pub fn numbered(mut self) -> Self {
        let mut next = 0..;
        self.edit(|step| {
            step.line = next.next().unwrap_or_default();
            true
        });
        self
    }

    pub fn steps(&self) -> Vec<&Step> {
        leaves(&self.items)
    }

    /// Changes each step, and removes those for which `keep` says no.
    pub fn edit(&mut self, mut keep: impl FnMut(&mut Step) -> bool) {
        self.items = edited(std::mem::take(&mut self.items), &mut keep);
    }

    /// The names under `volumes` or `vms`.
    pub fn names(&self, section: &str) -> BTreeSet<String> {
        let entries = self.head.get(section).and_then(Json::as_object);
        entries.into_iter().flat_map(Map::keys).cloned().collect()
    }

    pub fn uses(&self, volume: &str) -> bool {
        self.steps().iter().any(|it| names(it, volume)) || self.declares_with(volume)
    }

    /// Another declaration names the volume.
    pub fn declares_with(&self, volume: &str) -> bool {
        self.head.values().any(|it| mentions(it, volume))
    }
}

pub fn names(step: &Step, volume: &str) -> bool {
    step.action.volumes().iter().any(|it| *it == volume)
}

fn mentions(value: &Json, volume: &str) -> bool {
    let in_entry = |(key, value): (&String, &Json)| match value {
        _ if !["volume", "disks", "sameDiskAs"].contains(&key.as_str()) => mentions(value, volume),
        Json::Array(names) => names.iter().any(|it| it == volume),
        name => name == volume || mentions(name, volume),
    };
    match value {
        Json::Object(entries) => entries.iter().any(in_entry),
        Json::Array(items) => items.iter().any(|it| mentions(it, volume)),
        _ => false,
    }
}

fn edited(items: Vec<Step>, keep: &mut impl FnMut(&mut Step) -> bool) -> Vec<Step> {
    let mut kept = Vec::new();
    for mut step in items {
        let Action::Parallel(branches) = step.action else {
            kept.extend(keep(&mut step).then_some(step));
            continue;
        };
        let branches = branches.into_iter().map(|it| edited(it, keep));
        let branches: Vec<_> = branches.filter(|it| !it.is_empty()).collect();
        match branches.len() {
            0 | 1 => kept.extend(branches.into_iter().flatten()),
            _ => kept.push(parallel(branches)),
        }
    }
    kept
}

/// Puts each group's name back in the place of its volumes, whose number may depend on the driver.
fn regroup(action: &mut Action, groups: &BTreeMap<String, Vec<String>>) {
    for (group, members) in groups {
        let place = |volumes: Vec<&String>| {
            let at =
                (volumes.windows(members.len())).position(|it| it.iter().copied().eq(members))?;
            Some(at..at + members.len())
        };
        match action {
            // A step with `as` names one volume, even if that is all of its group.
            Action::Plug { disks, .. } | Action::Unplug { disks, .. }
                if disks.len() > 1 || disks[0].name == disks[0].volume =>
            {
                let place = place(disks.iter().map(|it| &it.volume).collect());
                place.map(|it| disks.splice(it, [Disk::of(group)]));
            }
            Action::Pod { volumes, twice, .. } => {
                for list in [volumes, twice] {
                    place(list.iter().collect()).map(|it| list.splice(it, [group.clone()]));
                }
            }
            _ => {}
        }
    }
}

fn head_of(plan: &Plan) -> Result<Map<String, Json>> {
    let source = &plan.source;
    let mistake = |it| Error::from(Diagnostic::new(&source.label, &source.text, it));
    let root = document::parse(&source.text).map_err(mistake)?;
    let mut head = respell(&root).as_object().cloned().unwrap_or_default();
    // The last two are about the author's claim, which an edited scenario no longer makes.
    head.retain(|key, _| !["steps", "bindings", "tags", "source"].contains(&key.as_str()));
    let mut parts = plan.name.rsplit("::").peekable();
    let binding = parts.next_if(|it| it.parse::<Binding>().is_ok());
    let mode = parts.next().and_then(|it| it.parse().ok());
    head.insert("modes".into(), json!([mode.unwrap_or(Mode::Block)]));
    head.extend(binding.map(|it| ("bindings".into(), json!([it]))));
    Ok(head)
}

/// Keys may be in any letter case.
fn respell(node: &Node) -> Json {
    let entry = |(key, value): &(Node, Node)| {
        let key = key.to_string();
        let known = KEYS.iter().find(|it| it.eq_ignore_ascii_case(&key));
        let key = known.map_or(key.as_str(), |it| it);
        let value = match (key, &value.value) {
            // These are the user's own data.
            ("parameters", _) => value.to_json_text(),
            ("volumes" | "vms", Value::Map(named)) => (named.iter())
                .map(|(name, it)| (name.to_string(), respell(it)))
                .collect(),
            (_, Value::Plain(_)) if TYPED.contains(&key) => value.to_json(),
            _ => respell(value),
        };
        (key.to_owned(), value)
    };
    match &node.value {
        Value::Map(entries) => entries.iter().map(entry).collect(),
        Value::List(items) => items.iter().map(respell).collect(),
        _ => node.to_json_text(),
    }
}
