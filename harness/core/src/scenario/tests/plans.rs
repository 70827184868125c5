//! What a file gives besides its steps.

use std::time::Duration;

use rstest::rstest;

use super::{EVERYTHING, HEAD, plan, plans, show};
use crate::document::parse_duration;
use crate::scenario::{Binding, Mode};

#[rstest]
#[case("", "block filesystem")]
#[case("modes: filesystem", "filesystem")]
#[case("modes: [block]\nbindings: [wffc, unset]", "block block::unset")]
#[case("bindings: immediate", "block::immediate filesystem::immediate")]
fn a_trial_is_named_for_its_mode_and_any_binding_but_wffc(#[case] keys: &str, #[case] ends: &str) {
    let plans = plans(format!("{HEAD}{keys}\nsteps: [observe: 1s]"));
    let names: Vec<_> = plans.into_iter().map(|it| it.name).collect();
    let expected = ends.split(' ').map(|end| format!("folder::file::{end}"));
    assert_eq!(names, expected.collect::<Vec<_>>());
}

#[test]
fn a_volume_follows_its_trial_unless_it_says_otherwise() {
    let rest = "bindings: unset\nvolumes: {a: {}, b: {mode: block, binding: wffc}}";
    let plan = plans(format!("{HEAD}{rest}\nsteps: [plug: a]")).remove(1);
    let kind = |name: &str| (plan.volumes[name].mode, plan.volumes[name].binding);
    assert_eq!(kind("a"), (Mode::Filesystem, Binding::Unset));
    assert_eq!(kind("b"), (Mode::Block, Binding::Wffc));
}

#[rstest]
#[case("steps: [observe: 1s]", "observe: 1s")]
#[case("volumes: {a: {}}\nsteps: [plug: a]", "start: vm")]
#[case("vms: {x: {}}\nsteps: [observe: 1s]", "start: x")]
#[case("vms: {x: {autostart: false}}\nsteps: [observe: 1s]", "observe: 1s")]
#[case("vms: {x: {}, z: {}}\nsteps: [observe: 1s]", "start the VMs")]
fn vms_start_before_the_first_step(#[case] rest: &str, #[case] first: &str) {
    assert_eq!(plan(rest).steps[0].text, first);
}

#[rstest]
#[case("[]", "CreateVolume, volume: a", true)]
#[case("[]", "CreateVolume", true)]
#[case("[b]", "CreateVolume, volume: a", true)]
#[case("[b]", "CreateVolume, volume: b", false)]
#[case("[b]", "CreateVolume", false)]
#[case("[]", "NodeStageVolume, volume: a", false)]
fn a_first_gate_on_provisioning_precedes_a_start_that_it_cannot_block(
    #[case] disks: &str,
    #[case] point: &str,
    #[case] precedes: bool,
) {
    let head = format!("volumes: {{a: {{}}, b: {{}}}}\nvms: {{x: {{disks: {disks}}}}}");
    let plan = plan(&format!("{head}\nsteps: [hold: {{as: g, csi: {point}}}]"));
    assert_eq!(plan.steps[usize::from(precedes)].text, "start: x");
}

#[rustfmt::skip]
#[rstest]
#[case("plug: a", "({}, false)")]
#[case("crash: mounter", "({}, false)")]
#[case("hold: {as: g, scheduling: attachment-pod}", "({}, false)")]
#[case("hold: {as: g, api: watch, resource: pods, from: kubelet}", "({}, true)")]
#[case("restart: kubelet", "({}, true)")]
#[case("patch: {object: node/1, merge: {}}", "({}, true)")]
#[case("hold: {as: g, csi: NodeUnstageVolume}", "({Stage}, false)")]
#[case("await: {call: {csi: ControllerPublishVolume}}", "({Attach}, false)")]
#[case("await: {object: attachment/a, path: /x, exists: true}", "({Attach}, false)")]
fn steps_imply_features_and_disruption(#[case] step: &str, #[case] expected: &str) {
    let plan = plan(&format!("volumes: {{a: {{}}}}\nsteps: [{step}]"));
    assert_eq!(show(&(&plan.needs.features, plan.is_disruptive())), expected);
}

