//! Copies a guest's memory from node to node. It is a few numbers for each disk, so a ConfigMap
//! carries it, and the mounters need no network between them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{Patch, PatchParams};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::Config;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

use super::migration::{Copy, Transfer};
use crate::api::{MigrationState, Vmi};
use crate::cache::Watches;
use plugfest_contract::layout::{MIGRATION_LABEL, memory};

const KEY: &str = "memory";

pub(super) struct Transfers {
    client: Client,
    /// Those on this node. A migration has only their names.
    pods: Store<Pod>,
    copies: Store<ConfigMap>,
    /// By the VM's UID: the migration whose copy this process has last begun, and how that ended.
    begun: RefCell<BTreeMap<String, (String, Outcome)>>,
}

type Outcome = Arc<OnceLock<kube::Result<()>>>;

impl Transfers {
    pub async fn watch(client: &Client, watches: &Watches, node: &str) -> Self {
        let (pods, copies) = tokio::join!(
            watches.of(Config::default().fields(&format!("spec.nodeName={node}"))),
            watches.of(Config::default().labels(MIGRATION_LABEL)),
        );
        Self {
            client: client.clone(),
            pods,
            copies,
            begun: RefCell::default(),
        }
    }

    pub fn pod(&self, vm: &Vmi, name: &str) -> Option<Arc<Pod>> {
        self.pods.get(&ObjectRef::new(name).within(vm.namespace()))
    }

    fn object(&self, vm: &Vmi, state: &MigrationState) -> Option<Arc<ConfigMap>> {
        let name = memory(vm.name(), &state.migration_uid);
        self.copies
            .get(&ObjectRef::new(&name).within(vm.namespace()))
    }

    fn outcome(&self, vm: &Vmi, state: &MigrationState) -> Option<Outcome> {
        let begun = self.begun.borrow().get(vm.uid()).cloned();
        Some(begun.filter(|it| it.0 == state.migration_uid)?.1)
    }

    pub fn copy(&self, vm: &Vmi, state: &MigrationState) -> Copy {
        if let Some(Err(kube::Error::Api(refusal))) =
            self.outcome(vm, state).as_deref().and_then(OnceLock::get)
        {
            return Copy::Failed(format!("the transfer failed: {}", refusal.message));
        }
        let Some(object) = self.object(vm, state) else {
            return Copy::NotBegun;
        };
        match object
            .data
            .as_ref()
            .and_then(|it| it.get(KEY))
            .map(|it| serde_json::from_str(it))
        {
            None => Copy::Begun,
            Some(Ok(memory)) => Copy::Complete(memory),
            Some(Err(error)) => Copy::Failed(format!("the memory is damaged: {error}")),
        }
    }

    pub async fn carry_out(
        &self,
        vm: &Vmi,
        state: &MigrationState,
        transfer: Transfer,
    ) -> kube::Result<()> {
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), vm.namespace());
        match (transfer, self.object(vm, state)) {
            (Transfer::Begin, _) => self.begin(api, vm, state),
            (Transfer::Finish(memory), Some(object)) => {
                let mut object = ConfigMap::clone(&object);
                object.data = Some([(KEY.to_owned(), json!(memory).to_string())].into());
                api.replace(&object.name_any(), &Default::default(), &object)
                    .await?;
            }
            (Transfer::Finish(_), None) => {}
        }
        Ok(())
    }

    /// It may take long, and the guest's disks are served meanwhile. One that never reached the API
    /// server is begun again.
    fn begin(&self, api: Api<ConfigMap>, vm: &Vmi, state: &MigrationState) {
        let is_begun =
            (self.outcome(vm, state)).is_some_and(|it| it.get().is_none_or(Result::is_ok));
        let Some(launcher) = self.pod(vm, &state.source_pod).filter(|_| !is_begun) else {
            return;
        };
        let (uid, outcome) = (&state.migration_uid, Outcome::default());
        (self.begun.borrow_mut()).insert(vm.uid().to_owned(), (uid.clone(), outcome.clone()));
        let name = memory(vm.name(), uid);
        let object = Patch::Apply(json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name, "labels": {MIGRATION_LABEL: uid}, "ownerReferences": [launcher.owner_ref(&())]},
        }));
        tokio::spawn(async move {
            let applied = api
                .patch(&name, &PatchParams::apply("mounter"), &object)
                .await;
            let _ = outcome.set(applied.map(drop));
        });
    }
}
