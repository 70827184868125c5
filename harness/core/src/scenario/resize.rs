//! Reads the step that grows a volume.

use super::reader::Reader;
use super::{Action, Feature, Mode};
use crate::document::{Fields, Read, parse_quantity};

impl Reader {
    pub fn resize(&mut self, fields: &Fields) -> Read<Action> {
        let (named, given) = (fields.need("volume")?, fields.need("size")?);
        let (volume, size) = (self.volume(named)?, given.quantity()?);
        let help = "write it as Kubernetes does, like 64Mi";
        let bytes = parse_quantity(&size).ok_or_else(|| given.expected("a size").help(help))?;
        let declared = &self.volumes[&volume];
        if !self.desired.claims.contains(&volume) {
            return Err(named.mistake(format!("`{volume}` has no claim at this step")));
        }
        let mut others = self.volumes.values();
        if declared.same_disk_as.is_some()
            || others.any(|it| it.same_disk_as.as_ref() == Some(&volume))
        {
            return Err(named.mistake("a disk that has two claims cannot be resized"));
        }
        if declared.is_read_only {
            return Err(
                named.mistake("no guest could write to the new end of a volume with `readOnly`")
            );
        }
        let before = self.sizes.get(&volume).unwrap_or(&declared.size);
        if Some(bytes) <= parse_quantity(before) {
            let mistake = given.mistake(format!(
                "`{volume}` has {before} at this step, and can only grow"
            ));
            return Err(mistake.help("give a larger size"));
        }
        self.sizes.insert(volume.clone(), size.clone());
        self.needs.features.insert(Feature::Expansion);
        if self.desired.users(&volume).next().is_some() {
            self.needs.grows_in_use.insert(volume.clone());
        }
        Ok(Action::Resize { volume, size })
    }
}

impl super::Plan {
    pub fn grows_a_mounted_filesystem(&self) -> bool {
        (self.needs.grows_in_use.iter()).any(|it| self.volumes[it].mode == Mode::Filesystem)
    }
}
