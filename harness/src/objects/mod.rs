//! Kubernetes objects as JSON. The harness reads few fields, of many releases, so it needs no types.

mod run;

use futures::{AsyncReadExt, Stream, StreamExt};
use kube::Client;
use kube::api::{
    DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, WatchEvent, WatchParams,
};
use kube::core::Request;
use serde_json::{Value, json};

pub use self::run::{Grant, HEARTBEAT, RUN_KINDS, RUN_LABEL, Run};
use crate::error::{Doing, Error, Result};
use crate::excerpt;

/// An API version, and the plural of a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(pub &'static str, pub &'static str);

pub const NAMESPACES: Kind = Kind("v1", "namespaces");
pub const NODES: Kind = Kind("v1", "nodes");
pub const PODS: Kind = Kind("v1", "pods");
pub const CLAIMS: Kind = Kind("v1", "persistentvolumeclaims");
pub const PVS: Kind = Kind("v1", "persistentvolumes");
pub const EVENTS: Kind = Kind("v1", "events");
pub const SECRETS: Kind = Kind("v1", "secrets");
pub const ACCOUNTS: Kind = Kind("v1", "serviceaccounts");
pub const ATTACHMENTS: Kind = Kind("storage.k8s.io/v1", "volumeattachments");
pub const CLASSES: Kind = Kind("storage.k8s.io/v1", "storageclasses");
pub const CSI_NODES: Kind = Kind("storage.k8s.io/v1", "csinodes");
pub const LEASES: Kind = Kind("coordination.k8s.io/v1", "leases");
pub const CRDS: Kind = Kind("apiextensions.k8s.io/v1", "customresourcedefinitions");
pub const CLUSTER_ROLES: Kind = Kind("rbac.authorization.k8s.io/v1", "clusterroles");
pub const CLUSTER_BINDINGS: Kind = Kind("rbac.authorization.k8s.io/v1", "clusterrolebindings");
pub const BINDINGS: Kind = Kind("rbac.authorization.k8s.io/v1", "rolebindings");

/// All objects of one kind, in one namespace or in the whole cluster.
#[derive(Clone)]
pub struct Objects {
    client: Client,
    request: Request,
    plural: String,
}

impl Kind {
    pub fn all(self, client: &Client) -> Objects {
        Objects::new(client, self.0, self.1, None)
    }

    pub fn within(self, client: &Client, namespace: &str) -> Objects {
        Objects::new(client, self.0, self.1, Some(namespace))
    }
}

impl Objects {
    pub fn new(client: &Client, api_version: &str, plural: &str, namespace: Option<&str>) -> Self {
        let root = if api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        let within = namespace
            .map(|it| format!("/namespaces/{it}"))
            .unwrap_or_default();
        let request = Request::new(format!("/{root}/{api_version}{within}/{plural}"));
        Self {
            client: client.clone(),
            request,
            plural: plural.to_owned(),
        }
    }

