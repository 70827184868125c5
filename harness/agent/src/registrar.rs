//! Our equivalent of node-driver-registrar.

use std::path::Path;

use futures::StreamExt;
use plugfest_fixtures::registration::registration_server::{Registration, RegistrationServer};
use plugfest_fixtures::registration::{
    Acknowledgement, InfoRequest, PluginInfo, RegistrationStatus,
};
use tonic::codegen::tokio_stream::wrappers::UnixListenerStream;
use tonic::{Request, Response, Status};

use crate::error::{Doing, Result};
use crate::gate::rewrite_authority;
use crate::on_node::KUBELET_DIR;
use crate::protocol::ProbeEvent;
use crate::reporter::Reporter;

struct Registrar(PluginInfo);

/// As a program of its own, until a signal ends it.
pub async fn run(driver: String, endpoint: &Path) -> Result {
    let serving = registrar(KUBELET_DIR.as_ref(), driver, endpoint, Reporter::default())?;
    tokio::select! {
        () = serving => Ok(()),
        ended = plugfest_reference::guest::pause() => ended.doing("wait for a signal"),
    }
}

/// Listens at once, and serves while the future is polled. Dropping it deregisters the driver.
pub(crate) fn registrar(
    kubelet_dir: &Path,
    driver: String,
    endpoint: &Path,
    reporter: Reporter,
) -> Result<impl Future<Output = ()> + use<>> {
    let socket = kubelet_dir.join(format!("plugins_registry/{driver}-reg.sock"));
    let doing = format!("listen on {}", socket.display());
    let listener = plugfest_fixtures::csi::listen(&socket).doing(&doing)?;
    let removed_at_the_end = tempfile::TempPath::try_from_path(&socket).doing(doing)?;
    let info = PluginInfo {
        r#type: "CSIPlugin".to_owned(),
        name: driver,
        endpoint: endpoint.display().to_string(),
        supported_versions: vec!["1.0.0".to_owned()],
    };
    Ok(async move {
        let _socket = removed_at_the_end;
        let connections = UnixListenerStream::new(listener).map(|it| it.map(rewrite_authority));
        let server = tonic::transport::Server::builder()
            .add_service(RegistrationServer::new(Registrar(info)));
        if let Err(error) = server.serve_with_incoming(connections).await {
            reporter.tell(ProbeEvent::Broken(format!("the registrar failed: {error}")));
        }
    })
}

#[tonic::async_trait]
impl Registration for Registrar {
    async fn get_info(&self, _: Request<InfoRequest>) -> Result<Response<PluginInfo>, Status> {
        Ok(Response::new(self.0.clone()))
    }

    /// kubelet tries again by itself, as it must when it starts while the driver is down.
    async fn notify_registration_status(
        &self,
        status: Request<RegistrationStatus>,
    ) -> Result<Response<Acknowledgement>, Status> {
        let (status, driver) = (status.into_inner(), &self.0.name);
        if !status.plugin_registered {
            tracing::warn!(driver, "kubelet turned the driver down: {}", status.error);
        }
        Ok(Response::new(Acknowledgement {}))
    }
}
