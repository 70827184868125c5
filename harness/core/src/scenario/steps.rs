//! Reads steps, and unrolls `repeat`.

use std::collections::BTreeSet;

use plugfest_contract::layout::RESERVED_NAMES;

use super::conditions::{CONDITION_KEYS, MOST_HITS, POINT_KEYS, code};
use super::flow::{Flow, known};
use super::size::MOST_STEPS;
use super::{Action, Consumer, DeleteTarget, Disk, Effect, Gate, Object, Process, Step};
use crate::document::{Fields, Mistake, Node, Read};

/// The longest that a step is shown.
const WIDTH: usize = 160;

const DELETE_TARGET_KEYS: [&str; 5] = ["pod", "claim", "pv", "attachmentPod", "launcherPod"];

pub(super) const STEPS: [&str; 20] = [
    "plug", "unplug", "start", "stop", "pod", "delete", "create", "patch", "damage", "crash",
    "restart", "hold", "fail", "lose", "release", "await", "expect", "observe", "repeat",
    "parallel",
];

/// The keys of a step. In a step with a short form, that stands for the first.
pub(super) fn keys_of(step: &str) -> Vec<&'static str> {
    let gate = |own: &[&'static str]| [&["as", "nth", "times"], own, &POINT_KEYS].concat();
    match step {
        "plug" | "unplug" => vec!["volumes", "vm", "as", "refused", "wait", "within"],
        "start" | "stop" => vec!["vm", "wait", "within"],
        "pod" => vec!["name", "volumes", "twice", "node", "wait", "within"],
        "delete" => [&DELETE_TARGET_KEYS[..], &["force", "wait", "within"]].concat(),
        "create" => vec!["claim"],
        "patch" => vec!["object", "merge"],
        "damage" => vec!["as", "volume", "vm", "target"],
        "crash" => vec!["component", "node", "as", "before", "after"],
        "restart" => vec!["component", "node"],
        "hold" => gate(&["reply"]),
        "fail" => gate(&["code"]),
        "lose" => gate(&["early"]),
        "release" => vec!["gate", "answer"],
        "await" => [&CONDITION_KEYS[..], &["within"]].concat(),
        "expect" => CONDITION_KEYS.to_vec(),
        "repeat" => vec!["times", "steps"],
        _ => vec![],
    }
}

