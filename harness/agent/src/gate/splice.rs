//! Puts a gate in the place of a socket that someone else listens on.
//!
//! A socket keeps working under a new name, so the driver's is renamed and ours takes its name. That
//! is done again whenever the driver starts anew, and undone when the gate ends.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use futures::future::OptionFuture;
use rustix::fs::{CWD, RenameFlags, inotify};
use tokio::io::unix::AsyncFd;
use tokio::net::UnixListener;

use super::csi::Server;
use crate::error::{Doing, Error, Result};
use crate::protocol::ProbeEvent;
use crate::reporter::Reporter;
use crate::system::by_descriptor;

/// Where the driver's own socket is meanwhile.
pub fn behind_the_gate(socket: &Path) -> PathBuf {
    socket.with_added_extension("plugfest")
}

struct Splice {
    /// Through `_folder`, since a socket's address has little room.
    socket: PathBuf,
    _folder: File,
    /// Our socket, and its inode.
    ours: Option<(UnixListener, u64)>,
}

/// Is in place at once, and stays while the future is polled.
pub fn splice(
    socket: &Path,
    node: String,
    is_booting: bool,
    reporter: Reporter,
) -> Result<impl Future<Output = ()> + use<>> {
    let doing = format!("put a gate in front of {}", socket.display());
    let mut splice = Splice::open(socket).doing(&doing)?;
    let (path, behind) = (splice.socket.clone(), behind_the_gate(&splice.socket));
    let unmet = |why, remedy| Err(Error::unmet(format!("cannot {doing}: {why}"), remedy));
    match [&path, &behind].map(|it| UnixStream::connect(it).is_ok()) {
        [true, false] => {}
        // The gate of a probe that was killed.
        [false, true] => fs::rename(&behind, &path).doing(&doing)?,
        [true, true] => return unmet("it has one", "wait for the other run to end"),
        // The socket of the last boot is still there, and the driver will replace it.
        [false, false] if is_booting => drop(fs::remove_file(&behind)),
        [false, false] => {
            return unmet("nothing listens there", "check `socket` in the driver file");
        }
    }
    let changes = splice.watch().doing(&doing)?;
    splice.take_over().doing(&doing)?;
    let mut server = Server::new(behind, node, reporter.clone());
    Ok(async move {
        let Err(error) = splice.serve(&changes, &mut server).await;
        reporter.tell(ProbeEvent::Broken(format!("cannot {doing} again: {error}")));
    })
}

impl Splice {
    fn open(socket: &Path) -> io::Result<Self> {
        let parts = socket.parent().zip(socket.file_name());
        let (folder, name) = parts.ok_or(io::ErrorKind::InvalidFilename)?;
        let folder = File::open(folder)?;
        Ok(Self {
            socket: by_descriptor(&folder).join(name),
            _folder: folder,
            ours: None,
        })
    }

    fn watch(&self) -> io::Result<AsyncFd<OwnedFd>> {
        use inotify::{CreateFlags, WatchFlags};
        let changes = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
        let folder = by_descriptor(&self._folder);
        inotify::add_watch(&changes, folder, WatchFlags::CREATE | WatchFlags::MOVED_TO)?;
        #[expect(deprecated, reason = "it is sound for a descriptor that it owns")]
        AsyncFd::new(changes)
    }

    async fn serve(
        &mut self,
        changes: &AsyncFd<OwnedFd>,
        server: &mut Server,
    ) -> io::Result<std::convert::Infallible> {
        loop {
            let accepted = OptionFuture::from(self.ours.as_ref().map(|it| it.0.accept()));
            tokio::select! {
                Some(accepted) = accepted => server.serve_connection(accepted?.0),
                changed = changes.readable() => {
                    let _ = changed?.try_io(|it| Ok(rustix::io::read(it, &mut [0; 4096])?));
                    self.take_over()?;
                }
            }
        }
    }

    fn is_ours(&self, found: &fs::Metadata) -> bool {
        (self.ours.as_ref()).is_some_and(|(_, inode)| *inode == found.ino())
    }

    /// Where there is no socket, the driver is about to make one, and needs the name to be free.
    fn take_over(&mut self) -> io::Result<()> {
        let found = fs::symlink_metadata(&self.socket).ok();
        let Some(theirs) = found.filter(|it| it.file_type().is_socket() && !self.is_ours(it))
        else {
            return Ok(());
        };
        let spare = self.socket.with_added_extension("plugfest-new");
        let listener = plugfest_fixtures::csi::listen(&spare)?;
        std::os::unix::fs::chown(&spare, Some(theirs.uid()), Some(theirs.gid()))?;
        fs::set_permissions(&spare, theirs.permissions())?;
        let inode = fs::metadata(&spare)?.ino();
        match rustix::fs::renameat_with(CWD, &spare, CWD, &self.socket, RenameFlags::EXCHANGE) {
            Ok(()) => self.ours = Some((listener, inode)),
            Err(rustix::io::Errno::NOENT) => return fs::remove_file(spare),
            Err(error) => return fs::remove_file(spare).and(Err(error.into())),
        }
        fs::rename(spare, behind_the_gate(&self.socket))
    }
}

impl Drop for Splice {
    fn drop(&mut self) {
        let behind = behind_the_gate(&self.socket);
        let _ = match fs::symlink_metadata(&self.socket) {
            _ if self.ours.is_none() => Ok(()),
            Ok(found) if self.is_ours(&found) => fs::rename(behind, &self.socket),
            _ => fs::remove_file(behind),
        };
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;
    use std::time::Duration;

    use super::*;
    use crate::{error::Error::Stopped, system::until};

    fn inode(path: &Path) -> u64 {
        fs::metadata(path).unwrap().ino()
    }

    #[tokio::test]
    async fn the_gate_follows_a_driver_that_restarts_and_gives_its_name_back() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("csi.sock");
        let first = UnixListener::bind(&socket).unwrap();
        let behind = behind_the_gate(&socket);
        let drivers = inode(&socket);
        let gate =
            tokio::spawn(splice(&socket, String::new(), false, Reporter::default()).unwrap());
        assert_eq!(inode(&behind), drivers);
        let second_gate = splice(&socket, String::new(), false, Reporter::default()).err();
        assert!(second_gate.unwrap().to_string().contains("it has one"));

        fs::remove_file(&socket).unwrap();
        let (_second, drivers) = (UnixListener::bind(&socket).unwrap(), inode(&socket));
        drop(first);
        let has_moved = || async { (inode(&behind) == drivers).then_some(()).ok_or(Stopped) };
        until(Duration::from_secs(60), has_moved).await.unwrap();

        gate.abort();
        assert!(gate.await.unwrap_err().is_cancelled());
        assert_eq!(inode(&socket), drivers);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[tokio::test]
    async fn the_socket_of_a_killed_gate_is_not_taken_for_the_drivers() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("csi.sock");
        drop(UnixListener::bind(&socket).unwrap());
        let _driver = UnixListener::bind(behind_the_gate(&socket)).unwrap();
        let drivers = inode(&behind_the_gate(&socket));
        drop(splice(&socket, String::new(), false, Reporter::default()).unwrap());
        assert_eq!(inode(&socket), drivers);
    }
}
