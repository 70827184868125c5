use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use rstest::rstest;
use serde_json::json;

use super::*;
use crate::api::DataVolumePhase;
use crate::controller::view::PodState::{Finished, Ready, Starting};

const STATE: &str = "persistent-state-for-vm";
const NOT_READY: Option<&str> = Some("BackendStorageNotReady");
const FAILED: Option<&str> = Some("FailedBackendStorageProbe");

fn launch() -> Vec<Action> {
    let volumes = volumes(&format!("vm-state={STATE}"));
    vec![Action::CreatePod(Role::Launcher, volumes)]
}

fn deleted(pods: Vec<Pod>) -> View {
    let mut view = running("a").reporting("a", VolumePhase::Ready);
    view.vm.metadata.deletion_timestamp = serde_json::from_str("\"2020-01-01T00:00:00Z\"").unwrap();
    View { pods, ..view }
}

#[test]
fn the_finalizer_comes_before_any_pod() {
    assert_eq!(decide(&View::default()).actions, [Action::AddFinalizer]);
}

#[rstest]
#[case("Bound", None, None, ClaimState::Bound)]
#[case("Lost", Some("pv"), None, ClaimState::Lost)]
#[case("Pending", None, Some(true), ClaimState::AwaitsConsumer)]
#[case("Pending", Some("pv"), Some(true), ClaimState::AwaitsBinding)]
#[case("Pending", None, Some(false), ClaimState::AwaitsBinding)]
#[case("Pending", None, None, ClaimState::NoClass)]
fn a_claim_s_state_follows_from_its_phase_and_its_class(
    #[case] phase: &str,
    #[case] volume: Option<&str>,
    #[case] class_waits: Option<bool>,
    #[case] state: ClaimState,
) {
    let claim = json!({"spec": {"volumeName": volume}, "status": {"phase": phase}});
    let claim: PersistentVolumeClaim = serde_json::from_value(claim).unwrap();
    assert_eq!(Claim::read(&claim, class_waits, None).state, state);
}

#[rstest]
#[case(
    "Pending",
    DataVolumePhase::WaitForFirstConsumer,
    ClaimState::AwaitsConsumer
)]
#[case(
    "Pending",
    DataVolumePhase::PendingPopulation,
    ClaimState::AwaitsConsumer
)]
#[case("Pending", DataVolumePhase::Unfinished, ClaimState::AwaitsImport)]
#[case(
    "Bound",
    DataVolumePhase::WaitForFirstConsumer,
    ClaimState::AwaitsImport
)]
#[case("Bound", DataVolumePhase::Unfinished, ClaimState::AwaitsImport)]
#[case("Bound", DataVolumePhase::Succeeded, ClaimState::Bound)]
fn a_data_volume_s_claim_is_of_use_only_after_its_import(
    #[case] phase: &str,
    #[case] import: DataVolumePhase,
    #[case] state: ClaimState,
) {
    let claim: PersistentVolumeClaim =
        serde_json::from_value(json!({"status": {"phase": phase}})).unwrap();
    assert_eq!(Claim::read(&claim, Some(true), Some(import)).state, state);
}

#[rstest]
#[case(ClaimState::AwaitsConsumer, vec![Action::CreatePod(Role::Trigger, volumes("a"))])]
#[case(ClaimState::AwaitsImport, vec![])]
fn the_launcher_waits_for_the_import_of_a_boot_disk(
    #[case] state: ClaimState,
    #[case] actions: Vec<Action>,
) {
    let mut view = pending().claim("a", Some(state));
    view.claims.values_mut().for_each(|it| it.lacks_data = true);
    let (name, source) = ("a".to_owned(), Source::of_claim("a", false));
    view.vm.spec.volumes.push(Volume { name, source });
    assert_eq!(decide(&view).actions, actions);
}

