//! Carries one request out.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::daemon::Daemon;
use super::inspect::{inspect, unless_gone};
use super::protocol::Request;
use super::session::Session;
use super::{containers, files};
use crate::error::{Doing, Error, Result};
use crate::gate::{self, ApiGate, Order};
use crate::storage;
use crate::system::{self, blocking, lock};

impl Daemon {
    pub(super) fn carry_out(
        self: Arc<Self>,
        session: Arc<Session>,
        request: Request,
    ) -> BoxFuture<'static, Result<Value>> {
        Box::pin(async move {
            let (pods, supervisor) = (self.kubelet_dir.join("pods"), self.supervisor.clone());
            match request {
                Request::Nothing => {}
                Request::Spawn(program) => blocking(move || supervisor.spawn(program)).await?,
                Request::Kill(name) => blocking(move || supervisor.kill(&name)).await?,
                Request::Start(name) => blocking(move || supervisor.start(&name)).await?,
                Request::Forget(name) => {
                    lock(&self.api_gates).remove(&name);
                    tokio::task::spawn_blocking(move || supervisor.forget(&name))
                        .await
                        .doing("end a process")?;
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
                Request::Append { path, base64 } => {
                    files::append(&path, &base64).doing(format!("write {}", path.display()))?
                }
                Request::Digest(path) => {
                    return Ok(json!(blocking(move || Ok(files::digest_of(&path))).await?));
                }
                Request::KillContainer(id) => blocking(move || containers::kill(&id)).await?,
                Request::FreezeContainer(id) => blocking(move || containers::freeze(&id)).await?,
                Request::Tunnel { port, socket } => {
                    let server = crate::cluster::tunnel::node_end(port, socket).await?;
                    lock(&session.state).servers.spawn(server);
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
                    let qemu_tasks = lock(&session.pod_tasks).attendants_of(&launchers);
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
                Request::Attend(task) => {
                    lock(&session.pod_tasks).attend(task, pods, self.current_session.clone())
                }
                Request::PrepareImages { pod, for_qemu } => lock(&session.pod_tasks)
                    .prepare_images(pod, for_qemu, pods, self.current_session.clone()),
                Request::Unfollow(pods) => {
                    lock(&session.guests).unfollow(&pods);
                    lock(&session.pod_tasks).end(&pods);
                }
                Request::Damage {
                    key,
                    pod,
                    disk,
                    harm,
                    record,
                } => {
                    let obstacle = super::damage::damage(&pods, &pod, &disk, harm, &record)
                        .doing(format!("damage disk {disk}"))?;
                    lock(&session.state).obstacles.insert(key, obstacle);
                }
                Request::Mend(key) => drop(lock(&session.state).obstacles.remove(&key)),
                Request::Describe(socket) => return Ok(json!(storage::describe(&socket).await?)),
                Request::CallDriver {
                    socket,
                    csi_request,
                    secrets,
                } => {
                    return Ok(json!(
                        storage::send_csi_request(&socket, csi_request, secrets).await?
                    ));
                }
                Request::Splice { socket, node } => {
                    let server = gate::splice(&socket, node, self.current_session.clone())?;
                    lock(&session.state).servers.spawn(server);
                }
                Request::CsiGate {
                    listen,
                    upstream,
                    node,
                } => {
                    let server =
                        gate::csi_gate(&listen, upstream, node, self.current_session.clone())?;
                    lock(&session.state).servers.spawn(server);
                }
                Request::Register { driver, endpoint } => {
                    let server = storage::registrar(
                        &self.kubelet_dir,
                        driver,
                        &endpoint,
                        self.current_session.clone(),
                    )?;
                    lock(&session.state).servers.spawn(server);
                }
                Request::ApiGate {
                    name,
                    upstream,
                    confinement,
                } => {
                    let mut gates = lock(&self.api_gates);
                    if !gates.contains_key(&name) {
                        gates.insert(
                            name.clone(),
                            ApiGate::open(
                                &name,
                                &upstream,
                                confinement,
                                self.current_session.clone(),
                            )?,
                        );
                    }
                    return Ok(json!(gates.get(&name).map(|gate| &gate.address)));
                }
                Request::Order {
                    call,
                    order: Order::Release,
                } => drop(lock(&session.state).calls.remove(&call)),
                Request::Order { call, order } => {
                    let (sender, outcome) = tokio::sync::oneshot::channel();
                    lock(&session.state)
                        .calls
                        .get(&call)
                        .map(|orders| orders.send((order, sender)));
                    return Ok(json!(outcome.await.doing("find a call at its gate")?));
                }
                Request::Bye => self.end(&session).await?,
            }
            Ok(Value::Null)
        })
    }
}

fn run(argv: &[String]) -> Result<String> {
    let (program, args) = argv
        .split_first()
        .ok_or(Error::Reported("a command is empty".to_owned()))?;
    system::run(program, &duct::cmd(program, args))
}
