//! A history as people read it: what was in which state, and when.

mod mark;
pub mod text;

use std::collections::{BTreeMap, BTreeSet};

use plugfest_contract::{IoReport, Outcome as Io};

pub use self::mark::{Lane, Mark, Tone, Topic};
use crate::history::{
    Answer, ApiEvent, Call, Change, Event, Header, ImportPhase, Intent, Life, Pod, Record, Time,
    Vm, World,
};
use crate::scenario::{Consumer, GrpcCode, MigrationPhase, PodPhase, VmPhase, VolumePhase};

pub struct Timeline {
    pub marks: Vec<Mark>,
    /// The start of each step, and its line. Rest and clean-up have line 0.
    pub steps: Vec<(Time, usize)>,
    world: World,
    /// The mark of each state that lasts, by its lane, and each call in flight.
    states: BTreeMap<Lane, usize>,
    calls: BTreeMap<String, usize>,
}

fn good_if(is_so: bool) -> Tone {
    if is_so { Tone::Good } else { Tone::Plain }
}

impl Timeline {
    pub fn of(header: Header, records: impl IntoIterator<Item = Record>) -> Self {
        let (marks, steps, states, calls) = Default::default();
        let world = World::new(header);
        let mut timeline = Self {
            marks,
            steps,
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
            consumer: None,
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
        match event {
            Event::Step { line, .. } => self.steps.push((self.world.now, *line)),
            Event::Rest { .. } | Event::CleanUp {} => self.steps.push((self.world.now, 0)),
            _ => {}
        }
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
            Event::Damage {
                gate: name,
                disk,
                harm,
                ..
            } => {
                let mark = gate(name, "damage").saying(format!("{} {harm}", disk.name));
                self.enter(mark)
            }
            Event::Drain { gate: name, node } => self.enter(gate(name, "drain").saying(node)),
            Event::Unmet { expected, seen, .. } => {
                let mark = self.mark(Topic::Warnings, "unmet", expected);
                self.note(mark.saying(seen).toned(Tone::Bad))
            }
            Event::Intent(it) => self.intent(it),
            Event::Vm(vm) => self.vm(vm),
            Event::Migration(it) => {
                let mark = self.mark(Topic::Vm, format!("migration of VM {}", it.vm), it.phase);
                let mark = mark
                    .about(Consumer::Vm(it.vm.clone()))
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
                rule,
                volume,
                code,
                flaw,
                ..
            } => {
                let mark = self.of_volume(Some(volume), Topic::Calls, "direct calls", rule);
                self.note(match flaw {
                    Some(flaw) => mark.saying(format!("{code}, but {flaw}")).toned(Tone::Bad),
                    None => mark.saying(code),
                })
            }
            Event::Io { pod, report, .. } => self.io(pod, report),
            Event::ApiEvent(it) if it.warning => self.warning(it),
            _ => {}
        }
    }

    fn intent(&mut self, intent: &Intent) {
        let of_node = |node, what, label| self.mark(Topic::Fault, format!("{node} {what}"), label);
        match intent {
            Intent::Crash(it) => self.enter(self.mark(Topic::Fault, it, "crashed")),
            Intent::Restart(it) => self.leave(self.mark(Topic::Fault, it, "restarted")),
            Intent::PowerOff(node) => self.enter(of_node(node, "power", "off")),
            Intent::PowerOn(node) => self.leave(of_node(node, "power", "on")),
            Intent::Partition(node) => self.enter(of_node(node, "network", "cut off")),
            Intent::Rejoin(node) => self.leave(of_node(node, "network", "back")),
            Intent::OutOfService(node) => self.enter(of_node(node, "taint", "out of service")),
            Intent::InService(node) => self.leave(of_node(node, "taint", "in service")),
            Intent::Resize { volume, bytes, .. } => {
                let mark = self.of_volume(Some(volume), Topic::Claim, "size", "asked for");
                self.enter(mark.saying(format!("{bytes} bytes")))
            }
            Intent::Stop(consumer) | Intent::Lose(consumer) => {
                self.end_all(Topic::Io, &format!("I/O of {consumer}"), &[])
            }
            _ => {}
        }
    }

    fn warning(&mut self, event: &ApiEvent) {
        let pod = (self.world.pods.values()).find(|it| it.name == event.name);
        let mut mark = self.mark(Topic::Warnings, "warnings", &event.reason);
        match (&*event.kind, pod) {
            ("Pod", Some(pod)) => mark = self.of_pod(pod, mark),
            ("PersistentVolumeClaim", _) => {
                (mark.volumes).extend(self.world.volumes.of_claim(&event.name).map(str::to_owned))
            }
            ("VirtualMachine" | "VirtualMachineInstance", _) => {
                mark = mark.about(Consumer::Vm(event.name.clone()))
            }
            _ => {}
        }
        let detail = format!("{} {}: {}", event.kind, event.name, event.message);
        self.note(mark.saying(detail).toned(Tone::Bad))
    }

    fn of_pod(&self, pod: &Pod, mark: Mark) -> Mark {
        let volume_of = |claim: &String| self.world.volumes.of_claim(claim).map(str::to_owned);
        let volumes = pod.claims.iter().filter_map(volume_of).collect();
        Mark { volumes, ..mark }.about(self.world.consumers_by_uid.get(&pod.owner).cloned())
    }

    fn vm(&mut self, vm: &Change<Vm>) {
        let mark = self.mark(Topic::Vm, format!("VM {}", vm.name), vm.phase);
        let consumer = Consumer::Vm(vm.name.clone());
        let mark = (mark.about(consumer.clone()).saying(&vm.node))
            .toned(good_if(vm.phase == VmPhase::Running));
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
            (mark.about(consumer.clone()).saying(&entry.pod_name))
                .toned(good_if(entry.phase == VolumePhase::Ready))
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
        let mark = self.mark(Topic::Pod, format!("pod {}", pod.name), pod.phase);
        let mark = self.of_pod(pod, mark);
        let detail = match mark.volumes.is_empty() {
            true => format!("{} pod", pod.role),
            false => format!("{} pod with {}", pod.role, mark.volumes.join(", ")),
        };
        let mark = (mark.saying(detail)).toned(good_if(pod.phase == PodPhase::Running));
        self.enter(mark.of_life(pod.life));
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
        let lane = format!("I/O of {consumer}");
        let mark =
            |label| (self.of_volume(volume, Topic::Io, &lane, label)).about(consumer.clone());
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
