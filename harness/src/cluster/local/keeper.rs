//! The keeper: the one process of a local cluster that is outside its nodes. It has a session of
//! its own and watches a lock, so it cleans up however the command that started it ends.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use plugfest_agent::devices::{Devices, Uevents, Watcher};
use plugfest_fixtures::loops;
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_change, unmount,
};
use rustix::thread::UnshareFlags;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::signal::unix::{SignalKind, signal};

use super::layout::{CGROUPS, VOLUMES, disk_of};
use super::nodes::{DEVICES, LOG, Nodes, POWER_SOCKET, died, first_line, record_devices};
use super::{cgroups, network};
use crate::cluster::backend_network::BackendNetwork;
use crate::cluster::environment::{self, OWN_VARIABLES};
use crate::cluster::folder::ClusterFolder;
use crate::cluster::turn::await_abandonment;
use crate::console::say;
use crate::error::{Doing, Error, Result};
use crate::system::{self, is_root, lock, next_caller};

/// Locked while the keeper lives.
pub(super) const ALIVE: &str = "keeper.lock";
/// Whoever connects ends the cluster, and reads what went wrong with that.
pub(super) const SOCKET: &str = "keeper.sock";

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    folder: PathBuf,
    /// Be the keeper, rather than start one and leave it running
    #[arg(long)]
    detached: bool,
}

/// What outlives the nodes' namespaces. The files stay until all else is gone.
pub(super) fn remove_leftovers(folder: &ClusterFolder) -> Result {
    let remove = || {
        if folder.path.join(CGROUPS).exists() {
            cgroups::remove(&folder.read_json::<Vec<_>>(CGROUPS)?)?;
            detach_devices(folder)?;
        }
        BackendNetwork::clear(folder)?;
        folder.remove_files()
    };
    remove().map_err(|error| match error {
        Error::Failed { .. } if !is_root() => Error::unmet(
            error.explain(),
            "do it as root, with the same PLUGFEST_CACHE",
        ),
        error => error,
    })
}

fn detach_devices(folder: &ClusterFolder) -> Result {
    let busy = match folder.record.keeps_lists {
        true => Devices::read(&folder.path.join(folder.marked(DEVICES)))?.detach()?,
        false => loops::detach_marked(&folder.record.mark()).doing("detach the loop devices")?,
    };
    busy.first().map_or(Ok(()), |device| {
        let name = &folder.name;
        Err(Error::unmet(
            format!("/dev/{} is still in use", device.0),
            format!("end what has it open, then `plugfest cluster down {name}`"),
        ))
    })
}

/// Must be called while the process has one thread. Prints the port, or the error, as JSON.
pub fn run(options: Options) -> Result {
    environment::reset();
    let folder = ClusterFolder::open(options.folder)?;
    if options.detached {
        return keep(&folder);
    }
    let said = detach(&folder).unwrap_or_else(|error| announcement(Err(error)));
    say(said.trim());
    Ok(())
}

fn announcement(port: Result<u16>) -> String {
    serde_json::json!(port.map_err(|error| error.explain())).to_string()
}

/// sudo waits for its child, and passes signals on to it, so the keeper is a grandchild.
fn detach(folder: &ClusterFolder) -> Result<String> {
    environment::allow_open_files(1).and(environment::lift_fatal_limits())?;
    let executable = std::env::current_exe().doing("find this executable")?;
    let mut command = system::internal("keeper");
    if cgroups::needs_delegation() {
        command = Command::new("systemd-run");
        command.args(["--quiet", "--scope", "--collect", "--property=Delegate=yes"]);
        command.arg("--").arg(executable);
        command.args(["internal", "keeper"]);
    }
    command.arg("--detached").arg(&folder.path).current_dir("/");
    let variables = environment::variables(&OWN_VARIABLES);
    command.env_clear().envs(variables);
    command.stdin(Stdio::null()).stdout(Stdio::piped());
    command.stderr(folder.open_to_append(LOG)?);
    let mut keeper = command.spawn().doing("start the keeper")?;
    first_line(&mut keeper).ok_or_else(|| died("the cluster's keeper", folder))
}

