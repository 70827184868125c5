//! Makes up scenarios.
//!
//! A scenario is a cast of VMs and volumes, and a few episodes. Each episode lifts its own faults
//! before it ends, and waits for nothing while they last that they could hold up.

mod changes;
mod dice;
mod faults;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value as Json, json};

use self::dice::Dice;
use super::case::Case;
use super::cuts::is_used;
use super::draft::{Draft, Item};
use crate::error::Result;
use crate::scenario::{Component, NodeNumber};

pub const MOST_NODES: usize = 2;

pub struct Generator {
    pub seed: u32,
    /// Those that may be crashed or gated.
    pub components: BTreeSet<Component>,
}

impl Generator {
    /// It depends on nothing but the generator and the number: not on the cluster, nor on earlier runs.
    pub(super) fn case(&self, number: usize) -> Result<Case> {
        let (seed, dice) = (
            self.seed,
            Dice::new((u64::from(self.seed) << 32) ^ number as u64),
        );
        let mut draft = ScenarioBuilder::new(dice, &self.components).tell();
        let description = format!("Scenario {number} of seed {seed} breaks no invariant.");
        draft.head.insert("description".into(), json!(description));
        Ok(Case::new(&format!("random::{seed}-{number}"), draft)?)
    }

    pub fn text(&self, number: usize) -> Result<String> {
        Ok(self.case(number)?.text().to_owned())
    }
}

struct ScenarioBuilder<'a> {
    dice: Dice,
    components: &'a BTreeSet<Component>,
    head: Map<String, Json>,
    items: Vec<Item>,
    nodes: usize,
    vms: Vec<Vm>,
    volumes: Vec<Volume>,
    /// The VM and the volume of the last change. Races are about one thing changing twice.
    focus: Option<(usize, usize)>,
    /// No name or claim has been used for a second disk, so no new disk has to wait for an old pod.
    is_plain: bool,
    gates: usize,
}

struct Vm {
    name: &'static str,
    node: NodeNumber,
    /// By the volume's index.
    disks: BTreeMap<usize, Disk>,
    /// The volume that last had each name.
    names: BTreeMap<&'static str, usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Disk {
    /// It was seen to work, and nothing has happened to it since.
    Working,
    Coming,
    /// Its status may still say Ready from before, so a wait for that proves nothing.
    Unsure,
}

struct Volume {
    name: &'static str,
    is_shareable: bool,
    /// Its claim waits for its first consumer, and has had none.
    is_unprovisioned: bool,
    may_be_attached: bool,
}

impl<'a> ScenarioBuilder<'a> {
    fn new(mut dice: Dice, components: &'a BTreeSet<Component>) -> Self {
        let names: &[_] = if dice.chance(35) {
            &["left", "right"]
        } else {
            &["vm"]
        };
        let nodes = if names.len() > 1 && dice.chance(25) {
            MOST_NODES
        } else {
            1
        };
        let vms = (1..).zip(names).map(|(number, name)| Vm {
            name,
            node: nodes.min(number),
            disks: BTreeMap::new(),
            names: BTreeMap::new(),
        });
        Self {
            dice,
            components,
            head: Map::new(),
            items: Vec::new(),
            nodes,
            vms: vms.collect(),
            volumes: Vec::new(),
            focus: None,
            is_plain: nodes == 1,
            gates: 0,
        }
    }

    fn tell(mut self) -> Draft {
        self.cast();
        if self.dice.chance(80) {
            let first = self.plug_several(0);
            first.into_iter().for_each(|it| self.make(&it, true));
        }
        for _ in 0..self.dice.between(2, 4) {
            self.episode();
        }
        if !self
            .items
            .iter()
            .any(|it| matches!(it, Item::Step(step) if step.verb == "plug"))
        {
            self.change(true);
        }
        let (head, items) = (self.head, self.items);
        let mut draft = Draft { head, items }.numbered();
        let used = |draft: &Draft| {
            draft
                .names("volumes")
                .into_iter()
                .filter(|it| is_used(draft, it))
                .collect()
        };
        let used: BTreeSet<_> = used(&draft);
        let volumes = draft.head.get_mut("volumes").and_then(Json::as_object_mut);
        volumes
            .into_iter()
            .for_each(|it| it.retain(|name, _| used.contains(name)));
        draft
    }

