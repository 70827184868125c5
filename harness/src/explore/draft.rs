//! A scenario as a document that can be edited: one spelling for everything, and `repeat` unrolled.

use std::collections::BTreeSet;

use serde_json::{Map, Value as Json, json};

use crate::document::{self, Diagnostic, Node, Value};
use crate::error::{Error, Result};
use crate::scenario::{Action, Binding, Mode, Plan};

/// The keys of the format, in the order in which they are written.
#[rustfmt::skip]
pub(super) const KEYS: &[&str] = &[
    "version", "description", "source", "tags", "nodes", "requires", "modes", "bindings", "timeout",
    "vms", "name", "volumes", "component", "as", "gate", "call", "csi", "api", "scheduling",
    "terminating", "resource", "from", "invariant", "volume", "vm", "pod", "claim", "pv",
    "attachmentPod", "launcherPod", "event", "object", "node", "before", "after", "path", "mode",
    "binding", "accessMode", "sameDiskAs", "size", "count", "parameters", "create", "autostart", "disks",
    "persistentState", "twice", "target", "phase", "detached", "equals", "exists", "merge", "code",
    "answer", "reply", "early", "nth", "times", "hits", "refused", "force", "wait", "within",
    "kind", "reason", "url", "kubernetes", "subject", "steps", "allow", "knownFailures",
];
/// The keys whose values may be numbers or booleans. All else is text, however it looks.
#[rustfmt::skip]
const TYPED: &[&str] = &[
    "version", "nodes", "node", "size", "count", "create", "autostart", "detached", "exists", "code",
    "answer", "reply", "early", "nth", "times", "hits", "refused", "force", "wait",
];

