//! The keeper: the one process of a local cluster that is outside its nodes. It has a session of
//! its own and watches a lock, so it cleans up however the command that started it ends.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use plugfest_fixtures::loops;
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_change, unmount,
};
use rustix::thread::UnshareFlags;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::signal::unix::{SignalKind, signal};

use super::{cgroups, network, node};
use crate::cluster::home::{Home, IN_USE, KEPT};
use crate::console::say;
use crate::error::{Doing, Error, Result};
use crate::system::{self, OWN_EXECUTABLE, by_descriptor, last_lines, next_caller};

pub(super) const CGROUPS: &str = "cgroups.json";
pub(super) const PROGRAM_LIST: &str = "programs.json";
pub(super) const VOLUMES: &str = "volumes";
/// Locked while the keeper lives.
pub(super) const ALIVE: &str = "keeper.lock";
/// Whoever connects ends the cluster, and reads what went wrong with that.
pub(super) const SOCKET: &str = "keeper.sock";
const LOG: &str = "keeper.log";

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    home: PathBuf,
    /// Be the keeper, rather than start one and leave it running
    #[arg(long)]
    detached: bool,
}

/// What outlives the nodes' namespaces. The directory stays until all else is gone.
pub(super) fn remove_leftovers(home: &Home) -> Result {
    if let Ok(hierarchies) = fs::read(home.path.join(CGROUPS)) {
        cgroups::remove(
            &serde_json::from_slice::<Vec<_>>(&hierarchies).doing("read the list of cgroups")?,
        )?;
        let busy = loops::detach_marked(&home.record()?.mark()).doing("detach the loop devices")?;
        if let Some(device) = busy.first() {
            let remedy = format!(
                "end what has it open, then `plugfest cluster down {}`",
                home.name
            );
            return Err(Error::unmet(
                format!("/dev/{} is still in use", device.0),
                remedy,
            ));
        }
    }
    crate::cluster::Berth::clear(home)?;
    match fs::remove_dir_all(&home.path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(Error::unmet(
            format!("cannot remove {}: {error}", home.path.display()),
            "do it as root, with the same PLUGFEST_CACHE",
        )),
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(error).doing(format!("remove {}", home.path.display()))
        }
        _ => Ok(()),
    }
}

/// Must be called while the process has one thread. Prints the port, or the error, as JSON.
pub fn run(options: Options) -> Result {
    let home = Home::at(options.home);
    if options.detached {
        return keep(&home);
    }
    let said = detach(&home).unwrap_or_else(|error| announcement(Err(error)));
    say(said.trim());
    Ok(())
}

fn announcement(port: Result<u16>) -> String {
    serde_json::json!(port.map_err(|error| error.explain())).to_string()
}

/// sudo waits for its child, and passes signals on to it, so the keeper is a grandchild.
fn detach(home: &Home) -> Result<String> {
    let executable = std::env::current_exe().doing("find this executable")?;
    let mut command = Command::new(OWN_EXECUTABLE);
    command.arg0("plugfest");
    if cgroups::needs_delegation() {
        command = Command::new("systemd-run");
        command
            .args([
                "--quiet",
                "--scope",
                "--collect",
                "--property=Delegate=yes",
                "--",
            ])
            .arg(executable);
    }
    let log = File::create(home.path.join(LOG)).doing("create the keeper's log")?;
    command
        .args(["internal", "keeper", "--detached"])
        .arg(&home.path)
        .current_dir("/");
    let mut keeper = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log)
        .spawn()
        .doing("start the keeper")?;
    first_line(&mut keeper).ok_or_else(|| died("the cluster's keeper", home))
}

fn first_line(child: &mut Child) -> Option<String> {
    BufReader::new(child.stdout.take()?).lines().next()?.ok()
}

fn died(program: &str, home: &Home) -> Error {
    let log = last_lines(&fs::read_to_string(home.path.join(LOG)).unwrap_or_default());
    Error::Program {
        program: program.to_owned(),
        what: "did not start".to_owned(),
        log,
    }
}

fn keep(home: &Home) -> Result {
    rustix::process::setsid().doing("leave the terminal")?;
    let alive = home.lock_file(ALIVE)?;
    alive.lock().doing("lock the cluster")?;
    system::give_to_owner_of_directory(&home.path.join(ALIVE)).doing("lock the cluster")?;
    // It stays in the machine's network namespace, while what it accepts is forwarded in ours.
    let port = std::net::TcpListener::bind("127.0.0.1:0").doing("listen on loopback")?;
    let mut nodes = Vec::new();
    let started = enter_namespaces(home).and_then(|()| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .doing("start a runtime")?;
        let asker = runtime.block_on(serve(home, port, &mut nodes))?;
        Ok((runtime, asker))
    });
    let mut states = Vec::new();
    for mut node in nodes {
        states.extend(state_of(&node));
        let _ = node.kill().and_then(|()| node.wait());
    }
    // A vendor's driver in a pod gives its files names that do not have our mark.
    states.iter().for_each(|it| drop(loops::detach_beside(it)));
    let _ = unmount(home.path.join(VOLUMES), UnmountFlags::DETACH);
    let removed = remove_leftovers(home);
    match (started, &removed) {
        (Ok((runtime, Some(mut asker))), Err(error)) => {
            drop(runtime.block_on(asker.write_all(error.explain().as_bytes())))
        }
        (Err(error), _) => say(announcement(Err(error))),
        _ => {}
    }
    removed
}

