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
    let mask = status.lines().find_map(|it| it.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|it| u64::from_str_radix(it.trim(), 16).ok());
    let hangup = (ignored.unwrap_or(0) & 1 == 0).then(SignalKind::hangup);
    let mut signals = futures::stream::SelectAll::new();
    let always = [SignalKind::interrupt(), SignalKind::terminate()];
    for kind in always.into_iter().chain(hangup) {
        let mut signal = signal(kind).doing("wait for signals")?;
        signals.push(futures::stream::poll_fn(move |it| signal.poll_recv(it)));
    }
    tokio::spawn(async move {
        signals.next().await?;
        // A bisection has a listener for each of its runs.
        static SAID: std::sync::Once = std::sync::Once::new();
        SAID.call_once(|| mention("stopping and cleaning up"));
        stop.cancel();
        (signals.next().await).map(|()| std::process::exit(Exit::Interrupted as i32))
    });
    Ok(())
}
