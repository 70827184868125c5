//! Takes each of a probe's events to the trial that it is about.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::health::Health;
use crate::cluster::Shared;
use crate::error::{Error, Result};
use crate::gate::{CallState, Order, Traffic};
use crate::history::{ApiCall, Call};
use crate::probe::{Probe, ProbeEvent, Request, unless_powered_off};
use crate::scenario::{Code, CsiMethod, GrpcCode, NodeNumber, Process};
use crate::secrets::Secrets;
use crate::system::lock;

/// A trial, as the router sees it. Each `node` is that of the probe or the gate.
#[async_trait]
pub trait Listener: Send + Sync {
    fn owns(&self, event: &ProbeEvent) -> bool;

    fn hear(&self, node: &str, event: ProbeEvent);

    fn knows_volume_of(&self, call: &Call) -> bool;

    /// The provisioner may have seen a claim before its trial has. This waits until that has too.
    async fn has_claim_for(&self, call: &Call) -> bool;

    /// Nothing unless the request is this trial's to record and to act on.
    fn caller_of(&self, node: NodeNumber, gate: &str, call: &ApiCall) -> Option<Process>;

    async fn on_csi_call(&self, node: NodeNumber, parked: ParkedCall, call: Call);

    /// `is_event` is for a piece of a watch that is already open.
    async fn on_api_call(&self, parked: ParkedCall, from: Process, call: ApiCall, is_event: bool);
}

/// A call that waits at a gate. Dropping it lets the call go on.
pub struct ParkedCall {
    probe: Probe,
    call: u64,
    /// Unlike `call`, it does not start again when the node does.
    pub number: u64,
}

impl ParkedCall {
    pub async fn order(&self, order: Order) -> Result<CallState> {
        let call = self.call;
        let state = unless_powered_off(self.probe.ask(Request::Order { call, order }).await)?;
        Ok(state.unwrap_or_else(|| CallState::unanswered(GrpcCode::Unavailable)))
    }

    pub fn has_lost_its_node(&self) -> bool {
        !self.probe.has_power()
    }

    pub async fn refuse(&self, code: Code) -> Result {
        self.order(Order::Refuse(code)).await.map(drop)
    }
}

impl Drop for ParkedCall {
    fn drop(&mut self) {
        let (call, order) = (self.call, Order::Release);
        self.probe.tell(Request::Order { call, order });
    }
}

pub struct EventRouter {
    health: Health,
    trials: Mutex<Vec<Weak<dyn Listener>>>,
    calls: AtomicU64,
}

impl EventRouter {
    pub fn new(health: Health) -> Arc<Self> {
        let trials = Mutex::default();
        Arc::new(Self {
            health,
            trials,
            calls: 1.into(),
        })
    }

    pub async fn open_probe(
        self: &Arc<Self>,
        cluster: &Shared,
        number: NodeNumber,
        node: &str,
    ) -> Result<Probe> {
        let (arrivals, mut arrived) = mpsc::unbounded_channel();
        let (name, router) = (node.to_owned(), self.clone());
        let hear = move |event| match event {
            ProbeEvent::Arrived { call, traffic } => drop(arrivals.send((call, traffic))),
            event => router.hear(&name, event),
        };
        let opened = Probe::open(node, cluster.connector(number), hear).await?;
        let (router, probe) = (self.clone(), opened.of_this_boot());
        tokio::spawn(async move {
            while let Some((call, traffic)) = arrived.recv().await {
                let parked = ParkedCall {
                    probe: probe.clone(),
                    call,
                    number: router.calls.fetch_add(1, Ordering::Relaxed),
                };
                tokio::spawn((router.clone()).route(number, parked, traffic));
            }
        });
        Ok(opened)
    }

    pub fn join(&self, trial: &Arc<dyn Listener>) {
        lock(&self.trials).push(Arc::downgrade(trial));
    }

    pub fn leave(&self, trial: &Arc<dyn Listener>) {
        lock(&self.trials).retain(|other| !other.ptr_eq(&Arc::downgrade(trial)));
    }

    fn trials(&self) -> Vec<Arc<dyn Listener>> {
        Vec::from_iter(lock(&self.trials).iter().filter_map(Weak::upgrade))
    }

    fn hear(&self, node: &str, event: ProbeEvent) {
        if let Some(trial) = self.trials().iter().find(|it| it.owns(&event)) {
            trial.hear(node, event);
        } else if let ProbeEvent::Blind { .. } = event {
            // Its trial has ended.
        } else if let Some(error) = trouble_in(event, &self.health.secrets) {
            self.health.mark_broken(&error);
        }
    }

    /// A call that is nobody's goes through untouched and unrecorded.
    async fn route(self: Arc<Self>, node: NodeNumber, parked: ParkedCall, traffic: Traffic) {
        match traffic {
            Traffic::Csi(call) => {
                if let Some(trial) = self.owner_of(&call).await {
                    trial.on_csi_call(node, parked, call).await;
                }
            }
            Traffic::Api {
                gate,
                call,
                is_watch_event: is_event,
            } => {
                let mut trials = self.trials().into_iter();
                let owner = trials.find_map(|it| Some((it.caller_of(node, &gate, &call)?, it)));
                if let Some((from, trial)) = owner {
                    trial.on_api_call(parked, from, call, is_event).await;
                }
            }
        }
    }

    async fn owner_of(&self, call: &Call) -> Option<Arc<dyn Listener>> {
        let trials = self.trials();
        let known = trials.iter().find(|it| it.knows_volume_of(call));
        if known.is_some() || call.method != CsiMethod::CreateVolume {
            return known.cloned();
        }
        for trial in trials {
            if trial.has_claim_for(call).await {
                return Some(trial);
            }
        }
        None
    }
}

/// A log is blanked before it is cut.
pub fn trouble_in(mut event: ProbeEvent, secrets: &Secrets) -> Option<Error> {
    if let ProbeEvent::Exited { log, .. } = &mut event {
        *log = secrets.blank_or_withhold(log);
    }
    event.into_error()
}
