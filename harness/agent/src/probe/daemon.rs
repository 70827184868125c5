//! Begins and ends sessions, and carries their requests out.

use std::collections::BTreeMap;
use std::mem::take;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use rustix::mount::{UnmountFlags, unmount};
use rustix::thread::{CapabilitySet, capability_is_in_bounding_set};
use serde_json::{Value, json};

use super::damage::damage;
use super::inspect::{inspect, unless_gone};
use super::session::Session;
use super::supervisor::Supervisor;
use super::{containers, direct_use, files, images, power};
use crate::error::{Doing, Result};
use crate::gate::{self, ApiGate};
use crate::on_node::KUBELET_DIR;
use crate::protocol::{Hello, Order, Request, VERSION};
use crate::registrar::registrar;
use crate::reporter::Reporter;
use crate::system::{self, blocking, lock};
use crate::{csi_client, tunnel};

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    #[arg(long)]
    pub socket: PathBuf,
    /// Where the output of its processes goes
    #[arg(long)]
    pub logs: PathBuf,
    #[arg(long, default_value = KUBELET_DIR)]
    pub kubelet_dir: PathBuf,
    /// The node is of a cluster of ours, and so can lose its power
    #[arg(long)]
    pub own_node: bool,
}

pub struct Daemon {
    kubelet_dir: PathBuf,
    is_own_node: bool,
    session: Mutex<Option<Arc<Session>>>,
    reporter: Reporter,
    supervisor: Supervisor,
    api_gates: Mutex<BTreeMap<String, ApiGate>>,
    /// Held while a session begins or ends.
    handover: tokio::sync::Mutex<()>,
}

impl Daemon {
    pub fn new(options: Options) -> Result<Self> {
        let reporter = Reporter::default();
        Ok(Self {
            kubelet_dir: options.kubelet_dir,
            is_own_node: options.own_node,
            session: Mutex::default(),
            supervisor: Supervisor::new(options.logs, reporter.clone())
                .doing("make the folder for logs")?,
            reporter,
            api_gates: Mutex::default(),
            handover: Default::default(),
        })
    }

    pub fn session(&self) -> Option<Arc<Session>> {
        lock(&self.session).clone()
    }

