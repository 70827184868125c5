//! Makes a file or directory of the cache appear whole or not at all, though runs overlap.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Doing, Result};

/// Waiting in the kernel instead could not be cancelled.
const LOCK_POLL: Duration = Duration::from_millis(25);

/// The sole right to make one entry, with a scratch directory that goes when this does.
pub struct Partial {
    entry: PathBuf,
    scratch: PathBuf,
    _lock: File,
}

impl Partial {
    /// Waits for whoever else is making `name`, so the caller must then look for it again.
    pub async fn begin(root: &Path, name: &str) -> Result<Self> {
        let entry = root.join(name);
        let scratch = root.join(format!("{name}.partial"));
        let begin = async {
            let lock = lock(&root.join("locks"), name).await?;
            // A run that was killed leaves its scratch directory.
            if scratch.exists() {
                fs::remove_dir_all(&scratch)?;
            }
            fs::create_dir(&scratch).map(|()| lock)
        };
        let _lock = (begin.await).doing(format!("write {}", entry.display()))?;
        Ok(Self {
            entry,
            scratch,
            _lock,
        })
    }

    pub fn scratch(&self, name: &str) -> PathBuf {
        self.scratch.join(name)
    }

    /// Renames `made`, which is in the scratch directory, to the entry.
    pub fn finish(self, made: &Path) -> Result {
        fs::rename(made, &self.entry).doing(format!("write {}", self.entry.display()))
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.scratch);
    }
}

/// Lock files stay: removing one would let two runs lock different files of one name.
async fn lock(directory: &Path, name: &str) -> io::Result<File> {
    fs::create_dir_all(directory)?;
    let path = directory.join(name);
    // Reading is enough to lock, and works on a file that a run under sudo made.
    let file = File::open(&path).or_else(|_| File::create(&path))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}
