//! What a subject can do, and what it needs.

use std::collections::BTreeMap;

use super::choice::Choice;
use super::kinds::NODE_LABEL;
use crate::invariant::Invariant;
use crate::invariant::known_bugs::Origin;

/// Each `Err` is the reason for skipping a trial that needs it.
pub struct SubjectCapabilities {
    /// Have a filesystem published anew for each attachment pod.
    pub publish_again: Result<(), String>,
    /// Create a state claim with the scenario's name and class.
    pub create_state_claim: Result<(), String>,
    /// Have an API gate in front of its programs.
    pub gate: Result<(), String>,
    /// Turn several volumes down as one.
    pub refuse_several: Result<(), String>,
    /// Outlive a node.
    pub lose_nodes: Result<(), String>,
    /// Have a guest write to the new end of a disk.
    pub resize: Result<(), String>,
    /// Take an edit of a VirtualMachine's template as a plug. This is known only once its cluster is open.
    pub declarative: Result<(), String>,
    /// Give a disk to a VirtualMachine's instance alone. Likewise.
    pub temporary_plugs: Result<(), String>,
    /// Have DataVolumes imported. Likewise.
    pub data_volumes: Result<(), String>,
    /// Likewise.
    pub crash_controller: Result<(), String>,
    /// The parts of invariants that cannot be checked with it. Likewise.
    pub partly_checked: BTreeMap<Invariant, String>,
    /// The reference's defects can be put into it.
    pub takes_defects: bool,
    /// Its programs are pods that serve every trial of a cluster.
    pub is_shared: bool,
    /// The label that the run has to put on the nodes for it.
    pub node_label: Option<&'static str>,
    /// Any scenario runs into some of these programs' bugs, so those are waived.
    pub waived: &'static [Origin],
}

impl SubjectCapabilities {
    pub fn of(choice: &Choice) -> Self {
        let is_kubevirt = *choice != Choice::Reference;
        let is_installed = *choice == Choice::Installed;
        let unless = |lacks: bool, why: &str| if lacks { Err(why.to_owned()) } else { Ok(()) };
        Self {
            publish_again: unless(
                is_kubevirt,
                "it has a gate on a filesystem's publish for a later attachment pod, which KubeVirt never asks for",
            ),
            create_state_claim: unless(
                is_kubevirt,
                "it lets the controller create a state claim, whose name and class KubeVirt chooses itself",
            ),
            gate: unless(
                is_installed,
                "no API gate can go in front of the programs of an installed KubeVirt",
            ),
            refuse_several: unless(
                is_installed,
                "it wants several volumes turned down as one, and KubeVirt takes one at a time",
            ),
            lose_nodes: unless(
                is_installed,
                "it takes a node away, and an installed KubeVirt's own pods may be there",
            ),
            resize: unless(
                is_installed,
                "plugfest cannot have the QEMU of an installed KubeVirt write to a disk's new end",
            ),
            declarative: Ok(()),
            temporary_plugs: Ok(()),
            data_volumes: Ok(()),
            crash_controller: Ok(()),
            partly_checked: BTreeMap::new(),
            takes_defects: !is_kubevirt,
            is_shared: is_installed,
            node_label: (is_kubevirt && !is_installed).then_some(NODE_LABEL),
            waived: match choice {
                Choice::Reference => &[],
                Choice::VirtController(_) => &[Origin::VirtController],
                Choice::Installed => &[Origin::VirtController, Origin::VirtHandler],
            },
        }
    }
}
