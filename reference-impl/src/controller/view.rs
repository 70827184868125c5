//! What the controller knows when it decides, and what it can decide.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use crate::api::{self, DataVolumePhase, MigrationPhase, Status, Vmi, VolumeMode};
use plugfest_contract::layout;

/// Volume name to claim name.
pub(super) type Volumes = BTreeMap<String, String>;

#[derive(Clone, Debug, Default)]
pub(super) struct View {
    pub vm: Vmi,
    /// This VM's pods, oldest first.
    pub pods: Vec<Pod>,
    pub claims: BTreeMap<String, Claim>,
    /// Oldest first.
    pub migrations: Vec<Migration>,
    pub now: Timestamp,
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
    /// The UID of the launcher that it holds claims for.
    pub launcher: String,
    /// The UID of the migration that it was made for.
    pub migration: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Migration {
    pub name: String,
    pub uid: String,
    pub phase: Option<MigrationPhase>,
    pub node_selector: BTreeMap<String, String>,
    /// That is how it is aborted.
    pub is_deleted: bool,
    pub has_finalizer: bool,
    pub is_evacuation: bool,
    pub timeout: Option<Duration>,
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
    /// It is ReadWriteMany.
    pub is_shared: bool,
    /// It is a DataVolume's, and does not have its data yet.
    pub lacks_data: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ClaimState {
    Bound,
    /// Pending on a WaitForFirstConsumer class: it binds only once a pod asks for it.
    AwaitsConsumer,
    /// Pending, and it binds by itself.
    AwaitsBinding,
    /// A DataVolume's, whose import is under way.
    AwaitsImport,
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
    DeletePod {
        name: String,
        uid: String,
    },
    /// For the target of the migration with this UID.
    CreateTargetPod(String, Role, Volumes),
    Evacuate,
    /// Of the migration with this name, as is the next.
    SetPhase(String, MigrationPhase),
    ReleaseMigration(String),
}

impl View {
    pub fn pods_of(&self, role: Role) -> impl DoubleEndedIterator<Item = &Pod> {
        self.pods.iter().filter(move |pod| pod.role == role)
    }

    /// Once the status names a launcher, no other can take its place: the guest is in that one.
    pub fn launcher(&self) -> Option<&Pod> {
        let (active, node) = (&self.vm.status.active_pods, &self.vm.status.node_name);
        (self.pods_of(Role::Launcher))
            .find(|pod| pod.is_live() && (active.is_empty() || active.get(&pod.uid) == Some(node)))
    }

    pub fn target_of(&self, migration: &str) -> Option<&Pod> {
        (self.pods_of(Role::Launcher)).find(|pod| pod.migration == migration)
    }

    /// Without the pods that hold claims for another launcher.
    pub fn beside(&self, launcher: &Pod) -> Self {
        let mut view = self.clone();
        (view.pods).retain(|pod| pod.launcher == launcher.uid || pod.uid == launcher.uid);
        view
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
        let launcher = pod.owner_references().iter().find(|it| it.kind == "Pod");
        let migration = pod.labels().get(layout::MIGRATION_LABEL);
        Some(Self {
            name: pod.name_any(),
            uid: pod.uid()?,
            role,
            state: pod.status.as_ref().map_or(PodState::Starting, pod_state),
            terminating: pod.metadata.deletion_timestamp.is_some(),
            node: spec.node_name.clone().unwrap_or_default(),
            volumes: volumes.collect(),
            age: age_of(pod),
            launcher: launcher.map(|it| it.uid.clone()).unwrap_or_default(),
            migration: migration.cloned().unwrap_or_default(),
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

impl Migration {
    pub fn read(it: &api::Migration) -> Self {
        let (annotations, finalizers) = (it.annotations(), it.finalizers());
        let timeout = annotations.get(layout::TIMEOUT_ANNOTATION);
        Self {
            name: it.name_any(),
            uid: it.uid().unwrap_or_default(),
            phase: it.status.phase,
            node_selector: it.spec.added_node_selector.clone(),
            is_deleted: it.metadata.deletion_timestamp.is_some(),
            has_finalizer: (finalizers.iter()).any(|it| it == layout::MIGRATION_FINALIZER),
            is_evacuation: annotations.contains_key(layout::EVACUATION_ANNOTATION),
            timeout: (timeout.and_then(|it| it.parse().ok())).map(Duration::from_secs),
            age: age_of(it),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.phase >= Some(MigrationPhase::Succeeded)
    }
}

pub(super) fn age_of(object: &impl ResourceExt) -> Duration {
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
    /// `import` is the phase of the DataVolume that owns it.
    pub fn read(
        claim: &core::PersistentVolumeClaim,
        class_waits: Option<bool>,
        import: Option<DataVolumePhase>,
    ) -> Self {
        let lacks_data = import.is_some_and(|it| it != DataVolumePhase::Succeeded);
        let spec = claim.spec.as_ref();
        let names_its_volume = spec.is_some_and(|spec| spec.volume_name.is_some());
        let phase = claim.status.as_ref().and_then(|it| it.phase.as_deref());
        let state = match (phase, class_waits) {
            _ if claim.metadata.deletion_timestamp.is_some() => ClaimState::Terminating,
            (Some("Bound"), _) if lacks_data => ClaimState::AwaitsImport,
            (Some("Bound"), _) => ClaimState::Bound,
            _ if import == Some(DataVolumePhase::Unfinished) => ClaimState::AwaitsImport,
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
            is_shared: crate::cache::is_shared(claim),
            lacks_data,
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
        Some(ClaimState::AwaitsImport) => "waits for the import of its DataVolume",
        Some(ClaimState::NoClass) => "is not bound, and has no storage class that exists",
        Some(ClaimState::Lost) => "has lost its volume",
        Some(ClaimState::Terminating) => "is being deleted",
    };
    format!("claim {claim} {why}")
}
