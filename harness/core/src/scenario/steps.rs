//! Reads steps, and unrolls `repeat`.

use plugfest_contract::layout::RESERVED_NAMES;

use super::conditions::{CONDITION_KEYS, MOST_HITS, POINT_KEYS, code};
use super::reader::{Reader, known};
use super::size::MOST_STEPS;
use super::{
    Action, Component, DeleteTarget, Effect, Fault, Feature, Gate, Object, Point, Process,
    RuleGroup, Step,
};
use crate::document::{Fields, Mistake, Node, Read};

/// The longest that a step is shown.
const WIDTH: usize = 160;

const DELETE_TARGET_KEYS: [&str; 6] = [
    "pod",
    "claim",
    "pv",
    "attachmentPod",
    "launcherPod",
    "migration",
];

pub(super) const STEPS: [&str; 27] = [
    "plug",
    "unplug",
    "start",
    "stop",
    "migrate",
    "drain",
    "partition",
    "outOfService",
    "resize",
    "pod",
    "delete",
    "create",
    "patch",
    "damage",
    "crash",
    "restart",
    "hold",
    "fail",
    "lose",
    "duplicate",
    "release",
    "contract",
    "await",
    "expect",
    "observe",
    "repeat",
    "parallel",
];

/// The step that arms each effect with no argument, and the flag that it then has.
pub(super) const GATES: [(&str, Option<&str>, Effect); 6] = [
    ("hold", Some("reply"), Effect::HoldReply),
    ("hold", None, Effect::Hold),
    ("lose", Some("early"), Effect::LoseEarly),
    ("lose", Some("cancel"), Effect::LoseAndCancel),
    ("lose", None, Effect::Lose),
    ("duplicate", None, Effect::Duplicate),
];

/// The key that a step's short form stands for, if it has one.
pub(super) fn short_key(step: &str) -> Option<&'static str> {
    match step {
        "plug" | "unplug" | "start" | "stop" | "migrate" | "crash" | "restart" | "release" => {
            Some(keys_of(step)[0])
        }
        _ => None,
    }
}

/// The keys of a step. In a step with a short form, that stands for the first.
pub(super) fn keys_of(step: &str) -> Vec<&'static str> {
    let gate = |own: &[&'static str]| [&["as", "nth", "times"], own, &POINT_KEYS].concat();
    match step {
        "plug" | "unplug" => vec![
            "volumes", "vm", "as", "persist", "refused", "wait", "within",
        ],
        "migrate" => vec!["vm", "node", "as", "refused", "wait", "within"],
        "drain" => vec!["as", "node", "wait", "within"],
        "partition" | "outOfService" => vec!["as", "node"],
        "resize" => vec!["volume", "size", "wait", "within"],
        "start" | "stop" => vec!["vm", "wait", "within"],
        "pod" => vec!["name", "volumes", "twice", "node", "fill", "wait", "within"],
        "delete" => [
            &DELETE_TARGET_KEYS[..],
            &["node", "force", "wait", "within"],
        ]
        .concat(),
        "create" => vec!["claim"],
        "patch" => vec!["object", "merge"],
        "damage" => vec!["as", "volume", "vm", "target"],
        "crash" => vec!["component", "node", "as", "before", "during", "after"],
        "restart" => vec!["component", "node", "vm", "wait", "within"],
        "hold" => gate(&["reply"]),
        "fail" => gate(&["code"]),
        "lose" => gate(&["early", "cancel"]),
        "duplicate" => vec!["as", "nth", "times", "csi", "volume", "node"],
        "release" => vec!["gate", "answer"],
        "contract" => vec!["rules", "volume", "pod", "restart"],
        "await" => [&CONDITION_KEYS[..], &["within"]].concat(),
        "expect" => CONDITION_KEYS.to_vec(),
        "repeat" => vec!["times", "steps"],
        _ => vec![],
    }
}

impl Reader {
    pub fn steps(&mut self, list: &Node) -> Read<Vec<Step>> {
        Ok(self.branches(list)?.into_iter().flatten().collect())
    }

    fn branches(&mut self, list: &Node) -> Read<Vec<Vec<Step>>> {
        match list.items() {
            [] => Err(list.mistake("there are no steps here")),
            items => items.iter().map(|item| self.step(item)).collect(),
        }
    }

