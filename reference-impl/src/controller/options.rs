//! The controller's command line.

use crate::defect::Defect;

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// Serve only this namespace
    #[arg(long)]
    pub(super) namespace: Option<String>,
    /// The image of the launcher, attachment and trigger pods
    #[arg(long)]
    pub(super) image: String,
    #[arg(long, default_value = "IfNotPresent")]
    pub(super) pull_policy: String,
    /// The class of the state claims that the controller creates [default: the cluster's]
    #[arg(long)]
    pub(super) state_storage_class: Option<String>,
    /// Keep each instance's hotplugged disks the same as its VirtualMachine's template has them
    #[arg(long)]
    pub(super) declarative: bool,
    /// Put this bug back
    #[arg(long)]
    pub(super) defect: Option<Defect>,
}
