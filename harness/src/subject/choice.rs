//! Which implementation is under test.

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::scenario;
use crate::system::is_executable;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "subject-options")]
#[command(next_help_heading = "Under test")]
pub struct Options {
    /// The hotplug implementation under test: reference or kubevirt
    #[arg(long, env = "PLUGFEST_SUBJECT", value_name = "NAME", default_value = "reference", value_parser = parse_subject)]
    subject: scenario::Subject,
    /// With `--subject kubevirt`: run this build of the controller, on a cluster with no KubeVirt
    #[arg(long, env = "PLUGFEST_VIRT_CONTROLLER", value_name = "FILE")]
    virt_controller: Option<PathBuf>,
}

fn parse_subject(text: &str) -> Result<scenario::Subject, &'static str> {
    (text.to_ascii_lowercase().parse()).map_err(|_| "expected `reference` or `kubevirt`")
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Choice {
    #[default]
    Reference,
    /// This program, with the reference's mounter and guest.
    VirtController(PathBuf),
    /// The KubeVirt that the cluster has.
    Installed,
}

impl Options {
    pub fn take_virt_controller(&mut self, file: PathBuf) {
        (self.subject, self.virt_controller) = (scenario::Subject::Kubevirt, Some(file));
    }

    pub fn choose(&self) -> Result<Choice> {
        match (self.subject, &self.virt_controller) {
            (scenario::Subject::Reference, None) => Ok(Choice::Reference),
            (scenario::Subject::Reference, Some(_)) => Err(Error::Usage(
                "--virt-controller needs --subject kubevirt".to_owned(),
            )),
            (scenario::Subject::Kubevirt, None) => Ok(Choice::Installed),
            (scenario::Subject::Kubevirt, Some(file)) => match file.canonicalize() {
                Ok(file) if is_executable(&file) => Ok(Choice::VirtController(file)),
                _ => Err(Error::Usage(format!(
                    "{} is not an executable file: give --virt-controller a build of KubeVirt's cmd/virt-controller",
                    file.display()
                ))),
            },
        }
    }
}

impl Choice {
    pub fn name(&self) -> scenario::Subject {
        match self {
            Self::Reference => scenario::Subject::Reference,
            Self::VirtController(_) | Self::Installed => scenario::Subject::Kubevirt,
        }
    }
}
