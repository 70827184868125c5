//! The options that choose the storage, and the file that they name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Class, Deployment, Programs, Source, Spec, file, test_driver};
use crate::console::warn;
use crate::document::{self, Diagnostic, Node};
use crate::error::{Error, Result};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Storage [default: our loop driver]")]
#[group(id = "storage-options")]
pub struct Options {
    /// Run this driver on each node, with {socket}, {node} and {state} filled in. No shell reads it.
    #[arg(long, env = "PLUGFEST_CSI_COMMAND", value_name = "COMMAND")]
    pub csi_command: Option<String>,
    /// A driver file, or Kubernetes' testdriver.yaml
    #[arg(long, env = "PLUGFEST_DRIVER", value_name = "FILE")]
    pub driver: Option<PathBuf>,
    /// Test the driver of this class, which the cluster already has
    #[arg(long, env = "PLUGFEST_STORAGE_CLASS", value_name = "NAME")]
    pub storage_class: Option<String>,
}

impl Options {
    /// Prints a warning for each stray key of a `testdriver.yaml`.
    pub fn load(&self) -> Result<Spec> {
        let mut spec = match &self.driver {
            Some(path) => {
                let (spec, strays) = read(path, self.csi_command.is_some())?;
                strays.iter().for_each(warn);
                spec
            }
            None => Spec::default(),
        };
        if let Some(command) = &self.csi_command {
            set_command(&mut spec, command)?;
        }
        if let Some(name) = &self.storage_class {
            spec.classes
                .resize_with(spec.classes.len().max(1), Class::default);
            (spec.classes.iter_mut()).for_each(|it| it.from = Some(name.clone()));
            if spec.is_loop() {
                spec.source = Source::Deployed(Deployment::default());
            }
        }
        let is_named = spec.name.is_some() || spec.classes.iter().any(Class::names_its_driver);
        match &spec.source {
            Source::Deployed(it) if it.pods.is_none() && !is_named => Err(Error::Usage(
                "the driver file does not say which driver it is about: give `command`, `pods`, `name` or a class `from` the cluster, or add --csi-command".to_owned(),
            )),
            _ => Ok(spec),
        }
    }
}

/// Whether a driver file can be read where none of the files beside it are.
pub fn stands_alone(label: &str, bytes: &[u8]) -> bool {
    compile(label, bytes, Path::new("/nonexistent"), false).is_ok()
}

pub(super) fn read(path: &Path, has_a_command: bool) -> Result<(Spec, Vec<Diagnostic>)> {
    let label = path.display().to_string();
    let bytes = document::read_file(path)?;
    let folder = path.parent().unwrap_or(Path::new(""));
    compile(&label, &bytes, folder, has_a_command).map_err(|it| Error::Scenarios(vec![it]))
}

/// `folder` is what the file's paths are relative to.
pub(super) fn compile(
    label: &str,
    bytes: &[u8],
    folder: &Path,
    has_a_command: bool,
) -> Result<(Spec, Vec<Diagnostic>), Diagnostic> {
    let text = document::decode(label, bytes)?;
    let mut strays = Vec::new();
    let mut read = |root: Node| match test_driver::is_one(&root) {
        true => test_driver::read(&root, folder, &mut strays),
        false => file::read(&root, folder, has_a_command),
    };
    let spec = document::parse(&text).and_then(&mut read);
    let show = |mistake| Diagnostic::without_values(label, &text, mistake);
    Ok((spec.map_err(show)?, strays.into_iter().map(show).collect()))
}

fn set_command(spec: &mut Spec, line: &str) -> Result {
    let node = file::command_line(line, spec)
        .map_err(|why| Error::Usage(format!("--csi-command: {why}")))?;
    match &mut spec.source {
        Source::Programs(programs) => (programs.controller, programs.node) = (None, node),
        source => {
            *source = Source::Programs(Programs {
                controller: None,
                node,
                env: BTreeMap::new(),
                csi_driver: Value::Null,
            })
        }
    }
    Ok(())
}
