//! One client for every kind. A client for each type would take far longer to build.

use futures::{AsyncBufRead, AsyncReadExt, Stream, StreamExt};
use kube::Client;
use kube::api::{
    DeleteParams, GetParams, ListParams, LogParams, Patch, PatchParams, PostParams, WatchEvent,
    WatchParams,
};
use kube::core::Request;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::metadata::{List, Object, parse};
use super::types::Pod;
use crate::error::{Doing, Error, Result};
use crate::excerpt;

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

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
        let is_core = !api_version.contains('/');
        let root = if is_core { "api" } else { "apis" };
        let within = namespace.map_or(String::new(), |it| format!("/namespaces/{it}"));
        let request = Request::new(format!("/{root}/{api_version}{within}/{plural}"));
        Self {
            client: client.clone(),
            request,
            plural: plural.to_owned(),
        }
    }

    async fn send(&self, verb: &str, request: Built) -> Result<Value> {
        let doing = format!("{verb} {}", self.plural);
        let request = request.doing(&doing)?;
        self.client.request(request).await.doing(doing)
    }

    /// The object as it was sent, for a caller that copies it or looks into it for the user.
    pub async fn get(&self, name: &str) -> Result<Option<Value>> {
        let request = self.request.get(name, &GetParams::default());
        unless(404, self.send("get", request).await)
    }

    /// The objects as they were sent, and the version to watch from.
    pub async fn list(&self, labels: &str) -> Result<(Vec<Value>, u64)> {
        self.list_by(&ListParams::default().labels(labels)).await
    }

    /// Those that meet a field selector.
    pub async fn read_where<T: DeserializeOwned>(&self, fields: &str) -> Result<Vec<T>> {
        let (objects, _) = self.list_by(&ListParams::default().fields(fields)).await?;
        objects.iter().map(|it| self.parse(it)).collect()
    }

    async fn list_by(&self, choice: &ListParams) -> Result<(Vec<Value>, u64)> {
        let request = self.request.list(choice);
        let list = serde_json::from_value(self.send("list", request).await?);
        let List { items, metadata } = list.doing(format!("read the list of {}", self.plural))?;
        Ok((items.unwrap_or_default(), metadata.resource_version))
    }

    /// One of these objects as a type. The error names the object, and the field that it lacks.
    pub fn parse<T: DeserializeOwned>(&self, object: &Value) -> Result<T> {
        parse(&self.plural, object)
    }

    /// Nothing if there is no such object.
    pub async fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        unless(404, self.need(name).await)
    }

    /// For an object that must be there.
    pub async fn need<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let request = self.request.get(name, &GetParams::default());
        self.parse(&self.send("get", request).await?)
    }

    pub async fn read_all<T: DeserializeOwned>(&self, labels: &str) -> Result<Vec<T>> {
        let (objects, _) = self.list(labels).await?;
        objects.iter().map(|it| self.parse(it)).collect()
    }

    pub async fn names(&self, labels: &str) -> Result<Vec<String>> {
        let objects = self.read_all::<Object>(labels).await?;
        Ok(objects.into_iter().map(|it| it.metadata.name).collect())
    }

    pub async fn watch(
        &self,
        version: u64,
    ) -> Result<impl Stream<Item = Result<WatchEvent<Value>>> + use<>> {
        let doing = format!("watch {}", self.plural);
        let request = self
            .request
            .watch(&WatchParams::default(), &version.to_string());
        let events = self.client.request_events(request.doing(&doing)?);
        let events = events.await.doing(&doing)?;
        Ok(events.map(move |event| event.doing(&doing)))
    }

    pub async fn create(&self, manifest: &Value) -> Result<Value> {
        let body = manifest.to_string().into();
        let request = self.request.create(&PostParams::default(), body);
        self.send("create", request).await
    }

    /// Nothing if it was there already.
    pub async fn ensure(&self, manifest: &Value) -> Result<Option<Value>> {
        unless(409, self.create(manifest).await)
    }

    /// Sends `body` to a subresource.
    pub async fn post(&self, name: &str, part: &str, body: &Value) -> Result<Value> {
        let (options, body) = (PostParams::default(), body.to_string().into());
        let request = self.request.create_subresource(part, name, &options, body);
        self.send("create", request).await
    }

    /// Fails if its creation would.
    pub async fn dry_run(&self, manifest: &Value) -> Result {
        let (dry_run, field_manager) = (true, None);
        let options = PostParams {
            dry_run,
            field_manager,
        };
        let request = self.request.create(&options, manifest.to_string().into());
        self.send("create", request).await.map(drop)
    }

    /// Asks for a pod's eviction once. A webhook or a disruption budget may put it off.
    pub async fn evict(&self, name: &str) -> Result {
        let body =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        unless(429, unless(404, self.post(name, "eviction", &body).await)).map(drop)
    }

    /// Nothing if there is no such object.
    pub async fn patch(&self, name: &str, patch: Patch<&Value>) -> Result<Option<Value>> {
        let request = self.request.patch(name, &PatchParams::default(), &patch);
        unless(404, self.send("patch", request).await)
    }

    /// Of a kind that has that subresource. Nothing if there is no such object.
    pub async fn patch_status(&self, name: &str, patch: Patch<&Value>) -> Result<Option<Value>> {
        let options = PatchParams::default();
        let request = (self.request).patch_subresource("status", name, &options, &patch);
        unless(404, self.send("patch", request).await)
    }

    pub async fn delete(&self, name: &str, at_once: bool) -> Result {
        let options = DeleteParams {
            grace_period_seconds: at_once.then_some(0),
            ..DeleteParams::background()
        };
        let request = self.request.delete(name, &options);
        unless(404, self.send("delete", request).await).map(drop)
    }

    /// The object stays until all that it owns is gone.
    pub async fn delete_with_dependents(&self, name: &str) -> Result {
        let request = self.request.delete(name, &DeleteParams::foreground());
        unless(404, self.send("delete", request).await).map(drop)
    }

    /// The end of what a pod's container printed, in its last life too. It says what is missing.
    pub async fn log(&self, pod: &str, container: &str) -> String {
        let life = async |previous| {
            let options = LogParams {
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
            let pod = self.read::<Pod>(pod).await?;
            let status = pod.as_ref().and_then(|it| it.status_of(container));
            let restarts = status.map_or(0, |it| it.restart_count);
            let mut log = String::new();
            if restarts > 1 {
                let what = "earlier containers, which kubelet has dropped";
                log += &(excerpt::left_out(format!("{what}: {}", restarts - 1)) + "\n");
            }
            if restarts > 0 {
                log += &excerpt::fetched(life(true)).await;
            }
            Ok(log + &excerpt::fetched(life(false)).await)
        })
        .await
    }

    pub async fn follow_log(&self, pod: &str) -> Result<impl AsyncBufRead + use<>> {
        let doing = format!("follow the log of pod {pod}");
        let options = LogParams {
            follow: true,
            ..Default::default()
        };
        let request = self.request.logs(pod, &options).doing(&doing)?;
        self.client.request_stream(request).await.doing(doing)
    }

    pub async fn delete_all(&self, labels: &str) -> Result {
        for name in self.names(labels).await? {
            self.delete(&name, false).await?;
        }
        Ok(())
    }

    /// With no value, it removes the annotation.
    pub async fn annotate(&self, name: &str, key: &str, value: Option<String>) -> Result {
        let patch = json!({"metadata": {"annotations": {key: value}}});
        self.patch(name, Patch::Merge(&patch)).await.map(drop)
    }

    pub async fn remove_finalizers(&self, name: &str) -> Result {
        let patch = json!({"metadata": {"finalizers": null}});
        self.patch(name, Patch::Merge(&patch)).await.map(drop)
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