impl Flow {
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
            "plug" | "unplug" | "start" | "stop" | "crash" | "restart" | "release" => {
                body.fields_or_first(&keys)?
            }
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
        if STEPS[..8].contains(&name) {
            self.needs_api(key)?;
        }
        Ok(vec![Step {
            line: key.at.line,
            text: format!("{name}: {text:.WIDTH$}"),
            action: self.action(name, body, &fields)?,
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
            "start" => {
                let vm = self.vm_of(body, fields)?;
                self.start(body, Consumer::Vm(vm.clone()))?;
                Action::Start(vm)
            }
            "stop" => {
                let vm = self.vm_of(body, fields)?;
                self.stop(body, &Consumer::Vm(vm.clone()))?;
                Action::Stop(vm)
            }
            "pod" => {
                let name = fields.need("name")?.name()?;
                self.start(fields.need("name")?, Consumer::Pod(name.clone()))?;
                let volumes = self.spread(fields.need("volumes")?);
                let volumes = volumes.set(|volume| self.volume(volume))?;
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
                }
            }
            "delete" => Action::Delete {
                what: self.delete_target(fields)?,
                force: fields.flag("force", false)?,
            },
            "create" => {
                let claim = fields.need("claim")?;
                let volume = self.volume(claim)?;
                if !self.claims.insert(volume.clone()) {
                    let help = format!("declare it as `{volume}: {{create: false}}`");
                    return Err(claim
                        .mistake(format!("claim `{volume}` already exists"))
                        .help(help));
                }
                Action::CreateClaim(volume)
            }
            "patch" => self.patch(fields)?,
            "damage" => {
                let (vm, disk) = self.plugged_disk(fields.need("volume")?, fields)?;
                let harm = fields.need("target")?.keyword("kind of damage")?;
                Action::Damage {
                    gate: self.arm(fields.need("as")?, None)?,
                    vm,
                    disk,
                    harm,
                }
            }
            "crash" => self.crash(fields)?,
            "restart" => {
                let process = self.victim(fields)?;
                self.down.remove(&process);
                Action::Restart(process)
            }
            "hold" | "fail" | "lose" => self.fault(name, fields)?,
            "release" => self.release(fields)?,
            "await" => Action::Await(self.condition(body, fields)?),
            "expect" => Action::Expect(self.condition(body, fields)?),
            "observe" => Action::Observe(body.duration()?),
            _ if body.is_map() => return Err(body.expected("a list of steps")),
            _ => Action::Parallel(self.branches(body)?),
        })
    }

    fn plug(&mut self, body: &Node, fields: &Fields) -> Read<Action> {
        let (vm, refused) = (self.vm_of(body, fields)?, fields.flag("refused", false)?);
        let (list, alias) = self.disk_list(fields)?;
        let fixed = self.fixed_disks(&vm);
        let disks = list.set(|item| {
            let volume = self.volume(item)?;
            let name = alias.clone().unwrap_or_else(|| volume.clone());
            if self
                .volumes
                .get(&volume)
                .is_some_and(|it| it.state_of.is_some())
            {
                return Err(item.mistake("a state claim cannot be plugged"));
            }
            let disk = Disk { name, volume };
            let present = self.disks_of(body, &Consumer::Vm(vm.clone()))?;
            if refused {
                return Ok(disk);
            }
            let clashes = |other: &Disk| other.name == disk.name || other.volume == disk.volume;
            if present.iter().any(clashes)
                || fixed.contains(&disk.name)
                || fixed.contains(&disk.volume)
            {
                let cause = format!("VM {vm} already has this volume, or one of this name");
                return Err(item
                    .mistake(cause)
                    .help("say `refused: true` to test that it is turned down"));
            }
            present.push(disk.clone());
            let plugged = self.plugged.entry(vm.clone()).or_default();
            for name in alias.iter().chain([&disk.volume]) {
                plugged.insert(name.clone(), disk.clone());
            }
            Ok(disk)
        })?;
        Ok(Action::Plug { vm, disks, refused })
    }

    fn unplug(&mut self, body: &Node, fields: &Fields) -> Read<Action> {
        let (vm, refused) = (self.vm_of(body, fields)?, fields.flag("refused", false)?);
        let (list, alias) = self.disk_list(fields)?;
        let names = list.set(|item| {
            let given = item.text()?;
            let present = self.disks_of(body, &Consumer::Vm(vm.clone()))?;
            let named = |disk: &Disk| match &alias {
                Some(alias) => disk.name == *alias && disk.volume == given,
                None => disk.name == given,
            };
            let by_volume = || {
                present
                    .iter()
                    .position(|it| alias.is_none() && it.volume == given)
            };
            match present.iter().position(named).or_else(by_volume) {
                Some(index) if refused => Ok(present[index].name.clone()),
                Some(index) => Ok(present.remove(index).name),
                None if refused => self
                    .volume(item)
                    .map(|volume| alias.clone().unwrap_or(volume)),
                None => {
                    self.volume(item)?;
                    let name = alias.as_ref().map(|alias| format!(" as `{alias}`"));
                    let name = name.unwrap_or_default();
                    let cause = format!("`{given}` is not plugged into VM {vm}{name} at this step");
                    Err(item
                        .mistake(cause)
                        .help("say `refused: true` to test that it is turned down"))
                }
            }
        })?;
        Ok(Action::Unplug { vm, names, refused })
    }

    /// A step's `volumes`, and its `as`.
    fn disk_list(&mut self, fields: &Fields) -> Read<(Node, Option<String>)> {
        let list = self.spread(fields.need("volumes")?);
        let alias = fields.maybe("as", |alias| match list.items().len() {
            1 if self.groups.contains_key(&alias.to_string()) => Err(taken(alias)),
            1 => disk_name(alias),
            _ => Err(alias.mistake("`as` names one volume, not several")),
        })?;
        Ok((list, alias))
    }

    fn fixed_disks(&self, vm: &str) -> BTreeSet<String> {
        self.vms
            .get(vm)
            .map(|vm| vm.disks.iter().cloned().collect())
            .unwrap_or_default()
    }

    fn delete_target(&mut self, fields: &Fields) -> Read<DeleteTarget> {
        let (kind, name) = fields.one_of(&DELETE_TARGET_KEYS)?;
        Ok(match kind {
            "pod" => {
                let pod = self.pod(name)?;
                self.stop(name, &Consumer::Pod(pod.clone()))?;
                DeleteTarget::Pod(pod)
            }
            "claim" => {
                let volume = self.volume(name)?;
                self.claims.remove(&volume);
                DeleteTarget::Claim(volume)
            }
            "pv" => DeleteTarget::Pv(self.volume(name)?),
            _ => {
                let vm = self.vm(name)?;
                self.disks_of(name, &Consumer::Vm(vm.clone()))?;
                match kind {
                    "attachmentPod" => DeleteTarget::AttachmentPodOf(vm),
                    _ => DeleteTarget::LauncherPodOf(vm),
                }
            }
        })
    }

    fn patch(&mut self, fields: &Fields) -> Read<Action> {
        let (object, patch) = (self.object(fields.need("object")?)?, fields.need("merge")?);
        let merge = patch.to_json();
        if !merge.is_object() {
            return Err(patch.mistake("a merge patch is a mapping"));
        }
        if matches!(object, Object::Vm(_)) && merge.pointer("/spec/volumes").is_some() {
            let help = "use `plug` and `unplug`, which tell the invariants what is wanted";
            return Err(patch
                .mistake("a patch cannot change a VM's volumes")
                .help(help));
        }
        self.needs.edits_node |= matches!(object, Object::Node(_));
        let merge = merge.into();
        Ok(Action::Patch { object, merge })
    }

    fn victim(&mut self, fields: &Fields) -> Read<Process> {
        let process = self.process(fields.need("component")?, fields)?;
        self.needs.crashes.insert(process.component);
        Ok(process)
    }

    fn crash(&mut self, fields: &Fields) -> Read<Action> {
        let process = self.victim(fields)?;
        if ["as", "before", "after"]
            .iter()
            .all(|key| fields.get(key).is_none())
        {
            self.down.insert(process);
            return Ok(Action::Crash(process));
        }
        let (when, point) = fields.one_of(&["before", "after"])?;
        let point = point.fields(&[&POINT_KEYS[..], &["nth"]].concat())?;
        let effect = match when {
            "before" => Effect::CrashBefore(process),
            _ => Effect::CrashAfter(process),
        };
        let gate = self.gate(fields.need("as")?, &point, effect)?;
        Ok(Action::Arm(Gate {
            times: Some(1),
            ..gate
        }))
    }

    fn fault(&mut self, name: &str, fields: &Fields) -> Read<Action> {
        let effect = match name {
            "hold" if fields.flag("reply", false)? => Effect::HoldReply,
            "hold" => Effect::Hold,
            "lose" if fields.flag("early", false)? => Effect::LoseEarly,
            "lose" => Effect::Lose,
            _ => Effect::Fail(code(fields.need("code")?, &self.point(fields)?)?),
        };
        self.gate(fields.need("as")?, fields, effect)
            .map(Action::Arm)
    }

    /// `nth` alone means that match only; with `times`, that many from there on.
    fn gate(&mut self, name: &Node, fields: &Fields, effect: Effect) -> Read<Gate> {
        let count = |key| fields.maybe(key, |count| count.number(1..=MOST_HITS));
        let (point, nth) = (self.point(fields)?, count("nth")?);
        Ok(Gate {
            name: self.arm(name, Some(point.clone()))?,
            point,
            effect,
            first: nth.unwrap_or(1),
            times: count("times")?.or(nth.map(|_| 1)),
        })
    }

    fn release(&mut self, fields: &Fields) -> Read<Action> {
        let name = fields.need("gate")?;
        let gate = known(name, "gate", &self.gates)?;
        let Some(point) = self.gates.insert(gate.clone(), None).flatten() else {
            return Err(name.mistake(format!("gate `{gate}` is already released")));
        };
        let answer = fields.maybe("answer", |answer| match &point {
            Some(point) => code(answer, point),
            None => Err(answer.mistake("`damage` parks no call to answer")),
        })?;
        Ok(Action::Release { gate, answer })
    }
}

pub(super) fn taken(name: &Node) -> Mistake {
    let mistake = name.mistake(format!("the name `{name}` is taken"));
    mistake.help("a volume `d` with a `count` takes `d`, `d-1`, `d-2` and so on")
}

pub(super) fn disk_name(node: &Node) -> Read<String> {
    match node.name()? {
        name if RESERVED_NAMES.contains(&name.as_str())
            || name.starts_with("persistent-state-for-") =>
        {
            Err(node.mistake(format!("the name `{name}` is reserved")))
        }
        name => Ok(name),
    }
}
