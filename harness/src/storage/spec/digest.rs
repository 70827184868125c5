//! Tells one choice of storage from another.

use std::path::Path;

use super::{Command, Image, Source, Spec};
use crate::cluster::Docker;
use crate::error::Result;
use crate::system::{digest_of, digest_of_text};

impl Spec {
    /// Programs and images count by their content, wherever they are. Time-outs, `mostVolumes` and
    /// the values of secrets do not count, since a rerun may have to change them.
    pub fn digest(&self) -> Result<String> {
        let driver = (&self.name, &self.classes, &self.capabilities);
        let needs = (
            &self.minimum_size,
            self.access_mode,
            &self.backends,
            self.sends_create_metadata(),
        );
        let mut parts = vec![format!("{:?}", (driver, needs))];
        match &self.source {
            Source::Loop => {}
            Source::Programs(it) => {
                parts.push(format!("{:?} {}", it.env, it.csi_driver));
                for command in it.controller.iter().chain([&it.node]) {
                    for script in scripts_of(command) {
                        parts.push(digest_of(script)?);
                    }
                    let program = digest_of(&command.program)?;
                    parts.push(format!("{program} {:?}", command.args));
                }
            }
            Source::Deployed(it) => {
                let public = it.manifests.iter().filter(|it| it["kind"] != "Secret");
                parts.push(format!("{:?} {:?}", it.pods, Vec::from_iter(public)));
                for image in &it.images {
                    parts.push(match image {
                        Image::Archive(file) => digest_of(file)?,
                        Image::InDocker(name) => id_of(name),
                    });
                }
            }
        }
        Ok(digest_of_text(&parts.join("\n")))
    }
}

/// The files among its first arguments, which an interpreter would run. Later ones may be its output.
fn scripts_of(command: &Command) -> impl Iterator<Item = &Path> {
    let first = (command.args.iter()).take_while(|it| !it.starts_with("--") && !it.contains('{'));
    first.map(Path::new).filter(|it| it.is_file())
}

/// An image that Docker lacks is named when it is loaded.
fn id_of(image: &str) -> String {
    let inspect = |it: Docker| it.run(&["image", "inspect", "--format={{.Id}}", "--", image]);
    Docker::find().and_then(inspect).unwrap_or(image.to_owned())
}
