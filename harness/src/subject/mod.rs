//! The hotplug implementation under test. Each trial has a controller and mounters of its own, so
//! that crashing them disturbs no other. Only an installed KubeVirt is shared.

mod capabilities;
mod choice;
mod defect;
mod definitions;
mod implementation;
mod installed;
mod interface;
mod kinds;
mod processes;
mod program;
mod reference;
mod specs;
mod stand_in;
mod summaries;
mod virt_api;
pub mod virt_controller;

pub use self::capabilities::SubjectCapabilities;
pub use self::choice::{Choice, Options};
pub use self::defect::{Defect, DefectParser};
pub use self::implementation::Implementation;
pub use self::interface::{Launch, Subject, processes_on};
pub use self::kinds::{Kinds, may_write_status, undefine, vm_kinds};
pub use self::processes::delete_abandoned_vms;
pub use self::specs::{Edit, NewVm, Volume};
pub use self::summaries::{
    summarise_migration, summarise_pod, summarise_virtual_machine, summarise_vm,
};
pub use self::virt_api::Edited;
