//! The lock on an entry of the cache, and the folder in which its holder makes that entry.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use crate::progress::activity;

pub const LOCKS: &str = "locks";
/// Tells a scratch folder that a killed run left from a folder of the user's.
pub const MARK: &str = "plugfest-scratch";
/// Waiting in the kernel instead could not be cancelled.
const LOCK_POLL: Duration = Duration::from_millis(25);

/// Both end when it is dropped.
pub struct Scratch {
    folder: TempDir,
    _lock: File,
}

impl Scratch {
    pub fn new(root: &Path, name: &str, lock: File) -> io::Result<Self> {
        let prefix = format!("{name}.partial-");
        for other in fs::read_dir(root)?.flatten() {
            if other.file_name().to_string_lossy().starts_with(&prefix)
                && other.file_type()?.is_dir()
                && other.path().join(MARK).is_file()
            {
                fs::remove_dir_all(other.path())?;
            }
        }
        let folder = TempDir::with_prefix_in(prefix, root)?;
        fs::write(folder.path().join(MARK), "")?;
        Ok(Self {
            folder,
            _lock: lock,
        })
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// What is put here becomes the entry.
    pub fn tree(&self) -> PathBuf {
        self.file("tree")
    }
}

/// Lock files stay: removing one would let two runs lock different files of one name.
pub async fn lock(root: &Path, name: &str) -> io::Result<File> {
    let (folder, path) = (root.join(LOCKS), root.join(LOCKS).join(name));
    if fs::create_dir(&folder).is_ok() {
        fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    }
    // Reading is enough to lock, and works on a file that a run under sudo made.
    let file = match File::create_new(&path) {
        Ok(file) => (file.set_permissions(Permissions::from_mode(0o644))).map(|()| file)?,
        Err(error) => File::open(&path).map_err(|_| error)?,
    };
    let mut waiting = None;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => {
                waiting.get_or_insert_with(|| activity(format!("waiting for {name} in the cache")));
                tokio::time::sleep(LOCK_POLL).await
            }
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}
