//! The requests to the API server that the sidecars share.

use std::collections::BTreeMap;
use std::fmt::Debug;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Event, EventSource, Secret, SecretReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use kube::api::Patch;
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::driver::Driver;
use super::failure::{Failure, Outcome, Refusal};
use crate::protocol::Strings;
use crate::redaction::Redactor;

pub trait Object:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static
{
}
impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static> Object
    for K
{
}

/// What each sidecar has: the API server, and the driver.
pub struct Clients {
    pub client: kube::Client,
    pub driver: Driver,
    /// What the driver was sent, and may repeat in an error.
    pub sent: Redactor,
}

impl Clients {
    pub fn all<K: Object>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    /// Of a kind that is in no namespace.
    pub async fn find<K: Object>(&self, name: &str, doing: &'static str) -> Outcome<Option<K>> {
        self.all().get_opt(name).await.map_err(Failure::api(doing))
    }

    /// A strategic patch leaves others' finalizers alone without conflicts, and the UID keeps it
    /// off a successor of the same name.
    pub async fn patch_metadata<K: Object>(
        &self,
        object: &K,
        mut metadata: Value,
    ) -> kube::Result<K> {
        metadata["uid"] = json!(object.uid());
        let patch = Patch::Strategic(json!({ "metadata": metadata }));
        let (api, name) = (self.all::<K>(), object.name_any());
        api.patch(&name, &Default::default(), &patch).await
    }

    pub async fn remove_finalizer<K: Object>(&self, object: &K, finalizer: &str) -> Outcome {
        let metadata = json!({ "$deleteFromPrimitiveList/finalizers": [finalizer] });
        let patched = self.patch_metadata(object, metadata).await;
        tolerate(404, patched).map_err(Failure::api("remove a finalizer"))
    }

    pub async fn secrets(&self, reference: Option<&SecretReference>) -> Outcome<Strings> {
        let named = reference.and_then(|it| it.name.as_ref().zip(it.namespace.as_ref()));
        let Some((name, namespace)) = named else {
            return Ok(Strings::new());
        };
        let api = Api::<Secret>::namespaced(self.client.clone(), namespace);
        let secret = (api.get(name).await).map_err(Failure::api("read a secret"))?;
        let values = secret.data.iter().flat_map(BTreeMap::values);
        values.for_each(|it| self.sent.learn(&it.0));
        let text = |(key, value): (String, ByteString)| match String::from_utf8(value.0) {
            Ok(value) => Ok((key, value)),
            // The cause would hold the secret.
            Err(_) => Err(Refusal::BinarySecret(key).into()),
        };
        secret.data.into_iter().flatten().map(text).collect()
    }

    /// An event that cannot be sent is only logged.
    pub async fn warn(&self, object: &impl Object, reason: &str, failure: &Failure) {
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-", object.name_any())),
                ..Default::default()
            },
            involved_object: object.object_ref(&()),
            type_: Some("Warning".to_owned()),
            reason: Some(reason.to_owned()),
            message: Some(failure.message(&self.sent)),
            count: Some(1),
            last_timestamp: Some(Time(Timestamp::now())),
            source: Some(EventSource {
                component: Some(self.driver.plugin.name.clone()),
                host: None,
            }),
            ..Default::default()
        };
        let namespace = object.meta().namespace.as_deref().unwrap_or("default");
        let api = Api::namespaced(self.client.clone(), namespace);
        if let Err(error) = api.create(&Default::default(), &event).await {
            tracing::warn!(%error, "cannot send an event");
        }
    }
}

/// Takes one HTTP status for success.
pub fn tolerate<T>(code: u16, result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.code == code => Ok(()),
        result => result.map(drop),
    }
}

pub fn has_finalizer(object: &impl Resource, finalizer: &str) -> bool {
    object.finalizers().iter().any(|it| it == finalizer)
}

pub fn is_being_deleted(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

/// An empty annotation counts as absent.
pub fn annotation<'a>(object: &'a impl Resource, key: &str) -> Option<&'a str> {
    let value = object.meta().annotations.as_ref()?.get(key)?;
    Some(value.as_str()).filter(|it| !it.is_empty())
}
