//! What happens to each of a trial's calls at a gate. Each effect has one arm in [`GatedCall::inject`].

use std::time::Duration;

use super::faults::{Faults, Hit};
use crate::error::{Doing, Result};
use crate::gate::{CallState, Match, Order};
use crate::history::{Answer, ApiCall, Call, Event, World};
use crate::runner::event_router::ParkedCall;
use crate::scenario::{Code, Component, Effect, GrpcCode, NodeNumber, Point, Process, Verb};
use crate::storage::Plugins;
use crate::subject::may_write_status;
use crate::system::lock;

const BINDING: &str = "pods/binding";
/// What a caller sees of a connection that breaks. An API gate hangs up instead.
const CUT: Code = Code::Grpc(GrpcCode::Unavailable);

pub fn csi_match<'a>(world: &'a World, call: &Call) -> Match<'a> {
    let volumes = world.header.volumes.keys().map(String::as_str);
    let aliases = volumes.filter(|it| world.volumes.handle_of(it) == Some(&call.volume));
    let node = world.header.nodes.iter().position(|it| *it == call.node);
    Match::Csi {
        method: call.method,
        volumes: (world.volumes.of_call(call).into_iter().chain(aliases)).collect(),
        node: node.map(|it| it + 1),
    }
}

pub fn api_match<'a>(world: &World, from: Process, call: &'a ApiCall) -> Match<'a> {
    let mut pods = world.all_pods.values();
    Match::Api {
        from,
        call,
        binds: (call.resource == BINDING)
            .then(|| pods.find(|it| it.name == call.name))
            .flatten()
            .map(|it| it.role),
        may_write_status: may_write_status(world.header.subject, call),
    }
}

/// `node` is where the gate is.
pub async fn on_csi_call(faults: &Faults, node: NodeNumber, parked: ParkedCall, mut call: Call) {
    let (cx, on_node) = (&faults.cx, |component| Process { component, node });
    call.id = format!("{node}.{}", parked.number);
    let (caller, callee) = match call.method.is_of_a_node() {
        true => (on_node(Component::Kubelet), on_node(Component::CsiNode)),
        false => (Process::only(call.method.caller()), Process::CSI_CONTROLLER),
    };
    if let Some(name) = cx
        .env
        .storage
        .node_with_id(&call.node)
        .filter(|_| !call.method.is_of_a_node())
    {
        call.node = name.to_owned();
    }
    let may_interrupt = |world: &World| faults.gates.may_interrupt(&csi_match(world, &call));
    let turn = match cx.history.look(may_interrupt) {
        true => Some(faults.interruptible.lock().await),
        false => None,
    };
    let (hit, what) = cx.history.look(|world| {
        let volume = world.volumes.of_call(&call).unwrap_or_default();
        let what = format!("{} for volume {volume}", call.method);
        (faults.gates.hit_by(&csi_match(world, &call)), what)
    });
    // While another call is with the driver, a pause or a crash would hit that one too.
    let will_interrupt = |world: &World| faults.gates.will_interrupt(&csi_match(world, &call));
    let interrupts = hit.as_ref().is_some_and(|it| it.gate.effect.interrupts());
    let _turn = turn.filter(|_| interrupts || cx.history.look(will_interrupt));
    let gated = GatedCall {
        faults,
        parked,
        event: Some(Event::Call(call)),
        caller,
        callee,
        timed_out: Code::Grpc(GrpcCode::DeadlineExceeded),
    };
    cx.history.break_on_error(match hit {
        Some(hit) => gated.inject(hit, what).await,
        None => gated.forward().await,
    })
}

pub async fn on_api_call(
    faults: &Faults,
    parked: ParkedCall,
    from: Process,
    call: ApiCall,
    is_event: bool,
) {
    let (cx, gates) = (&faults.cx, &faults.gates);
    if call.resource == BINDING
        && (gates.has(&Point::Scheduling) || gates.has(&Point::SchedulingLauncher))
    {
        // The scheduler may have seen the pod before we have.
        let name = call.name.clone();
        let is_seen = move |world: &World| {
            let pod = world.all_pods.values().find(|it| it.name == name);
            pod.map(drop).ok_or_else(String::new)
        };
        let _ = cx.history.wait(cx.timeout(None), is_seen).await;
    }
    let hit = (cx.history).look(|world| gates.hit_by(&api_match(world, from, &call)));
    let what = format!("{} {} {} from {from}", call.verb, call.resource, call.name);
    let what = what.replace("  ", " ");
    let is_a_watch = call.verb == Verb::Watch;
    let gated = GatedCall {
        faults,
        parked,
        timed_out: if is_a_watch { CUT } else { Code::Http(504) },
        event: (!is_event).then_some(Event::Request { from, call }),
        caller: from,
        callee: Process::API_SERVER,
    };
    match hit {
        Some(hit) => cx.history.break_on_error(gated.inject(hit, what).await),
        None => (gated.event.into_iter()).for_each(|it| cx.history.record(it)),
    }
}

