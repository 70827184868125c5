//! Stopping on a signal.

use futures::StreamExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::console::mention;
use crate::error::{Doing, Exit, Result};

/// The first signal asks for a clean stop. The second ends the process.
pub fn stop_on_signals(stop: CancellationToken) -> Result {
    // Under nohup, a hangup is to be ignored.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|it| u64::from_str_radix(it.strip_prefix("SigIgn:")?.trim(), 16).ok());
    let hangup = (ignored.unwrap_or(0) & 1 == 0).then(SignalKind::hangup);
    let mut signals = futures::stream::SelectAll::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()]
        .into_iter()
        .chain(hangup)
    {
        let mut signal = signal(kind).doing("wait for signals")?;
        signals.push(futures::stream::poll_fn(move |context| {
            signal.poll_recv(context)
        }));
    }
    tokio::spawn(async move {
        signals.next().await?;
        mention("stopping and cleaning up");
        stop.cancel();
        (signals.next().await).map(|()| std::process::exit(Exit::Interrupted as i32))
    });
    Ok(())
}
