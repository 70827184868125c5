//! Watched copies of API objects, and the loop that acts on them.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::runtime::reflector::{self, Store};
use kube::runtime::watcher;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use crate::api::{Status, Vmi};

const RECONNECT: Duration = Duration::from_millis(250);

/// Watches one namespace, or all, and wakes one loop on any change.
pub(crate) struct Watches {
    client: Client,
    namespace: Option<String>,
    changed: Arc<Notify>,
}

impl Watches {
    pub fn new(client: &Client, namespace: Option<&str>) -> Self {
        Self {
            client: client.clone(),
            namespace: namespace.map(str::to_owned),
            changed: Arc::default(),
        }
    }

    /// Returns once the copy is complete: acting on half a list would undo what is still wanted.
    pub async fn of<K>(&self, config: watcher::Config) -> Store<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        let api = match &self.namespace {
            Some(namespace) => Api::<K>::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        };
        let (store, writer) = reflector::store();
        let mut events = reflector::reflector(writer, watcher(api, config)).boxed();
        let changed = self.changed.clone();
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                if let Err(error) = event {
                    tracing::warn!(kind = %K::kind(&()), %error, "watch failed");
                    tokio::time::sleep(RECONNECT).await;
                }
                changed.notify_one();
            }
        });
        // The writer lives as long as the stream, which never ends.
        let _ = store.wait_until_ready().await;
        store
    }

    pub async fn change_or(&self, timeout: Duration) {
        let _ = tokio::time::timeout(timeout, self.changed.notified()).await;
    }
}

/// Two nodes can have it at once, which a migration needs.
pub(crate) fn is_shared(claim: &PersistentVolumeClaim) -> bool {
    let modes = claim.spec.iter().flat_map(|it| &it.access_modes);
    modes.flatten().any(|it| it == "ReadWriteMany")
}

/// The object changed or went since it was read. Its watch will bring the news.
pub(crate) fn is_outdated(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 404 | 409))
}

/// Fails with a conflict unless `vm` is the newest version.
pub(crate) async fn write_status(client: &Client, vm: &Vmi, status: Status) -> kube::Result<Vmi> {
    let api = Api::namespaced(client.clone(), vm.namespace());
    let updated = Vmi {
        status,
        ..vm.clone()
    };
    (api.replace_status(vm.name(), &Default::default(), &updated)).await
}
