//! The containers that a driver needs, such as its storage server. Each cluster gets its own.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures::future::join_all;
use testcontainers::bollard::models::PortBinding;
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, GenericImage, ImageExt};
use tokio::io::AsyncReadExt;
use tokio::sync::{Mutex, RwLock};

use super::spec::{self, Values};
use crate::cluster::{BackendNetwork, Docker};
use crate::error::{Doing, Error, Result};
use crate::excerpt;
use crate::probed_cluster::ProbedCluster;
use crate::progress::activity;
use crate::secrets::Secrets;
use crate::system::{blocking, until};

const BETWEEN_LOOKS: Duration = Duration::from_millis(500);
/// Docker's proxy takes a connection even if nothing listens behind it, and then hangs up.
const HANG_UP_TIME: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Backends {
    running: RwLock<Vec<Backend>>,
    /// While a step has them down, how often each had said that it was ready.
    crashed: Mutex<Option<Vec<usize>>>,
    start_time: Duration,
}

struct Backend {
    name: String,
    container: ContainerAsync<GenericImage>,
    /// Where its ports are published on this machine. Unlike its own address, they outlast a restart.
    published: Vec<SocketAddr>,
    ready_log: Option<String>,
    secrets: Secrets,
}

impl Backends {
    pub fn new(start_time: Duration) -> Self {
        Self {
            start_time,
            ..Default::default()
        }
    }

    /// Returns `values` with its addresses, as the nodes reach them.
    pub async fn add(
        &mut self,
        probed: &ProbedCluster,
        name: &str,
        given: &spec::Backend,
        mut values: Values,
    ) -> Result<Values> {
        let _activity = activity(format!("starting backend {name}"));
        let (cluster, image) = (probed.cluster.clone(), given.image.clone());
        // testcontainers would pull an image that is missing, with no word of it.
        let backend_network = blocking(move || {
            Docker::find_for("a backend")?.must_have(&image)?;
            cluster.backend_network()
        });
        let backend_network = backend_network.await?;
        let published = free_ports(backend_network.address, given.ports.len())?;
        let request = request(given, &published, &backend_network, &values);
        let container = (request.start().await).doing(format!("start backend {name}"))?;
        // testcontainers ignores Docker's contexts, and the command is what kills and removes it.
        let id = container.id().to_owned();
        let seen =
            blocking(move || Docker::find_for("a backend")?.run(&["container", "inspect", &id]));
        seen.await.map_err(|_| {
            let problem =
                format!("backend {name} was started on another engine than the one of `docker`");
            Error::unmet(
                problem,
                "set DOCKER_HOST to the engine of your Docker context",
            )
        })?;
        let backend = Backend {
            name: name.to_owned(),
            container,
            published: published.clone(),
            ready_log: given.ready_log.clone(),
            secrets: probed.secrets.clone(),
        };
        let ready = backend.await_ready(0, self.start_time).await;
        self.running.get_mut().push(backend);
        ready?;
        for (port, published) in given.ports.iter().zip(published).rev() {
            let address = probed.cluster.address_for_nodes(published, &probed.probes);
            let address = address.await?;
            let parts = |it: SocketAddr| {
                [
                    (String::new(), it.to_string()),
                    (".host".to_owned(), it.ip().to_string()),
                    (".port".to_owned(), it.port().to_string()),
                    (format!(".{port}"), it.port().to_string()),
                ]
            };
            for ((part, inside), (_, outside)) in parts(address).into_iter().zip(parts(published)) {
                let name = format!("backend.{name}{part}");
                values = values.with_outside(&name, outside).with(name, inside);
            }
        }
        Ok(values)
    }

    pub async fn kill(&self) -> Result {
        let (mut crashed, mut counts) = (self.crashed.lock().await, Vec::new());
        for it in self.running.read().await.iter() {
            if it.is_running().await? {
                let id = it.container.id().to_owned();
                blocking(move || Docker::find_for("a backend")?.run(&["kill", &id])).await?;
            }
            counts.push(it.times_ready().await);
        }
        *crashed = Some(counts);
        Ok(())
    }

    pub async fn revive(&self) -> Result {
        let mut crashed = self.crashed.lock().await;
        let counts = crashed.take().unwrap_or_default();
        for (it, before) in self.running.read().await.iter().zip(counts) {
            let _activity = activity(format!("starting backend {} again", it.name));
            (it.container.start().await).doing(format!("start backend {} again", it.name))?;
            it.await_ready(before, self.start_time).await?;
        }
        Ok(())
    }

    /// Returns when one has ended that no step killed.
    pub async fn dies(&self) -> Error {
        loop {
            tokio::time::sleep(BETWEEN_LOOKS).await;
            let crashed = self.crashed.lock().await;
            for it in self.running.read().await.iter() {
                if crashed.is_none() && matches!(it.is_running().await, Ok(false)) {
                    return Error::program(it.title(), "ended by itself", it.excerpt().await);
                }
            }
        }
    }

