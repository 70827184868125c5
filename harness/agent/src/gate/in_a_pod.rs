//! An API gate inside a pod that nobody has edited. The API server's address becomes one of the pod's
//! own, and the gate shows the API server's certificate there.

use std::fs::File;
use std::net::{IpAddr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::api::Proxy;
use crate::error::{Cause, Doing, Result};
use crate::protocol::PodGate;
use crate::reporter::Reporter;
use crate::system;

/// The pod has the address until this is dropped.
struct Borrowed {
    network: File,
    address: IpAddr,
}

impl Borrowed {
    /// On a thread of its own, which stays in that namespace.
    fn inside<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let enter =
            || move_into_link_name_space(self.network.as_fd(), Some(LinkNameSpaceType::Network));
        let done = std::thread::scope(|it| {
            it.spawn(|| enter().doing("enter the pod").and_then(|()| work()))
                .join()
        });
        done.map_err(|_| "it panicked").doing("work in the pod")?
    }

    fn ip(&self, verb: &str) -> Result {
        let command = duct::cmd!("ip", "address", verb, self.address.to_string(), "dev", "lo");
        self.inside(|| system::run("ip", &command.env("PATH", system::ADMIN_PATH)).map(drop))
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        let _ = self.ip("delete");
    }
}

/// Listens at once, and serves while the future is polled. `network` is the pod's namespace.
pub fn pod_gate(
    gate: PodGate,
    network: File,
    reporter: Reporter,
) -> Result<impl Future<Output = ()> + use<>, Cause> {
    if network.metadata()?.ino() == std::fs::metadata("/proc/self/ns/net")?.ino() {
        return Err("the pod has the node's own network".into());
    }
    let address = gate.service.ip();
    let borrowed = Borrowed { network, address };
    borrowed.ip("replace")?;
    let listener =
        borrowed.inside(|| TcpListener::bind(gate.service).doing("listen in the pod"))?;
    let certificates =
        CertificateDer::pem_slice_iter(gate.certificate.as_bytes()).collect::<Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_slice(gate.key.as_bytes())?;
    let server =
        Proxy::new(None, &gate.upstream, None, reporter)?.listen(listener, certificates, key)?;
    Ok(async move {
        let _borrowed = borrowed;
        server.await
    })
}
