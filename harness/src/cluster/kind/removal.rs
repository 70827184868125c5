//! Removes a kind cluster, however far its start has come.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use plugfest_agent::on_node::SHARED_DIR;
use tokio_util::sync::CancellationToken;

use super::config::{CONFIG, TOOLS, label_of};
use crate::cluster::backend_network::BackendNetwork;
use crate::cluster::docker::Docker;
use crate::cluster::folder::ClusterFolder;
use crate::cluster::record::Record;
use crate::error::{Doing, Result};
use crate::system::blocking;

const REMOVAL_TIME: Duration = Duration::from_secs(30);
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

/// After a stop, it takes the nodes away as they appear, so that the start fails soon. To kill kind
/// instead would leave the engine making a container that nobody then knows of.
pub async fn cut_short(docker: &Docker, record: &Record, stop: &CancellationToken) -> Infallible {
    stop.cancelled().await;
    loop {
        let (docker, label) = (docker.clone(), label_of(record));
        let _ = blocking(move || docker.remove_containers(&label)).await;
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
}

/// Loop devices belong to the machine, and outlive the nodes. They go once nothing can attach more.
pub fn remove(folder: &ClusterFolder) -> Result {
    let (name, label) = (folder.record.mark(), label_of(&folder.record));
    let docker = Docker::find()?.with_shim_of(folder);
    BackendNetwork::clear(folder)?;
    // The kind of a killed run may still be making nodes, and gives up when they are taken away.
    while folder.is_locked(&folder.marked(CONFIG)) {
        let _ = docker.remove_containers(&label);
        std::thread::sleep(BETWEEN_LOOKS);
    }
    await_removal(&docker, &label)?;
    let tools = folder.has(TOOLS).then(|| folder.read_json(TOOLS));
    let (mut scrubbed, (image, program)): (_, (String, Vec<String>)) = match tools.transpose() {
        Ok(tools) => (Ok(String::new()), tools.unwrap_or_default()),
        Err(error) => (Err(error), Default::default()),
    };
    if let Some((program, args)) = program.split_first() {
        let volume = format!("--volume={name}:{SHARED_DIR}");
        let run = ["--privileged", &volume, "--entrypoint", program, &image];
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        scrubbed = docker.run_container(&[&run[..], &args, &["internal", "scrub"]].concat());
    }
    docker.run(&["volume", "rm", "--force", &name])?;
    folder.remove_files()?;
    scrubbed.map(drop).doing(format!(
        "detach the loop devices of {name}: see `losetup --list`"
    ))
}

/// The engine refuses to remove a container that it is removing already.
fn await_removal(docker: &Docker, label: &str) -> Result {
    let deadline = Instant::now() + REMOVAL_TIME;
    loop {
        match docker.remove_containers(label) {
            Err(_) if Instant::now() < deadline => std::thread::sleep(BETWEEN_LOOKS),
            removed => return removed,
        }
    }
}
