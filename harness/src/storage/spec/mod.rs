//! Which storage the user asked for, read and checked before any cluster starts.

mod digest;
mod file;
mod limits;
mod named_files;
#[cfg(test)]
mod reading_tests;
mod template;
mod test_driver;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

pub use self::template::Values;
use super::Secrets;
use crate::console::warn;
use crate::document::{self, Diagnostic, Node};
use crate::error::{Error, Result};
use crate::scenario::{AccessMode, Mode};

pub const SCHEMA: &str = include_str!("schema.json");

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

#[derive(Debug, Default)]
pub struct Spec {
    pub source: Source,
    /// The driver's name, where the user gave it.
    pub name: Option<String>,
    /// The first that has a mode serves it. None means one class with no parameters.
    pub classes: Vec<Class>,
    pub capabilities: Capabilities,
    pub minimum_size: Option<String>,
    /// Stands in for ReadWriteOnce.
    pub access_mode: Option<AccessMode>,
    pub most_volumes: Option<usize>,
    pub timeouts: Timeouts,
    pub secrets: Secrets,
    pub backends: BTreeMap<String, Backend>,
}

#[derive(Debug, Default)]
pub enum Source {
    #[default]
    Loop,
    Programs(Programs),
    /// It runs in pods, with sidecars of its own.
    Deployed(Deployment),
}

#[derive(Debug)]
pub struct Programs {
    /// Without one, the first node's process is the controller too.
    pub controller: Option<Command>,
    pub node: Command,
    pub env: BTreeMap<String, String>,
    /// Fields for the spec of its CSIDriver.
    pub csi_driver: Value,
}

#[derive(Debug, Default)]
pub struct Command {
    pub program: PathBuf,
    pub args: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Deployment {
    /// None where the cluster has the driver already.
    pub manifests: Vec<Value>,
    pub images: Vec<Image>,
    pub pods: Option<Pods>,
}

#[derive(Debug)]
pub enum Image {
    Archive(PathBuf),
    InDocker(String),
}

#[derive(Clone, Debug)]
pub struct Pods {
    pub namespace: String,
    pub controller: Plugin,
    pub node: Plugin,
}

#[derive(Clone, Debug)]
pub struct Plugin {
    pub selector: String,
    pub container: String,
    /// As that container sees it.
    pub socket: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Class {
    pub modes: Vec<Mode>,
    /// A class of the cluster's, which `fields` adds to.
    pub from: Option<String>,
    /// Those of a StorageClass.
    pub fields: Value,
}

impl Default for Class {
    fn default() -> Self {
        Self {
            modes: modes_if(true),
            from: None,
            fields: Value::Null,
        }
    }
}

/// What the user says. What the driver itself says takes precedence.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Capabilities {
    pub block: Option<bool>,
    pub stage: Option<bool>,
    pub rwx: Vec<Mode>,
    pub multi_node: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Timeouts {
    pub start: Option<Duration>,
    /// The longest that one volume's calls take together, from its creation to its deletion.
    pub calls: Duration,
}

#[derive(Clone, Debug)]
pub struct Backend {
    pub image: String,
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub ports: Vec<u16>,
    pub privileged: bool,
    /// What it prints when it is ready.
    pub ready_log: Option<String>,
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
            spec.set_command(command)?;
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

fn read(path: &Path, has_a_command: bool) -> Result<(Spec, Vec<Diagnostic>)> {
    let label = path.display().to_string();
    let bytes = document::read_file(path)?;
    let folder = path.parent().unwrap_or(Path::new(""));
    compile(&label, &bytes, folder, has_a_command).map_err(|it| Error::Scenarios(vec![it]))
}

/// `folder` is what the file's paths are relative to.
fn compile(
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

fn modes_if(has_them: bool) -> Vec<Mode> {
    match has_them {
        true => vec![Mode::Block, Mode::Filesystem],
        false => Vec::new(),
    }
}

impl Class {
    fn names_its_driver(&self) -> bool {
        self.from.is_some() || self.fields["provisioner"].is_string()
    }
}

impl Spec {
    pub fn is_loop(&self) -> bool {
        matches!(self.source, Source::Loop)
    }

    /// Or else the cluster has it already.
    pub fn brings_its_driver(&self) -> bool {
        !matches!(&self.source, Source::Deployed(it) if it.manifests.is_empty())
    }

    fn set_command(&mut self, line: &str) -> Result {
        let node = file::command_line(line, self)
            .map_err(|why| Error::Usage(format!("--csi-command: {why}")))?;
        match &mut self.source {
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
}

impl Timeouts {
    /// How much longer a wait in a trial with this many volumes may take. Kubernetes' back-off can
    /// double a slow call, and its sidecars and kubelet work on about ten volumes at a time.
    pub fn allowance(&self, volumes: usize) -> Duration {
        self.calls * 2 * volumes.div_ceil(10).max(1) as u32
    }
}
