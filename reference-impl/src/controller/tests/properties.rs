use proptest::prelude::*;
use proptest::sample::select;
use proptest::{collection, option};

use super::*;

/// Few enough that pods often match the spec. `a` comes with either of two claims.
const SETS: &[&str] = &["", "a", "b", "a b", "a=c", "a=c b"];

fn any_pod() -> impl Strategy<Value = Pod> {
    use PodState::{Finished, Ready, Starting};
    let state = select(&[Starting, Ready, Ready, Finished]);
    let flags = (prop::bool::weighted(0.2), prop::bool::ANY);
    (state, select(&SETS[1..]), flags).prop_map(|(state, holds, (terminating, is_old))| Pod {
        terminating,
        age: Duration::from_secs(if is_old { 10 } else { 0 }),
        ..pod(Role::Attachment, "", state, holds)
    })
}

fn any_running_vm() -> impl Strategy<Value = View> {
    use ClaimState::{AwaitsConsumer, Bound, Lost, Terminating};
    use VolumePhase::{AttachedToNode, Detaching, MountedToPod, Pending, Ready, UnMountedFromPod};
    let state = select(&[Bound, Bound, Bound, AwaitsConsumer, Lost, Terminating]);
    let phase = select(&[
        Pending,
        AttachedToNode,
        MountedToPod,
        Ready,
        UnMountedFromPod,
        Detaching,
    ]);
    let states = collection::vec(option::weighted(0.9, state), 3);
    let entries = (select(SETS), collection::vec(phase, 2));
    let parts = (
        select(SETS),
        states,
        entries,
        collection::vec(any_pod(), 0..4),
    );
    parts.prop_map(|(wanted, states, (reported, phases), pods)| {
        let mut view = running(wanted);
        for (claim, state) in ["a", "b", "c"].into_iter().zip(states) {
            view = view.claim(claim, state);
        }
        for (volume, phase) in reported.split_whitespace().zip(phases) {
            view = view.reporting(volume, phase);
        }
        let named = pods.into_iter().zip(["old", "newer", "newest"]);
        view.with(named.map(|(pod, name)| Pod {
            name: name.to_owned(),
            uid: format!("{name}-uid"),
            ..pod
        }))
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_wanted_or_mounted_volume_never_loses_its_last_ready_pod(view in any_running_vm()) {
        let decision = decide(&view);
        let wanted = view.vm.spec.hotplug_volumes().map(|it| (&it.name, it.claim()));
        let mounted = view.vm.status.volume_status.iter().filter(|it| it.phase.is_with_mounter());
        for (name, claim) in wanted.chain(mounted.map(|it| (&it.name, it.claim()))) {
            let holders = || view.pods.iter().filter(|pod| pod.is_ready() && pod.lists(name, claim));
            let one_stays = holders().any(|pod| !decision.actions.contains(&delete(&pod.name)));
            prop_assert!(one_stays || holders().count() == 0, "{name} lost its pod");
        }
    }

    #[test]
    fn a_new_pod_is_neither_made_again_nor_deleted_by_the_next_pass(mut view in any_running_vm()) {
        let (decision, mut made) = (decide(&view), Vec::new());
        view.pods.retain(|it| !decision.actions.contains(&delete(&it.name)));
        for action in &decision.actions {
            if let Action::CreatePod(Role::Attachment, volumes) = action {
                let (name, volumes) = (format!("made-{}", made.len()), volumes.clone());
                view.pods.push(Pod { volumes, ..starting(&name, "") });
                made.extend([action.clone(), delete(&name)]);
            }
        }
        view.vm.status = decision.status;
        prop_assert!(!decide(&view).actions.iter().any(|it| made.contains(it)));
    }

    #[test]
    fn a_status_names_only_the_uid_of_a_ready_pod(view in any_running_vm()) {
        let decision = decide(&view);
        for entry in &decision.status.volume_status {
            let AttachPod { name, uid } = &entry.hotplug_volume;
            if uid.is_empty() {
                continue;
            }
            let pod = view.pods.iter().find(|pod| pod.uid == *uid && pod.name == *name);
            prop_assert!(pod.is_some_and(Pod::is_ready), "{entry:?}");
            let wanted = view.vm.spec.wants(&entry.name, entry.claim());
            prop_assert!(!(wanted && decision.actions.contains(&delete(name))), "{entry:?}");
        }
    }
}
