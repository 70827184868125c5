//! What happens to each of a trial's calls at a gate.

use super::faults::Fault;
use super::trial::Trial;
use crate::error::Result;
use crate::gate::{CallState, Match, Order};
use crate::history::{Answer, ApiCall, Call, Event, Role, World};
use crate::probe::{Probe, Request};
use crate::scenario::{
    Code, Component, CsiMethod, Effect, GrpcCode, NodeNumber, Point, Process, Subject, Verb,
};
use crate::storage::Plugins;

const BINDING: &str = "pods/binding";
/// What a caller sees of a connection that breaks. An API gate hangs up instead.
const CUT: Code = Code::Grpc(GrpcCode::Unavailable);

/// A call that waits at a gate. Dropping it lets the call go on.
pub struct ParkedCall {
    pub probe: Probe,
    pub call: u64,
}

impl ParkedCall {
    async fn order(&self, order: Order) -> Result<CallState> {
        self.probe
            .ask(Request::Order {
                call: self.call,
                order,
            })
            .await
    }

    async fn refuse(&self, code: Code) -> Result {
        self.order(Order::Refuse(code)).await.map(drop)
    }
}

impl Drop for ParkedCall {
    fn drop(&mut self) {
        self.probe.tell(Request::Order {
            call: self.call,
            order: Order::Release,
        });
    }
}

struct Crossing {
    parked: ParkedCall,
    /// What to record when it is forwarded.
    event: Option<Event>,
    what: String,
    /// Nothing for the sidecars, which no step can crash.
    caller: Option<Process>,
    callee: Process,
    timed_out: Code,
}

pub(super) fn csi_match<'a>(world: &'a World, call: &Call, nodes: &[String]) -> Match<'a> {
    let aliases = world
        .header
        .volumes
        .keys()
        .filter(|volume| world.handle_of(volume) == Some(&call.volume));
    let volumes = world
        .volume_of_call(call)
        .into_iter()
        .chain(aliases.map(String::as_str))
        .collect();
    Match::Csi {
        method: call.method,
        volumes,
        node: nodes
            .iter()
            .position(|it| *it == call.node)
            .map(|it| it + 1),
    }
}

pub(super) fn api_match<'a>(world: &World, from: Process, call: &'a ApiCall) -> Match<'a> {
    let is_attachment_pod = || {
        world
            .all_pods
            .values()
            .any(|pod| pod.name == call.name && pod.role == Role::Attachment)
    };
    Match::Api {
        from,
        call,
        binds_an_attachment_pod: call.resource == BINDING && is_attachment_pod(),
        may_write_status: world.header.subject == Subject::Kubevirt
            && call.resource == "virtualmachineinstances"
            && matches!(call.verb, Verb::Update | Verb::Patch),
    }
}

impl Trial {
    /// For when such a call has had an effect. Had it gone past the gate, the checks on calls would
    /// hold for lack of evidence.
    pub(super) fn must_have_seen(&self, method: CsiMethod) {
        let is_unseen = |world: &World| {
            world.broken.is_none() && !world.calls.iter().any(|it| it.method == method)
        };
        if self.env.storage.capabilities.gated.is_ok() && self.recorder.look(is_unseen) {
            let reason = format!(
                "{method} reached the driver without passing its gate: check `pods` in the driver file"
            );
            self.record(Event::Broken { reason });
        }
    }

    /// `node` is where the gate is.
    pub(super) async fn intercept_csi(&self, node: NodeNumber, parked: ParkedCall, mut call: Call) {
        use CsiMethod::{
            ControllerPublishVolume, ControllerUnpublishVolume, CreateVolume, DeleteVolume,
        };
        call.id = format!("{node}.{}", parked.call);
        let (caller, callee) = match call.method {
            CreateVolume | DeleteVolume | ControllerPublishVolume | ControllerUnpublishVolume => {
                let name = self.env.storage.node_with_id(&call.node);
                call.node = name.unwrap_or(&call.node).to_owned();
                (None, Process::CSI_CONTROLLER)
            }
            _ => (
                Some(Process {
                    component: Component::Kubelet,
                    node,
                }),
                Process {
                    component: Component::CsiNode,
                    node,
                },
            ),
        };
        let (fault, what) = self.recorder.look(|world| {
            let what = format!(
                "{} for volume {}",
                call.method,
                world.volume_of_call(&call).unwrap_or_default()
            );
            (
                self.faults.fault_for(&csi_match(
                    world,
                    &call,
                    &self.env.probed.cluster.facts().nodes,
                )),
                what,
            )
        });
        let timed_out = Code::Grpc(GrpcCode::DeadlineExceeded);
        let crossing = Crossing {
            parked,
            event: Some(Event::Call(call)),
            what,
            caller,
            callee,
            timed_out,
        };
        self.break_on_error(match fault {
            Some(fault) => self.cross(&crossing, fault).await,
            None => self.forward(&crossing).await,
        });
    }