struct GatedCall<'a> {
    faults: &'a Faults,
    parked: ParkedCall,
    /// What to record when it is forwarded.
    event: Option<Event>,
    caller: Process,
    callee: Process,
    timed_out: Code,
}

impl GatedCall<'_> {
    /// A hit is recorded once the gate has done its part, so that a step can wait for that.
    async fn inject(&self, mut hit: Hit, mut what: String) -> Result {
        let (parked, crashes) = (&self.parked, &self.faults.crashes);
        let (gate, effect) = (hit.gate.name.clone(), hit.gate.effect);
        match effect {
            Effect::Hold => {}
            Effect::HoldReply => self.forward().await?,
            Effect::Fail(code) => parked.refuse(code).await?,
            Effect::Lose => (self.forward().await).and(parked.refuse(self.timed_out).await)?,
            Effect::LoseEarly => (parked.refuse(self.timed_out).await).and(self.forward().await)?,
            Effect::LoseAndCancel | Effect::CrashDuring(_) => {
                let Some(delay) = self.interrupt(&gate, effect.victim()).await? else {
                    lock(&self.faults.timing).note_a_miss(&gate);
                    self.faults.gates.give_back(&gate);
                    return Ok(());
                };
                what += &match delay.as_secs_f64() * 1000.0 {
                    0.0 => ", before the driver had read it".to_owned(),
                    time => format!(", after {time:.1} ms"),
                };
            }
            Effect::Duplicate => {
                let (first, second) = tokio::join!(self.forward(), self.send(".2"));
                first.and(second)?
            }
            Effect::CrashBefore(victim) => {
                crashes.crash(victim).await?;
                match self.caller.is_part_of(victim) {
                    true => parked.refuse(CUT).await?,
                    false => self.forward().await?,
                }
            }
            Effect::CrashAfter(victim) => {
                self.forward().await?;
                crashes.crash(victim).await?;
                if victim == self.callee {
                    parked.refuse(CUT).await?;
                }
            }
        }
        self.faults.cx.history.record(Event::Hit { gate, what });
        if !effect.parks() {
            return Ok(());
        }
        match (hit.released().await, effect) {
            (Some(code), _) => parked.refuse(code).await,
            (None, Effect::Hold) if parked.order(Order::Look).await?.caller_waits => {
                self.forward().await
            }
            (None, _) => Ok(()),
        }
    }

    async fn forward(&self) -> Result {
        self.send("").await
    }

    /// `suffix` tells the copies of one call apart in the history.
    async fn send(&self, suffix: &str) -> Result {
        let (cx, mut event) = (&self.faults.cx, self.event.clone());
        if self.parked.has_lost_its_node() {
            return Ok(());
        }
        if let Some(Event::Call(call)) = &mut event {
            call.id += suffix;
        }
        event.iter().for_each(|it| cx.history.record(it.clone()));
        if self.is_kept_down() {
            self.parked.refuse(CUT).await?;
            return self.record(event, CallState::unanswered(GrpcCode::Unavailable));
        }
        self.record(event, self.parked.order(Order::Forward).await?)
    }

    /// kubelet starts a killed container again at once, and it is to stay down.
    fn is_kept_down(&self) -> bool {
        matches!(*self.faults.cx.env.storage.plugins, Plugins::Pods(_))
            && self.callee.component.is_storage()
            && self.faults.crashes.is_down(self.callee)
    }

    /// Crashes the victim, or else cancels the call. Returns how long the driver had had it, or
    /// nothing if its answer came first.
    async fn interrupt(&self, gate: &str, victim: Option<Process>) -> Result<Option<Duration>> {
        let (faults, parked) = (self.faults, &self.parked);
        let (Some(event @ Event::Call(call)), false) = (&self.event, self.is_kept_down()) else {
            return self.forward().await.map(|()| None);
        };
        let delay = lock(&faults.timing).delay(gate, call.method);
        faults.cx.history.record(event.clone());
        let paused = parked.order(Order::Pause(delay)).await?;
        if let Some(why) = paused.unpaused {
            return Err(why).doing("pause the driver's process");
        }
        let has_missed = paused.answer.is_some();
        let state = match victim {
            _ if has_missed => paused,
            Some(victim) => {
                faults.crashes.crash(victim).await?;
                parked.order(Order::Resume).await?
            }
            None => {
                parked.order(Order::Cancel).await?;
                CallState::unanswered(GrpcCode::Cancelled)
            }
        };
        self.record(self.event.clone(), state)?;
        if victim.is_none() && !has_missed {
            parked.refuse(self.timed_out).await?;
        }
        Ok((!has_missed).then_some(delay))
    }

    /// The answer to a CSI call.
    fn record(&self, event: Option<Event>, state: CallState) -> Result {
        if let Some(Event::Call(Call { id, method, .. })) = event {
            let answer = (state.answer.ok_or("it has no answer")).doing("pass a call on")?;
            if answer.code == GrpcCode::Ok {
                lock(&self.faults.timing).note(method, state.took);
            }
            (self.faults.cx.history).record(Event::Answer(Answer { id, ..answer }));
        }
        Ok(())
    }
}
