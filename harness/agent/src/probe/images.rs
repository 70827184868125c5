//! Grows the disk image on a filesystem volume that has been expanded, as KubeVirt's launcher does.

use std::fs::File;
use std::io;
use std::path::Path;

use plugfest_reference::mounter::image_in;
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

use super::inspect::unless_gone;

const LEAST_GROWTH: u64 = 1 << 20;

/// Nothing if no pod has the volume mounted. The inner error says that there was no room.
pub fn grow(
    folder: &Path,
    pods: &[String],
    pv: &str,
    bytes: u64,
) -> io::Result<Option<Result<(), String>>> {
    for pod in pods {
        if let Some(image) = unless_gone(image_in(folder, pod, pv))?.flatten() {
            let is_full = |it: &io::Error| {
                matches!(
                    it.kind(),
                    io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
                )
            };
            return match extend(&image, bytes) {
                Err(error) if is_full(&error) => Ok(Some(Err(error.to_string()))),
                extended => extended.map(|()| Some(Ok(()))),
            };
        }
    }
    Ok(None)
}

/// A sparse image would fit into a filesystem that has not grown.
fn extend(image: &File, bytes: u64) -> io::Result<()> {
    let old = image.metadata()?.len();
    let new = bytes.max(old + LEAST_GROWTH);
    match fallocate(image, FallocateFlags::KEEP_SIZE, old, new - old) {
        Ok(()) | Err(Errno::OPNOTSUPP) => image.set_len(new).and_then(|()| image.sync_all()),
        Err(error) => Err(error.into()),
    }
}
