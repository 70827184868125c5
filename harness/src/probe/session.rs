//! One run's time with a probe: what it was told, and what must be undone when it ends.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::damage::Obstacle;
use super::guests::Guests;
use super::pod_tasks::PodTasks;
use super::protocol::{ProbeEvent, Request, Told};
use crate::gate::{Instruction, Traffic};
use crate::system::lock;

/// How long a session outlives its connection.
pub const RECONNECT_TIME: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Session {
    pub id: String,
    /// What the harness has not acknowledged, and the number of the newest.
    told: watch::Sender<(VecDeque<Told>, u64)>,
    pub guests: Mutex<Guests>,
    pub pod_tasks: Mutex<PodTasks>,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub last_asked: u64,
    /// Counts connections, so that the end of an old one is not taken for the end of the newest.
    pub connection: u64,
    last_call: u64,
    pub calls: BTreeMap<u64, mpsc::UnboundedSender<Instruction>>,
    pub undo: Vec<(String, Vec<Request>)>,
    pub obstacles: BTreeMap<String, Obstacle>,
    pub servers: JoinSet<()>,
}

impl Session {
    pub fn new(id: String) -> Self {
        Self {
            id,
            ..Default::default()
        }
    }

    pub fn tell(&self, probe_event: ProbeEvent) {
        self.told.send_modify(|(queue, number)| {
            *number += 1;
            queue.push_back(Told {
                number: *number,
                probe_event,
            });
        });
    }

    pub fn acknowledge(&self, seen: u64) {
        self.told.send_if_modified(|(queue, _)| {
            queue.drain(..queue.partition_point(|told| told.number <= seen));
            false
        });
    }

    /// Waits until there is something after `number`.
    pub async fn told_after(&self, number: u64) -> Vec<Told> {
        let mut told = self.told.subscribe();
        let told = told.wait_for(|(_, newest)| *newest > number).await;
        let after = |(queue, _): &(VecDeque<Told>, u64)| {
            queue
                .range(queue.partition_point(|it| it.number <= number)..)
                .cloned()
                .collect()
        };
        told.map(|told| after(&told)).unwrap_or_default()
    }

    pub fn report_guests(&self) {
        lock(&self.guests).drain(|probe_event| self.tell(probe_event));
    }
}

/// Whichever session is open. What outlives sessions reaches the harness through it.
#[derive(Clone, Default)]
pub struct CurrentSession(pub(super) Arc<Mutex<Option<Arc<Session>>>>);

impl CurrentSession {
    pub(super) fn session(&self) -> Option<Arc<Session>> {
        lock(&self.0).clone()
    }

    pub fn tell(&self, probe_event: ProbeEvent) {
        self.session().inspect(|session| session.tell(probe_event));
    }

    /// The orders for this call. They end when it is released, or when nobody is there to give any.
    pub fn announce(&self, traffic: Traffic) -> mpsc::UnboundedReceiver<Instruction> {
        let (sender, orders) = mpsc::unbounded_channel();
        if let Some(session) = self.session() {
            let mut state = lock(&session.state);
            state.last_call += 1;
            let call = state.last_call;
            state.calls.insert(call, sender);
            session.tell(ProbeEvent::Arrived { call, traffic });
        }
        orders
    }
}
