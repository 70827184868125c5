//! A history as people read it: what was in which state, and when.

use std::collections::{BTreeMap, BTreeSet};

use plugfest_contract::{IoReport, Outcome as Io};

use crate::history::{
    Answer, Call, Change, Event, Header, ImportPhase, Intent, Life, Pod, Record, Time, Vm, World,
};
use crate::scenario::{GrpcCode, MigrationPhase, PodPhase, VmPhase, VolumePhase};

/// In the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Steps,
    Fault,
    Vm,
    Pod,
    Claim,
    Phase,
    Attachment,
    Calls,
    Io,
    Warnings,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane {
    pub topic: Topic,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Tone {
    Plain,
    Good,
    Bad,
    Fault,
}

#[derive(Clone, Debug)]
pub struct Mark {
    pub lane: Lane,
    pub from: Time,
    /// Nothing while it lasts.
    pub until: Option<Time>,
    pub tone: Tone,
    pub label: String,
    pub detail: String,
    /// None where it is about no volume in particular.
    pub volumes: Vec<String>,
}

pub struct Timeline {
    pub marks: Vec<Mark>,
    world: World,
    /// The mark of each state that lasts, by its lane, and each call in flight.
    states: BTreeMap<Lane, usize>,
    calls: BTreeMap<String, usize>,
}

fn good_if(is_so: bool) -> Tone {
    if is_so { Tone::Good } else { Tone::Plain }
}

impl Mark {
    fn toned(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }

    fn saying(self, detail: impl ToString) -> Self {
        let detail = detail.to_string();
        Self { detail, ..self }
    }

    fn of_life(self, life: Life) -> Self {
        let label = match life {
            Life::Live => return self,
            Life::Terminating => "Terminating".to_owned(),
            Life::Gone => "gone".to_owned(),
        };
        let until = (life == Life::Gone).then_some(self.from);
        Self {
            label,
            until,
            ..self
        }
        .toned(Tone::Plain)
    }

    pub fn sentence(&self) -> String {
        let (seconds, lane, label) = (self.from as f64 / 1000.0, &self.lane.name, &self.label);
        match self.detail.as_str() {
            "" => format!("{seconds:.1}s {lane}: {label}"),
            detail => format!("{seconds:.1}s {lane}: {label} ({detail})"),
        }
    }
}

impl Timeline {
    pub fn of(header: Header, records: impl IntoIterator<Item = Record>) -> Self {
        let (marks, states, calls) = Default::default();
        let world = World::new(header);
        let mut timeline = Self {
            marks,
            world,
            states,
            calls,
        };
        for record in records {
            timeline.world.apply(&record);
            timeline.see(&record.event);
        }
        timeline
    }

    pub fn end(&self) -> Time {
        self.world.now
    }

    fn mark(&self, topic: Topic, name: impl ToString, label: impl ToString) -> Mark {
        let name = name.to_string();
        Mark {
            lane: Lane { topic, name },
            from: self.world.now,
            until: None,
            tone: if topic == Topic::Fault {
                Tone::Fault
            } else {
                Tone::Plain
            },
            label: label.to_string(),
            detail: String::new(),
            volumes: Vec::new(),
        }
    }

    fn of_volume(
        &self,
        volume: Option<&str>,
        topic: Topic,
        what: &str,
        label: impl ToString,
    ) -> Mark {
        let volume = volume.unwrap_or("?");
        Mark {
            volumes: vec![volume.to_owned()],
            ..self.mark(topic, format!("{volume} {what}"), label)
        }
    }

    /// It lasts until its lane's next state.
    fn enter(&mut self, mark: Mark) {
        if let Some(last) = self.states.get(&mark.lane).map(|it| &mut self.marks[*it]) {
            if (&last.label, &last.detail) == (&mark.label, &mark.detail) {
                return;
            }
            last.until = Some(mark.from);
        }
        match mark.until {
            None => self.states.insert(mark.lane.clone(), self.marks.len()),
            Some(_) => self.states.remove(&mark.lane),
        };
        self.marks.push(mark);
    }

    fn leave(&mut self, mark: Mark) {
        let until = Some(mark.from);
        self.enter(Mark { until, ..mark });
    }

    fn note(&mut self, mark: Mark) {
        let until = Some(mark.from);
        self.marks.push(Mark { until, ..mark });
    }

    fn see(&mut self, event: &Event) {
        let step = |label: &str| self.mark(Topic::Steps, "steps", label);
        let gate = |name, label: &str| self.mark(Topic::Fault, format!("gate {name}"), label);
        match event {
            Event::Step { line, text } => self.enter(step(text).saying(format!("line {line}"))),
            Event::Rest { busy } => self.enter(step("rest").saying(busy.as_deref().unwrap_or(""))),
            Event::CleanUp {} => self.enter(step("clean-up")),
            Event::Broken { reason } | Event::Doubt { reason, .. } => {
                self.note(step("no verdict").saying(reason).toned(Tone::Bad))
            }
            Event::Armed(it) => self.enter(gate(&it.name, "armed").toned(Tone::Plain)),
            Event::Hit { gate: name, what } => self.enter(gate(name, "fired").saying(what)),
            Event::Released { gate: name } => self.leave(gate(name, "released")),
            Event::Intent(Intent::Crash(it)) => self.enter(self.mark(Topic::Fault, it, "crashed")),
            Event::Intent(Intent::Restart(it)) => {
                self.leave(self.mark(Topic::Fault, it, "restarted"))
            }
            Event::Intent(Intent::PowerOff(node)) => {
                self.enter(self.mark(Topic::Fault, node, "no power"))
            }
            Event::Intent(Intent::PowerOn(node)) => {
                self.leave(self.mark(Topic::Fault, node, "booted"))
            }
            Event::Intent(Intent::Resize { volume, bytes, .. }) => {
                let mark = self.of_volume(Some(volume), Topic::Claim, "size", "asked for");
                self.enter(mark.saying(format!("{bytes} bytes")))
            }
            Event::Intent(Intent::Stop(consumer) | Intent::Lose(consumer)) => {
                self.end_all(Topic::Io, &format!("I/O of {consumer}"), &[])
            }
            Event::Vm(vm) => self.vm(vm),
            Event::Migration(it) => {
                let mark = self.mark(Topic::Vm, format!("migration of VM {}", it.vm), it.phase);
                let mark = mark
                    .saying(&it.name)
                    .toned(good_if(it.phase == MigrationPhase::Succeeded));
                if it.has_ended() {
                    self.leave(mark)
                } else {
                    self.enter(mark)
                }
            }
            Event::Import { volume, phase } => {
                let mark = self.of_volume(Some(volume), Topic::Claim, "DataVolume", phase);
                self.enter(mark.toned(good_if(*phase == ImportPhase::Succeeded)))
            }
            Event::Pod(pod) => self.pod(pod),
            Event::Claim(it) => {
                let volume = self.world.volumes.of_claim(&it.name);
                let mark = self.of_volume(volume, Topic::Claim, "claim", it.phase);
                let growth = volume
                    .filter(|it| self.world.expansions.of(it).is_some())
                    .and_then(|name| {
                        let mark = |label| self.of_volume(volume, Topic::Claim, "size", label);
                        match self.world.is_expanded(name) {
                            true => Some(mark("expanded").toned(Tone::Good)),
                            false => it.awaits_node.then(|| mark("waits for a node")),
                        }
                    });
                [mark.of_life(it.life)]
                    .into_iter()
                    .chain(growth)
                    .for_each(|it| self.enter(it))
            }
            Event::Attachment(it) => {
                let volumes = &self.world.volumes;
                let volume = volumes.of_handle(volumes.handle_of_pv(&it.pv));
                let label = if it.attached { "attached" } else { "attaching" };
                let mark =
                    self.of_volume(volume, Topic::Attachment, &format!("on {}", it.node), label);
                let mark = mark.toned(good_if(it.attached)).of_life(it.life);
                self.enter(match &it.error {
                    Some(error) => mark.saying(error).toned(Tone::Bad),
                    None => mark,
                })
            }
            Event::Call(call) => self.call(call),
            Event::Answer(answer) => self.answer(answer),
            Event::Tested {
                rule, volume, code, ..
            } => {
                let mark = self.of_volume(Some(volume), Topic::Calls, "direct calls", rule);
                self.note(mark.saying(code))
            }
            Event::Io { pod, report, .. } => self.io(pod, report),
            Event::ApiEvent(it) if it.warning => {
                let detail = format!("{} {}: {}", it.kind, it.name, it.message);
                let mark = self.mark(Topic::Warnings, "warnings", &it.reason);
                self.note(mark.saying(detail).toned(Tone::Bad))
            }
            _ => {}
        }
    }

    fn vm(&mut self, vm: &Change<Vm>) {
        let mark = self.mark(Topic::Vm, format!("VM {}", vm.name), vm.phase);
        let mark = mark.toned(good_if(vm.phase == VmPhase::Running));
        self.enter(match &vm.unsynchronized {
            Some(why) => mark.saying(why).toned(Tone::Bad).of_life(vm.life),
            None => mark.of_life(vm.life),
        });
        let place = format!("in VM {}", vm.name);
        let entries = vm.entries.iter().filter(|_| vm.life != Life::Gone);
        let phases = entries.map(|(name, entry)| {
            let volume = self.world.volumes.of_claim(&entry.claim);
            let place = match volume == Some(name) {
                true => place.clone(),
                false => format!("as {name} {place}"),
            };
            let mark = self.of_volume(volume, Topic::Phase, &place, entry.phase);
            (mark.saying(&entry.pod_name)).toned(good_if(entry.phase == VolumePhase::Ready))
        });
        let phases: Vec<_> = phases.collect();
        self.end_all(Topic::Phase, &place, &phases);
        phases.into_iter().for_each(|it| self.enter(it));
    }

    /// In each lane whose name ends so, and that has none of `next`.
    fn end_all(&mut self, topic: Topic, ending: &str, next: &[Mark]) {
        let name = String::new();
        let next = BTreeSet::from_iter(next.iter().map(|it| &it.lane));
        let states = (self.states.range(Lane { topic, name }..))
            .take_while(|(lane, _)| lane.topic == topic)
            .map(|(_, it)| &self.marks[*it]);
        let ended = states.filter(|it| it.lane.name.ends_with(ending) && !next.contains(&it.lane));
        let from = self.world.now;
        for mark in Vec::from_iter(ended.cloned()) {
            self.enter(Mark { from, ..mark }.saying("").of_life(Life::Gone));
        }
    }

    fn pod(&mut self, pod: &Change<Pod>) {
        let volume_of = |claim: &String| self.world.volumes.of_claim(claim).map(str::to_owned);
        let volumes: Vec<_> = pod.claims.iter().filter_map(volume_of).collect();
        let detail = match volumes.is_empty() {
            true => format!("{} pod", pod.role),
            false => format!("{} pod with {}", pod.role, volumes.join(", ")),
        };
        let mark = self.mark(Topic::Pod, format!("pod {}", pod.name), pod.phase);
        let mark = mark
            .saying(detail)
            .toned(good_if(pod.phase == PodPhase::Running));
        self.enter(Mark { volumes, ..mark }.of_life(pod.life));
    }

    fn call(&mut self, call: &Call) {
        let volume = self.world.volumes.of_call(call);
        let label = match call.node.as_str() {
            "" => call.method.to_string(),
            node => format!("{} on {node}", call.method),
        };
        self.calls.insert(call.id.clone(), self.marks.len());
        let mark = self.of_volume(volume, Topic::Calls, "CSI calls", label);
        self.marks.push(mark.saying("no answer"));
    }

    fn answer(&mut self, answer: &Answer) {
        if let Some(mark) = self.calls.remove(&answer.id).map(|it| &mut self.marks[it]) {
            mark.until = Some(self.world.now);
            (mark.tone, mark.detail) = match answer.code {
                GrpcCode::Ok => (Tone::Good, answer.code.to_string()),
                code => (Tone::Bad, format!("{code}: {}", answer.message)),
            };
        }
    }

    fn io(&mut self, pod: &str, report: &IoReport) {
        let Some((consumer, volume)) = self.world.disk_in(pod, report) else {
            return;
        };
        let mark = |label| self.of_volume(volume, Topic::Io, &format!("I/O of {consumer}"), label);
        let bad = |label, detail: &str| mark(label).saying(detail).toned(Tone::Bad);
        match &report.outcome {
            Io::Read { .. } => {}
            Io::Wrote { .. } => self.enter(mark("writing").toned(Tone::Good)),
            Io::Failed { error, .. } => self.enter(bad("failing", error)),
            Io::Foreign { found, .. } => self.enter(bad("wrong disk", found)),
            Io::Changed { .. } => self.enter(bad("data changed", "")),
            Io::Refused {} => self.enter(mark("reading").toned(Tone::Good)),
            Io::Damaged { found, .. } => self.enter(bad("damaged", &found.to_string())),
            Io::Extended { bytes } => self.note(
                mark("wrote to the new end")
                    .saying(format!("{bytes} bytes"))
                    .toned(Tone::Good),
            ),
            Io::Closed { .. } => self.leave(mark("closed")),
        }
    }
}
