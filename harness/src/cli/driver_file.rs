//! `plugfest driver-file`.

use std::path::PathBuf;

use crate::cluster::client_of;
use crate::console::{mention, say};
use crate::error::{Error, Result};
use crate::storage::spec::Source;
use crate::storage::{self, discovery};

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
pub struct Options {
    /// The context of your kubeconfig
    #[arg(long, env = "PLUGFEST_CONTEXT", value_name = "NAME")]
    context: String,
    /// A class of the driver's
    #[arg(long, value_name = "NAME", group = "which")]
    storage_class: Option<String>,
    /// Kubernetes' testdriver.yaml, whose settings are carried over
    #[arg(long, value_name = "FILE", group = "which")]
    driver: Option<PathBuf>,
}

pub async fn run(
    Options {
        context,
        storage_class,
        driver,
    }: Options,
) -> Result {
    let spec = storage::Options {
        driver,
        storage_class,
        csi_command: None,
    }
    .load()?;
    let is_bare = matches!(&spec.source, Source::Deployed(it) if it.pods.is_none() && it.manifests.is_empty());
    if !is_bare || !spec.is_self_contained() {
        let why = "that is a driver file already: give --storage-class, or a testdriver.yaml";
        return Err(Error::Usage(why.to_owned()));
    }
    let (client, _) = client_of(&context).await?;
    say(discovery::driver_file(&client, spec).await?);
    let context = shlex::try_quote(&context).unwrap_or_default();
    mention(format_args!(
        "next: plugfest run --cluster existing --context {context} --image IMAGE --driver THIS_FILE --allow-disruptive"
    ));
    Ok(())
}
