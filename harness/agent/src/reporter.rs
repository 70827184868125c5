//! How what happens on a node reaches the harness.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use tokio::sync::{mpsc, oneshot, watch};

use crate::protocol::{CallState, Order, ProbeEvent, SentEvent, Traffic};
use crate::system::lock;

type Instruction = (Order, oneshot::Sender<CallState>);

/// One session's events, and its calls that wait at a gate.
#[derive(Default)]
pub struct Outbox {
    /// What the harness has not acknowledged, and the number of the newest.
    told: watch::Sender<(VecDeque<SentEvent>, u64)>,
    /// Likewise with the number of the newest.
    calls: Mutex<(BTreeMap<u64, mpsc::UnboundedSender<Instruction>>, u64)>,
}

impl Outbox {
    pub fn tell(&self, event: ProbeEvent) {
        self.told.send_modify(|(queue, number)| {
            *number += 1;
            let number = *number;
            queue.push_back(SentEvent { number, event });
        });
    }

    pub fn acknowledge(&self, seen: u64) {
        self.told.send_if_modified(|(queue, _)| {
            queue.drain(..queue.partition_point(|told| told.number <= seen));
            false
        });
    }

    /// Waits until there is something after `number`.
    pub async fn events_after(&self, number: u64) -> Vec<SentEvent> {
        let mut told = self.told.subscribe();
        let told = told.wait_for(|(_, newest)| *newest > number).await;
        let after = |(queue, _): &(VecDeque<SentEvent>, u64)| {
            let start = queue.partition_point(|it| it.number <= number);
            queue.range(start..).cloned().collect()
        };
        told.map(|told| after(&told)).unwrap_or_default()
    }

    /// The answer is an error if no such call waits.
    pub fn order(&self, call: u64, order: Order) -> oneshot::Receiver<CallState> {
        let (sender, state) = oneshot::channel();
        (lock(&self.calls).0.get(&call)).map(|orders| orders.send((order, sender)));
        state
    }

    pub fn release(&self, call: u64) {
        lock(&self.calls).0.remove(&call);
    }
}

/// Reports to whichever session is open, so what has one may outlive sessions.
#[derive(Clone, Default)]
pub struct Reporter(Arc<Mutex<Option<Arc<Outbox>>>>);

impl Reporter {
    /// The calls of the session before are released.
    pub(crate) fn report_to(&self, outbox: Option<Arc<Outbox>>) {
        if let Some(earlier) = std::mem::replace(&mut *lock(&self.0), outbox) {
            lock(&earlier.calls).0.clear();
        }
    }

    pub(crate) fn tell(&self, event: ProbeEvent) {
        lock(&self.0).as_ref().inspect(|outbox| outbox.tell(event));
    }

    /// The orders for this call. They end when it is released, or when nobody is there to give any.
    pub(crate) fn announce(&self, traffic: Traffic) -> mpsc::UnboundedReceiver<Instruction> {
        let (sender, orders) = mpsc::unbounded_channel();
        if let Some(outbox) = &*lock(&self.0) {
            let (calls, call) = &mut *lock(&outbox.calls);
            *call += 1;
            calls.insert(*call, sender);
            let call = *call;
            outbox.tell(ProbeEvent::Arrived { call, traffic });
        }
        orders
    }
}
