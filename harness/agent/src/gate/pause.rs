//! Stops a driver in the middle of a call, so that a fault is sure to come before its answer.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rustix::process::{PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use tokio::net::UnixStream;
use tokio::sync::{Mutex, MutexGuard};

/// For an answer that was sent just before the stop, or a request just after it.
pub const IN_TRANSIT: Duration = Duration::from_millis(30);

/// The process that listens on a socket. It goes on when this is dropped.
pub struct Callee {
    process: OwnedFd,
    _turn: MutexGuard<'static, ()>,
}

/// The end of one pause would end another too.
static TURN: Mutex<()> = Mutex::const_new(());

impl Callee {
    pub async fn of(socket: &Path) -> io::Result<Self> {
        let _turn = TURN.lock().await;
        let peer = rustix::net::sockopt::socket_peercred(UnixStream::connect(socket).await?)?;
        let process = pidfd_open(peer.pid, PidfdFlags::empty())?;
        Ok(Self { process, _turn })
    }

    /// Nothing if the driver is now stopped, and `call` has no answer.
    pub async fn stop_during<T>(
        &self,
        call: &mut (impl Future<Output = T> + Unpin),
        after: Duration,
    ) -> Option<T> {
        if !after.is_zero() {
            // The runtime's own timers are too coarse for a call of a millisecond.
            let slept = tokio::task::spawn_blocking(move || std::thread::sleep(after));
            tokio::select! {
                answer = &mut *call => return Some(answer),
                _ = slept => {}
            }
        }
        // If it has ended, the call fails by itself.
        let _ = pidfd_send_signal(&self.process, Signal::STOP);
        tokio::time::timeout(IN_TRANSIT, call).await.ok()
    }
}

impl Drop for Callee {
    fn drop(&mut self) {
        let _ = pidfd_send_signal(&self.process, Signal::CONT);
    }
}