    /// Each with a name for its file.
    pub async fn logs(&self) -> Vec<(String, String)> {
        let log = async |it: &Backend| {
            let log = excerpt::fetched(it.log()).await;
            (format!("backend-{}", it.name), log)
        };
        join_all(self.running.read().await.iter().map(log)).await
    }

    pub async fn remove(&self) -> Result {
        let mut outcome = Ok(());
        let running = std::mem::take(&mut *self.running.write().await);
        for it in running {
            let doing = format!("remove {}", it.title());
            outcome = outcome.and(it.container.rm().await.doing(doing));
        }
        outcome
    }
}

fn request(
    given: &spec::Backend,
    published: &[SocketAddr],
    backend_network: &BackendNetwork,
    values: &Values,
) -> testcontainers::ContainerRequest<GenericImage> {
    let (name, tag) = name_and_tag(&given.image);
    let bind = |(port, address): (&u16, &SocketAddr)| {
        let binding = PortBinding {
            host_ip: Some(address.ip().to_string()),
            host_port: Some(address.port().to_string()),
        };
        (format!("{port}/tcp"), Some(vec![binding]))
    };
    let bindings: std::collections::HashMap<_, _> =
        given.ports.iter().zip(published).map(bind).collect();
    let expose = |image: GenericImage, port: &u16| image.with_exposed_port((*port).into());
    let image = (given.ports.iter()).fold(GenericImage::new(name, tag), expose);
    let request = image
        .with_cmd(given.command.iter().map(|it| values.fill(it)))
        .with_label(&backend_network.label.0, &backend_network.label.1)
        .with_privileged(given.privileged)
        // Left to itself, it would publish every port on every address of this machine.
        .with_host_config_modifier(move |config| {
            (config.publish_all_ports, config.port_bindings) =
                (Some(false), Some(bindings.clone()));
        });
    (given.env.iter()).fold(request, |request, (name, value)| {
        request.with_env_var(name, values.fill(value))
    })
}

/// testcontainers joins the two with a colon, which suits a digest too.
fn name_and_tag(image: &str) -> (&str, &str) {
    let parts = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    parts.unwrap_or((image, "latest"))
}

fn free_ports(address: IpAddr, count: usize) -> Result<Vec<SocketAddr>> {
    let listeners = (0..count).map(|_| std::net::TcpListener::bind((address, 0)));
    let listeners: std::io::Result<Vec<_>> = listeners.collect();
    let ports = listeners.and_then(|all| all.iter().map(|it| it.local_addr()).collect());
    ports.doing(format!(
        "find a free port on {address}, which needs Docker's engine to be on this machine"
    ))
}

impl Backend {
    async fn is_running(&self) -> Result<bool> {
        (self.container.is_running().await).doing(format!("look at backend {}", self.name))
    }

    async fn log(&self) -> Result<String> {
        let streams = [
            (self.container.stdout_to_vec().await).doing("get it from Docker")?,
            (self.container.stderr_to_vec().await).doing("get it from Docker")?,
        ];
        Ok(String::from_utf8_lossy(&streams.concat()).into_owned())
    }

    async fn times_ready(&self) -> usize {
        match &self.ready_log {
            Some(words) => self.log().await.map_or(0, |it| it.matches(words).count()),
            None => 0,
        }
    }

    fn title(&self) -> String {
        format!("backend {}", self.name)
    }

    async fn excerpt(&self) -> String {
        self.secrets.excerpt(&excerpt::fetched(self.log()).await)
    }

    /// Its log still has the `before` times that it was ready in earlier lives.
    async fn await_ready(&self, before: usize, time: Duration) -> Result {
        let is_ready = || async {
            if !self.is_running().await? {
                return Ok(false);
            }
            if let Some(words) = &self.ready_log
                && self.times_ready().await <= before
            {
                return Err(format!("it has not printed `{words}`")).doing("use it");
            }
            for address in &self.published {
                takes_connections(*address).await?;
            }
            Ok(true)
        };
        let ready = until(time, is_ready).await;
        if matches!(ready, Ok(true)) {
            return Ok(());
        }
        let (title, log) = (self.title(), self.excerpt().await);
        Err(match ready {
            Ok(_) => Error::program(title, "ended before it was ready", log),
            Err(error) => error.not_ready(title, time, log),
        })
    }
}

async fn takes_connections(address: SocketAddr) -> Result {
    let closed = || Error::failed("use it", "nothing listens on one of its `ports`");
    let mut stream = (tokio::net::TcpStream::connect(address).await).map_err(|_| closed())?;
    match tokio::time::timeout(HANG_UP_TIME, stream.read(&mut [0])).await {
        Ok(Ok(0) | Err(_)) => Err(closed()),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    #[rstest::rstest]
    #[case("store", ("store", "latest"))]
    #[case("store:1.2", ("store", "1.2"))]
    #[case("host.test:5000/store", ("host.test:5000/store", "latest"))]
    #[case("store@sha256:ab", ("store@sha256", "ab"))]
    fn an_image_is_split_where_it_will_be_joined(#[case] image: &str, #[case] parts: (&str, &str)) {
        assert_eq!(super::name_and_tag(image), parts);
    }
}
