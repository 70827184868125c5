//! Finds a volume in its attachment pod's directory.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;

use super::pod_dir::{Backing, PodDir};
use crate::api::{VolumeMode, VolumeStatus};
use crate::guest::prepare_image;
use plugfest_contract::Device;
use plugfest_contract::layout::{CSI_VOLUMES, DISK_IMAGE, HOTPLUG_VOLUME, empty_dir};

pub(super) enum Source {
    Block(Device),
    Image(File),
}

impl Source {
    /// Nothing if the volume is not there: the pod may not have it yet, or be gone already.
    pub fn find(
        pods: &Path,
        entry: &VolumeStatus,
        claim: &PersistentVolumeClaim,
    ) -> io::Result<Option<Self>> {
        let pod = &entry.hotplug_volume.uid;
        match entry.persistent_volume_claim_info.volume_mode {
            VolumeMode::Block => {
                let path = empty_dir(pod, HOTPLUG_VOLUME).join(&entry.name);
                let Some(directory) = PodDir::open(pods, &path)? else {
                    return Ok(None);
                };
                let found = directory.find(&claim.uid().unwrap_or_default())?;
                Ok(match found.and_then(|found| found.backing) {
                    Some(Backing::Block(device)) => Some(Self::Block(device)),
                    _ => None,
                })
            }
            VolumeMode::Filesystem => {
                let volume = claim.spec.as_ref().and_then(|it| it.volume_name.as_deref());
                Ok(image_in(pods, pod, volume.unwrap_or_default())?.map(Self::Image))
            }
        }
    }

    pub fn backing(&self) -> io::Result<Backing> {
        Ok(match self {
            Self::Block(device) => Backing::Block(*device),
            Self::Image(image) => {
                let metadata = image.metadata()?;
                Backing::Image {
                    filesystem: Device::from_raw(metadata.dev()),
                    inode: metadata.ino(),
                }
            }
        })
    }
}

/// The disk image on a pod's filesystem volume, made if it is absent. Nothing unless that is mounted.
pub fn image_in(pods: &Path, pod: &str, pv: &str) -> io::Result<Option<File>> {
    let path = format!("{pod}/{CSI_VOLUMES}/{pv}/mount");
    match PodDir::open(pods, path.as_ref())? {
        // An image made in a directory that is not mounted would be on the node's disk.
        Some(directory) if directory.is_mount()? => {
            let image = directory.create(DISK_IMAGE)?;
            prepare_image(&image).map(|()| Some(image))
        }
        _ => Ok(None),
    }
}
