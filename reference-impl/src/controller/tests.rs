mod handover;
mod lifecycle;
mod migration;
mod properties;
mod virtual_machine;
mod volume_status;

use std::time::Duration;

use super::lifecycle::decide;
use super::view::{Action, Claim, ClaimState, Pod, PodState, Role, View, Volumes};
use crate::api::{
    AttachPod, ClaimInfo, Source, VmPhase, Volume, VolumeMode, VolumePhase, VolumeStatus,
};
use plugfest_contract::layout::FINALIZER;

/// `"a b=c"` is the volume `a` on the claim `a`, and the volume `b` on the claim `c`.
fn volumes(text: &str) -> Volumes {
    (text.split_whitespace())
        .map(|word| word.split_once('=').unwrap_or((word, word)))
        .map(|(name, claim)| (name.to_owned(), claim.to_owned()))
        .collect()
}

fn pod(role: Role, name: &str, state: PodState, holds: &str) -> Pod {
    Pod {
        name: name.to_owned(),
        uid: format!("{name}-uid"),
        role,
        state,
        terminating: false,
        node: "node".to_owned(),
        volumes: volumes(holds),
        age: Duration::ZERO,
        launcher: "launcher-uid".to_owned(),
        migration: String::new(),
    }
}

fn launcher(state: PodState) -> Pod {
    pod(Role::Launcher, "launcher", state, "")
}

fn ready(name: &str, holds: &str) -> Pod {
    pod(Role::Attachment, name, PodState::Ready, holds)
}

fn starting(name: &str, holds: &str) -> Pod {
    pod(Role::Attachment, name, PodState::Starting, holds)
}

fn overdue(name: &str, holds: &str) -> Pod {
    let age = Duration::from_secs(10);
    Pod {
        age,
        ..starting(name, holds)
    }
}

fn finished(name: &str, holds: &str) -> Pod {
    pod(Role::Attachment, name, PodState::Finished, holds)
}

fn terminating(mut pod: Pod) -> Pod {
    pod.terminating = true;
    pod
}

fn create(holds: &str) -> Action {
    Action::CreatePod(Role::Attachment, volumes(holds))
}

fn delete(name: &str) -> Action {
    Action::DeletePod {
        name: name.to_owned(),
        uid: format!("{name}-uid"),
    }
}

fn pending() -> View {
    let mut view = View::default();
    view.vm.metadata.name = Some("vm".to_owned());
    view.vm.metadata.finalizers = Some(vec![FINALIZER.to_owned()]);
    view
}

/// A running VM that wants these volumes, whose claims are bound.
fn running(wanted: &str) -> View {
    let mut view = pending().with([launcher(PodState::Ready)]);
    (view.vm.status.phase, view.vm.status.node_name) = (VmPhase::Running, "node".to_owned());
    view.vm.status.active_pods = [("launcher-uid".to_owned(), "node".to_owned())].into();
    for (name, claim_name) in volumes(wanted) {
        view = view.claim(&claim_name, Some(ClaimState::Bound));
        view.vm.spec.volumes.push(Volume {
            name,
            source: Source::of_claim(&claim_name, true),
        });
    }
    view
}

impl View {
    fn with(mut self, pods: impl IntoIterator<Item = Pod>) -> Self {
        self.pods.extend(pods);
        self
    }

    fn claim(mut self, name: &str, state: Option<ClaimState>) -> Self {
        self.claims.remove(name);
        self.claims.extend(state.map(|state| {
            let (uid, mode) = (format!("{name}-uid"), VolumeMode::Block);
            (
                name.to_owned(),
                Claim {
                    uid,
                    mode,
                    state,
                    is_shared: true,
                    lacks_data: state == ClaimState::AwaitsImport,
                },
            )
        }));
        self
    }

    /// Adds status entries that point at the pod `old`.
    fn reporting(mut self, names: &str, phase: VolumePhase) -> Self {
        for (name, claim_name) in volumes(names) {
            self.vm.status.volume_status.push(VolumeStatus {
                name,
                phase,
                hotplug_volume: AttachPod {
                    name: "old".to_owned(),
                    uid: "old-uid".to_owned(),
                },
                persistent_volume_claim_info: ClaimInfo {
                    claim_name,
                    ..Default::default()
                },
                ..Default::default()
            });
        }
        self
    }
}
