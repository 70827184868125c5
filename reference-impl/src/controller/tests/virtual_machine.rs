use rstest::rstest;

use super::*;
use crate::api::RunStrategy::{self, *};
use crate::api::StateChangeRequest::{Start, Stop};
use crate::api::{RESTART_REQUIRED, Spec, Vmi, VolumeRequest};
use crate::controller::virtual_machine::{Change, View, decide};

/// Carries out each change at once, until there is none. The instances' UIDs count up from 1.
fn settled(mut view: View) -> View {
    let mut made = view.instance.iter().count();
    for _ in 0..20 {
        match decide(&view) {
            None => return view,
            Some(Change::Finalizer(present)) => {
                view.vm.metadata.finalizers = present.then(|| vec![FINALIZER.to_owned()]);
            }
            Some(Change::Status(status)) => view.vm.status = status,
            Some(Change::TemplateVolumes(spec)) => view.vm.spec.template.spec = spec,
            Some(Change::InstanceVolumes(spec)) => view.instance.as_mut().unwrap().spec = spec,
            Some(Change::DeleteInstance) => view.instance = None,
            Some(Change::CreateInstance(spec)) => {
                made += 1;
                let mut instance = Vmi {
                    spec,
                    ..Default::default()
                };
                (instance.metadata.uid, instance.status.node_name) =
                    (Some(made.to_string()), "node".into());
                view.instance = Some(instance);
            }
        }
    }
    panic!("it never settles: {view:?}")
}

fn created(strategy: RunStrategy) -> View {
    let mut view = View::default();
    view.vm.spec.run_strategy = strategy;
    view
}

fn started(strategy: RunStrategy) -> View {
    let mut view = created(strategy);
    view.vm.status.state_change_requests.push(Start);
    settled(view)
}

fn instance(view: View) -> Option<String> {
    settled(view).instance?.metadata.uid
}

fn add(name: &str) -> VolumeRequest {
    VolumeRequest::Add {
        name: name.to_owned(),
        disk: Default::default(),
        volume_source: Source::of_claim(name, true),
    }
}

fn names(spec: &Spec) -> Vec<&str> {
    spec.volumes.iter().map(|it| &*it.name).collect()
}

#[rstest]
#[case(Always, [Some("1"), Some("2"), Some("2")])]
#[case(RerunOnFailure, [Some("1"), Some("2"), None])]
#[case(Manual, [None, Some("1"), Some("1")])]
#[case(Once, [Some("1"), Some("1"), Some("1")])]
#[case(Halted, [None, None, None])]
fn the_run_strategy_says_what_follows_creation_failure_and_success(
    #[case] strategy: RunStrategy,
    #[case] expected: [Option<&str>; 3],
) {
    let after = |phase| {
        let mut view = started(strategy);
        view.instance
            .iter_mut()
            .for_each(|it| it.status.phase = phase);
        instance(view)
    };
    let found = [
        instance(created(strategy)),
        after(VmPhase::Failed),
        after(VmPhase::Succeeded),
    ];
    assert_eq!(found.each_ref().map(Option::as_deref), expected);
}

#[rstest]
fn a_restart_makes_one_new_instance(
    #[values(Always, RerunOnFailure, Manual)] strategy: RunStrategy,
) {
    let mut view = started(strategy);
    view.vm.status.state_change_requests = vec![Stop { uid: "1".into() }, Start];
    assert_eq!(instance(view).as_deref(), Some("2"));
}

#[test]
fn an_instance_that_never_ran_is_not_made_again_at_once() {
    let mut view = started(Always);
    let status = &mut view.instance.as_mut().unwrap().status;
    (status.phase, status.node_name) = (VmPhase::Failed, String::new());
    assert_eq!(decide(&view), None);
    view.instance_age = Duration::from_secs(10);
    assert_eq!(decide(&view), Some(Change::DeleteInstance));
}

#[rstest]
fn requests_reach_the_template_and_any_instance_in_order(
    #[values(Always, Halted)] strategy: RunStrategy,
) {
    let mut view = started(strategy);
    let remove = VolumeRequest::Remove { name: "a".into() };
    view.vm.status.volume_requests = vec![add("a"), add("b"), remove];
    let view = settled(view);
    assert_eq!(names(&view.vm.spec.template.spec), ["b"]);
    assert!(view.instance.iter().all(|it| names(&it.spec) == ["b"]));
    assert_eq!(view.vm.status, started(strategy).vm.status);
}

#[rstest]
#[case(true, ["declared"])]
#[case(false, ["temporary"])]
fn only_the_declarative_way_makes_the_instance_follow_the_template(
    #[case] is_declarative: bool,
    #[case] expected: [&str; 1],
) {
    let mut view = View {
        is_declarative,
        ..started(Always)
    };
    crate::requests::apply(&mut view.vm.spec.template.spec, &add("declared")).unwrap();
    crate::requests::apply(&mut view.instance.as_mut().unwrap().spec, &add("temporary")).unwrap();
    let view = settled(view);
    assert_eq!(names(&view.instance.unwrap().spec), expected);
    assert_eq!(view.vm.status.conditions.get(RESTART_REQUIRED), None);
}

#[test]
fn a_change_that_is_no_hotplug_asks_for_a_restart() {
    let mut view = started(Always);
    view.vm.spec.template.spec.domain.devices.tpm.persistent = true;
    assert!(
        settled(view)
            .vm
            .status
            .conditions
            .get(RESTART_REQUIRED)
            .is_some()
    );
}