    pub async fn admit(self: &Arc<Self>, hello: &Hello) -> Result<Arc<Session>, &'static str> {
        if hello.version != VERSION {
            return Err("the cluster was started by another version of plugfest");
        }
        match self.session() {
            Some(session) if session.id == hello.session => return Ok(session),
            _ if hello.resumes => return Err("the probe has given this run up"),
            Some(earlier) => drop(self.end(&earlier).await),
            None => {}
        }
        let _handover = self.handover.lock().await;
        let session = Arc::new(Session {
            id: hello.session.clone(),
            ..Default::default()
        });
        *lock(&self.session) = Some(session.clone());
        self.reporter.report_to(Some(session.outbox.clone()));
        for death in self.supervisor.deaths() {
            session.outbox.tell(death);
        }
        Ok(session)
    }

    /// Tries every undo, and returns the first error.
    pub async fn end(self: &Arc<Self>, session: &Arc<Session>) -> Result {
        let _handover = self.handover.lock().await;
        if (lock(&self.session).take_if(|open| Arc::ptr_eq(open, session))).is_none() {
            return Ok(());
        }
        self.reporter.report_to(None);
        let (undo, mut servers) = {
            let mut state = lock(&session.state);
            state.busy_disks.clear();
            state.open_disks.clear();
            (take(&mut state.undo), take(&mut state.servers))
        };
        *lock(&session.pod_tasks) = Default::default();
        servers.shutdown().await;
        self.supervisor.forget_all_but_the_lasting();
        let mut outcome = Ok(());
        for request in undo.into_iter().rev().flat_map(|(_, requests)| requests) {
            let undone = self.clone().carry_out(session.clone(), request).await;
            outcome = outcome.and(undone.map(drop));
        }
        outcome
    }

    /// It blocks the probe, so that nothing is reported of what follows from the cut.
    fn lose_power(&self, session: &Session, marks: &[String]) -> Result {
        (self.is_own_node.then_some(()).ok_or("it is not ours")).doing("power the node off")?;
        power::stop_processes(lock(&session.state).relay)?;
        session.report_guests();
        lock(&session.guests).remove_results();
        power::drop_unsynced_writes(&self.kubelet_dir, marks)?;
        power::release_loop_devices()
    }

    pub fn carry_out(
        self: Arc<Self>,
        session: Arc<Session>,
        request: Request,
    ) -> BoxFuture<'static, Result<Value>> {
        Box::pin(async move {
            let (pods, supervisor) = (self.kubelet_dir.join("pods"), self.supervisor.clone());
            let reporter = self.reporter.clone();
            match request {
                Request::Nothing => {}
                Request::Spawn(program) => blocking(move || supervisor.spawn(program)).await?,
                Request::Kill(name) => blocking(move || supervisor.kill(&name)).await?,
                Request::Start(name) => blocking(move || supervisor.start(&name)).await?,
                Request::Forget(name) => {
                    lock(&self.api_gates).remove(&name);
                    let forgotten = tokio::task::spawn_blocking(move || supervisor.forget(&name));
                    forgotten.await.doing("end a process")?;
                }
                Request::Log(name) => return Ok(json!(supervisor.log(&name))),
                Request::Run(argv) => return Ok(json!(blocking(move || run(&argv)).await?)),
                Request::Write { path, content } => system::write_private(&path, &content)?,
                Request::Read(path) => {
                    let content = unless_gone(std::fs::read_to_string(&path));
                    return Ok(json!(content.doing(format!("read {}", path.display()))?));
                }
                Request::Remove(path) => {
                    files::remove(&path).doing(format!("remove {}", path.display()))?
                }
                Request::MakeFolder(path) => {
                    std::fs::create_dir_all(&path).doing(format!("make {}", path.display()))?
                }
                Request::MakeLink(path) => std::os::unix::fs::symlink(".", &path)
                    .doing(format!("make {}", path.display()))?,
                Request::Append { path, base64 } => {
                    files::append(&path, &base64).doing(format!("write {}", path.display()))?
                }
                Request::Digest(path) => {
                    return Ok(json!(blocking(move || Ok(files::digest_of(&path))).await?));
                }
                Request::KillContainer(id) => blocking(move || containers::kill(&id)).await?,
                Request::FreezeContainer(id) => blocking(move || containers::freeze(&id)).await?,
                Request::Tunnel { port, socket } => {
                    session.serve(tunnel::node_end(port, socket).await?)
                }
                Request::Sequence(requests) => {
                    for request in requests {
                        self.clone().carry_out(session.clone(), request).await?;
                    }
                }
                Request::Undo { key, requests } => {
                    let undo = &mut lock(&session.state).undo;
                    undo.retain(|(other, _)| *other != key);
                    undo.push((key, requests));
                }
                Request::Inspect { marks, launchers } => {
                    let qemu_tasks = lock(&session.pod_tasks).qemu_tasks_of(&launchers);
                    let resources = blocking(move || {
                        let resources = inspect(&pods, &marks, &launchers);
                        qemu_tasks.iter().for_each(|it| lock(it).look());
                        resources.doing("inspect the node")
                    })
                    .await?;
                    session.report_guests();
                    return Ok(json!(resources));
                }
                Request::Follow(pod) => lock(&session.guests).follow(&pods, pod),
                Request::StartQemuTask(task) => {
                    lock(&session.pod_tasks).start_qemu_task(task, pods, reporter)
                }
                Request::PrepareImages { pod, for_qemu } => {
                    lock(&session.pod_tasks).prepare_images(pod, for_qemu, pods, reporter)
                }
                Request::Unfollow(pods) => {
                    lock(&session.guests).unfollow(&pods);
                    lock(&session.pod_tasks).end(&pods);
                }
                Request::GrowImage {
                    pods: uids,
                    pv,
                    bytes,
                } => {
                    let grow =
                        move || images::grow(&pods, &uids, &pv, bytes).doing("grow a disk image");
                    return Ok(json!(blocking(grow).await?));
                }
                Request::MayExceedLimits => {
                    let has_it = capability_is_in_bounding_set(CapabilitySet::SYS_RESOURCE);
                    return Ok(json!(has_it.doing("read the node's capabilities")?));
                }
                Request::LosePower { marks } => self.lose_power(&session, &marks)?,
                Request::Damage(it) => {
                    let busy_disk = damage(&pods, &it).doing(format!("damage disk {}", it.disk))?;
                    lock(&session.state).busy_disks.insert(it.key, busy_disk);
                }
                Request::UndoDamage(key) => drop(lock(&session.state).busy_disks.remove(&key)),
                Request::Describe(socket) => {
                    return Ok(json!(csi_client::describe(&socket).await?));
                }
                Request::CallDriver {
                    socket,
                    method,
                    base64,
                } => return Ok(json!(csi_client::send(&socket, &method, &base64).await?)),
                Request::LookAt(path) => {
                    return Ok(json!(blocking(move || Ok(gate::look_at(&path))).await?));
                }
                Request::UseDisk { path, identity } => {
                    return Ok(json!(
                        blocking(move || Ok(direct_use::use_disk(&path, identity))).await?
                    ));
                }
                Request::FillUp { path, most } => {
                    blocking(move || direct_use::fill_up(&path, most).doing("fill a volume"))
                        .await?
                }
                Request::MakeFilesystem(path) => {
                    let make =
                        move || direct_use::make_filesystem(&path).doing("make a filesystem");
                    return Ok(json!(blocking(make).await?));
                }
                Request::DigestFilesystem(path) => {
                    let digest =
                        move || direct_use::digest_filesystem(&path).doing("read a volume");
                    return Ok(json!(blocking(digest).await?));
                }
                Request::HoldOpen(path) => {
                    let own = path.clone();
                    let open =
                        move || unless_gone(direct_use::hold_open(&own)).doing("open a volume");
                    let disk = blocking(open).await?;
                    let is_there = disk.is_some();
                    (lock(&session.state).open_disks).extend(disk.map(|it| (path, it)));
                    return Ok(json!(is_there));
                }
                Request::LetGo(path) => {
                    let is_below = |it: &PathBuf, _: &mut _| it.starts_with(&path);
                    let disks =
                        Vec::from_iter(lock(&session.state).open_disks.extract_if(.., is_below));
                    let test = move || Ok(disks.iter().any(|it| direct_use::can_be_written(&it.1)));
                    return Ok(json!(blocking(test).await?));
                }
                Request::Unmount(path) => {
                    blocking(move || {
                        unmount(&path, UnmountFlags::NOFOLLOW).doing("take a mount away")
                    })
                    .await?
                }
                Request::Splice {
                    socket,
                    node,
                    is_booting,
                } => session.serve(gate::splice(&socket, node, is_booting, reporter)?),
                Request::CsiGate {
                    listen,
                    upstream,
                    node,
                } => session.serve(gate::csi_gate(&listen, upstream, node, reporter)?),
                Request::Register { driver, endpoint } => {
                    session.serve(registrar(&self.kubelet_dir, driver, &endpoint, reporter)?)
                }
                Request::ApiGate {
                    name,
                    upstream,
                    confinement,
                } => {
                    let mut gates = lock(&self.api_gates);
                    if !gates.contains_key(&name) {
                        let gate = ApiGate::open(&name, &upstream, confinement, reporter);
                        gates.insert(name.clone(), gate.doing("open an API gate")?);
                    }
                    return Ok(json!(gates.get(&name).map(|gate| &gate.address)));
                }
                Request::PodGate(it) => {
                    let network = containers::network_of(&it.container)?;
                    session.serve(
                        gate::pod_gate(it, network, reporter).doing("open an API gate in a pod")?,
                    )
                }
                Request::Order { call, order } => match order {
                    Order::Release => session.outbox.release(call),
                    order => {
                        let state = session.outbox.order(call, order).await;
                        return Ok(json!(state.doing("find a call at its gate")?));
                    }
                },
                Request::Bye => self.end(&session).await?,
            }
            Ok(Value::Null)
        })
    }
}

fn run(argv: &[String]) -> Result<String> {
    let (program, args) = system::program_and_args(argv)?;
    system::run(program, &duct::cmd(program, args))
}
