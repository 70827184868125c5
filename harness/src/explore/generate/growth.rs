//! The episode that grows a disk.

use super::builder::Builder;
use super::faults::{csi, lift_once_fired, trip};
use crate::scenario::{Action, Component, CsiMethod, Process};

/// Only a block disk, since some kernels would skip the whole scenario for a mounted filesystem.
pub fn resize(it: &mut Builder) -> Option<()> {
    it.components
        .contains(&Component::CsiController)
        .then_some(())?;
    let (vm, volume) = it.any_disk()?;
    let head = &it.draft.head;
    let mode = head["volumes"][volume]
        .get("mode")
        .unwrap_or(&head["modes"][0]);
    (mode == "block" && it.grown.insert(volume)).then_some(())?;
    it.settle(vm);
    let method = it.dice.pick([
        CsiMethod::ControllerExpandVolume,
        CsiMethod::NodeExpandVolume,
    ])?;
    let gate = it.dice.chance(40).then(|| {
        let fails = it.dice.chance(50);
        trip(it, &csi(method, volume), fails, 1, 1)
    });
    let wait = gate.is_some() || it.dice.chance(40);
    let (volume, size) = (volume.to_owned(), "64Mi".to_owned());
    it.step_waiting(Action::Resize { volume, size }, wait);
    gate.iter().for_each(|gate| lift_once_fired(it, gate));
    if !wait && it.components.contains(&Component::Resizer) && it.dice.chance(50) {
        it.step(Action::Restart(Process::only(Component::Resizer)));
    }
    it.hurry(0, 2 * usize::from(!wait));
    Some(())
}
