//! The requests that the controller makes for several kinds.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use kube::api::{DeleteParams, Patch, Preconditions};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Controller;

pub(super) trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned
{
}

impl Controller {
    /// In the namespace of that object.
    pub(super) fn api<K: Kind>(&self, beside: &impl ResourceExt) -> Api<K> {
        Api::namespaced(self.client.clone(), &beside.namespace().unwrap_or_default())
    }

    pub(super) async fn create<K: Kind>(
        &self,
        beside: &impl ResourceExt,
        manifest: Value,
    ) -> kube::Result<K> {
        let object = serde_json::from_value(manifest).map_err(kube::Error::SerdeError)?;
        self.api(beside).create(&Default::default(), &object).await
    }

    /// Fails with a conflict unless `object` is the newest version.
    pub(super) async fn patch<K: Kind>(&self, object: &K, mut patch: Value) -> kube::Result<()> {
        patch["metadata"]["resourceVersion"] = json!(object.resource_version());
        let (api, name) = (self.api::<K>(object), object.name_any());
        (api.patch(&name, &Default::default(), &Patch::Merge(patch))
            .await)
            .map(drop)
    }

    pub(super) async fn set_finalizer<K: Kind>(
        &self,
        object: &K,
        name: &str,
        present: bool,
    ) -> kube::Result<()> {
        let others = object.finalizers().iter().map(String::as_str);
        let finalizers = Vec::from_iter(
            others
                .filter(|it| *it != name)
                .chain(present.then_some(name)),
        );
        self.patch(object, json!({"metadata": {"finalizers": finalizers}}))
            .await
    }
}

/// It spares a later object of the same name.
pub(super) fn only(uid: &str) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions {
        uid: Some(uid.to_owned()),
        resource_version: None,
    })
}
