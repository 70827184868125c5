//! The one way out of a local cluster: from a port of its first node, through a Unix socket in the
//! cluster's directory, to one address on this machine.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream, UnixStream};

use crate::error::{Doing, Result};
use crate::system::{listen_in, next_caller};

/// Listens at once, and serves while the future is polled.
pub async fn node_end(port: u16, socket: PathBuf) -> Result<impl Future<Output = ()> + use<>> {
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await;
    let listener = listener.doing(format!("listen on port {port}"))?;
    Ok(async move {
        loop {
            let (mut caller, _) = next_caller(|| listener.accept()).await;
            let socket = socket.clone();
            tokio::spawn(async move {
                copy_bidirectional(&mut caller, &mut UnixStream::connect(socket).await?).await
            });
        }
    })
}

/// Likewise.
pub fn outer_end(
    folder: &Path,
    socket: &str,
    to: SocketAddr,
) -> Result<impl Future<Output = ()> + use<>> {
    let listener = listen_in(folder, socket).doing("open a way out of the cluster")?;
    Ok(async move {
        loop {
            let (mut caller, _) = next_caller(|| listener.accept()).await;
            tokio::spawn(async move {
                copy_bidirectional(&mut caller, &mut TcpStream::connect(to).await?).await
            });
        }
    })
}
