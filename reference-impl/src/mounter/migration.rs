//! The mounter's decisions in a live migration, on the source and on the target.
//!
//! The guest writes only on the node that the status names. The target changes that name in the
//! write that completes the migration, and only after it has the memory of a source that is paused.
//! The source goes on only once it sees that the migration has failed.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;

use crate::api::{LIVE_MIGRATABLE, MigrationState, Status, Vmi, VolumeStatus};
use crate::guest::protocol::{Memory, Run};

/// What a node has to do with a VM.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Part<'a> {
    /// The guest is here, and may be on its way out.
    Home,
    Target(&'a MigrationState),
    /// A migration has ended elsewhere, and has left the launcher of this name here.
    Left(&'a str),
}

impl<'a> Part<'a> {
    pub fn of(vm: &'a Vmi, node: &str) -> Option<Self> {
        match &vm.status.migration_state {
            _ if vm.status.node_name == node => Some(Self::Home),
            Some(state) if state.target_node == node && !state.completed => {
                Some(Self::Target(state))
            }
            Some(state) if state.target_node == node => Some(Self::Left(&state.target_pod)),
            Some(state) if state.source_node == node => Some(Self::Left(&state.source_pod)),
            _ => None,
        }
    }
}

/// How far the copy of the guest's memory is.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Copy {
    #[default]
    NotBegun,
    Failed(String),
    /// All is there but what a running guest still changes.
    Begun,
    Complete(Memory),
}

#[derive(Debug, PartialEq)]
pub(super) enum Transfer {
    Begin,
    Finish(Memory),
}

pub(super) fn run_at_home(vm: &Vmi, copy: &Copy) -> Run {
    match (vm.status.migration(), copy) {
        (None, _) => Run::Write,
        (Some(_), Copy::Begun | Copy::Complete(_)) => Run::Pause,
        (Some(_), _) => Run::AsBefore,
    }
}

/// `memory` is the guest's, if that is paused.
pub(super) fn as_source(
    status: &mut Status,
    copy: &Copy,
    memory: Option<Memory>,
    now: Timestamp,
) -> Option<Transfer> {
    let state = status.migration_state.as_mut().filter(|it| !it.completed)?;
    match copy {
        _ if state.abort_requested => state.fail(now, "it was aborted"),
        _ if state.target_node_address.is_empty() => {}
        _ if state.start_timestamp.is_none() => state.start_timestamp = Some(Time(now)),
        Copy::Failed(why) => state.fail(now, why),
        Copy::NotBegun => return Some(Transfer::Begin),
        Copy::Begun => return memory.map(Transfer::Finish),
        Copy::Complete(_) => {}
    }
    None
}

/// The entries of the disks that the guest is to find on the target, pointing at the target's pod.
pub(super) fn disks_of_target(vm: &Vmi, state: &MigrationState) -> Vec<VolumeStatus> {
    let wanted = (vm.status.mounted()).filter(|it| vm.spec.wants(&it.name, it.claim()));
    let mut entries = Vec::from_iter(wanted.cloned());
    for entry in &mut entries {
        entry.hotplug_volume.uid = state.target_attachment_pod_uid.clone();
    }
    entries
}

/// For a target that has those disks and no others, and whose guest has been given `copy`.
pub(super) fn as_target(status: &mut Status, copy: &Copy, now: Timestamp) {
    let Some(state) = &mut status.migration_state else {
        return;
    };
    state.target_node_address = state.target_node.clone();
    if matches!(copy, Copy::Complete(_)) && !state.abort_requested {
        state.target_node_domain_ready_timestamp = Some(Time(now));
        state.complete(now);
        status.node_name = state.target_node.clone();
        status.evacuation_node_name.clear();
    }
}

/// Sets `LiveMigratable`, by the disks that the guest has in `status`.
pub(super) fn say_if_migratable(vm: &Vmi, status: &mut Status, is_shared: impl Fn(&str) -> bool) {
    let fixed = vm.fixed_volumes().into_iter().map(|it| it.1);
    let mut claims = fixed.chain(status.mounted().map(|it| it.claim().to_owned()));
    let state = match claims.find(|it| !is_shared(it)) {
        Some(claim) => (
            false,
            "DisksNotLiveMigratable",
            format!("claim {claim} is not ReadWriteMany"),
        ),
        None => (true, "", String::new()),
    };
    drop(claims);
    status.conditions.set(LIVE_MIGRATABLE, Some(state));
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn handed_off() -> Vmi {
        let mut vm = Vmi::default();
        vm.status.node_name = "source".to_owned();
        vm.status.migration_state = Some(MigrationState {
            source_node: "source".to_owned(),
            source_pod: "old".to_owned(),
            target_node: "target".to_owned(),
            target_pod: "new".to_owned(),
            ..Default::default()
        });
        vm
    }

    fn started() -> Vmi {
        let mut vm = handed_off();
        as_target(&mut vm.status, &Copy::NotBegun, NOW);
        assert_eq!(as_source(&mut vm.status, &Copy::NotBegun, None, NOW), None);
        vm
    }

    fn parts(vm: &Vmi) -> [Option<Part<'_>>; 3] {
        ["source", "target", "other"].map(|it| Part::of(vm, it))
    }

    #[test]
    fn the_source_starts_nothing_before_the_target_has_its_disks() {
        let mut vm = handed_off();
        assert_eq!(as_source(&mut vm.status, &Copy::NotBegun, None, NOW), None);
        assert_eq!(vm, handed_off());
    }

    #[rstest]
    #[case(Copy::NotBegun, Run::AsBefore, Some(Transfer::Begin))]
    #[case(Copy::Begun, Run::Pause, Some(Transfer::Finish(Memory::new())))]
    #[case(Copy::Complete(Memory::new()), Run::Pause, None)]
    fn the_source_pauses_for_the_end_of_the_copy(
        #[case] copy: Copy,
        #[case] run: Run,
        #[case] transfer: Option<Transfer>,
    ) {
        let mut vm = started();
        assert_eq!(run_at_home(&vm, &copy), run);
        assert_eq!(
            as_source(&mut vm.status, &copy, Some(Memory::new()), NOW),
            transfer
        );
    }

    #[test]
    fn the_target_becomes_home_only_with_the_whole_memory() {
        let mut vm = started();
        as_target(&mut vm.status, &Copy::Begun, NOW);
        assert_eq!(vm, started());
        as_target(&mut vm.status, &Copy::Complete(Memory::new()), NOW);
        assert_eq!(
            parts(&vm),
            [Some(Part::Left("old")), Some(Part::Home), None]
        );
        assert_eq!(run_at_home(&vm, &Copy::NotBegun), Run::Write);
    }

    #[rstest]
    #[case::abort(true, Copy::Complete(Memory::new()))]
    #[case::failed_copy(false, Copy::Failed("no".to_owned()))]
    fn after_a_failure_the_guest_goes_on_at_the_source(#[case] abort: bool, #[case] copy: Copy) {
        let mut vm = started();
        vm.status.migration_state.as_mut().unwrap().abort_requested = abort;
        as_target(&mut vm.status, &copy, NOW);
        as_source(&mut vm.status, &copy, None, NOW);
        assert_eq!(
            parts(&vm),
            [Some(Part::Home), Some(Part::Left("new")), None]
        );
        assert_eq!(run_at_home(&vm, &copy), Run::Write);
    }
}