    fn step(&mut self, node: &Node) -> Read<Vec<Step>> {
        let (key, body) = match node.entries() {
            Ok([only]) => only,
            Ok([(first, _), (second, _), ..]) => {
                let help =
                    format!("put `{second}` inside `{first}`, or start a new step with `- `");
                return Err(second.mistake("a step has one key").help(help));
            }
            _ => return Err(node.mistake("expected a step, like `plug: a`")),
        };
        let name = STEPS[key.choice("step", &STEPS)?];
        let keys = keys_of(name);
        let fields = match name {
            _ if short_key(name).is_some() => body.fields_or_first(&keys)?,
            "observe" | "parallel" => Fields::none(body.at),
            _ => body.fields(&keys)?,
        };
        if name == "repeat" {
            let times = fields.need("times")?.number(1..=MOST_STEPS);
            let limit = format!("the limit is {MOST_STEPS} steps after expansion");
            let times = times.map_err(|mistake| mistake.help(limit))?;
            return self.repeat(times, fields.need("steps")?);
        }
        let text = body.to_string();
        let action = self.action(name, body, &fields)?;
        if action.needs_the_api() {
            self.needs_api(key)?;
        }
        self.take(body, &action)?;
        Ok(vec![Step {
            line: key.at.line,
            text: format!("{name}: {text:.WIDTH$}"),
            action,
            wait: fields.flag("wait", true)?,
            within: fields.maybe("within", Node::duration)?,
        }])
    }

    /// A step only ever sets a part of the state to what its action says. So a round that is like the
    /// one before it changes nothing, and all later ones are the same again.
    fn repeat(&mut self, times: usize, list: &Node) -> Read<Vec<Step>> {
        let mut steps = Vec::new();
        for done in 0..times {
            let round = self.steps(list)?;
            if steps.ends_with(&round) {
                let last = steps.len() - round.len()..steps.len();
                (done..times).for_each(|_| steps.extend_from_within(last.clone()));
                break;
            }
            steps.extend(round);
        }
        Ok(steps)
    }

    fn action(&mut self, name: &str, body: &Node, fields: &Fields) -> Read<Action> {
        Ok(match name {
            "plug" => self.plug(body, fields)?,
            "unplug" => self.unplug(body, fields)?,
            "start" => Action::Start(self.vm_of(body, fields)?),
            "stop" => Action::Stop(self.vm_of(body, fields)?),
            "migrate" => self.migrate(body, fields)?,
            "drain" => self.drain(fields)?,
            "partition" => self.partition(body, fields)?,
            "outOfService" => self.out_of_service(body, fields)?,
            "resize" => self.resize(fields)?,
            "pod" => {
                let name = fields.need("name")?.name()?;
                let volumes = self.spread(fields.need("volumes")?);
                let volumes = volumes.set(|volume| self.for_a_pod(volume))?;
                let own = volumes.iter().map(|it| (it.clone(), ())).collect();
                let twice = fields.maybe("twice", |twice| {
                    self.spread(twice)
                        .set(|volume| known(volume, "volume of this pod", &own))
                })?;
                Action::Pod {
                    name,
                    volumes,
                    twice: twice.unwrap_or_default(),
                    node: self.node(fields)?,
                    fill: fields.flag("fill", false)?,
                }
            }
            "delete" => Action::Delete {
                what: self.delete_target(fields)?,
                force: fields.flag("force", false)?,
            },
            "create" => {
                let volume = self.volume(fields.need("claim")?)?;
                self.sizes.remove(&volume);
                Action::CreateClaim(volume)
            }
            "patch" => self.patch(fields)?,
            "damage" => {
                let (vm, disk) = self.plugged_disk(fields.need("volume")?, fields)?;
                let harm = fields.need("target")?.keyword("kind of damage")?;
                Action::Damage {
                    gate: fields.need("as")?.name()?,
                    vm,
                    disk,
                    harm,
                }
            }
            "crash" => self.crash(fields)?,
            "restart" if fields.get("vm").is_some() => self.restart_vm(body, fields)?,
            "restart" => {
                fields.refuse(&["wait", "within"], "component")?;
                Action::Restart(self.victim(fields)?)
            }
            "release" => self.release(fields)?,
            "contract" => self.contract(fields)?,
            "await" => Action::Await(self.condition(body, fields)?),
            "expect" => Action::Expect(self.condition(body, fields)?),
            "observe" => Action::Observe(body.duration()?),
            "parallel" if body.is_map() => return Err(body.expected("a list of steps")),
            "parallel" => Action::Parallel(self.branches(body)?),
            // It takes no other kind of point, so it must not offer one.
            "duplicate" => Action::Arm(fields.need("csi").and(self.fault(name, fields))?),
            _ => Action::Arm(self.fault(name, fields)?),
        })
    }

