//! What runs in a Job's pods.

use std::fs;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, AttachParams};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncWriteExt;
use tokio_util::sync::CancellationToken;

use crate::cluster::{ENTRYPOINT, IN_CLUSTER, client_of};
use crate::error::{Doing, Error, Exit, Result};
use crate::progress::activity;
use crate::report::JSON_FILE;
use crate::signals::stop_on_signals;
use crate::system::{OWN_EXECUTABLE, until};

pub const RESULTS_POD: &str = "plugfest-results";
/// The variable that tells that pod how many shards there are.
pub const SHARDS: &str = "SHARDS";
pub const OUT: &str = "/out";
const MERGED: &str = "plugfest-out";
const START_TIME: Duration = Duration::from_secs(300);
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
pub struct ShardOptions {
    #[arg(long)]
    shards: usize,
    #[arg(long, env = "JOB_COMPLETION_INDEX")]
    index: usize,
    #[arg(last = true)]
    args: Vec<String>,
}

fn plugfest() -> Command {
    let mut command = Command::new(OWN_EXECUTABLE);
    command.arg0("plugfest").stdin(Stdio::null());
    command
}

fn folder_of(shard: usize) -> PathBuf {
    Path::new(OUT).join(format!("shard-{shard}"))
}

/// It passes once its results are stored, whatever they say, so that the Job lets the other shards end.
pub async fn shard(
    ShardOptions {
        shards,
        index,
        args,
    }: ShardOptions,
) -> Result {
    let (shard, stop) = (index + 1, CancellationToken::new());
    let (client, _) = client_of(IN_CLUSTER).await?;
    let pods = Api::<Pod>::default_namespaced(client);
    stop_on_signals(stop.clone())?;
    let mut run = plugfest();
    run.args([
        "run",
        "--cluster=existing",
        &format!("--context={IN_CLUSTER}"),
        &format!("--shard={shard}/{shards}"),
    ]);
    run.arg("--out")
        .arg(folder_of(shard))
        .args(args)
        .env("PLUGFEST_CACHE", Path::new(OUT).join("cache"));
    let mut run = tokio::process::Command::from(run)
        .spawn()
        .doing("start the run")?;
    if stop.run_until_cancelled(run.wait()).await.is_none()
        && let Some(pid) = run.id().and_then(|it| Pid::from_raw(it.cast_signed()))
    {
        kill_process(pid, Signal::TERM).doing("stop the run")?;
    }
    run.wait().await.doing("wait for the run")?;
    let mut archive = tar::Builder::new(Vec::new());
    // A run that never began has no folder, and its shard must still be seen to have ended.
    let packed = fs::create_dir_all(folder_of(shard))
        .and_then(|()| archive.append_dir_all(".", folder_of(shard)));
    let archive = packed
        .and_then(|()| archive.into_inner())
        .doing("pack the results")?;
    let _sending = activity("handing the results over");
    let command = [
        ENTRYPOINT,
        "job-store",
        &shard.to_string(),
        &archive.len().to_string(),
    ]
    .map(str::to_owned);
    let options = AttachParams::default()
        .stdin(true)
        .stdout(false)
        .stderr(false);
    let open = || async {
        (pods.exec(RESULTS_POD, command.clone(), &options).await)
            .doing("reach the pod for the results")
    };
    let mut storing = until(START_TIME, open).await?;
    let (status, input) = (storing.take_status(), storing.stdin());
    let (status, mut input) = status
        .zip(input)
        .ok_or("it has no input")
        .doing("send the results")?;
    input.write_all(&archive).await.doing("send the results")?;
    match status.await {
        Some(it) if it.status.as_deref() == Some("Success") => Ok(()),
        ended => Err(Error::failed(
            "store the results",
            ended.and_then(|it| it.message).unwrap_or_default(),
        )),
    }
}

/// Takes an archive of that many bytes from its input, since an older API server cannot end that.
pub fn store(shard: usize, bytes: u64) -> Result {
    let (draft, mut input) = (
        folder_of(shard).with_extension("partial"),
        io::stdin().take(bytes),
    );
    let mut store = || {
        tar::Archive::new(&mut input).unpack(&draft)?;
        io::copy(&mut input, &mut io::sink())?;
        fs::rename(&draft, folder_of(shard))
    };
    store().doing(format!("store the results of shard {shard}"))
}

/// Waits for every shard, and prints the merged results as a tar archive.
pub async fn results() -> Result<Exit> {
    let shards = std::env::var(SHARDS).ok().and_then(|it| it.parse().ok());
    let why = "this is for the pod plugfest-results that `plugfest job` describes";
    let shards: usize = shards.ok_or_else(|| Error::Usage(why.to_owned()))?;
    for shard in 1..=shards {
        let _waiting = activity(format!("waiting for shard {shard} of {shards}"));
        while !folder_of(shard).exists() {
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
        if !folder_of(shard).join(JSON_FILE).exists() {
            let problem = format!("shard {shard} has ended without a report");
            return Err(Error::unmet(
                problem,
                "see `kubectl logs` of the Job's pods",
            ));
        }
    }
    let merged = tempfile::tempdir_in(OUT).doing("make a folder")?;
    let mut merge = plugfest();
    merge
        .arg("merge")
        .args((1..=shards).map(folder_of))
        .args(["--out", MERGED]);
    let ended = merge
        .current_dir(&merged)
        .stdout(io::stderr())
        .status()
        .doing("merge the results")?;
    let mut archive = tar::Builder::new(io::stdout());
    let packed = archive.append_dir_all(MERGED, merged.path().join(MERGED));
    packed
        .and_then(|()| archive.finish())
        .doing("print the results")?;
    Ok(match ended.code() {
        Some(0) => Exit::Passed,
        Some(1) => Exit::Failed,
        _ => Exit::Inconclusive,
    })
}