#[test]
fn every_key_reaches_the_plan() {
    let plan = plans(EVERYTHING).remove(0);
    assert_eq!(plan.link.unwrap(), "https://example.test/bug");
    assert_eq!(plan.tags, ["smoke", "slow"]);
    assert_eq!((plan.nodes, plan.timeout.as_secs()), (2, 90));
    assert_eq!(show(&plan.needs.features), "{Stage, Rwx, Expansion}");
    assert_eq!(show(&plan.consumers), "[Vm(machine), Vm(vm), Pod(p)]");
    let vm = &plan.vms["vm"];
    let vm = show(&(vm.node, &vm.disks, &vm.state));
    assert_eq!(vm, "(2, [boot], Some(vm.state))");
    assert!(!plan.volumes["late"].create);
    let allowed = &plan.allow[0];
    let allowed = show(&(allowed.invariant, &allowed.volume));
    assert_eq!(allowed, "(NoSyncFailed, Some(a))");
    assert_eq!(show(&plan.known_failures[0].subject), "Some(Kubevirt)");
}

#[test]
fn a_second_volume_on_one_disk_takes_the_fields_of_the_first() {
    let twin = &plans(EVERYTHING)[0].volumes["twin"];
    let fields = (
        &twin.claim,
        &twin.same_disk_as,
        &twin.size,
        &twin.parameters,
    );
    assert_eq!(show(&fields), "(twin, Some(a), 64Mi, {n: 3})");
}

#[rstest]
#[case("immediate")]
#[case("{binding: immediate, size: 32Mi}")]
fn a_state_claim_is_a_filesystem_in_every_trial(#[case] state: &str) {
    let plan = plan(&format!(
        "vms: {{tpm: {{persistentState: {state}}}}}\nsteps: [observe: 1s]"
    ));
    let it = &plan.volumes["tpm.state"];
    assert_eq!(it.claim, "persistent-state-for-tpm");
    assert_eq!(
        (it.mode, it.binding),
        (Mode::Filesystem, Binding::Immediate)
    );
}

#[rstest]
#[case(">=1.20, <1.22.4", true)]
#[case(">= 1.20 < 1.22.4", true)]
#[case("=1.22", true)]
#[case("<1.22.3", false)]
#[case(">1.22", false)]
fn a_known_failure_holds_for_a_range_of_releases(#[case] range: &str, #[case] holds: bool) {
    let known = format!("{{invariant: converges, url: u, kubernetes: '{range}'}}");
    let plan = plan(&format!("steps: [observe: 1s]\nknownFailures: [{known}]"));
    let range = plan.known_failures[0].kubernetes.as_ref().unwrap();
    assert_eq!(range.matches(&semver::Version::new(1, 22, 3)), holds);
}

#[rstest]
#[case("500ms", Some(500))]
#[case("1.5s", Some(1500))]
#[case("1m30s", Some(90_000))]
#[case("1M 30 S", Some(90_000))]
#[case("24h", Some(86_400_000))]
#[case("24h1s", None)]
#[case("30", None)]
#[case("1m30", None)]
#[case("1 5s", None)]
#[case("0s", None)]
#[case("-1s", None)]
#[case("2 days", None)]
#[case("", None)]
fn a_duration_has_units_and_is_at_most_a_day(#[case] text: &str, #[case] millis: Option<u64>) {
    assert_eq!(parse_duration(text).ok(), millis.map(Duration::from_millis));
}

#[test]
fn the_time_that_a_plan_observes_counts_every_round_and_every_branch() {
    let steps = "steps: [observe: 5s, stop: vm, parallel: [observe: 1s, repeat: {times: 2, steps: [observe: 2s]}]]";
    assert_eq!(plan(steps).time_observing().as_secs(), 10);
}

#[test]
fn a_waiver_takes_only_a_kind_of_its_own_invariant() {
    let file = |kind| {
        format!("allow: {{invariant: data-intact, kind: {kind}, reason: r}}\nsteps: [observe: 1s]")
    };
    assert_eq!(
        plan(&file("io-error")).allow[0].kinds,
        [crate::kind::Kind::IoError]
    );
    let refusal = super::refusal(format!("{}{}", super::HEAD, file("pod-left")));
    assert!(
        refusal.contains("unknown kind of data-intact `pod-left`"),
        "{refusal}"
    );
}