#[rstest]
#[case(Some(ClaimState::Bound), launch(), None)]
#[case(Some(ClaimState::AwaitsConsumer), launch(), None)]
#[case(Some(ClaimState::AwaitsBinding), vec![], NOT_READY)]
#[case(Some(ClaimState::Terminating), vec![], NOT_READY)]
#[case(Some(ClaimState::Lost), vec![], FAILED)]
#[case(Some(ClaimState::NoClass), vec![], FAILED)]
#[case(None, vec![Action::CreateStateClaim], NOT_READY)]
fn the_launcher_waits_for_the_state_claim(
    #[case] state: Option<ClaimState>,
    #[case] actions: Vec<Action>,
    #[case] reason: Option<&str>,
) {
    let mut view = pending().claim(STATE, state);
    view.vm.spec.domain.devices.tpm.persistent = true;
    let earlier = Some(("Earlier", String::new()));
    view.vm.status.set_sync_failure(earlier);
    let decision = decide(&view);
    assert_eq!(decision.actions, actions);
    assert_eq!(decision.status.sync_failure().map(|it| &*it.reason), reason);
}

#[rstest]
#[case::hotplugged(true, vec![Action::CreatePod(Role::Launcher, volumes(""))])]
#[case::boot_disk(false, vec![])]
fn only_a_boot_disk_s_missing_claim_holds_up_the_launcher(
    #[case] hotpluggable: bool,
    #[case] actions: Vec<Action>,
) {
    let mut view = pending();
    view.vm.spec = running("a").vm.spec;
    view.vm.spec.volumes[0].source = Source::of_claim("a", hotpluggable);
    assert_eq!(decide(&view).actions, actions);
}

#[rstest]
#[case(VmPhase::Pending, vec![launcher(Starting)], VmPhase::Scheduling)]
#[case(VmPhase::Scheduling, vec![launcher(Ready)], VmPhase::Scheduled)]
#[case(VmPhase::Scheduling, vec![], VmPhase::Failed)]
#[case(VmPhase::Running, vec![launcher(Ready)], VmPhase::Running)]
#[case(VmPhase::Running, vec![launcher(Finished)], VmPhase::Failed)]
#[case(VmPhase::Running, vec![terminating(launcher(Ready))], VmPhase::Failed)]
fn the_phase_follows_the_launcher(
    #[case] before: VmPhase,
    #[case] pods: Vec<Pod>,
    #[case] after: VmPhase,
) {
    let mut view = pending().with(pods);
    view.vm.status.phase = before;
    assert_eq!(decide(&view).status.phase, after);
}

#[test]
fn a_twin_never_takes_the_place_of_the_launcher_that_runs_the_guest() {
    let mut view = running("");
    // Creation times are whole seconds, so the later pod can sort first.
    (view.pods).insert(0, pod(Role::Launcher, "a-twin", Starting, ""));
    assert_eq!(decide(&view).actions, [delete("a-twin")]);
    view.pods.pop();
    assert_eq!(decide(&view).status.phase, VmPhase::Failed);
}

#[rstest]
#[case::running(vec![launcher(Ready)], vec![delete("launcher")])]
#[case::stopping(vec![terminating(launcher(Ready))], vec![])]
#[case::stopped(vec![terminating(launcher(Finished))], vec![Action::RemoveFinalizer])]
#[case::gone(vec![], vec![delete("old"), Action::RemoveFinalizer])]
fn a_deleted_vm_s_attachment_pod_outlasts_its_launcher(
    #[case] launcher: Vec<Pod>,
    #[case] actions: Vec<Action>,
) {
    let view = deleted(launcher).with([ready("old", "a")]);
    assert_eq!(decide(&view).actions, actions);
}

#[test]
fn a_failed_vm_keeps_its_finalizer_and_loses_its_entries_after_its_pods() {
    let mut view = running("a").reporting("a", VolumePhase::Ready);
    view.vm.status.phase = VmPhase::Failed;
    view.pods = vec![ready("old", "a")];
    assert_eq!(decide(&view).actions, [delete("old")]);
    assert_eq!(decide(&view).status, view.vm.status);
    view.pods.clear();
    assert_eq!(decide(&view).actions, []);
    assert_eq!(decide(&view).status.volume_status, []);
}
