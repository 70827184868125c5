//! Reads a whole scenario, and expands it into one plan for each mode and binding.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::reader::{DEFAULT_VM, Reader};
use super::vms::{read_vms, start};
use super::volumes::{default_volume, read_volumes};
use super::waivers::{ALLOW_KEYS, KNOWN_FAILURE_KEYS, known_failure, waiver};
use super::{
    AccessMode, Action, Binding, CsiMethod, Desired, Feature, Hotplug, Mode, Plan, Point, Source,
    Step, Volume,
};
use crate::document::{self, Fields, Node, Read};

const VERSION: &str = "1";
const MOST_NODES: usize = 8;
/// What `count: limit` stands for until a driver has been asked.
const ASSUMED_LIMIT: usize = 2;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) const KEYS: [&str; 15] = [
    "version",
    "description",
    "source",
    "tags",
    "nodes",
    "requires",
    "modes",
    "bindings",
    "timeout",
    "hotplug",
    "vms",
    "volumes",
    "steps",
    "allow",
    "knownFailures",
];
/// `stem` is the start of each trial's name.
pub(super) fn compile(stem: &str, source: &Arc<Source>) -> Read<Vec<Plan>> {
    expand(stem, source, ASSUMED_LIMIT)
}

impl Plan {
    /// The same trial, for a driver that gives a node at most `limit` volumes. `Err` says why there
    /// is none.
    pub fn with_volume_limit(&self, limit: usize) -> Result<Self, String> {
        let why = |cause: &str| format!("with the driver's limit of {limit} volumes, {cause}");
        if limit == 0 {
            return Err(why("there is nothing to try"));
        }
        // With no stem, a name is only its mode and its binding.
        let plans = expand("", &self.source, limit).map_err(|it| why(&it.cause))?;
        // A file that `explore` wrote has one trial, which goes by any name.
        let is_alone = plans.len() == 1;
        let same = (plans.into_iter()).find(|it| is_alone || self.name.ends_with(&it.name));
        let mut same = same.ok_or_else(|| why("its file does not give this trial"))?;
        // What did not come from the file stays.
        Arc::make_mut(&mut same.steps).extend(self.steps.iter().filter(|it| it.line == 0).cloned());
        Ok(Self {
            name: self.name.clone(),
            known_failures: self.known_failures.clone(),
            ..same
        })
    }
}

fn expand(stem: &str, source: &Arc<Source>, volume_limit: usize) -> Read<Vec<Plan>> {
    let root = document::parse(&source.text)?;
    let fields = root.versioned(VERSION, &KEYS)?;
    let modes = fields.maybe("modes", |list| list.set(|it| it.keyword("mode")))?;
    let bindings = fields.maybe("bindings", |list| list.set(|it| it.keyword("binding")))?;
    let mut plans: Vec<Plan> = Vec::new();
    for mode in modes.unwrap_or(vec![Mode::Block, Mode::Filesystem]) {
        for binding in bindings.as_deref().unwrap_or(&[Binding::Wffc]) {
            let name = match binding {
                Binding::Wffc => format!("{stem}::{mode}"),
                _ => format!("{stem}::{mode}::{binding}"),
            };
            let declared = declare(&fields, &default_volume(mode, *binding), volume_limit)?;
            plans.push(match plans.first() {
                // Nothing but the volumes depends on the mode and the binding.
                Some(first) => Plan {
                    name,
                    volumes: declared.0.volumes,
                    ..first.clone()
                },
                None => plan(name, source, &fields, declared)?,
            });
        }
    }
    Ok(plans)
}

/// The state before the first step, and the steps that start the VMs if the file has `vms`.
type Declared = (Reader, Option<Vec<Step>>);

fn declare(fields: &Fields, defaults: &Volume, volume_limit: usize) -> Read<Declared> {
    let nodes = fields.maybe("nodes", |it| it.number(1..=MOST_NODES))?;
    let mut reader = Reader {
        nodes: nodes.unwrap_or(1),
        implies_vm: fields.get("vms").is_none(),
        hotplug: fields.maybe("hotplug", |it| it.keyword("way to hotplug"))?,
        volume_limit,
        ..Default::default()
    };
    fields.maybe("volumes", |it| read_volumes(&mut reader, it, defaults))?;
    let starts = fields.maybe("vms", |vms| read_vms(&mut reader, vms, defaults))?;
    reader.desired.claims = Desired::new(&reader.volumes).claims;
    Ok((reader, starts))
}

