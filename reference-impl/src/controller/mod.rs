//! The controller: launcher, attachment and trigger pods, and its half of the status.
//!
//! It keeps nothing in memory between passes, so a restart is just another pass.

mod defect;
mod handover;
mod lifecycle;
mod manifests;
mod options;
#[cfg(test)]
mod tests;
mod view;
mod volume_status;

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::{DeleteParams, ListParams, Patch, Preconditions};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::Config;
use kube::{Api, Client, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::defect::Hooks;
pub use self::manifests::{add_claim, bare_pod};
pub use self::options::Options;
use self::view::{Action, Claim, View};
use crate::api::Vmi;
use crate::cache::{Watches, is_outdated, write_status};
use crate::events::Events;
use plugfest_contract::explain;
use plugfest_contract::layout::{CREATED_BY_LABEL, FINALIZER};

/// How soon a failed pass is tried again, and a new storage class is noticed.
const RESYNC: Duration = Duration::from_secs(1);

struct Controller {
    options: Options,
    client: Client,
    events: Events,
    hooks: Hooks,
    pods: Store<Pod>,
    claims: Store<PersistentVolumeClaim>,
}

pub async fn run(options: Options) -> kube::Result<()> {
    let client = Client::try_default().await?;
    let watches = Watches::new(&client, options.namespace.as_deref());
    let (vms, pods, claims) = tokio::join!(
        watches.of::<Vmi>(Config::default()),
        watches.of(Config::default().labels(CREATED_BY_LABEL)),
        watches.of(Config::default()),
    );
    let events = Events {
        client: client.clone(),
        component: "virtualmachine-controller",
    };
    let controller = Controller {
        hooks: Hooks::new(options.defect),
        options,
        client,
        events,
        pods,
        claims,
    };
    tracing::info!("{}", crate::READY_LINE);
    loop {
        for vm in vms.state() {
            match controller.reconcile(&vm).await {
                Err(error) if !is_outdated(&error) => {
                    tracing::warn!(vm = vm.name(), %error, "pass failed");
                }
                _ => {}
            }
        }
        watches.change_or(RESYNC).await;
    }
}

impl Controller {
    async fn reconcile(&self, vm: &Vmi) -> kube::Result<()> {
        let cached = self.pods.state();
        let mut view = View {
            vm: vm.clone(),
            pods: self.pods_of(vm, cached.iter().map(|pod| &**pod)),
            claims: self.claims_of(vm).await?,
        };
        let decision = self.hooks.decide(&view, lifecycle::decide);
        if decision.actions.is_empty() && decision.status == vm.status {
            return Ok(());
        }
        // The watch may not show the last pass's creates and deletes yet, so act on a fresh list.
        let selector = ListParams::default().labels(&format!("{CREATED_BY_LABEL}={}", vm.uid()));
        view.pods = self.pods_of(vm, self.api::<Pod>(vm).list(&selector).await?.iter());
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

    fn pods_of<'a>(&self, vm: &Vmi, pods: impl Iterator<Item = &'a Pod>) -> Vec<view::Pod> {
        let uid = Some(vm.uid());
        let is_ours = |pod: &&Pod| pod.labels().get(CREATED_BY_LABEL).map(String::as_str) == uid;
        let mut pods: Vec<_> = pods.filter(is_ours).collect();
        pods.sort_by_key(|pod| (pod.creation_timestamp(), pod.name_any()));
        let read = |pod| self.hooks.read_pod(pod);
        pods.into_iter().filter_map(read).collect()
    }

    async fn claims_of(&self, vm: &Vmi) -> kube::Result<BTreeMap<String, Claim>> {
        let listed = vm.spec.volumes.iter().map(|it| it.claim().to_owned());
        let mut claims = BTreeMap::new();
        for name in listed.chain(vm.state_claim()) {
            let key = ObjectRef::new(&name).within(vm.namespace());
            if let Some(claim) = self.claims.get(&key) {
                claims.insert(name, Claim::read(&claim, self.class_waits(&claim).await?));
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

    async fn act(&self, view: &View, action: Action) -> kube::Result<()> {
        let vm = &view.vm;
        match action {
            Action::AddFinalizer => self.set_finalizer(vm, true).await,
            Action::RemoveFinalizer => self.set_finalizer(vm, false).await,
            Action::CreateStateClaim => {
                let claim = parse(manifests::state_claim(&self.options, vm))?;
                let claims = self.api::<PersistentVolumeClaim>(vm);
                claims.create(&Default::default(), &claim).await.map(drop)
            }
            Action::CreatePod(role, volumes) => {
                let pod = manifests::pod(&self.options, view, role, &volumes);
                let pod: Pod = parse(self.hooks.manifest(view, role, pod))?;
                let created = self.api(vm).create(&Default::default(), &pod).await;
                let created = created.map(|pod| format!("created pod {}", pod.name_any()));
                self.announce(vm, "Create", created).await
            }
            Action::DeletePod { name, uid } => {
                let only_that_pod = DeleteParams::default().preconditions(Preconditions {
                    uid: Some(uid),
                    resource_version: None,
                });
                let deleted = self.api::<Pod>(vm).delete(&name, &only_that_pod).await;
                let deleted = deleted.map(|_| format!("deleted pod {name}"));
                self.announce(vm, "Delete", deleted).await
            }
        }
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

    async fn set_finalizer(&self, vm: &Vmi, present: bool) -> kube::Result<()> {
        let others = vm.finalizers().iter().map(String::as_str);
        let others = others.filter(|it| *it != FINALIZER);
        let finalizers: Vec<_> = others.chain(present.then_some(FINALIZER)).collect();
        let patch = Patch::Merge(json!({"metadata": {
            "resourceVersion": vm.resource_version(),
            "finalizers": finalizers,
        }}));
        let vms = self.api::<Vmi>(vm);
        (vms.patch(vm.name(), &Default::default(), &patch).await).map(drop)
    }

    fn api<K>(&self, vm: &Vmi) -> Api<K>
    where
        K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    {
        Api::namespaced(self.client.clone(), vm.namespace())
    }
}

fn parse<K: DeserializeOwned>(manifest: Value) -> kube::Result<K> {
    serde_json::from_value(manifest).map_err(kube::Error::SerdeError)
}