    fn delete_target(&mut self, fields: &Fields) -> Read<DeleteTarget> {
        if DELETE_TARGET_KEYS.iter().all(|it| fields.get(it).is_none())
            && let Some(node) = fields.get("node")
        {
            return self.deleted_node(node, fields);
        }
        let (kind, name) = fields.one_of(&DELETE_TARGET_KEYS)?;
        if !["attachmentPod", "launcherPod"].contains(&kind) {
            fields.refuse(&["node"], kind)?;
        }
        let node = fields.maybe("node", |it| self.node_number(it))?;
        Ok(match kind {
            "migration" => {
                fields.refuse(&["force"], kind)?;
                DeleteTarget::Migration(self.migration(name)?)
            }
            "pod" => DeleteTarget::Pod(self.pod(name)?),
            "claim" => DeleteTarget::Claim(self.volume(name)?),
            "pv" => DeleteTarget::Pv(self.volume(name)?),
            "attachmentPod" => DeleteTarget::AttachmentPodOf(self.vm(name)?, node),
            _ => DeleteTarget::LauncherPodOf(self.vm(name)?, node),
        })
    }

    fn patch(&mut self, fields: &Fields) -> Read<Action> {
        let (object, patch) = (self.object(fields.need("object")?)?, fields.need("merge")?);
        let merge = patch.to_json();
        if !merge.is_object() {
            return Err(patch.mistake("a merge patch is a mapping"));
        }
        let is_a_vm = matches!(object, Object::Vm(_) | Object::VirtualMachine(_));
        let changes =
            |paths: [&str; 2]| is_a_vm && paths.iter().any(|it| merge.pointer(it).is_some());
        if changes(["/spec/runStrategy", "/spec/running"]) {
            let mistake = patch.mistake("a patch cannot change a VM's run strategy");
            return Err(
                mistake.help("use `start` and `stop`, which tell the invariants what is wanted")
            );
        }
        if changes(["/spec/volumes", "/spec/template/spec/volumes"]) {
            let mistake = patch.mistake("a patch cannot change a VM's volumes");
            return Err(
                mistake.help("use `plug` and `unplug`, which tell the invariants what is wanted")
            );
        }
        self.needs.edits_node |= matches!(object, Object::Node(_));
        let merge = merge.into();
        Ok(Action::Patch { object, merge })
    }

    fn victim(&mut self, fields: &Fields) -> Read<Process> {
        let named = fields.need("component")?;
        let process = self.process(named, fields)?;
        match process.component {
            Component::Node => drop(self.spare_node(named, fields)?),
            Component::Resizer => drop(self.needs.features.insert(Feature::Expansion)),
            _ => self.must_have_power(named, process)?,
        }
        self.needs.crashes.insert(process.component);
        Ok(process)
    }

    fn crash(&mut self, fields: &Fields) -> Read<Action> {
        let process = self.victim(fields)?;
        let keys = ["as", "before", "during", "after"];
        if keys.iter().all(|key| fields.get(key).is_none()) {
            return Ok(Action::Crash(process));
        }
        let (when, point) = fields.one_of(&keys[1..])?;
        let point = point.fields(&[&POINT_KEYS[..], &["nth"]].concat())?;
        let effect = match when {
            "before" => Effect::CrashBefore(process),
            "during" => Effect::CrashDuring(process),
            _ => Effect::CrashAfter(process),
        };
        let (name, at) = (fields.need("as")?, self.point(&point)?);
        let (gate, times) = (gate(name, &point, at, effect)?, Some(1));
        Ok(Action::Arm(Gate { times, ..gate }))
    }

