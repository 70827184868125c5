//! One run's time with a probe: what it was told, and what must be undone when it ends.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::task::JoinSet;

use super::damage::BusyDisk;
use super::guests::Guests;
use super::pod_tasks::PodTasks;
use crate::protocol::Request;
use crate::reporter::Outbox;
use crate::system::lock;

#[derive(Default)]
pub struct Session {
    pub id: String,
    pub outbox: Arc<Outbox>,
    pub guests: Mutex<Guests>,
    pub pod_tasks: Mutex<PodTasks>,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub last_request: u64,
    /// Counts connections, so that the end of an old one is not taken for the end of the newest.
    pub connection: u64,
    /// The process at the other end of the newest, if that is on this node.
    pub relay: Option<rustix::process::Pid>,
    pub undo: Vec<(String, Vec<Request>)>,
    pub open_disks: BTreeMap<std::path::PathBuf, std::fs::File>,
    pub busy_disks: BTreeMap<String, BusyDisk>,
    pub servers: JoinSet<()>,
}

impl Session {
    pub fn report_guests(&self) {
        lock(&self.guests).drain(|event| self.outbox.tell(event));
    }

    /// Until the session ends.
    pub fn serve(&self, server: impl Future<Output = ()> + Send + 'static) {
        lock(&self.state).servers.spawn(server);
    }
}
