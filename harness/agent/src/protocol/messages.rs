//! The requests to a probe, and its events.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use plugfest_contract::IoReport;
use plugfest_contract::block::Region;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt};

use super::{Address, Confinement, Order, Traffic};
use crate::error::Error;
use crate::excerpt::last_lines;
use crate::scenario::DamageKind;

/// A cluster that outlives one run keeps its probes, so raise this with every change here.
pub const VERSION: u32 = 6;
/// How long a session outlives its connection.
pub const RECONNECT_TIME: Duration = Duration::from_secs(60);

#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
    /// A new one ends the one before it.
    pub session: String,
    pub resumes: bool,
    /// The number of the last [`SentEvent`] that arrived.
    pub seen: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SentRequest {
    pub number: u64,
    pub seen: u64,
    pub request: Request,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Only carries `seen`.
    Nothing,
    Spawn(Program),
    /// SIGKILL, answered once the process is gone.
    Kill(String),
    Start(String),
    /// Ends a process, and the API gate of the same name.
    Forget(String),
    /// A process's output, or the end of a long one.
    Log(String),
    /// Runs a command to its end, and answers with what it printed.
    Run(Vec<String>),
    /// For its owner alone.
    Write {
        path: PathBuf,
        content: String,
    },
    /// Answers with nothing if there is no such file.
    Read(PathBuf),
    Remove(PathBuf),
    MakeFolder(PathBuf),
    /// Makes a symbolic link to the folder that it is in.
    MakeLink(PathBuf),
    /// To an executable file.
    Append {
        path: PathBuf,
        base64: String,
    },
    /// Answers with nothing if the file cannot be read.
    Digest(PathBuf),
    /// SIGKILL for every process of the container with this id.
    KillContainer(String),
    /// SIGSTOP likewise.
    FreezeContainer(String),
    /// Takes connections on this port of the node to a Unix socket.
    Tunnel {
        port: u16,
        socket: PathBuf,
    },
    /// Carries these out one after another, even if the connection is lost meanwhile.
    Sequence(Vec<Request>),
    /// What to do when the session ends, even by the death of the harness. Replaces what `key` had.
    Undo {
        key: String,
        requests: Vec<Request>,
    },
    /// Answers with the things whose paths have one of `marks`, and those in these launcher pods.
    Inspect {
        marks: Vec<String>,
        launchers: Vec<String>,
    },
    /// Reports what the guest in this pod writes to its results.
    Follow(String),
    /// Does a guest's I/O through the QEMU in a launcher.
    StartQemuTask(QemuTaskSpec),
    /// Puts a disk image on each filesystem volume of this pod, as soon as it is mounted.
    /// virt-handler hands a hotplugged one to QEMU's user, but no boot disk that it finds there.
    PrepareImages {
        pod: String,
        for_qemu: bool,
    },
    /// Ends those three, for these pods.
    Unfollow(Vec<String>),
    /// Gives the disk image on a filesystem volume of one of these pods a larger size, with room for it.
    /// Answers with nothing if none has it mounted, or else with whether there was room.
    GrowImage {
        pods: Vec<String>,
        pv: String,
        bytes: u64,
    },
    /// Answers whether root has `CAP_SYS_RESOURCE` here.
    MayExceedLimits,
    /// Stops all that runs on the node, and drops the unsynced writes of each filesystem whose path has
    /// one of `marks`. The node must be killed next.
    LosePower {
        marks: Vec<String>,
    },
    Damage(Damage),
    UndoDamage(String),
    /// Answers with a [`Description`](super::Description) of the driver on this socket.
    Describe(PathBuf),
    /// Answers with a [`RawAnswer`](super::RawAnswer). `method` is a gRPC path, and `base64` a message.
    CallDriver {
        socket: PathBuf,
        method: String,
        base64: String,
    },
    /// Answers with a [`Target`](super::Target).
    LookAt(PathBuf),
    /// Does a guest's I/O at a target once. Answers with a [`DiskUse`](super::DiskUse), or with what went wrong.
    UseDisk {
        path: PathBuf,
        identity: String,
    },
    /// Takes all the free space of the filesystem at a target, up to `most` bytes, until its next use.
    FillUp {
        path: PathBuf,
        most: u64,
    },
    /// Makes a small ext4 on a block device, and answers with its digest, or with nothing if there is no `mkfs.ext4`.
    MakeFilesystem(PathBuf),
    /// Answers with the digest of that filesystem now.
    DigestFilesystem(PathBuf),
    /// Keeps the disk at this path open, and answers whether there is one.
    HoldOpen(PathBuf),
    /// Ends that for the path and all below it, and answers whether such a disk could still be written.
    LetGo(PathBuf),
    /// Takes the mount at this path away.
    Unmount(PathBuf),
    /// A CSI gate that takes the name of a driver's socket until the session ends.
    Splice {
        socket: PathBuf,
        node: String,
        /// The driver need not be listening yet.
        is_booting: bool,
    },
    /// `node` is the node whose calls it carries.
    CsiGate {
        listen: PathBuf,
        upstream: PathBuf,
        node: String,
    },
    /// Tells kubelet of a driver.
    Register {
        driver: String,
        endpoint: PathBuf,
    },
    /// Answers with the gate's [`Address`]. It outlives the session.
    ApiGate {
        name: String,
        upstream: Address,
        confinement: Option<Confinement>,
    },
    /// An API gate for the sidecars in this container's pod, until the session ends.
    PodGate(PodGate),
    Order {
        call: u64,
        order: Order,
    },
    /// Answered once all that the session made is undone.
    Bye,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Damage {
    pub key: String,
    pub pod: String,
    pub disk: String,
    pub harm: DamageKind,
    /// Of the mounter, for that pod's VM.
    pub record: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PodGate {
    pub container: String,
    /// Where the pod expects the API server.
    pub service: std::net::SocketAddr,
    pub upstream: Address,
    /// The API server's own, in PEM.
    pub certificate: String,
    pub key: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub name: String,
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// It belongs to the cluster, and outlives the session.
    pub lasting: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QemuTaskSpec {
    /// The launcher's UID.
    pub pod: String,
    /// As libvirt names it.
    pub domain: String,
    pub region: Region,
    /// Of every disk that it may be given.
    pub identities: Vec<String>,
    /// The identity of its state volume, which is no disk of QEMU's and is written directly.
    pub state: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SentEvent {
    pub number: u64,
    pub event: ProbeEvent,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ProbeEvent {
    Reply {
        to: u64,
        result: Result<serde_json::Value, String>,
    },
    /// A process ended that nobody killed.
    Exited {
        name: String,
        status: String,
        /// As for [`Request::Log`]: only the harness can blank it, which has to come before a cut.
        log: String,
    },
    Io {
        pod: String,
        report: IoReport,
    },
    /// What was asked for a pod cannot be done, so its trial has no evidence.
    Blind {
        pod: String,
        reason: String,
    },
    /// A call waits at a gate for its orders.
    Arrived {
        call: u64,
        traffic: Traffic,
    },
    /// The probe can no longer be believed, or reached.
    Broken(String),
}

pub async fn send(to: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line).await?;
    to.flush().await
}

pub async fn receive<T: DeserializeOwned>(pipe: &mut (impl AsyncBufRead + Unpin)) -> io::Result<T> {
    let mut line = String::new();
    pipe.read_line(&mut line).await?;
    match line.ends_with('\n') {
        true => Ok(serde_json::from_str(&line)?),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

impl ProbeEvent {
    /// Nothing unless it says that the environment broke.
    pub fn into_error(self) -> Option<Error> {
        match self {
            Self::Exited { name, status, log } => {
                let what = format!("ended by itself ({status})");
                Some(Error::program(name, what, last_lines(&log)))
            }
            Self::Blind { pod, reason } => Some(Error::Reported(format!("in pod {pod}: {reason}"))),
            Self::Broken(why) => Some(Error::Reported(why)),
            _ => None,
        }
    }
}
