//! The keeper's nodes: it starts each, and ends and starts one again when it is asked to.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex, mpsc};

use plugfest_agent::devices::{Node, Watcher};
use plugfest_agent::protocol::{receive, send};
use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};
use tokio::net::UnixListener;

use super::layout::{CGROUPS, node_name, probe_socket, programs_of};
use super::{cgroups, network, node};
use crate::cluster::folder::ClusterFolder;
use crate::error::{Doing, Error, Result};
use crate::excerpt::last_lines;
use crate::scenario::NodeNumber;
use crate::system::{self, lock, next_caller};

/// It takes one [`Power`], and answers with what went wrong.
pub const POWER_SOCKET: &str = "power.sock";
pub const LOG: &str = "keeper.log";
pub const DEVICES: &str = "devices.json";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Power {
    Off(NodeNumber),
    On(NodeNumber),
}

pub struct Nodes {
    folder: ClusterFolder,
    /// The first process of each that has power.
    pub processes: BTreeMap<NodeNumber, Child>,
    /// It has their mounts, in the same order.
    pub watcher: Arc<Mutex<Watcher>>,
}

impl Nodes {
    pub fn new(folder: &ClusterFolder, watcher: Watcher) -> Self {
        Self {
            folder: folder.clone(),
            processes: BTreeMap::new(),
            watcher: Arc::new(Mutex::new(watcher)),
        }
    }

    pub fn start_all(&mut self) -> Result {
        let (record, delegated) = (&self.folder.record, cgroups::needs_delegation());
        let hierarchies = cgroups::plan(&record.mark(), delegated)?;
        self.folder.write_json(CGROUPS, &hierarchies)?;
        let names: Vec<_> = (1..=record.nodes).map(node_name).collect();
        cgroups::create(&hierarchies, &names, delegated).map_err(|error| {
            Error::unmet(
                format!("cannot make the cluster's cgroups: {error}"),
                "run on a real machine or VM, or in a privileged container",
            )
        })?;
        (1..=record.nodes).try_for_each(|number| self.start(number, false))
    }

    /// Never returns.
    pub async fn serve(&mut self, socket: &UnixListener) {
        loop {
            let mut asker = tokio::io::BufReader::new(next_caller(|| socket.accept()).await.0);
            let spare = 2..=self.folder.record.nodes;
            let done = match receive(&mut asker).await {
                Ok(Power::Off(number)) if spare.contains(&number) => self.kill(number),
                Ok(Power::On(number)) if spare.contains(&number) => {
                    self.kill(number).and_then(|()| self.start(number, true))
                }
                _ => continue,
            };
            let _ = send(&mut asker, &done.map_err(|it| it.explain())).await;
        }
    }

    fn place_of(&self, number: NodeNumber) -> usize {
        self.processes.range(..number).count()
    }

    fn start(&mut self, number: NodeNumber, is_again: bool) -> Result {
        let (folder, record) = (&self.folder, &self.folder.record);
        folder.claim(&probe_socket(number))?;
        let mut node = spawn(folder, number, is_again)?;
        // Not earlier: until it listens, a node has the machine's mounts and processes.
        let mounts = first_line(&mut node)
            .ok_or_else(|| died(&node_name(number), folder))
            .and_then(|_| {
                let (root, volumes) = (format!("/proc/{}/root", node.id()), record.volumes_dir());
                let own = [&node::STATE.map(Path::new)[..], &[&volumes]].concat();
                Node::at(root.as_ref(), &own).doing("open the node's mounts")
            });
        let mounts = mounts.inspect_err(|_| drop(node.kill().and_then(|()| node.wait())))?;
        lock(&self.watcher)
            .nodes
            .insert(self.place_of(number), mounts);
        let pid = node.id();
        self.processes.insert(number, node);
        network::connect(&programs_of(folder)?, number, record.nodes, pid)
    }

    fn kill(&mut self, number: NodeNumber) -> Result {
        let Some(mut node) = self.processes.remove(&number) else {
            return Ok(());
        };
        let (name, mut watcher) = (node_name(number), lock(&self.watcher));
        // While its mounts still show which devices are its own.
        let recorded = record_devices(&self.folder, &mut watcher);
        watcher.nodes.remove(self.place_of(number));
        (node.kill().and_then(|()| node.wait())).doing(format!("end {name}"))?;
        recorded.and(cgroups::renew(
            &self.folder.read_json::<Vec<_>>(CGROUPS)?,
            &name,
        ))
    }
}

pub fn record_devices(folder: &ClusterFolder, watcher: &mut Watcher) -> Result {
    let file = folder.marked(DEVICES);
    watcher.look(|devices| folder.write_json(&file, devices).map(drop))
}

pub fn first_line(child: &mut Child) -> Option<String> {
    BufReader::new(child.stdout.take()?).lines().next()?.ok()
}

pub fn died(program: &str, folder: &ClusterFolder) -> Error {
    let log = last_lines(&fs::read_to_string(folder.path.join(LOG)).unwrap_or_default());
    Error::program(program, "did not start", log)
}

/// A thread can make one PID namespace. It then stays, since the node dies with its parent thread.
fn spawn(folder: &ClusterFolder, number: NodeNumber, is_again: bool) -> Result<Child> {
    let mut command = system::internal("node");
    command.arg(&folder.path).arg(number.to_string());
    command.args(is_again.then_some("--again"));
    command.stdout(Stdio::piped());
    let (sender, spawned) = mpsc::channel();
    std::thread::spawn(move || {
        let unshared = system::unshare(UnshareFlags::NEWPID);
        let _ = sender.send(unshared.and_then(|()| command.spawn().doing("start a node")));
        loop {
            std::thread::park();
        }
    });
    spawned.recv().doing("start a node")?
}
