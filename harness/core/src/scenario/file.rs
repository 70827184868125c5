//! Reads a whole scenario, and expands it into one plan for each mode and binding.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use plugfest_contract::layout::state_claim;

use super::reader::{DEFAULT_VM, Reader, word};
use super::steps::{disk_name, taken};
use super::waivers::{ALLOW_KEYS, KNOWN_FAILURE_KEYS, known_failure, waiver};
use super::{
    AccessMode, Action, Binding, CsiMethod, Desired, Feature, Mode, Plan, Point, Source, Step, Vm,
    Volume,
};
use crate::document::{self, Fields, Node, Read};

const VERSION: &str = "1";
const MOST_NODES: usize = 8;
const MOST_VOLUMES: usize = 256;
const MOST_VMS: usize = 256;
/// What `count: limit` stands for until a driver has been asked.
const ASSUMED_LIMIT: usize = 2;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_SIZE: &str = "16Mi";
/// A disk needs room for every consumer's region, and for a filesystem around them.
const SMALLEST_SIZE: f64 = (16 << 20) as f64;

pub(super) const KEYS: [&str; 14] = [
    "version",
    "description",
    "source",
    "tags",
    "nodes",
    "requires",
    "modes",
    "bindings",
    "timeout",
    "vms",
    "volumes",
    "steps",
    "allow",
    "knownFailures",
];
pub(super) const VOLUME_KEYS: [&str; 9] = [
    "binding",
    "size",
    "mode",
    "accessMode",
    "parameters",
    "count",
    "sameDiskAs",
    "create",
    "readOnly",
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

fn default_volume(mode: Mode, binding: Binding) -> Volume {
    Volume {
        claim: String::new(),
        size: DEFAULT_SIZE.to_owned(),
        mode,
        binding,
        access_mode: AccessMode::ReadWriteOnce,
        parameters: Arc::default(),
        same_disk_as: None,
        state_of: None,
        create: true,
        is_read_only: false,
    }
}

/// The state before the first step, and the steps that start the VMs if the file has `vms`.
type Declared = (Reader, Option<Vec<Step>>);

fn declare(fields: &Fields, defaults: &Volume, volume_limit: usize) -> Read<Declared> {
    let nodes = fields.maybe("nodes", |it| it.number(1..=MOST_NODES))?;
    let mut reader = Reader {
        nodes: nodes.unwrap_or(1),
        implies_vm: fields.get("vms").is_none(),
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
        vms: reader.vms,
        volumes: reader.volumes,
        consumers: reader.consumers,
        needs: reader.needs,
    })
}

fn start(line: usize, vm: &str) -> Step {
    Step {
        line,
        text: format!("start: {vm}"),
        ..Action::Start(vm.to_owned()).into()
    }
}

fn read_volumes(reader: &mut Reader, volumes: &Node, defaults: &Volume) -> Read<()> {
    let mut aliases = Vec::new();
    for (key, body) in volumes.entries()? {
        let (name, fields) = (disk_name(key)?, body.fields(&VOLUME_KEYS)?);
        let volume = volume(name.clone(), &fields, defaults)?;
        if let Some(origin) = fields.get("sameDiskAs") {
            fields.refuse(&VOLUME_KEYS[..6], "sameDiskAs")?;
            aliases.push((name.clone(), volume.clone(), origin));
        }
        match fields.get("count") {
            Some(count) => add_group(reader, key, count, &volume)?,
            None => add_volume(reader, key, name, volume)?,
        }
    }
    for (name, own, origin) in &aliases {
        let origin_name = reader.volume(origin)?;
        if aliases.iter().any(|(alias, ..)| *alias == origin_name) {
            return Err(origin.mistake("`sameDiskAs` must name a volume with a disk of its own"));
        }
        let alias = Volume {
            claim: name.clone(),
            same_disk_as: Some(origin_name.clone()),
            create: own.create,
            is_read_only: own.is_read_only,
            ..reader.volumes[&origin_name].clone()
        };
        reader.volumes.insert(name.clone(), alias);
    }
    Ok(())
}

fn add_group(reader: &mut Reader, key: &Node, count: &Node, model: &Volume) -> Read<()> {
    let count = if count.to_string().eq_ignore_ascii_case("limit") {
        reader.needs.features.insert(Feature::VolumeLimit);
        reader.volume_limit
    } else {
        let help = format!("or say `limit`; a scenario has at most {MOST_VOLUMES} volumes");
        count.number(1..=MOST_VOLUMES).map_err(|it| it.help(help))?
    };
    if reader.volumes.contains_key(&model.claim) {
        return Err(taken(key));
    }
    let mut names = Vec::new();
    for number in 1..=count {
        let mut member = model.clone();
        member.claim = disk_name(&word(key, &format!("{key}-{number}")))?;
        names.push(member.claim.clone());
        add_volume(reader, key, member.claim.clone(), member)?;
    }
    reader.groups.insert(model.claim.clone(), names);
    Ok(())
}

