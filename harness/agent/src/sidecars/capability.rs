//! Kubernetes' access and volume modes in CSI's terms.

use k8s_openapi::api::core::v1::PersistentVolumeSpec;
use plugfest_fixtures::csi::volume_capability::Mount;
use plugfest_fixtures::csi::{AccessMode, VolumeCapability};

use super::driver::Plugin;
use super::failure::Refusal;

pub fn of(spec: &PersistentVolumeSpec, plugin: &Plugin) -> Result<VolumeCapability, Refusal> {
    let mode = access_mode(spec.access_modes.as_deref().unwrap_or_default(), plugin)?;
    let fs_type = spec.csi.as_ref().and_then(|it| it.fs_type.as_ref());
    let mount = mount(
        spec.volume_mode.as_deref(),
        fs_type,
        spec.mount_options.as_ref(),
    );
    Ok(VolumeCapability::new(mount, mode))
}

/// The one mode that allows all of `modes`.
pub fn access_mode(modes: &[String], plugin: &Plugin) -> Result<AccessMode, Refusal> {
    let has = |mode| modes.iter().any(|it| it == mode);
    let single_node = |counted| match plugin.counts_writers {
        true => counted,
        false => AccessMode::SingleNodeWriter,
    };
    let (pod, node) = (has("ReadWriteOncePod"), has("ReadWriteOnce"));
    match (pod, node, has("ReadOnlyMany"), has("ReadWriteMany")) {
        (false, _, _, true) => Ok(AccessMode::MultiNodeMultiWriter),
        (false, false, true, false) => Ok(AccessMode::MultiNodeReaderOnly),
        (false, true, false, false) => Ok(single_node(AccessMode::SingleNodeMultiWriter)),
        (true, false, false, false) => Ok(single_node(AccessMode::SingleNodeSingleWriter)),
        _ => Err(Refusal::AccessModes(modes.to_vec())),
    }
}

/// Nothing for a block volume.
pub fn mount(
    volume_mode: Option<&str>,
    fs_type: Option<&String>,
    options: Option<&Vec<String>>,
) -> Option<Mount> {
    (volume_mode != Some("Block")).then(|| Mount {
        fs_type: fs_type.cloned().unwrap_or_default(),
        mount_flags: options.cloned().unwrap_or_default(),
    })
}
