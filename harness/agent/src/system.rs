//! Small helpers over the operating system.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::thread::UnshareFlags;
use rustls::crypto::CryptoProvider;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use crate::error::{Doing, Error, Result};
use crate::excerpt::last_lines;

/// An ordinary user's PATH lacks these, and `--sudo` needs what is in them.
pub const ADMIN_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// The running executable, even once its file is replaced or hidden by a mount.
pub const OWN_EXECUTABLE: &str = "/proc/self/exe";

const BETWEEN_ASKS: Duration = Duration::from_millis(50);

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let directories = std::env::split_paths(&path).chain(std::env::split_paths(ADMIN_PATH));
    (directories.map(|directory| directory.join(name))).find(|file| is_executable(file))
}

pub fn is_executable(file: &Path) -> bool {
    (file.metadata()).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

pub fn program_and_args(argv: &[String]) -> Result<(&String, &[String])> {
    (argv.split_first().ok_or("it is empty")).doing("run a command")
}

/// Runs a command to its end and returns what it printed. A failure carries the end of its output.
pub fn run(program: &str, command: &duct::Expression) -> Result<String> {
    let command = command.stdin_null().stdout_capture().stderr_capture();
    let output = command.unchecked().run().doing(format!("run {program}"))?;
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    if output.status.success() {
        return Ok(printed);
    }
    let log = last_lines(&(printed + &String::from_utf8_lossy(&output.stderr)));
    let what = format!("failed ({})", output.status);
    Err(Error::program(program, what, log))
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    (tokio::task::spawn_blocking(work).await).doing("finish a task")?
}

/// Random bytes in hexadecimal.
pub fn random_hex(bytes: usize) -> Result<String> {
    let mut random = vec![0; bytes];
    (getrandom::fill(&mut random).map_err(|it| it.to_string())).doing("get random bytes")?;
    Ok(hex::encode(random))
}

/// In hexadecimal.
pub fn sha256(content: impl Read) -> io::Result<String> {
    let mut content = io::BufReader::with_capacity(1 << 16, content);
    let mut digest = Sha256::new();
    while let chunk @ [_, ..] = content.fill_buf()? {
        digest.update(chunk);
        let length = chunk.len();
        content.consume(length);
    }
    Ok(hex::encode(digest.finalize()))
}

/// Enough digits to tell two builds apart.
const SHORT_DIGEST: usize = 12;

pub fn digest_of_text(text: &str) -> String {
    hex::encode(Sha256::digest(text))[..SHORT_DIGEST].to_owned()
}

pub fn digest_of(file: &Path) -> Result<String> {
    let digest = (File::open(file).and_then(sha256)).doing(format!("read {}", file.display()))?;
    Ok(digest[..SHORT_DIGEST].to_owned())
}

/// Writes a file that only its owner can read.
pub fn write_private(path: &Path, content: &str) -> Result {
    let write = || {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let mut options = File::options();
        let mut file = (options.write(true).create(true).truncate(true).mode(0o600)).open(path)?;
        file.write_all(content.as_bytes())
    };
    write().doing(format!("write {}", path.display()))
}

/// A path that names exactly what was opened, and is short enough for a socket's address.
pub fn by_descriptor(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Connects to a socket whose path may be longer than an address has room for.
pub async fn connect_in(directory: &Path, socket: &str) -> io::Result<tokio::net::UnixStream> {
    let directory = File::open(directory)?;
    tokio::net::UnixStream::connect(by_descriptor(&directory).join(socket)).await
}

/// Likewise.
pub fn listen_in(directory: &Path, socket: &str) -> io::Result<tokio::net::UnixListener> {
    let directory = File::open(directory)?;
    plugfest_fixtures::csi::listen(&by_descriptor(&directory).join(socket))
}

/// A caller that gave up, or a moment without free descriptors, is no reason to stop listening.
pub async fn next_caller<T, F: Future<Output = io::Result<T>>>(accept: impl Fn() -> F) -> T {
    loop {
        match accept().await {
            Ok(caller) => return caller,
            Err(_) => tokio::time::sleep(BETWEEN_ASKS).await,
        }
    }
}

/// Our critical sections leave their data whole even if they panic.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, std::num::NonZeroUsize::get)
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Under `--sudo`, what root makes in the user's directory stays the user's.
pub fn give_to_owner_of_directory(path: &Path) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path).metadata()?;
    std::os::unix::fs::lchown(path, Some(directory.uid()), Some(directory.gid()))
}

