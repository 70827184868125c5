//! One pass over one instance, with its migrations.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use kube::runtime::reflector::ObjectRef;
use kube::{Api, Resource, ResourceExt};

use super::view::{self, Action, Claim, Role, View, Volumes};
use super::writes::only;
use super::{Controller, lifecycle, manifests};
use crate::api::{DataVolume, DataVolumePhase, Migration, MigrationPhase, Vmi};
use crate::cache::{is_outdated, write_status};
use plugfest_contract::explain;
use plugfest_contract::layout::{CREATED_BY_LABEL, FINALIZER, MIGRATION_FINALIZER};

impl Controller {
    pub(super) async fn reconcile_instance(&self, vm: &Vmi) -> kube::Result<()> {
        let (pods, migrations) = (self.pods.state(), self.migrations.state());
        let mut view = View {
            vm: vm.clone(),
            pods: self.pods_of(vm, pods.iter().map(|it| &**it)),
            claims: self.claims_of(vm).await?,
            migrations: migrations_of(vm, migrations.iter().map(|it| &**it)),
            now: Timestamp::now(),
        };
        let decision = self.hooks.decide(&view, lifecycle::decide);
        if decision.actions.is_empty() && decision.status == vm.status {
            return Ok(());
        }
        // The watch may not show the last pass's creates and deletes yet, so act on a fresh list.
        let selector = ListParams::default().labels(&format!("{CREATED_BY_LABEL}={}", vm.uid()));
        view.pods = self.pods_of(vm, self.api::<Pod>(vm).list(&selector).await?.iter());
        // Nor may it show the handoff. The launcher that looks spare could then have the guest.
        if may_move(&view) {
            let all = self.api::<Migration>(vm).list(&Default::default()).await?;
            view.migrations = migrations_of(vm, all.iter());
            if self.api::<Vmi>(vm).get(vm.name()).await?.resource_version() != vm.resource_version()
            {
                return Ok(());
            }
        }
        let decision = self.hooks.decide(&view, lifecycle::decide);
        // The status goes first: a pod's UID must be out of it before that pod is deleted.
        if decision.status != vm.status {
            view.vm = write_status(&self.client, vm, decision.status).await?;
        }
        let mut outcome = Ok(());
        for action in decision.actions {
            outcome = outcome.and(self.act(&view, action).await);
        }
        outcome
    }

    /// No pass over an instance reaches a migration that has none.
    pub(super) async fn end_if_abandoned(&self, it: &Migration) -> kube::Result<()> {
        let (name, known) = (&it.spec.vmi_name, view::Migration::read(it));
        let key = ObjectRef::new(name).within(&it.namespace().unwrap_or_default());
        if (known.has_ended() && !known.has_finalizer)
            || self.instances.get(&key).is_some()
            || self.api::<Vmi>(it).get_opt(name).await?.is_some()
        {
            return Ok(());
        }
        match known.has_ended() {
            true => self.set_finalizer(it, MIGRATION_FINALIZER, false).await,
            false => {
                self.set_phase(it, &known.name, MigrationPhase::Failed)
                    .await
            }
        }
    }

