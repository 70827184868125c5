//! Runs virt-controller as if it were in a pod of some namespace. It has no flag for that, and keeps
//! its lease and looks for its settings there.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use plugfest_agent::on_node;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind, mount_change};
use rustix::thread::UnshareFlags;

use crate::error::{Doing, Result};
use crate::system::{by_descriptor, unshare, write_private};

const ACCOUNT: &str = "/run/secrets/kubernetes.io/serviceaccount";
const KUBECONFIG: &str = "/run/kubeconfig";

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    namespace: String,
    /// A folder that stays in sight, even if it is under /run
    keep: PathBuf,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<String>,
}

/// The process must have one thread.
pub fn run(options: Options) -> Result {
    let kubeconfig = fs::read_to_string(std::env::var_os("KUBECONFIG").unwrap_or_default());
    let kubeconfig = kubeconfig.doing("read the kubeconfig")?;
    on_node::enter_the_node()?;
    unshare(UnshareFlags::NEWNS)?;
    let mount_run = || -> io::Result<()> {
        // Unmounts on the node still arrive, so no volume stays busy here.
        let downstream = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
        mount_change("/", downstream)?;
        let kept = File::open(&options.keep);
        mount("tmpfs", "/run", "tmpfs", MountFlags::empty(), c"mode=700")?;
        if let Ok(kept) = kept {
            fs::create_dir_all(&options.keep)?;
            mount_bind(by_descriptor(&kept), &options.keep)?;
        }
        fs::create_dir_all(ACCOUNT)?;
        fs::write(format!("{ACCOUNT}/namespace"), &options.namespace)
    };
    mount_run().doing("give virt-controller a /run of its own")?;
    write_private(KUBECONFIG.as_ref(), &kubeconfig)?;
    on_node::exec(&[options.command, vec![format!("--kubeconfig={KUBECONFIG}")]].concat())
}