    async fn send(
        &self,
        doing: &str,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<Value> {
        let doing = format!("{doing} {}", self.plural);
        self.client
            .request(request.doing(&doing)?)
            .await
            .doing(doing)
    }

    pub async fn get(&self, name: &str) -> Result<Option<Value>> {
        unless(
            404,
            self.send("get", self.request.get(name, &GetParams::default()))
                .await,
        )
    }

    /// The objects, and the version to watch from.
    pub async fn list(&self, labels: &str) -> Result<(Vec<Value>, u64)> {
        let mut list = self
            .send(
                "list",
                self.request.list(&ListParams::default().labels(labels)),
            )
            .await?;
        let version = version_of(&list);
        Ok((
            serde_json::from_value(list["items"].take()).unwrap_or_default(),
            version,
        ))
    }

    pub async fn watch(
        &self,
        version: u64,
    ) -> Result<impl Stream<Item = Result<WatchEvent<Value>>> + use<>> {
        let doing = format!("watch {}", self.plural);
        let request = self
            .request
            .watch(&WatchParams::default(), &version.to_string())
            .doing(&doing)?;
        let events = self.client.request_events(request).await.doing(&doing)?;
        Ok(events.map(move |event| event.doing(&doing)))
    }

    pub async fn create(&self, manifest: &Value) -> Result<Value> {
        self.send(
            "create",
            self.request
                .create(&PostParams::default(), manifest.to_string().into()),
        )
        .await
    }

    /// Nothing if it was there already.
    pub async fn ensure(&self, manifest: &Value) -> Result<Option<Value>> {
        unless(409, self.create(manifest).await)
    }

    /// Sends `body` to a subresource.
    pub async fn post(&self, name: &str, part: &str, body: &Value) -> Result<Value> {
        self.send(
            "create",
            self.request.create_subresource(
                part,
                name,
                &PostParams::default(),
                body.to_string().into(),
            ),
        )
        .await
    }

    /// Nothing if there is no such object.
    pub async fn patch(&self, name: &str, patch: Patch<&Value>) -> Result<Option<Value>> {
        unless(
            404,
            self.send(
                "patch",
                self.request.patch(name, &PatchParams::default(), &patch),
            )
            .await,
        )
    }

    pub async fn delete(&self, name: &str, at_once: bool) -> Result {
        let options = DeleteParams {
            grace_period_seconds: at_once.then_some(0),
            ..DeleteParams::background()
        };
        unless(
            404,
            self.send("delete", self.request.delete(name, &options))
                .await,
        )
        .map(drop)
    }

    /// The object stays until all that it owns is gone.
    pub async fn delete_with_dependents(&self, name: &str) -> Result {
        let request = self.request.delete(name, &DeleteParams::foreground());
        unless(404, self.send("delete", request).await).map(drop)
    }

    /// The end of what a pod's container printed, in its last life too. It says what is missing.
    pub async fn log(&self, pod: &str, container: &str) -> String {
        let life = async |previous| {
            let options = kube::api::LogParams {
                container: Some(container.to_owned()),
                tail_lines: Some(excerpt::MOST_LINES as i64 + 1),
                previous,
                ..Default::default()
            };
            let request = self.request.logs(pod, &options).doing("get it")?;
            let stream = self.client.request_stream(request).await.doing("get it")?;
            let mut bytes = Vec::new();
            (std::pin::pin!(stream).read_to_end(&mut bytes).await).doing("read it")?;
            Ok(excerpt::end_of(&String::from_utf8_lossy(&bytes)))
        };
        excerpt::fetched(async {
            let status = self.get(pod).await?.unwrap_or_default();
            let status =
                items(&status, "/status/containerStatuses").find(|it| it["name"] == container);
            let restarts = status
                .and_then(|it| it["restartCount"].as_u64())
                .unwrap_or(0);
            let mut log = String::new();
            if restarts > 1 {
                let lives = format!(
                    "earlier containers, which kubelet has dropped: {}",
                    restarts - 1
                );
                log += &(excerpt::left_out(lives) + "\n");
            }
            if restarts > 0 {
                log += &excerpt::fetched(life(true)).await;
            }
            Ok(log + &excerpt::fetched(life(false)).await)
        })
        .await
    }

    pub async fn delete_all(&self, labels: &str) -> Result {
        for object in self.list(labels).await?.0 {
            self.delete(name_of(&object), false).await?;
        }
        Ok(())
    }

    /// With no value, it removes the annotation.
    pub async fn annotate(&self, name: &str, key: &str, value: Option<String>) -> Result {
        self.patch(
            name,
            Patch::Merge(&json!({"metadata": {"annotations": {key: value}}})),
        )
        .await
        .map(drop)
    }

    pub async fn remove_finalizers(&self, name: &str) -> Result {
        self.patch(
            name,
            Patch::Merge(&json!({"metadata": {"finalizers": null}})),
        )
        .await
        .map(drop)
    }
}

/// The HTTP status with which the API server turned a request down.
pub fn status_of(error: &Error) -> Option<u16> {
    match error {
        Error::Failed { source, .. } => match source.downcast_ref()? {
            kube::Error::Api(status) => Some(status.code),
            _ => None,
        },
        _ => None,
    }
}

fn unless<T>(status: u16, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if status_of(&error) == Some(status) => Ok(None),
        result => result.map(Some),
    }
}

/// Empty where there is none.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

/// Empty where there is none.
pub fn items<'a>(object: &'a Value, pointer: &str) -> std::slice::Iter<'a, Value> {
    object
        .pointer(pointer)
        .and_then(Value::as_array)
        .map(|it| it.iter())
        .unwrap_or_default()
}

pub fn name_of(object: &Value) -> &str {
    text(object, "/metadata/name")
}

pub fn uid_of(object: &Value) -> &str {
    text(object, "/metadata/uid")
}

pub fn version_of(object: &Value) -> u64 {
    text(object, "/metadata/resourceVersion")
        .parse()
        .unwrap_or(0)
}

/// Its id.
pub fn running_container(pod: &Value, container: &str) -> Option<String> {
    let mut statuses = items(pod, "/status/containerStatuses");
    let status =
        statuses.find(|it| it["name"] == container && it["state"]["running"].is_object())?;
    Some(text(status, "/containerID").split_once("://")?.1.to_owned())
}

pub fn parse_manifests(yaml: &str) -> Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml)
        .map_err(|it| it.to_string())
        .doing("read manifests")?;
    Ok(documents.into_iter().filter(Value::is_object).collect())
}
