//! What the controller knows when it decides, and what it can decide.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use crate::api::{Status, Vmi, VolumeMode};
use plugfest_contract::layout;

/// Volume name to claim name.
pub(super) type Volumes = BTreeMap<String, String>;

#[derive(Clone, Debug, Default)]
pub(super) struct View {
    pub vm: Vmi,
    /// This VM's pods, oldest first.
    pub pods: Vec<Pod>,
    pub claims: BTreeMap<String, Claim>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pod {
    pub name: String,
    pub uid: String,
    pub role: Role,
    pub state: PodState,
    pub terminating: bool,
    pub node: String,
    pub volumes: Volumes,
    pub age: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Launcher,
    Attachment,
    Trigger,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PodState {
    Starting,
    Ready,
    Finished,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Claim {
    pub uid: String,
    pub mode: VolumeMode,
    pub state: ClaimState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ClaimState {
    Bound,
    /// Pending on a WaitForFirstConsumer class: it binds only once a pod asks for it.
    AwaitsConsumer,
    /// Pending, and it binds by itself.
    AwaitsBinding,
    /// Pending on a class that does not exist.
    NoClass,
    Lost,
    /// Being deleted: no new pod may use it.
    Terminating,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Decision {
    pub status: Status,
    pub actions: Vec<Action>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Action {
    AddFinalizer,
    RemoveFinalizer,
    CreateStateClaim,
    CreatePod(Role, Volumes),
    DeletePod { name: String, uid: String },
}

impl View {
    pub fn pods_of(&self, role: Role) -> impl DoubleEndedIterator<Item = &Pod> {
        self.pods.iter().filter(move |pod| pod.role == role)
    }

    /// Once the status names a launcher, no other can take its place: the guest is in that one.
    pub fn launcher(&self) -> Option<&Pod> {
        let active = &self.vm.status.active_pods;
        (self.pods_of(Role::Launcher))
            .find(|pod| pod.is_live() && (active.is_empty() || active.contains_key(&pod.uid)))
    }

    pub fn claim_state(&self, claim: &str) -> Option<ClaimState> {
        self.claims.get(claim).map(|claim| claim.state)
    }
}

impl Pod {
    pub fn read(pod: &core::Pod) -> Option<Self> {
        let role = match pod.labels().get(layout::ROLE_LABEL)?.as_str() {
            layout::LAUNCHER_ROLE => Role::Launcher,
            layout::ATTACHMENT_ROLE => Role::Attachment,
            layout::TRIGGER_ROLE => Role::Trigger,
            _ => return None,
        };
        let spec = pod.spec.as_ref()?;
        let volumes = spec.volumes.iter().flatten().filter_map(|volume| {
            let source = volume.persistent_volume_claim.as_ref()?;
            Some((volume.name.clone(), source.claim_name.clone()))
        });
        Some(Self {
            name: pod.name_any(),
            uid: pod.uid()?,
            role,
            state: pod.status.as_ref().map_or(PodState::Starting, pod_state),
            terminating: pod.metadata.deletion_timestamp.is_some(),
            node: spec.node_name.clone().unwrap_or_default(),
            volumes: volumes.collect(),
            age: age_of(pod),
        })
    }

    pub fn lists(&self, name: &str, claim: &str) -> bool {
        self.volumes.get(name).is_some_and(|listed| listed == claim)
    }

    pub fn is_live(&self) -> bool {
        !self.terminating && self.state != PodState::Finished
    }

    pub fn is_ready(&self) -> bool {
        !self.terminating && self.state == PodState::Ready
    }

    pub fn delete(&self) -> Option<Action> {
        (!self.terminating).then(|| Action::DeletePod {
            name: self.name.clone(),
            uid: self.uid.clone(),
        })
    }
}

fn age_of(object: &impl ResourceExt) -> Duration {
    let age = (object.creation_timestamp()).map(|it| Timestamp::now().duration_since(it.0));
    age.and_then(|it| it.try_into().ok()).unwrap_or_default()
}

fn pod_state(status: &core::PodStatus) -> PodState {
    let container = status.container_statuses.iter().flatten().next();
    let exited = container.is_some_and(|it| it.state.iter().any(|it| it.terminated.is_some()));
    match status.phase.as_deref() {
        Some("Succeeded" | "Failed") => PodState::Finished,
        _ if exited => PodState::Finished,
        Some("Running") if container.is_some_and(|it| it.ready) => PodState::Ready,
        _ => PodState::Starting,
    }
}

impl Claim {
    /// `class_waits` says whether its class is WaitForFirstConsumer, if there is such a class.
    pub fn read(claim: &core::PersistentVolumeClaim, class_waits: Option<bool>) -> Self {
        let spec = claim.spec.as_ref();
        let names_its_volume = spec.is_some_and(|spec| spec.volume_name.is_some());
        let phase = claim.status.as_ref().and_then(|it| it.phase.as_deref());
        let state = match (phase, class_waits) {
            _ if claim.metadata.deletion_timestamp.is_some() => ClaimState::Terminating,
            (Some("Bound"), _) => ClaimState::Bound,
            (Some("Lost"), _) => ClaimState::Lost,
            _ if names_its_volume => ClaimState::AwaitsBinding,
            (_, Some(true)) => ClaimState::AwaitsConsumer,
            (_, Some(false)) => ClaimState::AwaitsBinding,
            (_, None) => ClaimState::NoClass,
        };
        let mode = match spec.and_then(|spec| spec.volume_mode.as_deref()) {
            Some("Block") => VolumeMode::Block,
            _ => VolumeMode::Filesystem,
        };
        Self {
            uid: claim.uid().unwrap_or_default(),
            mode,
            state,
        }
    }
}

/// Why a claim in this state, or a missing one, is of no use yet.
pub(super) fn why_waiting(claim: &str, state: Option<ClaimState>) -> String {
    let why = match state {
        None => "does not exist",
        Some(ClaimState::Bound) => "is bound, and waits for its pod",
        Some(ClaimState::AwaitsConsumer) => "waits to be bound on the VM's node",
        Some(ClaimState::AwaitsBinding) => "is not bound yet",
        Some(ClaimState::NoClass) => "is not bound, and has no storage class that exists",
        Some(ClaimState::Lost) => "has lost its volume",
        Some(ClaimState::Terminating) => "is being deleted",
    };
    format!("claim {claim} {why}")
}
