//! gRPC over a Unix socket.

use std::io;
use std::path::{Path, PathBuf};
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;
use tonic::codegen::Service;
use tonic::transport::{Channel, Endpoint, Uri};

use crate::system;

/// Connects at the first call, and again after the server restarts. Needs a running runtime.
pub fn channel(socket: &Path) -> Channel {
    let endpoint = Endpoint::from_static("http://localhost");
    endpoint.connect_with_connector_lazy(Connector(socket.to_owned()))
}

/// Unlike tonic's own, it takes paths that are too long for a socket's address.
struct Connector(PathBuf);

impl Service<Uri> for Connector {
    type Response = TokioIo<UnixStream>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        Box::pin(connect(self.0.clone()))
    }
}

async fn connect(socket: PathBuf) -> io::Result<TokioIo<UnixStream>> {
    let socket = std::path::absolute(socket)?;
    let name = socket.file_name().and_then(|name| name.to_str());
    let (directory, name) = (socket.parent().zip(name)).ok_or(io::ErrorKind::InvalidFilename)?;
    system::connect_in(directory, name).await.map(TokioIo::new)
}
