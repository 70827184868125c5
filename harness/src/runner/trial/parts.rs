//! A trial's parts, and which of them gets each of the probes' events and calls. Each part has one
//! job, and keeps its state to itself.

use std::sync::Arc;

use async_trait::async_trait;

use super::context::Context;
use super::disks::Disks;
use super::faults::Faults;
use super::interception::{on_api_call, on_csi_call};
use super::observer::Observer;

use super::workloads::Workloads;
use crate::history::{ApiCall, Call, World};
use crate::objects::{ATTACHMENTS, CLAIMS, Kind, Object, PVS};
use crate::probe::ProbeEvent;
use crate::runner::event_router::{Listener, ParkedCall, trouble_in};
use crate::scenario::{NodeNumber, Process};

use crate::subject::virt_controller::has_lost_its_lease;

pub struct Trial {
    pub cx: Arc<Context>,
    /// Set once the claims that the scenario begins with are there.
    pub first_claims: tokio::sync::OnceCell<()>,
    pub workloads: Workloads,
    pub disks: Disks,
    pub faults: Arc<Faults>,
    pub observer: Arc<Observer>,
}

impl Trial {
    pub fn new(cx: Context) -> Self {
        let cx = Arc::new(cx);
        let faults = Arc::new(Faults::new(&cx));
        Self {
            first_claims: Default::default(),
            workloads: Workloads::default(),
            disks: Disks::default(),
            observer: Arc::new(Observer::new(&cx, &faults)),

            faults,
            cx,
        }
    }
}

#[async_trait]
impl Listener for Trial {
    fn owns(&self, event: &ProbeEvent) -> bool {
        match event {
            ProbeEvent::Io { pod, .. } | ProbeEvent::Blind { pod, .. } => {
                (self.cx.history).look(|world| world.all_pods.contains_key(pod))
            }
            ProbeEvent::Exited { name, .. } => self.cx.subject.process_named(name).is_some(),
            _ => false,
        }
    }

    fn hear(&self, node: &str, event: ProbeEvent) {
        match event {
            ProbeEvent::Io { pod, report } => self.observer.see_io(node, pod, report),
            ProbeEvent::Exited { name, log, .. } if has_lost_its_lease(&log) => {
                self.faults.crashes.restart_after_a_lost_lease(name)
            }
            event => {
                let trouble = trouble_in(event, &self.cx.env.probed.secrets);
                self.cx.history.break_on_error(trouble.map_or(Ok(()), Err))
            }
        }
    }

    fn knows_volume_of(&self, call: &Call) -> bool {
        (self.cx.history).look(|world| world.volumes.of_call(call).is_some())
    }

    async fn has_claim_for(&self, call: &Call) -> bool {
        let (cx, name) = (&self.cx, call.volume.clone());
        let claims = cx.objects(CLAIMS).read_all::<Object>("").await;
        if !(claims.iter().flatten()).any(|it| call.volume.contains(&it.metadata.uid)) {
            return false;
        }
        let is_seen = move |it: &World| {
            let claim = it.volumes.claim_named_in(&name);
            claim.map(drop).ok_or_else(String::new)
        };
        // It may be none of the scenario's, as the claim for CDI's scratch space is.
        cx.history.wait(cx.timeout(None), is_seen).await.is_ok() && self.knows_volume_of(call)
    }

    fn caller_of(&self, node: NodeNumber, gate: &str, call: &ApiCall) -> Option<Process> {
        let shared = gate.parse().ok().filter(|_| is_about(&self.cx, call));
        let shared = shared.map(|component| Process { component, node });
        self.cx.subject.process_named(gate).or(shared)
    }

    async fn on_csi_call(&self, node: NodeNumber, parked: ParkedCall, call: Call) {
        on_csi_call(&self.faults, node, parked, call).await
    }

    async fn on_api_call(&self, parked: ParkedCall, from: Process, call: ApiCall, is_event: bool) {
        on_api_call(&self.faults, parked, from, call, is_event).await
    }
}

/// For a call of a shared component's.
fn is_about(cx: &Context, call: &ApiCall) -> bool {
    let is_our_volume = |world: &World| {
        world.attachments.contains_key(&call.name) || world.volumes.all_pvs.contains_key(&call.name)
    };
    let is_about = |kind: Kind| call.resource.starts_with(kind.1) && !call.name.is_empty();
    // No other trial runs on its cluster.
    let is_alone = cx.plan.is_disruptive();
    match call.namespace.as_str() {
        "" if is_about(PVS) || is_about(ATTACHMENTS) => is_alone && cx.history.look(is_our_volume),
        "" | "kube-node-lease" => is_alone,
        namespace => namespace == cx.namespace,
    }
}