    fn pods_of<'a>(&self, vm: &Vmi, pods: impl Iterator<Item = &'a Pod>) -> Vec<view::Pod> {
        let uid = Some(vm.uid());
        let is_ours = |pod: &&Pod| pod.labels().get(CREATED_BY_LABEL).map(String::as_str) == uid;
        let read = |pod| self.hooks.read_pod(pod);
        oldest_first(pods.filter(is_ours))
            .filter_map(read)
            .collect()
    }

    async fn claims_of(&self, vm: &Vmi) -> kube::Result<BTreeMap<String, Claim>> {
        let listed = vm.spec.volumes.iter().map(|it| it.claim());
        let listed = listed.chain(vm.status.mounted().map(|it| it.claim()));
        let mut claims = BTreeMap::new();
        for name in listed.map(str::to_owned).chain(vm.state_claim()) {
            let key = ObjectRef::new(&name).within(vm.namespace());
            if let Some(claim) = self.claims.get(&key) {
                let (waits, import) = (self.class_waits(&claim).await?, self.import_of(&claim));
                claims.insert(name, Claim::read(&claim, waits, import));
            }
        }
        Ok(claims)
    }

    /// Only a claim without a volume needs its class looked up.
    async fn class_waits(&self, claim: &PersistentVolumeClaim) -> kube::Result<Option<bool>> {
        let unbound = (claim.spec.as_ref()).filter(|spec| spec.volume_name.is_none());
        let name = unbound.and_then(|spec| spec.storage_class_name.as_deref());
        let Some(name) = name.filter(|name| !name.is_empty()) else {
            return Ok(None);
        };
        let classes = Api::<StorageClass>::all(self.client.clone());
        let class = classes.get_opt(name).await?;
        Ok(class.map(|it| it.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer")))
    }

    /// It goes by the claim's owner, so that a DataVolume counts under either of its names.
    fn import_of(&self, claim: &PersistentVolumeClaim) -> Option<DataVolumePhase> {
        let mut owners = claim.owner_references().iter();
        let owner = owners.find(|it| {
            it.api_version == DataVolume::api_version(&()) && it.kind == DataVolume::kind(&())
        })?;
        let key = ObjectRef::new(&owner.name).within(&claim.namespace()?);
        let found =
            (self.data_volumes.get(&key)).filter(|it| it.uid().as_ref() == Some(&owner.uid));
        Some(found.map(|it| it.status.phase).unwrap_or_default())
    }

    async fn act(&self, view: &View, action: Action) -> kube::Result<()> {
        let vm = &view.vm;
        match action {
            Action::AddFinalizer => self.set_finalizer(vm, FINALIZER, true).await,
            Action::RemoveFinalizer => self.set_finalizer(vm, FINALIZER, false).await,
            Action::CreateStateClaim => {
                let claim = manifests::state_claim(&self.options, vm);
                (self.create::<PersistentVolumeClaim>(vm, claim).await).map(drop)
            }
            Action::CreatePod(role, volumes) => self.create_pod(view, None, role, &volumes).await,
            Action::CreateTargetPod(uid, role, volumes) => {
                let migration = view.migrations.iter().find(|it| it.uid == uid);
                self.create_pod(view, migration, role, &volumes).await
            }
            Action::DeletePod { name, uid } => {
                let deleted = self.api::<Pod>(vm).delete(&name, &only(&uid)).await;
                let deleted = deleted.map(|_| format!("deleted pod {name}"));
                self.announce(vm, "Delete", deleted).await
            }
            Action::Evacuate => (self
                .create::<Migration>(vm, manifests::evacuation(vm))
                .await)
                .map(drop),
            Action::SetPhase(name, phase) => self.set_phase(vm, &name, phase).await,
            Action::ReleaseMigration(name) => {
                let migration = self.api::<Migration>(vm).get(&name).await?;
                self.set_finalizer(&migration, MIGRATION_FINALIZER, false)
                    .await
            }
        }
    }

    async fn create_pod(
        &self,
        view: &View,
        migration: Option<&view::Migration>,
        role: Role,
        volumes: &Volumes,
    ) -> kube::Result<()> {
        let pod = manifests::pod(&self.options, view, migration, role, volumes);
        let created = self
            .create::<Pod>(&view.vm, self.hooks.manifest(view, role, pod))
            .await;
        let created = created.map(|pod| format!("created pod {}", pod.name_any()));
        self.announce(&view.vm, "Create", created).await
    }

    async fn set_phase(
        &self,
        beside: &impl ResourceExt,
        name: &str,
        phase: MigrationPhase,
    ) -> kube::Result<()> {
        let api = self.api::<Migration>(beside);
        let mut migration = api.get(name).await?;
        migration.status.phase = Some(phase);
        (api.replace_status(name, &Default::default(), &migration)
            .await)
            .map(drop)
    }

    async fn announce(&self, vm: &Vmi, verb: &str, done: kube::Result<String>) -> kube::Result<()> {
        match &done {
            Ok(message) => {
                let reason = format!("Successful{verb}");
                self.events.normal(vm, &reason, message).await;
            }
            Err(error) if is_outdated(error) => {}
            Err(error) => {
                let (reason, message) = (format!("Failed{verb}"), explain(&error));
                self.events.warning(vm, &reason, &message).await;
            }
        }
        done.map(drop)
    }
}

fn may_move(view: &View) -> bool {
    !view.migrations.is_empty()
        || view.vm.status.migration().is_some()
        || !view.vm.status.evacuation_node_name.is_empty()
        || view.pods_of(Role::Launcher).count() > 1
}

fn migrations_of<'a>(vm: &Vmi, all: impl Iterator<Item = &'a Migration>) -> Vec<view::Migration> {
    let own = all.filter(|it| {
        it.spec.vmi_name == vm.name() && it.metadata.namespace == vm.metadata.namespace
    });
    oldest_first(own).map(view::Migration::read).collect()
}

fn oldest_first<'a, K: ResourceExt + 'a>(
    objects: impl Iterator<Item = &'a K>,
) -> impl Iterator<Item = &'a K> {
    let mut objects = Vec::from_iter(objects);
    objects.sort_by_key(|it| (it.creation_timestamp(), it.name_any()));
    objects.into_iter()
}