/// Asks until there is an answer. When the time is up, it returns the last error.
pub async fn until<T, F: Future<Output = Result<T>>>(
    time: Duration,
    ask: impl Fn() -> F,
) -> Result<T> {
    let deadline = tokio::time::Instant::now() + time;
    loop {
        let answer = tokio::time::timeout(time, ask()).await;
        match answer.doing("get an answer in time").flatten() {
            Err(_) if tokio::time::Instant::now() < deadline => {
                tokio::time::sleep(BETWEEN_ASKS).await
            }
            answer => return answer,
        }
    }
}

pub async fn unless_stopped<T>(
    stop: &CancellationToken,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let done = stop.run_until_cancelled(work).await;
    done.ok_or(Error::Interrupted)?
}

/// The provider that the program around us has installed, or else ours.
pub fn cryptography() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring is the provider that kube is built with")]
    let ours = rustls::crypto::ring::default_provider();
    let _ = ours.clone().install_default();
    CryptoProvider::get_default().map_or(Arc::new(ours), Arc::clone)
}

/// This executable as one of the programs that run inside a cluster.
pub fn internal(subcommand: &str) -> Command {
    let mut command = Command::new(OWN_EXECUTABLE);
    command.arg0("plugfest").args(["internal", subcommand]);
    command
}

/// There are many of those programs, so each has one thread.
pub fn single_threaded_runtime() -> Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().build().doing("start a runtime")
}

/// For duct's `before_spawn`.
pub fn in_its_own_group(command: &mut Command) -> io::Result<()> {
    command.process_group(0);
    Ok(())
}

/// Of this process's mount namespace.
pub fn mount_points() -> io::Result<Vec<String>> {
    let table = std::fs::read("/proc/self/mountinfo")?;
    Ok(mounts_in(&String::from_utf8_lossy(&table))
        .map(|it| it.point.to_owned())
        .collect())
}

/// A line of `mountinfo`.
pub struct MountEntry<'a> {
    pub device: &'a str,
    /// The folder of the filesystem that is mounted.
    pub root: &'a str,
    pub point: &'a str,
    pub fs_type: &'a str,
    /// Of the mount, and of its filesystem.
    pub options: [&'a str; 2],
}

pub fn mounts_in(table: &str) -> impl DoubleEndedIterator<Item = MountEntry<'_>> {
    table.lines().filter_map(|line| {
        let (own, shared) = line.split_once(" - ")?;
        let [own, shared] = [own, shared].map(|it| Vec::from_iter(it.split(' ')));
        let (&[_, _, device, root, point, options, ..], &[fs_type, _, more, ..]) =
            (&own[..], &shared[..])
        else {
            return None;
        };
        Some(MountEntry {
            device,
            root,
            point,
            fs_type,
            options: [options, more],
        })
    })
}

#[expect(unsafe_code, reason = "there is no safe wrapper")]
pub fn unshare(namespaces: UnshareFlags) -> Result {
    // SAFETY: only unsharing the table of descriptors is unsafe, and no namespace implies that.
    let unshared =
        unsafe { rustix::thread::unshare_unsafe(namespaces.difference(UnshareFlags::FILES)) };
    let remedy = "run on a real machine or VM, or in a privileged container";
    unshared.map_err(|error| Error::unmet(format!("cannot make namespaces: {error}"), remedy))
}
