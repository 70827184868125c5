//! Our equivalent of node-driver-registrar.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use plugfest_fixtures::registration::registration_server::{Registration, RegistrationServer};
use plugfest_fixtures::registration::{
    Acknowledgement, InfoRequest, PluginInfo, RegistrationStatus,
};
use tokio::net::UnixListener;
use tokio::sync::Notify;
use tonic::codegen::tokio_stream::wrappers::UnixListenerStream;
use tonic::{Request, Response, Status};

use crate::csi_client::describe;
use crate::error::{Cause, Doing, Result};
use crate::gate::rewrite_authority;
use crate::on_node::KUBELET_DIR;
use crate::protocol::ProbeEvent;
use crate::reporter::Reporter;

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

struct Registrar {
    info: PluginInfo,
    refused: Arc<Notify>,
}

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
    let mut listener = plugfest_fixtures::csi::listen(&socket).doing(&doing)?;
    let socket = tempfile::TempPath::try_from_path(&socket).doing(doing)?;
    let info = PluginInfo {
        r#type: "CSIPlugin".to_owned(),
        name: driver,
        endpoint: endpoint.display().to_string(),
        supported_versions: vec!["1.0.0".to_owned()],
    };
    let serving = async move {
        loop {
            serve_until_refused(listener, &info).await?;
            // kubelet does not try a socket twice. node-driver-registrar exits here, and its restart makes a new one.
            tokio::time::sleep(BETWEEN_LOOKS).await;
            while describe(info.endpoint.as_ref()).await.is_err() {
                tokio::time::sleep(BETWEEN_LOOKS).await;
            }
            listener = plugfest_fixtures::csi::listen(&socket)?;
        }
    };
    Ok(serving.map(move |Err(error): Result<Infallible, Cause>| {
        reporter.tell(ProbeEvent::Broken(format!("the registrar failed: {error}")))
    }))
}

async fn serve_until_refused(listener: UnixListener, info: &PluginInfo) -> Result<(), Cause> {
    let (info, refused) = (info.clone(), Arc::<Notify>::default());
    let connections = UnixListenerStream::new(listener).map(|it| it.map(rewrite_authority));
    let service = RegistrationServer::new(Registrar {
        info,
        refused: refused.clone(),
    });
    let server = tonic::transport::Server::builder().add_service(service);
    tokio::select! {
        ended = server.serve_with_incoming(connections) => Ok(ended?),
        () = refused.notified() => Ok(()),
    }
}

#[tonic::async_trait]
impl Registration for Registrar {
    async fn get_info(&self, _: Request<InfoRequest>) -> Result<Response<PluginInfo>, Status> {
        Ok(Response::new(self.info.clone()))
    }

    async fn notify_registration_status(
        &self,
        status: Request<RegistrationStatus>,
    ) -> Result<Response<Acknowledgement>, Status> {
        let (status, driver) = (status.into_inner(), &self.info.name);
        if !status.plugin_registered {
            tracing::warn!(driver, "kubelet turned the driver down: {}", status.error);
            self.refused.notify_one();
        }
        Ok(Response::new(Acknowledgement {}))
    }
}
