//! Kubernetes' access and volume modes in CSI's terms.

use plugfest_fixtures::csi::AccessMode;
use plugfest_fixtures::csi::volume_capability::Mount;

use super::driver::Plugin;
use super::failure::Refusal;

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