fn keep(folder: &ClusterFolder) -> Result {
    rustix::process::setsid().doing("leave the terminal")?;
    let alive = folder.open_to_append(ALIVE)?;
    alive.lock().doing("lock the cluster")?;
    // It stays in the machine's network namespace, while what it accepts is forwarded in ours.
    let port = std::net::TcpListener::bind("127.0.0.1:0").doing("listen on loopback")?;
    let devices = Devices::read(&folder.path.join(folder.marked(DEVICES)))?;
    let mut nodes = Nodes::new(folder, Watcher::new(devices));
    let started = enter_namespaces(folder).and_then(|()| {
        let runtime = system::single_threaded_runtime()?;
        let ending = runtime.block_on(serve(folder, port, &mut nodes))?;
        Ok((runtime, ending))
    });
    // Held to the end, so that the watching thread writes no more.
    let mut watcher = lock(&nodes.watcher);
    watcher.hold_mounts();
    for node in nodes.processes.values_mut() {
        let _ = node.kill().and_then(|()| node.wait());
    }
    let _ = record_devices(folder, &mut watcher);
    watcher.nodes.clear();
    for name in own_filesystems(folder) {
        let _ = unmount(folder.path.join(name), UnmountFlags::DETACH);
    }
    // From memory too, since the disk may have been full.
    let _ = watcher.devices.detach();
    let removed = remove_leftovers(folder);
    match (started, &removed) {
        (Ok((runtime, Ending::Asked(mut asker))), Err(error)) => {
            drop(runtime.block_on(asker.write_all(error.explain().as_bytes())))
        }
        (Err(error), _) => say(announcement(Err(error))),
        _ => {}
    }
    removed
}

enum Ending {
    Asked(UnixStream),
    /// The lock makes `cluster down` wait for us.
    Abandoned {
        _turn: File,
    },
    Terminated,
}

/// So that they can be detached even if this process is killed.
fn keep_recording_devices(folder: ClusterFolder, watcher: Arc<Mutex<Watcher>>) -> Result {
    let uevents = Uevents::open()?;
    std::thread::spawn(move || {
        loop {
            uevents.wait();
            let mut watcher = lock(&watcher);
            if !watcher.nodes.is_empty() {
                let _ = record_devices(&folder, &mut watcher);
            }
        }
    });
    Ok(())
}

fn enter_namespaces(folder: &ClusterFolder) -> Result {
    system::unshare(UnshareFlags::NEWNS | UnshareFlags::NEWNET)?;
    let downstream = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
    mount_change("/", downstream).doing("keep our mounts from the machine")?;
    for name in own_filesystems(folder) {
        mount(
            "tmpfs",
            folder.make_folder(&name)?,
            "tmpfs",
            MountFlags::empty(),
            c"mode=700",
        )
        .doing(format!("mount {name}"))?;
    }
    Ok(())
}

fn own_filesystems(folder: &ClusterFolder) -> impl Iterator<Item = String> {
    (1..=folder.record.nodes)
        .map(disk_of)
        .chain([VOLUMES.to_owned()])
}

/// Returns when the cluster is to end.
async fn serve(
    folder: &ClusterFolder,
    port: std::net::TcpListener,
    nodes: &mut Nodes,
) -> Result<Ending> {
    folder.claim(SOCKET).and(folder.claim(POWER_SOCKET))?;
    let mut terminate = signal(SignalKind::terminate()).doing("wait for signals")?;
    let listen = || {
        let listen = |name| {
            let socket = system::listen_in(&folder.path, name)?;
            system::give_to_owner_of_directory(&folder.path.join(name)).map(|()| socket)
        };
        let sockets = (listen(SOCKET)?, listen(POWER_SOCKET)?);
        port.set_nonblocking(true)?;
        let number = port.local_addr()?.port();
        io::Result::Ok((sockets, number, TcpListener::from_std(port)?))
    };
    let ((socket, power), number, port) = listen().doing("listen for the cluster's users")?;
    nodes.start_all()?;
    keep_recording_devices(folder.clone(), nodes.watcher.clone())?;
    say(announcement(Ok(number)));
    let (abandoned, is_abandoned) = tokio::sync::oneshot::channel();
    let folder = folder.clone();
    std::thread::spawn(move || await_abandonment(&folder).map(|it| abandoned.send(it)));
    Ok(tokio::select! {
        () = forward(port) => Ending::Terminated,
        () = nodes.serve(&power) => Ending::Terminated,
        _ = terminate.recv() => Ending::Terminated,
        Ok(_turn) = is_abandoned => Ending::Abandoned { _turn },
        (asker, _) = next_caller(|| socket.accept()) => Ending::Asked(asker),
    })
}

async fn forward(port: TcpListener) {
    loop {
        let (mut user, _) = next_caller(|| port.accept()).await;
        tokio::spawn(async move {
            let mut server = TcpStream::connect(network::api_server()).await?;
            user.set_nodelay(true).and(server.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut user, &mut server).await
        });
    }
}