    fn cast(&mut self) {
        let dice = &mut self.dice;
        let (mode, other) = if dice.chance(60) {
            ("block", "filesystem")
        } else {
            ("filesystem", "block")
        };
        let is_immediate = dice.chance(60);
        let (mut volumes, mut vms) = (json!({}), json!({}));
        for name in ["a", "b", "c"].into_iter().take(dice.between(2, 3)) {
            let mut volume = json!({});
            let binding = dice
                .pick(["wffc", "immediate", "unset"])
                .filter(|_| dice.chance(20));
            let is_shareable = self.nodes > 1 && dice.chance(40);
            set(&mut volume, "binding", binding);
            set(&mut volume, "mode", dice.chance(20).then_some(other));
            set(
                &mut volume,
                "accessMode",
                is_shareable.then_some("ReadWriteMany"),
            );
            volumes[name] = volume;
            let is_unprovisioned = binding.map_or(!is_immediate, |it| it == "wffc");
            self.volumes.push(Volume {
                name,
                is_shareable,
                is_unprovisioned,
                may_be_attached: false,
            });
        }
        for vm in &self.vms {
            vms[vm.name] = json!({});
            set(&mut vms[vm.name], "node", (vm.node > 1).then_some(vm.node));
        }
        let first = self.vms[0].name;
        if dice.chance(20) {
            (volumes["boot"], vms[first]["disks"]) = (json!({}), json!(["boot"]));
        }
        if dice.chance(30) {
            let mut state = json!({"binding": dice.pick(["wffc", "immediate"])});
            set(&mut state, "create", dice.chance(50).then_some(false));
            vms[first]["persistentState"] = state;
        }
        let head = &mut self.head;
        head.extend([
            ("version".into(), json!(1)),
            ("modes".into(), json!([mode])),
            ("volumes".into(), volumes),
        ]);
        head.extend(is_immediate.then(|| ("bindings".into(), json!(["immediate"]))));
        head.extend((self.nodes > 1).then(|| ("nodes".into(), json!(self.nodes))));
        head.extend((vms != json!({"vm": {}})).then(|| ("vms".into(), vms)));
        if self.dice.chance(12) {
            let merge = json!({"automountServiceAccountToken": false});
            self.step(
                "patch",
                json!({"object": "serviceaccount/default", "merge": merge}),
            );
        }
    }

    fn episode(&mut self) {
        type Episode<'a> = fn(&mut ScenarioBuilder<'a>) -> Option<()>;
        let episodes: [(usize, Episode<'a>); 12] = [
            (14, |it| it.change(true)),
            (8, Self::flurry),
            (30, Self::gated_change),
            (12, Self::outage),
            (10, Self::stale_view),
            (10, Self::damage),
            (5, |it| it.delete_attachment_pod(true)),
            (4, Self::restart_vm),
            (3, Self::visit_of_a_pod),
            (3, Self::renew_claim),
            (6, Self::side_by_side),
            (2, Self::refusal),
        ];
        // One that does not fit the cast or its state gives up before it has written a step.
        for _ in 0..20 {
            if self
                .dice
                .weighted(episodes)
                .and_then(|episode| episode(self))
                .is_some()
            {
                return;
            }
        }
    }

    fn step(&mut self, verb: &str, body: Json) {
        self.items.push(Item::step(verb, body));
    }

    /// `body`, with the VM's name if there is a choice.
    fn of_vm(&self, vm: usize, mut body: Json) -> Json {
        set(
            &mut body,
            "vm",
            (self.vms.len() > 1).then_some(self.vms[vm].name),
        );
        body
    }
}

fn set(body: &mut Json, key: &str, value: Option<impl Into<Json>>) {
    if let Some(value) = value {
        body[key] = value.into();
    }
}

fn waiting(mut body: Json, wait: bool) -> Json {
    set(&mut body, "wait", (!wait).then_some(false));
    body
}