fn plan(name: String, source: &Arc<Source>, fields: &Fields, declared: Declared) -> Read<Plan> {
    let (mut reader, starts) = declared;
    let list = |key| fields.get(key).map(Node::items).unwrap_or_default().iter();
    let description = fields.need("description")?.text()?.trim().to_owned();
    super::size::check(&reader, fields.need("steps")?)?;
    let mut own_steps = reader.steps(fields.need("steps")?)?;
    let mut steps = match starts {
        Some(starts) => starts,
        None if reader.vms.is_empty() => Vec::new(),
        None => vec![start(own_steps.first().map_or(1, |it| it.line), DEFAULT_VM)],
    };
    if let [first, _, ..] = &steps[..] {
        steps = vec![Step {
            text: "start the VMs".to_owned(),
            action: Action::Parallel(steps.iter().map(|it| vec![it.clone()]).collect()),
            ..first.clone()
        }];
    }
    let leading = (own_steps.iter())
        .take_while(|it| matches!(it.action, Action::Arm(_)))
        .count();
    let fixed = (reader.vms.values()).flat_map(|vm| vm.disks.iter().chain(&vm.state));
    let fixed = fixed.collect();
    let early = own_steps.extract_if(..leading, |it| gates_provisioning(&fixed, it));
    let has_autostart = !steps.is_empty();
    steps.splice(..0, early);
    let autostart = has_autostart.then(|| steps.len() - 1);
    steps.extend(own_steps);
    for feature in list("requires") {
        let feature = feature.keyword("driver feature")?;
        reader.needs.features.insert(feature);
    }
    if (reader.volumes.values()).any(|it| it.access_mode == AccessMode::ReadWriteMany) {
        reader.needs.features.insert(Feature::Rwx);
    }
    let has_a_template = reader.vms.values().any(|it| it.run_strategy.is_some());
    if let Some(way) = fields.get("hotplug").filter(|_| !has_a_template) {
        let mistake = way.mistake("`hotplug` is about VirtualMachines, and there is none");
        return Err(mistake.help("give a VM `kind: VirtualMachine`"));
    }
    let volume = |node: &Node| reader.volume(node);
    let pod = |node: &Node| reader.pod(node);
    let allow = list("allow").map(|it| waiver(&it.fields(&ALLOW_KEYS)?, "reason", volume, pod));
    let allow = allow.collect::<Read<_>>()?;
    let known = |it: &Node| known_failure(&it.fields(&KNOWN_FAILURE_KEYS)?, volume, pod);
    let known_failures = list("knownFailures").map(known);
    let known_failures = known_failures.collect::<Read<_>>()?;
    Ok(Plan {
        name,
        source: source.clone(),
        description,
        link: fields.maybe("source", Node::text)?,
        tags: list("tags").map(Node::text).collect::<Read<_>>()?,
        timeout: fields
            .maybe("timeout", Node::duration)?
            .unwrap_or(DEFAULT_TIMEOUT),
        allow,
        known_failures,
        steps: steps.into(),
        autostart,
        groups: reader.groups,
        nodes: reader.nodes,
        hotplug: reader.hotplug.unwrap_or(Hotplug::Requests),
        vms: reader.vms,
        volumes: reader.volumes,
        consumers: reader.consumers,
        needs: reader.needs,
    })
}

/// Claims are created before the VMs start, so such a gate would be too late after that. One that
/// could keep a VM from starting stays where it is.
fn gates_provisioning(fixed: &BTreeSet<&String>, step: &Step) -> bool {
    let Action::Arm(gate) = &step.action else {
        return false;
    };
    if !matches!(
        gate.point,
        Point::Csi {
            method: CsiMethod::CreateVolume,
            ..
        } | Point::Importing(_)
    ) {
        return false;
    }
    fixed.is_empty() || gate.point.volume().is_some_and(|it| !fixed.contains(it))
}
