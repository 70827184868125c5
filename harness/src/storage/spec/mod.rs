//! Which storage the user asked for, read and checked before any cluster starts.

mod digest;
mod file;
mod limits;
mod named_files;
mod options;
mod pods;
#[cfg(test)]
mod reading_tests;
mod selector;
mod template;
mod test_driver;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, Value};

pub use self::options::{Options, stands_alone};
pub use self::selector::{GENERATED_LABELS, selects};
pub use self::template::Values;
use crate::objects::api_types;
use crate::scenario::{AccessMode, Component, Mode};
use crate::secrets::Secrets;

/// The name of the placeholder.
pub const KUBECONFIG: &str = "kubeconfig";
pub const SCHEMA: &str = include_str!("schema.json");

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
    /// It prints one line for each thing that the backend holds.
    pub inventory: Option<Command>,
    pub extra_create_metadata: Option<bool>,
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

api_types! {
    /// What each of a deployment's manifests has.
    Header { api_version: String, kind: String, metadata: HeaderMetadata }
    HeaderMetadata {
        name: String,
        namespace: Option<String>,
        /// One is added, so they must be a mapping.
        #[serde(rename = "labels")] _labels: Option<Map<String, Value>>,
    }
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
    /// Those that the file names. The others are looked for in the controller's pods.
    pub sidecars: BTreeMap<Component, Sidecar>,
}

#[derive(Clone, Debug)]
pub struct Sidecar {
    pub selector: String,
    pub container: String,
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
    pub encryption: bool,
    pub expansion: Option<bool>,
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

fn modes_if(has_them: bool) -> Vec<Mode> {
    match has_them {
        true => vec![Mode::Block, Mode::Filesystem],
        false => Vec::new(),
    }
}

impl Programs {
    pub fn needs_a_kubeconfig(&self) -> bool {
        let commands = self.controller.iter().chain([&self.node]);
        let texts = commands.flat_map(|it| &it.args).chain(self.env.values());
        texts
            .flat_map(|it| template::names(it))
            .any(|it| it == KUBECONFIG)
    }
}

impl Class {
    fn names_its_driver(&self) -> bool {
        self.from.is_some() || self.fields["provisioner"].is_string()
    }
}

impl Spec {
    /// How long each part of the storage may take to start.
    pub fn start_time(&self, timeout_scale: f64) -> Duration {
        let usual = Duration::from_secs(match self.source {
            Source::Programs(_) => 60,
            Source::Loop | Source::Deployed(_) => 300,
        });
        (self.timeouts.start.unwrap_or(usual)).mul_f64(timeout_scale.clamp(1.0, 1000.0))
    }

    /// A driver in pods has its own provisioner, whose flags plugfest does not know.
    pub fn sends_create_metadata(&self) -> bool {
        (self.extra_create_metadata).unwrap_or(matches!(self.source, Source::Programs(_)))
    }

    /// It needs no program, image, backend or secret from the user's machine.
    pub fn is_self_contained(&self) -> bool {
        let is_in_the_cluster = match &self.source {
            Source::Loop => true,
            Source::Programs(_) => false,
            Source::Deployed(it) => it.manifests.is_empty() && it.images.is_empty(),
        };
        is_in_the_cluster
            && self.backends.is_empty()
            && self.secrets.values().is_empty()
            && self.inventory.is_none()
    }

    pub fn is_loop(&self) -> bool {
        matches!(self.source, Source::Loop)
    }

    /// Or else the cluster has it already.
    pub fn brings_its_driver(&self) -> bool {
        !matches!(&self.source, Source::Deployed(it) if it.manifests.is_empty())
    }
}

impl Timeouts {
    /// How much longer a wait in a trial with this many volumes may take. Kubernetes' back-off can
    /// double a slow call, and its sidecars and kubelet work on about ten volumes at a time.
    pub fn allowance(&self, volumes: usize) -> Duration {
        self.calls * 2 * volumes.div_ceil(10).max(1) as u32
    }
}