/// A step keeps its number through every edit of its draft.
pub type StepId = usize;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Draft {
    /// Everything but the steps.
    pub head: Map<String, Json>,
    pub items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Step(Leaf),
    Parallel(Vec<Vec<Item>>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Leaf {
    pub id: StepId,
    pub verb: String,
    /// In its long form.
    pub body: Json,
}

/// The key that a step's short form stands for.
pub(super) fn short_key(verb: &str) -> Option<&'static str> {
    match verb {
        "plug" | "unplug" => Some("volumes"),
        "start" | "stop" => Some("vm"),
        "crash" | "restart" => Some("component"),
        "release" => Some("gate"),
        _ => None,
    }
}

impl Leaf {
    pub fn arms_a_gate(&self) -> bool {
        self.body.get("as").is_some()
            && ["hold", "fail", "lose", "crash"].contains(&self.verb.as_str())
    }
}

impl Item {
    /// It has no number of its own until [`Draft::numbered`].
    pub fn step(verb: &str, mut body: Json) -> Self {
        if let Some(key) = short_key(verb).filter(|_| !body.is_object()) {
            body = json!({key: body});
        }
        if let Some(volumes) = body.get_mut("volumes") {
            *volumes = list(volumes).iter().map(text).collect();
        }
        let verb = verb.to_owned();
        Self::Step(Leaf { id: 0, verb, body })
    }

    pub fn arms_a_gate(&self) -> bool {
        matches!(self, Self::Step(step) if step.arms_a_gate())
    }

    pub fn steps(&self) -> Vec<&Leaf> {
        match self {
            Self::Step(step) => vec![step],
            Self::Parallel(branches) => branches.iter().flat_map(|it| leaves(it)).collect(),
        }
    }

    /// It sets nothing in motion.
    pub fn is_passive(&self) -> bool {
        self.arms_a_gate()
            || matches!(self, Self::Step(step) if ["await", "expect", "observe"].contains(&step.verb.as_str()))
    }
}

impl Draft {
    /// The scenario of this one trial.
    pub fn of(plan: &Plan) -> Result<Self> {
        let source = &plan.source;
        let mistake = |it| Error::Scenarios(vec![Diagnostic::new(&source.label, &source.text, it)]);
        let root = document::parse(&source.text).map_err(mistake)?;
        let mut head = respell(&root).as_object().cloned().unwrap_or_default();
        let items = items(&head.remove("steps").unwrap_or_default());
        // They are about the author's claim, which an edited scenario no longer makes.
        head.remove("tags");
        head.remove("source");
        let mut parts = plan.name.rsplit("::").peekable();
        let binding = parts.next_if(|it| it.parse::<Binding>().is_ok());
        let mode = parts.next().and_then(|it| it.parse().ok());
        head.insert("modes".into(), json!([mode.unwrap_or(Mode::Block)]));
        head.remove("bindings");
        head.extend(binding.map(|it| ("bindings".into(), json!([it]))));
        Ok(Self { head, items }.numbered())
    }

    pub fn numbered(mut self) -> Self {
        let mut next = 0..;
        self.edit(|step| {
            step.id = next.next().unwrap_or_default();
            true
        });
        self
    }

    pub fn steps(&self) -> Vec<&Leaf> {
        leaves(&self.items)
    }

    /// Changes each step, and removes those for which `keep` says no.
    pub fn edit(&mut self, mut keep: impl FnMut(&mut Leaf) -> bool) {
        self.items = edited(std::mem::take(&mut self.items), &mut keep);
    }

    /// The names under `volumes` or `vms`.
    pub fn names(&self, section: &str) -> BTreeSet<String> {
        let entries = self.head.get(section).and_then(Json::as_object);
        entries.into_iter().flat_map(Map::keys).cloned().collect()
    }

    /// With a step for the VMs that start by themselves, so that a gate can be armed before it.
    /// Nothing if there are none. `plan` is this draft's.
    pub fn with_explicit_start(&self, plan: &Plan) -> Option<Self> {
        (plan.steps.len() > self.items.len()).then_some(())?;
        let mut early = Vec::new();
        let mut start = None;
        for step in plan.steps.iter() {
            match &step.action {
                Action::Arm(gate) => early.push(&gate.name),
                _ => {
                    start = Some(step);
                    break;
                }
            }
        }
        let starts: Vec<_> = match &start?.action {
            Action::Parallel(branches) => branches.iter().flatten().collect(),
            _ => vec![start?],
        };
        let (mut draft, mut branches) = (self.clone(), Vec::new());
        for step in starts {
            if let Action::Start(name) = &step.action {
                let vms = draft.head.entry("vms").or_insert(json!({}));
                vms[name]["autostart"] = json!(false);
                branches.push(vec![Item::step("start", json!(name))]);
            }
        }
        let leading = draft.items.iter().take_while(|it| it.arms_a_gate()).count();
        let is_early = |it: &mut Item| matches!(it, Item::Step(step) if early.contains(&&text(&step.body["as"])));
        let mut first: Vec<_> = draft.items.extract_if(..leading, is_early).collect();
        first.push(Item::Parallel(branches));
        draft.items.splice(..0, first);
        Some(draft.numbered())
    }
}

pub(super) fn leaves(items: &[Item]) -> Vec<&Leaf> {
    items.iter().flat_map(Item::steps).collect()
}

fn edited(items: Vec<Item>, keep: &mut impl FnMut(&mut Leaf) -> bool) -> Vec<Item> {
    let mut kept = Vec::new();
    for item in items {
        match item {
            Item::Step(mut step) => kept.extend(keep(&mut step).then_some(Item::Step(step))),
            Item::Parallel(branches) => {
                let branches = branches.into_iter().map(|it| edited(it, keep));
                let branches: Vec<_> = branches.filter(|it| !it.is_empty()).collect();
                match branches.len() {
                    0 | 1 => kept.extend(branches.into_iter().flatten()),
                    _ => kept.push(Item::Parallel(branches)),
                }
            }
        }
    }
    kept
}

fn items(steps: &Json) -> Vec<Item> {
    list(steps).iter().flat_map(branch).collect()
}

fn branch(step: &Json) -> Vec<Item> {
    let Some((verb, body)) = step.as_object().and_then(|it| it.iter().next()) else {
        return Vec::new();
    };
    match verb.to_lowercase().as_str() {
        "repeat" => {
            let (times, once) = (text(&body["times"]).parse(), items(&body["steps"]));
            vec![once; times.unwrap_or(1)].concat()
        }
        "parallel" => vec![Item::Parallel(list(body).iter().map(branch).collect())],
        verb => vec![Item::step(verb, body.clone())],
    }
}

/// One value stands for a list of one.
pub(super) fn list(value: &Json) -> &[Json] {
    match value {
        Json::Array(items) => items,
        Json::Null => &[],
        _ => std::slice::from_ref(value),
    }
}

/// A name may look like a number.
pub(super) fn text(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// Keys may be in any letter case.
fn respell(node: &Node) -> Json {
    let entry = |(key, value): &(Node, Node)| {
        let key = key.to_string();
        let known = KEYS.iter().find(|it| it.eq_ignore_ascii_case(&key));
        let key = known.map_or(key.as_str(), |it| it);
        let path = || node.get("path").and_then(Node::as_str).unwrap_or_default();
        let value = match (key, &value.value) {
            // What is under these three is the user's own data.
            ("merge", _) => value.to_json(),
            ("equals", _) => value.to_json_at(path()),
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