    pub(super) async fn intercept_api(
        &self,
        parked: ParkedCall,
        from: Process,
        call: ApiCall,
        is_news: bool,
    ) {
        if call.resource == BINDING && self.faults.has(&Point::Scheduling) {
            // The scheduler may have seen the pod before we have.
            let name = call.name.clone();
            let is_seen = move |world: &World| {
                world
                    .all_pods
                    .values()
                    .find(|it| it.name == name)
                    .map(drop)
                    .ok_or_else(String::new)
            };
            let _ = self.recorder.wait(self.timeout(None), is_seen).await;
        }
        let fault = self
            .recorder
            .look(|world| self.faults.fault_for(&api_match(world, from, &call)));
        let what =
            format!("{} {} {} from {from}", call.verb, call.resource, call.name).replace("  ", " ");
        let timed_out = if call.verb == Verb::Watch {
            CUT
        } else {
            Code::Http(504)
        };
        let (event, callee) = (
            (!is_news).then_some(Event::Request { from, call }),
            Process::API_SERVER,
        );
        match fault {
            Some(fault) => self.break_on_error(
                self.cross(
                    &Crossing {
                        parked,
                        event,
                        what,
                        caller: Some(from),
                        callee,
                        timed_out,
                    },
                    fault,
                )
                .await,
            ),
            None => event.into_iter().for_each(|event| self.record(event)),
        }
    }

    /// A hit is recorded once the gate has done its part, so that a step can wait for that.
    async fn cross(&self, crossing: &Crossing, mut fault: Fault) -> Result {
        let parked = &crossing.parked;
        match fault.gate.effect {
            Effect::Hold => {}
            Effect::HoldReply => self.forward(crossing).await?,
            Effect::Fail(code) => parked.refuse(code).await?,
            Effect::Lose => self
                .forward(crossing)
                .await
                .and(parked.refuse(crossing.timed_out).await)?,
            Effect::LoseEarly => parked
                .refuse(crossing.timed_out)
                .await
                .and(self.forward(crossing).await)?,
            Effect::CrashBefore(victim) => {
                self.crash(victim).await?;
                match crossing.caller == Some(victim) {
                    true => parked.refuse(CUT).await?,
                    false => self.forward(crossing).await?,
                }
            }
            Effect::CrashAfter(victim) => {
                self.forward(crossing).await?;
                self.crash(victim).await?;
                if victim == crossing.callee {
                    parked.refuse(CUT).await?;
                }
            }
        }
        self.record(Event::Hit {
            gate: fault.gate.name.clone(),
            what: crossing.what.clone(),
        });
        if !matches!(fault.gate.effect, Effect::Hold | Effect::HoldReply) {
            return Ok(());
        }
        match (fault.released().await, fault.gate.effect) {
            (Some(code), _) => parked.refuse(code).await,
            (None, Effect::Hold) if parked.order(Order::Look).await?.caller_waits => {
                self.forward(crossing).await
            }
            (None, _) => Ok(()),
        }
    }

    async fn forward(&self, crossing: &Crossing) -> Result {
        crossing
            .event
            .iter()
            .for_each(|event| self.record(event.clone()));
        let answer = match &self.env.storage.plugins {
            // kubelet starts a killed container again at once, and it is to stay down.
            Plugins::Pods(_)
                if crossing.callee.component.is_storage()
                    && self.faults.is_down(crossing.callee) =>
            {
                crossing.parked.refuse(CUT).await?;
                Some(Answer {
                    cut_off: true,
                    ..Answer::new(GrpcCode::Unavailable)
                })
            }
            _ => crossing.parked.order(Order::Forward).await?.answer,
        };
        if let (Some(Event::Call(call)), Some(answer)) = (&crossing.event, answer) {
            self.record(Event::Answer(Answer {
                id: call.id.clone(),
                ..answer
            }));
        }
        Ok(())
    }
}
