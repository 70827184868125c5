//! The episodes in which one disk could come to wait for another. Each gives nothing if it does not fit.

use serde_json::json;

use super::builder::{Builder, Change, Name};
use super::faults::{component_at, csi, open_window};
use crate::explore::draft::parallel;
use crate::scenario::{Action, CsiMethod, Effect, Point};

/// One disk cannot arrive, and another is plugged or unplugged meanwhile.
pub fn stuck_neighbour(it: &mut Builder) -> Option<()> {
    let methods = [
        CsiMethod::ControllerPublishVolume,
        CsiMethod::NodeStageVolume,
    ];
    let point = csi(it.dice.pick(methods)?, "stuck");
    it.components
        .contains(&component_at(&point))
        .then_some(())?;
    let other = it.any_change(10)?;
    let stuck = it.add_volume("stuck")?;
    beside(it, stuck, point, &other);
    Some(())
}

/// Likewise, with a DataVolume whose import is held. Later episodes leave it alone.
pub fn import(it: &mut Builder) -> Option<()> {
    let other = it.any_change(10).filter(|_| !it.draft.uses("image"))?;
    let image = it.add_volume("image")?;
    let (declared, binding) = (
        &mut it.draft.head["volumes"][image],
        it.dice.pick(["wffc", "immediate"]),
    );
    (declared["kind"], declared["create"]) = (json!("DataVolume"), json!(false));
    (declared["binding"], declared["usePopulator"]) = (json!(binding), json!(it.dice.chance(50)));
    beside(it, image, Point::Importing(image.to_owned()), &other);
    it.settle(other.vm);
    it.volumes.remove(image);
    Some(())
}

fn beside(it: &mut Builder, stuck: Name, point: Point, other: &Change) {
    let (is_imported, start) = (matches!(point, Point::Importing(_)), it.draft.items.len());
    let plug = Change::new(other.vm, vec![stuck], true);
    let gate = open_window(it, "hold", point, Effect::Hold, &plug);
    if is_imported {
        // It must not be imported before its gate is armed.
        it.step(Action::CreateClaim(stuck.to_owned()));
        it.draft.items[start + 1..].rotate_right(1);
    }
    it.make(other, true);
    it.step(Action::release(&gate));
}

/// Two VMs on two nodes each keep one disk and trade another.
pub fn trade(it: &mut Builder) -> Option<()> {
    (it.vms.len() > 1 && it.nodes > 1).then_some(())?;
    let [own_1, own_2, one, two] = ["own-1", "own-2", "one", "two"].map(|name| it.add_volume(name));
    let sides = [
        (it.vm(0), own_1?, one?, two?),
        (it.vm(1), own_2?, two?, one?),
    ];
    for (vm, own, given, _) in sides {
        it.make(&Change::new(vm, vec![own, given], true), true);
    }
    for (vm, _, given, _) in sides {
        it.make(&Change::new(vm, vec![given], false), false);
    }
    let start = it.draft.items.len();
    for (vm, _, _, taken) in sides {
        it.make(&Change::new(vm, vec![taken], true), true);
    }
    let plugs = it.draft.items.split_off(start);
    it.draft
        .items
        .push(parallel(plugs.into_iter().map(|it| vec![it]).collect()));
    Some(())
}
