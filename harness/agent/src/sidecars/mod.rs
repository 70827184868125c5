//! Small equivalents of external-provisioner and external-attacher, in one process.
//!
//! `claim`, `topology`, `volume` and `attachment` decide; `provisioner`, `reclaimer` and
//! `attacher` act. Watches only say where there is work. A worker reads its object afresh, so a
//! stale copy never repeats a call to the driver.
//!
//! Left out: leader election, strict topology, data sources, templates in the names of secrets,
//! and comparing attachments with the driver's own list.

mod api;
mod attacher;
mod attachment;
mod capability;
mod claim;
mod driver;
mod failure;
mod provisioner;
mod reclaimer;
#[cfg(test)]
mod tests;
mod topology;
mod volume;
mod watches;
mod workers;

use std::path::PathBuf;

use std::time::Duration;

use self::api::Clients;
use self::driver::Driver;
use crate::error::{Doing, Result};

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// The socket of the driver's controller service
    #[arg(long, value_name = "PATH")]
    pub socket: PathBuf,
    /// The deadline of each call to the driver [default: 10 to provision, 15 to attach]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub timeout: Option<Duration>,
}

/// Never returns unless it fails.
pub async fn run(options: Options) -> Result {
    let mut config = (kube::Config::infer().await).doing("find the cluster")?;
    // The client's own retries would keep a watch away long after the API server is back.
    config.default_retry = false;
    let client = kube::Client::try_from(config).doing("connect to the cluster")?;
    let driver = (Driver::connect(&options.socket, options.timeout).await)
        .doing("ask the CSI driver what it can do")?;
    tracing::info!(driver = driver.plugin.name, "the driver is ready");
    let sent = Default::default();
    let clients = Clients {
        client,
        driver,
        sent,
    };
    watches::serve(clients).await;
    Ok(())
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    // The upper bound keeps within what gRPC's header can carry.
    match text.parse() {
        Ok(seconds @ 0.001..=86400.0) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected seconds, from 0.001 to 86400"),
    }
}
