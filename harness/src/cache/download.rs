//! Downloads one file of the conda channel, with retries and a progress bar.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rattler_conda_types::ChannelConfig;
use reqwest::{Client, StatusCode, Url};
use sha2::{Digest, Sha256};

use crate::console::mention;
use crate::error::{Doing, Error, Result};
use crate::progress::{Activity, BARS, activity};

const RETRIES: usize = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(if cfg!(test) { 1 } else { 500 });
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const BAR: &str = "{msg:48!} {wide_bar} {bytes:>10} of {total_bytes:10} {elapsed:>3}";

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Network(#[from] reqwest::Error),
    #[error(transparent)]
    Disk(#[from] io::Error),
}

#[derive(Clone)]
pub struct Channel {
    base: Url,
}

impl Channel {
    pub fn from_environment(root: &Path) -> Result<Self> {
        match std::env::var("PLUGFEST_CHANNEL") {
            Ok(mirror) if !mirror.is_empty() => Self::at(&mirror),
            _ => {
                let config = ChannelConfig::default_with_root_dir(root.to_owned());
                let channel = rattler_conda_types::Channel::from_name("conda-forge", &config);
                Self::at(channel.base_url.as_str())
            }
        }
    }

    pub fn at(address: &str) -> Result<Self> {
        match Url::parse(&format!("{}/linux-64/", address.trim_end_matches('/'))) {
            Ok(base) if ["http", "https"].contains(&base.scheme()) => Ok(Self { base }),
            _ => Err(Error::Usage(
                "PLUGFEST_CHANNEL must be the http or https address of a conda-forge mirror".into(),
            )),
        }
    }

    /// Saves `file` as `target`, and returns its SHA-256 in hexadecimal.
    pub async fn download(&self, file: &str, target: &Path) -> Result<String> {
        let url = self.base.join(file).doing(format!("locate {file}"))?;
        let (client, (bar, _activity)) = (client()?, announce(file));
        let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE);
        let attempts = (|| attempt(&client, &url, target, &bar))
            .retry(pauses.with_max_times(RETRIES))
            .when(|it| matches!(it, Failure::Network(error) if is_transient(error)))
            .notify(|error, _| tracing::debug!(file, %error, "download failed, trying again"));
        attempts.await.map_err(|failure| match failure {
            Failure::Network(error) => unreachable(url, error),
            Failure::Disk(error) => Error::unmet(
                format!("cannot write {}: {error}", target.display()),
                "make room there, or set PLUGFEST_CACHE to another directory",
            ),
        })
    }
}

/// Shows a bar until it is dropped, or lines if nobody is watching.
fn announce(file: &str) -> (ProgressBar, Option<Activity>) {
    if !io::stderr().is_terminal() {
        return (ProgressBar::hidden(), Some(say_downloading(file)));
    }
    let style = ProgressStyle::with_template(BAR).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = BARS.add(ProgressBar::no_length().with_style(style));
    let bar = (bar.with_message(file.to_owned())).with_finish(ProgressFinish::AndClear);
    // Its clock runs even while nothing arrives.
    bar.enable_steady_tick(Duration::from_secs(1));
    (bar, None)
}

pub fn say_downloading(what: &str) -> Activity {
    mention(format_args!("downloading {what}"));
    activity(format!("downloading {what}"))
}

fn client() -> Result<Client> {
    crate::system::cryptography();
    Client::builder()
        .user_agent(concat!("plugfest/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .build()
        .doing("set up downloads")
}

async fn attempt(
    client: &Client,
    url: &Url,
    target: &Path,
    bar: &ProgressBar,
) -> Result<String, Failure> {
    let mut response = client.get(url.clone()).send().await?.error_for_status()?;
    bar.reset();
    if let Some(length) = response.content_length() {
        bar.set_length(length);
    }
    let (mut file, mut sum) = (File::create(target)?, Sha256::new());
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk)?;
        sum.update(&chunk);
        bar.inc(chunk.len() as u64);
    }
    Ok(hex::encode(sum.finalize()))
}

fn is_transient(error: &reqwest::Error) -> bool {
    match error.status() {
        Some(StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS) => true,
        Some(status) => status.is_server_error(),
        None => !error.is_builder() && !error.is_redirect(),
    }
}

fn unreachable(mut url: Url, error: reqwest::Error) -> Error {
    // A mirror's address may hold credentials, and this message ends up in CI logs.
    let _ = (url.set_username(""), url.set_password(None));
    let cause = plugfest_contract::explain(&error.without_url());
    Error::unmet(
        format!("cannot download {url}: {cause}"),
        "check the network and HTTPS_PROXY, or set PLUGFEST_CHANNEL to a mirror of conda-forge",
    )
}