fn add_volume(reader: &mut Reader, key: &Node, name: String, volume: Volume) -> Read<()> {
    if reader.volumes.contains_key(&name) || reader.groups.contains_key(&name) {
        return Err(taken(&word(key, &name)));
    }
    reader.volumes.insert(name, volume);
    match reader.volumes.len() > MOST_VOLUMES {
        true => Err(key.mistake(format!(
            "the scenario passes the limit of {MOST_VOLUMES} volumes"
        ))),
        false => Ok(()),
    }
}

fn volume(claim: String, fields: &Fields, defaults: &Volume) -> Read<Volume> {
    let parameter = |(key, value): &(Node, Node)| Ok((key.text()?, value.text()?));
    let parameters = fields.maybe("parameters", |it| {
        crate::document::refuse_secrets(it, &it.to_string(), "a StorageClass")?;
        it.entries()?.iter().map(parameter).collect()
    })?;
    let size = fields.maybe("size", size)?;
    let mode = fields.maybe("mode", |it| it.keyword("mode"))?;
    let binding = fields.maybe("binding", |it| it.keyword("binding"))?;
    let access_mode = fields.maybe("accessMode", |it| it.keyword("access mode"))?;
    Ok(Volume {
        claim,
        size: size.unwrap_or_else(|| defaults.size.clone()),
        mode: mode.unwrap_or(defaults.mode),
        binding: binding.unwrap_or(defaults.binding),
        access_mode: access_mode.unwrap_or(defaults.access_mode),
        parameters: Arc::new(parameters.unwrap_or_default()),
        create: fields.flag("create", true)?,
        is_read_only: fields.flag("readOnly", false)?,
        ..defaults.clone()
    })
}

fn size(node: &Node) -> Read<String> {
    let size = node.quantity()?;
    match crate::document::parse_quantity(&size) {
        Some(bytes) if bytes as f64 >= SMALLEST_SIZE => Ok(size),
        Some(_) => Err(node.expected(&format!("a size of at least {DEFAULT_SIZE}"))),
        None => Err(node
            .expected("a size")
            .help("write it as Kubernetes does, like 64Mi or 1Gi")),
    }
}

/// Claims are created before the VMs start, so such a gate would be too late after that. One that
/// could keep a VM from starting stays where it is.
fn gates_provisioning(fixed: &BTreeSet<&String>, step: &Step) -> bool {
    let Action::Arm(gate) = &step.action else {
        return false;
    };
    let Point::Csi {
        method: CsiMethod::CreateVolume,
        volume,
        ..
    } = &gate.point
    else {
        return false;
    };
    fixed.is_empty() || volume.as_ref().is_some_and(|it| !fixed.contains(it))
}

/// Returns the steps that start the VMs which start by themselves.
fn read_vms(reader: &mut Reader, vms: &Node, defaults: &Volume) -> Read<Vec<Step>> {
    let mut starts = Vec::new();
    if let Some((key, _)) = vms.entries()?.get(MOST_VMS) {
        return Err(key.mistake(format!("the scenario passes the limit of {MOST_VMS} VMs")));
    }
    for (key, body) in vms.entries()? {
        let name = key.name()?;
        let fields = body.fields(&["node", "autostart", "disks", "persistentState"])?;
        let disks = fields.get("disks").filter(|it| !it.items().is_empty());
        let disks = disks.map(|disks| reader.spread(disks));
        let disks = disks.map(|disks| disks.set(|disk| disk.name().and(reader.for_a_vm(disk))));
        let state = fields.maybe("persistentState", |state| {
            let keys = ["binding", "size", "accessMode", "parameters", "create"];
            let defaults = Volume {
                mode: Mode::Filesystem,
                state_of: Some(name.clone()),
                ..defaults.clone()
            };
            let fields = state.fields_or_first(&keys)?;
            let volume = volume(state_claim(&name), &fields, &defaults)?;
            let state_name = format!("{name}.state");
            add_volume(reader, state, state_name.clone(), volume).map(|()| state_name)
        })?;
        let node = reader.node(&fields)?;
        let disks = disks.transpose()?.unwrap_or_default();
        reader.vms.insert(name.clone(), Vm { node, disks, state });
        if fields.flag("autostart", true)? {
            starts.push(start(key.at.line, &name));
            reader.take(key, &Action::Start(name))?;
        }
    }
    Ok(starts)
}
