//! Makes a scenario fit to lose a node's power at any moment.

use serde_json::json;

use super::draft::Draft;
use crate::scenario::{
    Action, Condition, Consumer, DeleteTarget, Effect, NodeNumber, Object, Plan, Point, Process,
    RunStrategy,
};

const SPARE: NodeNumber = 2;

/// Its VMs become VirtualMachines, which come back with their disks. `Err` says why it cannot.
pub fn adapt(mut draft: Draft, plan: &Plan) -> Result<Draft, &'static str> {
    if plan
        .consumers
        .iter()
        .any(|it| matches!(it, Consumer::Pod(_)))
        || plan.vms.is_empty()
    {
        return Err("a plain pod does not come back");
    }
    if !plan.lost_nodes().is_empty() {
        return Err("it takes a node away itself");
    }
    for (name, vm) in &plan.vms {
        let declared = &mut draft.head.entry("vms").or_insert(json!({}))[name];
        match vm.run_strategy {
            None => declared["kind"] = json!("VirtualMachine"),
            Some(RunStrategy::Always | RunStrategy::RerunOnFailure) => {}
            Some(_) => return Err("its run strategy does not bring a VM back"),
        }
        if plan.nodes == 1 {
            declared["node"] = json!(SPARE);
        }
    }
    if plan.nodes == 1 {
        draft.head.insert("nodes".into(), json!(SPARE));
        draft.edit(|step| {
            nodes_in(&mut step.action)
                .into_iter()
                .for_each(|it| *it = SPARE);
            true
        });
    }
    Ok(draft)
}

/// Those that a scenario with one node and no plain pod can name.
fn nodes_in(action: &mut Action) -> Vec<&mut NodeNumber> {
    fn of_process(it: &mut Process) -> Option<&mut NodeNumber> {
        it.component.is_on_every_node().then_some(&mut it.node)
    }
    fn of_point(it: &mut Point) -> Option<&mut NodeNumber> {
        match it {
            Point::Csi { node, .. } => node.as_mut(),
            Point::Api { from, .. } => of_process(from),
            _ => None,
        }
    }
    Vec::from_iter(match action {
        Action::Arm(gate) => {
            let victim = match &mut gate.effect {
                Effect::CrashBefore(it) | Effect::CrashDuring(it) | Effect::CrashAfter(it) => {
                    of_process(it)
                }
                _ => None,
            };
            return of_point(&mut gate.point)
                .into_iter()
                .chain(victim)
                .collect();
        }
        Action::Crash(it) | Action::Restart(it) => of_process(it),
        Action::Drain { node, .. }
        | Action::Patch {
            object: Object::Node(node),
            ..
        } => Some(node),
        Action::Delete {
            what: DeleteTarget::AttachmentPodOf(_, node) | DeleteTarget::LauncherPodOf(_, node),
            ..
        } => node.as_mut(),
        Action::Await(it) | Action::Expect(it) => match it {
            Condition::Call { point, .. } => of_point(point),
            Condition::VmOn(_, node)
            | Condition::Object {
                object: Object::Node(node),
                ..
            } => Some(node),
            _ => None,
        },
        _ => None,
    })
}
