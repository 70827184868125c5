//! Adding and removing a volume, with the refusals of KubeVirt's subresources.

use crate::api::{ClaimSource, Disk, Spec, Volume};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the VM already has a volume named {0}")]
    NameTaken(String),
    #[error("the VM already has the claim {0}")]
    ClaimTaken(String),
    #[error("the VM has no volume named {0}")]
    Absent(String),
    #[error("the volume {0} was not hotplugged")]
    Fixed(String),
}

pub fn add_volume(spec: &mut Spec, disk: Disk, source: ClaimSource) -> Result<(), Refusal> {
    if spec.volumes.iter().any(|it| it.name == disk.name) {
        return Err(Refusal::NameTaken(disk.name));
    }
    if (spec.volumes.iter()).any(|it| it.claim() == source.claim_name) {
        return Err(Refusal::ClaimTaken(source.claim_name));
    }
    spec.volumes.push(Volume {
        name: disk.name.clone(),
        persistent_volume_claim: source,
    });
    spec.domain.devices.disks.push(disk);
    Ok(())
}

pub fn remove_volume(spec: &mut Spec, name: &str) -> Result<(), Refusal> {
    let volume = spec.volumes.iter().find(|it| it.name == name);
    let volume = volume.ok_or_else(|| Refusal::Absent(name.to_owned()))?;
    if !volume.persistent_volume_claim.hotpluggable {
        return Err(Refusal::Fixed(name.to_owned()));
    }
    spec.volumes.retain(|it| it.name != name);
    spec.domain.devices.disks.retain(|it| it.name != name);
    Ok(())
}