/// A node's own `/var/lib`, and never the machine's, which a node that failed to start still has.
fn state_of(node: &Child) -> Option<File> {
    let state = File::open(format!("/proc/{}/root/var/lib", node.id())).ok()?;
    let machines = fs::metadata("/var/lib").ok()?.dev();
    (state.metadata().ok()?.dev() != machines).then_some(state)
}

fn enter_namespaces(home: &Home) -> Result {
    node::unshare(UnshareFlags::NEWNS | UnshareFlags::NEWNET)?;
    mount_change(
        "/",
        MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC,
    )
    .doing("keep our mounts from the machine")?;
    let volumes = home.path.join(VOLUMES);
    fs::create_dir(&volumes).doing("make the folder for volumes")?;
    mount("tmpfs", volumes, "tmpfs", MountFlags::empty(), c"mode=700")
        .doing("mount the folder for volumes")
}

/// Returns when the cluster is to end, with whoever asked for that.
async fn serve(
    home: &Home,
    port: std::net::TcpListener,
    nodes: &mut Vec<Child>,
) -> Result<Option<UnixStream>> {
    let mut terminate = signal(SignalKind::terminate()).doing("wait for signals")?;
    let listen = || {
        let directory = File::open(&home.path)?;
        let socket = plugfest_fixtures::csi::listen(&by_descriptor(&directory).join(SOCKET))?;
        system::give_to_owner_of_directory(&home.path.join(SOCKET))?;
        port.set_nonblocking(true)?;
        io::Result::Ok((
            socket,
            port.local_addr()?.port(),
            TcpListener::from_std(port)?,
        ))
    };
    let (socket, number, port) = listen().doing("listen for the cluster's users")?;
    start_nodes(home, nodes)?;
    say(announcement(Ok(number)));
    let (abandoned, is_abandoned) = tokio::sync::oneshot::channel();
    let (turn, kept) = (home.lock_file(IN_USE)?, home.path.join(KEPT));
    std::thread::spawn(move || {
        turn.lock()
            .is_ok_and(|()| !kept.exists())
            .then(|| abandoned.send(()))
    });
    Ok(tokio::select! {
        () = forward(port) => None,
        _ = terminate.recv() => None,
        Ok(()) = is_abandoned => None,
        (asker, _) = next_caller(|| socket.accept()) => Some(asker),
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

fn start_nodes(home: &Home, nodes: &mut Vec<Child>) -> Result {
    let (record, programs, delegated) = (
        home.record()?,
        home.read_json(PROGRAM_LIST)?,
        cgroups::needs_delegation(),
    );
    let hierarchies = cgroups::plan(&record.mark(), delegated)?;
    home.write_json(CGROUPS, &hierarchies)?;
    let names: Vec<_> = (1..=record.nodes).map(node::name).collect();
    cgroups::create(&hierarchies, &names, delegated).map_err(|error| {
        Error::unmet(
            format!("cannot make the cluster's cgroups: {error}"),
            "run on a real machine or VM, or in a privileged container",
        )
    })?;
    for number in 1..=record.nodes {
        let mut node = spawn_node(home, number)?;
        let (pid, listens) = (node.id(), first_line(&mut node).is_some());
        nodes.push(node);
        if !listens {
            return Err(died(&node::name(number), home));
        }
        network::connect(&programs, number, record.nodes, pid)?;
    }
    Ok(())
}

/// A thread can make one PID namespace. It then stays, since the node dies with its parent thread.
fn spawn_node(home: &Home, number: usize) -> Result<Child> {
    let mut command = Command::new(OWN_EXECUTABLE);
    command
        .arg0("plugfest")
        .args(["internal", "node"])
        .arg(&home.path)
        .arg(number.to_string())
        .stdout(Stdio::piped());
    let (sender, spawned) = mpsc::channel();
    std::thread::spawn(move || {
        let _ = sender.send(
            node::unshare(UnshareFlags::NEWPID)
                .and_then(|()| command.spawn().doing("start a node")),
        );
        loop {
            std::thread::park();
        }
    });
    spawned.recv().doing("start a node")?
}