    fn fault(&mut self, step: &str, fields: &Fields) -> Read<Gate> {
        let (name, point) = (fields.need("as")?, self.point(fields)?);
        if fields.flag("cancel", false)? {
            fields.refuse(&["early"], "cancel")?;
        }
        for (_, flag, effect) in GATES.iter().filter(|it| it.0 == step) {
            if flag.map_or(Ok(true), |flag| fields.flag(flag, false))? {
                return gate(name, fields, point, *effect);
            }
        }
        let effect = Effect::Fail(code(fields.need("code")?, &point)?);
        gate(name, fields, point, effect)
    }

    fn contract(&mut self, fields: &Fields) -> Read<Action> {
        let (group, named) = (fields.need("rules")?, fields.need("volume")?);
        let (rules, volume) = (group.keyword("group of rules")?, self.volume(named)?);
        if self.desired.claims.contains(&volume) {
            let help = format!("declare it as `{volume}: {{create: false}}`");
            return Err(named
                .mistake("this step makes the volume itself")
                .help(help));
        }
        let pod = match rules {
            RuleGroup::Identity => fields.refuse(&["pod"], rules.into()).map(|()| None)?,
            _ => Some(self.pod(fields.need("pod")?)?),
        };
        if rules == RuleGroup::SecondNode {
            self.needs.features.insert(Feature::Attach);
            if self.nodes < 2 {
                return Err(group.mistake("this needs two nodes").help("say `nodes: 2`"));
            }
        }
        if ![RuleGroup::InUse, RuleGroup::SecondNode].contains(&rules) {
            fields.refuse(&["restart"], rules.into())?;
        }
        let restart = fields.flag("restart", false)?;
        if restart {
            self.needs
                .crashes
                .extend([Component::CsiController, Component::CsiNode]);
        }
        Ok(Action::Contract {
            rules,
            volume,
            pod,
            restart,
        })
    }

    fn release(&mut self, fields: &Fields) -> Read<Action> {
        let gate = known(fields.need("gate")?, "gate", &self.desired.gates)?;
        let answer = match (fields.get("answer"), &self.desired.gates[&gate]) {
            (
                Some(answer),
                Some(Fault::Gate(Gate {
                    point: Point::Importing(_),
                    ..
                })),
            ) => {
                return Err(answer.mistake("an import is no call, and has no answer"));
            }
            (Some(answer), Some(Fault::Drain)) => {
                return Err(answer.mistake("`drain` parks no call to answer"));
            }
            (Some(answer), Some(Fault::OfANode(_))) => {
                return Err(answer.mistake("a node's fault parks no call to answer"));
            }
            (Some(answer), Some(Fault::Gate(gate))) => Some(code(answer, &gate.point)?),
            (Some(answer), Some(Fault::Damage(..))) => {
                return Err(answer.mistake("`damage` parks no call to answer"));
            }
            _ => None,
        };
        Ok(Action::Release { gate, answer })
    }
}

/// `nth` alone means that match only; with `times`, that many from there on.
fn gate(name: &Node, fields: &Fields, point: Point, effect: Effect) -> Read<Gate> {
    if effect.interrupts() && !matches!(point, Point::Csi { .. }) {
        let mistake = name.mistake("only a CSI call can be interrupted");
        return Err(mistake.help("name one with `csi`"));
    }
    if effect != Effect::Hold && matches!(point, Point::Importing(_)) {
        return Err(name.mistake("an import can only be held"));
    }
    let count = |key| fields.maybe(key, |count| count.number(1..=MOST_HITS));
    let nth = count("nth")?;
    Ok(Gate {
        name: name.name()?,
        point,
        effect,
        first: nth.unwrap_or(1),
        times: count("times")?.or(nth.map(|_| 1)),
    })
}

pub(super) fn taken(name: &Node) -> Mistake {
    let mistake = name.mistake(format!("the name `{name}` is taken"));
    mistake.help("a volume `d` with a `count` takes `d`, `d-1`, `d-2` and so on")
}

pub(super) fn disk_name(node: &Node) -> Read<String> {
    let name = node.name()?;
    match RESERVED_NAMES.contains(&name.as_str()) || name.starts_with("persistent-state-for-") {
        true => Err(node.mistake(format!("the name `{name}` is reserved"))),
        false => Ok(name),
    }
}
