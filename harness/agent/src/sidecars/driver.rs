//! The calls to the CSI driver, each with its deadline.

use std::path::Path;
use std::time::Duration;

use plugfest_fixtures::csi::controller_client::ControllerClient;
use plugfest_fixtures::csi::identity_client::IdentityClient;
use plugfest_fixtures::csi::{self, Capabilities, ControllerCapability, Empty, PluginCapability};
use tonic::transport::Channel;
use tonic::{Request, Response, Status};

use super::failure::{Failure, Outcome, Refusal};
use crate::csi_client::channel;

const PROVISION_DEADLINE: Duration = Duration::from_secs(10);
const ATTACH_DEADLINE: Duration = Duration::from_secs(15);
const PROBE_INTERVAL: Duration = Duration::from_millis(50);

/// What the driver says of itself.
#[derive(Clone, Debug, Default)]
pub struct Plugin {
    pub name: String,
    pub provisions: bool,
    pub attaches: bool,
    pub attaches_read_only: bool,
    pub has_topology: bool,
    /// The names of the claim and of the PV go with each `CreateVolume`.
    pub gets_create_metadata: bool,
    pub counts_writers: bool,
    pub expands: bool,
}

impl Plugin {
    pub fn attacher_finalizer(&self) -> String {
        let name = (self.name).replace(|it: char| !it.is_ascii_alphanumeric(), "-");
        let end = if name.ends_with('-') { "X" } else { "" };
        format!("external-attacher/{name}{end}")
    }
}

pub struct Driver {
    pub plugin: Plugin,
    controller: ControllerClient<Channel>,
    provision_deadline: Duration,
    attach_deadline: Duration,
}

impl Driver {
    /// Waits until the driver is there and ready.
    pub async fn connect(socket: &Path, timeout: Option<Duration>) -> Outcome<Self> {
        let channel = channel(socket);
        let provision_deadline = timeout.unwrap_or(PROVISION_DEADLINE);
        tracing::info!(socket = %socket.display(), "waiting for the driver");
        let plugin = loop {
            match describe(&channel, provision_deadline).await {
                Ok(Some(plugin)) => break plugin,
                Err(failure) if !failure.is_uncertain() => return Err(failure),
                _ => tokio::time::sleep(PROBE_INTERVAL).await,
            }
        };
        Ok(Self {
            plugin,
            controller: ControllerClient::new(channel),
            provision_deadline,
            attach_deadline: timeout.unwrap_or(ATTACH_DEADLINE),
        })
    }

    pub async fn create(&self, request: csi::CreateVolumeRequest) -> Outcome<csi::Volume> {
        let (mut client, deadline) = (self.controller.clone(), self.provision_deadline);
        let send = |it| async move { client.create_volume(it).await };
        let volume = call("CreateVolume", deadline, request, send).await?.volume;
        Ok((volume.filter(|it| !it.volume_id.is_empty())).ok_or(Refusal::NoVolume)?)
    }

    pub async fn delete(&self, request: csi::DeleteVolumeRequest) -> Outcome<Empty> {
        let (mut client, deadline) = (self.controller.clone(), self.provision_deadline);
        let send = |it| async move { client.delete_volume(it).await };
        call("DeleteVolume", deadline, request, send).await
    }

    pub async fn expand(
        &self,
        request: csi::ControllerExpandRequest,
    ) -> Outcome<csi::ControllerExpandResponse> {
        let (mut client, deadline) = (self.controller.clone(), self.provision_deadline);
        let send = |it| async move { client.controller_expand_volume(it).await };
        call("ControllerExpandVolume", deadline, request, send).await
    }

    pub async fn publish(
        &self,
        request: csi::ControllerPublishRequest,
    ) -> Outcome<csi::ControllerPublishResponse> {
        let (mut client, deadline) = (self.controller.clone(), self.attach_deadline);
        let send = |it| async move { client.controller_publish_volume(it).await };
        call("ControllerPublishVolume", deadline, request, send).await
    }

    pub async fn unpublish(&self, request: csi::ControllerUnpublishRequest) -> Outcome<Empty> {
        let (mut client, deadline) = (self.controller.clone(), self.attach_deadline);
        let send = |it| async move { client.controller_unpublish_volume(it).await };
        call("ControllerUnpublishVolume", deadline, request, send).await
    }
}

/// Nothing while the driver says that it is not ready.
async fn describe(channel: &Channel, deadline: Duration) -> Outcome<Option<Plugin>> {
    let mut identity = IdentityClient::new(channel.clone());
    let mut controller = ControllerClient::new(channel.clone());
    let readiness = call("Probe", deadline, Empty {}, |it| identity.probe(it)).await?;
    if readiness.ready.is_some_and(|ready| !ready.value) {
        return Ok(None);
    }
    let ask = async |it| identity.get_plugin_info(it).await;
    let info = call("GetPluginInfo", deadline, Empty {}, ask).await?;
    let ask = async |it| identity.get_plugin_capabilities(it).await;
    let services = call("GetPluginCapabilities", deadline, Empty {}, ask).await?;
    let ask = async |it| controller.controller_get_capabilities(it).await;
    let calls = match services.has(PluginCapability::ControllerService) {
        true => call("ControllerGetCapabilities", deadline, Empty {}, ask).await?,
        false => Capabilities::default(),
    };
    Ok(Some(Plugin {
        name: info.name,
        provisions: calls.has(ControllerCapability::CreateDelete),
        attaches: calls.has(ControllerCapability::PublishUnpublish),
        attaches_read_only: calls.has(ControllerCapability::PublishReadonly),
        has_topology: services.has(PluginCapability::Topology),
        gets_create_metadata: false,
        expands: calls.has(ControllerCapability::Expand),
        counts_writers: calls.has(ControllerCapability::SingleNodeMultiWriter),
    }))
}

async fn call<M, T, F: Future<Output = Result<Response<T>, Status>>>(
    call: &'static str,
    deadline: Duration,
    message: M,
    send: impl FnOnce(Request<M>) -> F,
) -> Outcome<T> {
    let mut request = Request::new(message);
    // This tells the driver, but tonic itself stops counting once the headers are back.
    request.set_timeout(deadline);
    let answer = tokio::time::timeout(deadline, send(request)).await;
    let answer = answer.unwrap_or_else(|_| Err(Status::deadline_exceeded("no answer in time")));
    (answer.map(Response::into_inner)).map_err(|source| Failure::Driver { call, source })
}
