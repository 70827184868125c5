//! Tells one choice of storage from another.

use super::{Image, Source, Spec};
use crate::error::{Doing, Result};
use crate::system::{SHORT_DIGEST, digest_of, sha256};

impl Spec {
    /// Programs and archives count by their content, wherever they are. Time-outs, `mostVolumes` and
    /// the values of secrets do not count, since a rerun may have to change them.
    pub fn digest(&self) -> Result<String> {
        let mut parts = vec![format!(
            "{:?}",
            (
                (&self.name, &self.classes, &self.capabilities),
                (&self.minimum_size, self.access_mode, &self.backends)
            )
        )];
        match &self.source {
            Source::Loop => {}
            Source::Programs(it) => {
                parts.push(format!("{:?} {}", it.env, it.csi_driver));
                for command in it.controller.iter().chain([&it.node]) {
                    parts.push(format!(
                        "{} {:?}",
                        digest_of(&command.program)?,
                        command.args
                    ));
                }
            }
            Source::Deployed(it) => {
                let public = it.manifests.iter().filter(|it| it["kind"] != "Secret");
                parts.push(format!("{:?} {:?}", it.pods, Vec::from_iter(public)));
                for image in &it.images {
                    parts.push(match image {
                        Image::Archive(file) => digest_of(file)?,
                        Image::InDocker(name) => name.clone(),
                    });
                }
            }
        }
        let digest = sha256(parts.join("\n").as_bytes()).doing("make a digest of the storage")?;
        Ok(digest[..SHORT_DIGEST].to_owned())
    }
}
