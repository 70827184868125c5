//! Reads the VMs that a scenario declares.

use plugfest_contract::layout::state_claim;

use super::reader::Reader;
use super::volumes::{add_volume, volume};
use super::{Action, EvictionStrategy, Mode, RunStrategy, Step, Vm, VmKind, Volume};
use crate::document::{Fields, Node, Read};

const MOST_VMS: usize = 256;
const KEYS: [&str; 7] = [
    "kind",
    "runStrategy",
    "evictionStrategy",
    "node",
    "autostart",
    "disks",
    "persistentState",
];

pub(super) fn start(line: usize, vm: &str) -> Step {
    Step {
        line,
        text: format!("start: {vm}"),
        ..Action::Start(vm.to_owned()).into()
    }
}

/// Returns the steps that start the VMs which start by themselves.
pub(super) fn read_vms(reader: &mut Reader, vms: &Node, defaults: &Volume) -> Read<Vec<Step>> {
    let mut starts = Vec::new();
    if let Some((key, _)) = vms.entries()?.get(MOST_VMS) {
        return Err(key.mistake(format!("the scenario passes the limit of {MOST_VMS} VMs")));
    }
    for (key, body) in vms.entries()? {
        let name = key.name()?;
        let fields = body.fields(&KEYS)?;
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
        let eviction = fields.maybe("evictionStrategy", |it| it.keyword("eviction strategy"))?;
        let (run_strategy, autostart) = run_strategy(&fields)?;
        let vm = Vm {
            node: reader.node(&fields)?,
            disks: disks.transpose()?.unwrap_or_default(),
            state,
            run_strategy,
            eviction_strategy: eviction.unwrap_or(EvictionStrategy::None),
        };
        reader.vms.insert(name.clone(), vm);
        if autostart {
            starts.push(start(key.at.line, &name));
            reader.take(key, &Action::Start(name))?;
        }
    }
    Ok(starts)
}

/// The one that it has once it is started, and whether it starts by itself.
fn run_strategy(fields: &Fields) -> Read<(Option<RunStrategy>, bool)> {
    let kind = fields.maybe("kind", |it| it.keyword("kind of VM"))?;
    let strategy = fields.maybe("runStrategy", |it| it.keyword("run strategy"))?;
    let is_halted = strategy == Some(RunStrategy::Halted);
    let autostart = fields.flag("autostart", !is_halted)?;
    match (kind, fields.get("runStrategy")) {
        (Some(VmKind::VirtualMachine), Some(halted)) if is_halted && autostart => {
            Err(halted.mistake("a VM that is `Halted` does not start by itself"))
        }
        (Some(VmKind::VirtualMachine), _) => {
            let strategy = strategy.filter(|_| !is_halted);
            Ok((strategy.or(Some(RunStrategy::Always)), autostart))
        }
        (_, Some(strategy)) => {
            let mistake = strategy.mistake("only a VirtualMachine has a run strategy");
            Err(mistake.help("add `kind: VirtualMachine`"))
        }
        _ => Ok((None, autostart)),
    }
}
