//! Takes each of a probe's events to the trial that it is about.

use std::sync::{Arc, Mutex, Weak};

use tokio::sync::watch;

use super::interception::ParkedCall;
use super::trial::Trial;
use crate::excerpt::last_lines;
use crate::gate::Traffic;
use crate::history::{Call, Event};
use crate::objects::{CLAIMS, uid_of};
use crate::probe::ProbeEvent;
use crate::scenario::{CsiMethod, NodeNumber, Process};
use crate::storage::Secrets;
use crate::subject::virt_controller::LEASE_LOST;
use crate::system::lock;

pub struct EventRouter {
    pub secrets: Secrets,
    trials: Mutex<Vec<Weak<Trial>>>,
    /// Why the cluster can no longer be trusted.
    broken: watch::Sender<Option<String>>,
}

impl EventRouter {
    pub fn new(secrets: Secrets) -> Self {
        Self {
            secrets,
            trials: Mutex::default(),
            broken: Default::default(),
        }
    }

    pub fn join(&self, trial: &Arc<Trial>) {
        lock(&self.trials).push(Arc::downgrade(trial));
    }

    pub fn leave(&self, trial: &Arc<Trial>) {
        lock(&self.trials).retain(|other| other.as_ptr() != Arc::as_ptr(trial));
    }

    fn trials(&self) -> Vec<Arc<Trial>> {
        lock(&self.trials)
            .iter()
            .filter_map(Weak::upgrade)
            .collect()
    }

    pub fn why_broken(&self) -> Option<String> {
        self.broken.borrow().clone()
    }

    pub fn mark_broken(&self, reason: String) {
        self.broken
            .send_modify(|broken| *broken = broken.take().or(Some(self.secrets.blank(&reason))));
    }

    pub async fn breaks(&self) -> String {
        let _ = self.broken.subscribe().wait_for(Option::is_some).await;
        self.why_broken().unwrap_or_default()
    }

    /// For all events but a call's arrival.
    pub fn hear(&self, node: &str, probe_event: ProbeEvent) {
        let mut trials = self.trials().into_iter();
        let owner = match &probe_event {
            ProbeEvent::Io { pod, .. } | ProbeEvent::Blind { pod, .. } => {
                trials.find(|it| it.recorder.look(|world| world.all_pods.contains_key(pod)))
            }
            ProbeEvent::Exited { name, .. } => trials.find(|it| it.process_named(name).is_some()),
            _ => None,
        };
        match (probe_event, owner) {
            (ProbeEvent::Io { pod, report }, Some(trial)) => {
                trial.must_have_seen(CsiMethod::NodePublishVolume);
                trial.record(Event::Io {
                    node: node.to_owned(),
                    pod,
                    report,
                })
            }
            (ProbeEvent::Exited { name, log, .. }, Some(trial))
                if last_lines(&log).contains(LEASE_LOST) =>
            {
                trial.mourn_the_lease(name)
            }
            // Its trial has ended.
            (ProbeEvent::Blind { .. }, None) => {}
            (probe_event, owner) => match (self.trouble_in(probe_event), owner) {
                (Some(reason), Some(trial)) => trial.record(Event::Broken { reason }),
                (Some(reason), None) => self.mark_broken(reason),
                (None, _) => {}
            },
        }
    }

    fn trouble_in(&self, mut probe_event: ProbeEvent) -> Option<String> {
        if let ProbeEvent::Exited { log, .. } = &mut probe_event {
            *log = self.secrets.blank_or_withhold(log);
        }
        probe_event.into_error().map(|it| it.explain())
    }

    /// A call that is nobody's goes through untouched and unrecorded.
    pub async fn route(&self, node: NodeNumber, parked: ParkedCall, traffic: Traffic) {
        match traffic {
            Traffic::Csi(call) => {
                if let Some(trial) = self.owner_of(&call).await {
                    trial.intercept_csi(node, parked, call).await;
                }
            }
            Traffic::Api {
                gate,
                call,
                is_news,
            } => {
                let shared = gate
                    .parse()
                    .ok()
                    .map(|component| Process { component, node });
                let owner = self.trials().into_iter().find_map(|trial| {
                    let from = trial
                        .process_named(&gate)
                        .or(shared.filter(|_| trial.is_about(&call)))?;
                    Some((trial, from))
                });
                if let Some((trial, from)) = owner {
                    trial.intercept_api(parked, from, call, is_news).await;
                }
            }
        }
    }

    async fn owner_of(&self, call: &Call) -> Option<Arc<Trial>> {
        let trials = self.trials();
        let known = trials.iter().find(|it| {
            it.recorder
                .look(|world| world.volume_of_call(call).is_some())
        });
        if known.is_some() || call.method != CsiMethod::CreateVolume {
            return known.cloned();
        }
        // The provisioner may have seen the claim before its trial has.
        for trial in trials {
            let claims = trial.objects(CLAIMS).list("").await.unwrap_or_default().0;
            if claims
                .iter()
                .any(|claim| call.volume.contains(uid_of(claim)))
            {
                let call = call.clone();
                let seen = trial.recorder.wait(trial.timeout(None), move |it| {
                    it.volume_of_call(&call).map(drop).ok_or_else(String::new)
                });
                return seen.await.ok().map(|()| trial.clone());
            }
        }
        None
    }
}
