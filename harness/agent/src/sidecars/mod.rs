//! Small equivalents of external-provisioner, external-attacher and external-resizer.
//!
//! `claim`, `topology`, `volume`, `attachment` and `expansion` decide; `provisioner`, `reclaimer`,
//! `attacher` and `resizer` act. Watches only say where there is work. A worker reads its object
//! afresh, so a stale copy never repeats a call to the driver.
//!
//! Left out: leader election, strict topology, data sources, comparing attachments with the
//! driver's own list, and lowering a request whose expansion has failed.

mod api;
mod attacher;
mod attachment;
mod capability;
mod claim;
mod driver;
mod expansion;
mod failure;
pub mod parameters;
mod provisioner;
mod reclaimer;
mod resizer;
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
use crate::scenario::Component;

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// The socket of the driver's controller service
    #[arg(long, value_name = "PATH")]
    pub socket: PathBuf,
    /// The deadline of each call to the driver [default: 10 to provision, 15 to attach]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub timeout: Option<Duration>,
    /// Be only this one of the three
    #[arg(long, value_name = "SIDECAR")]
    pub only: Option<Component>,
    /// Send the names of the claim and of the PV with each CreateVolume
    #[arg(long)]
    pub extra_create_metadata: bool,
}

/// Never returns unless it fails.
pub async fn run(options: Options) -> Result {
    let mut config = (kube::Config::infer().await).doing("find the cluster")?;
    // The client's own retries would keep a watch away long after the API server is back.
    config.default_retry = false;
    let agent = (options.only).map(|it| http::HeaderValue::from_static(it.into()));
    config
        .headers
        .extend(agent.map(|it| (http::header::USER_AGENT, it)));
    let client = kube::Client::try_from(config).doing("connect to the cluster")?;
    let mut driver = (Driver::connect(&options.socket, options.timeout).await)
        .doing("ask the CSI driver what it can do")?;
    driver.plugin.gets_create_metadata = options.extra_create_metadata;
    tracing::info!(driver = driver.plugin.name, "the driver is ready");
    let sent = Default::default();
    let clients = Clients {
        client,
        driver,
        sent,
    };
    watches::serve(clients, options.only).await;
    Ok(())
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    // The upper bound keeps within what gRPC's header can carry.
    match text.parse() {
        Ok(seconds @ 0.001..=86400.0) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected seconds, from 0.001 to 86400"),
    }
}
