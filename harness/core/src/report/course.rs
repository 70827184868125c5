//! What happened in a run, without what names, IDs and timing decide.
//!
//! Two correct runs interleave differently, skip different short-lived phases, repeat different
//! calls and may use different numbers of pods. So only lasting states are kept, and their order
//! counts only within one lane, such as the staging of one volume on one node.

use std::collections::{BTreeMap, BTreeSet};

use plugfest_contract::{IoReport, Outcome as Io};

use crate::history::{
    Answer, Call, Change, ClaimPhase, Event, Header, ImportPhase, Life, Pod, Record, Time, Vm,
    World,
};
use crate::invariant::Violation;
use crate::scenario::{CsiMethod, GrpcCode, MigrationPhase, VmPhase, VolumePhase};

#[derive(Clone, Debug)]
pub struct Fact {
    pub t: Time,
    pub volume: Option<String>,
    pub text: String,
}

#[derive(Default)]
pub struct Course {
    /// A state's lane has an odd number of facts while the state holds.
    lanes: BTreeMap<String, Vec<Fact>>,
}

/// Where a state holds.
#[derive(Clone, Copy)]
enum Place<'a> {
    Node(&'a str),
    Vm(&'a str),
}

impl Course {
    pub fn of(
        header: Header,
        records: impl Iterator<Item = Record>,
        violations: &[Violation],
    ) -> Self {
        let (mut world, mut course) = (World::new(header), Self::default());
        for record in records {
            let (call, vm) = match &record.event {
                Event::Answer(it) => (world.in_flight.get(&it.id).cloned(), None),
                Event::Vm(it) => (None, world.vms.get(&it.uid).cloned()),
                _ => (None, None),
            };
            world.apply(&record);
            let mut reader = Reader {
                world: &world,
                course: &mut course,
            };
            match (&record.event, call) {
                (Event::Answer(answer), Some(call)) => reader.answer(&call, answer),
                (Event::Vm(it), _) => reader.vm(vm.as_ref(), it),
                (event, _) => reader.see(event),
            }
        }
        for it in violations {
            let about = it.volume.as_ref().map(|it| format!(", about {it}"));
            let text = format!("{} breaks{}", it.title(), about.unwrap_or_default());
            let (t, volume) = (it.t, it.volume.clone());
            (course.lanes.entry(text.clone())).or_insert(vec![Fact { t, volume, text }]);
        }
        course
    }

    /// The earliest fact that `other` does not have at the same place in its lane.
    pub fn first_not_in(&self, other: &Self) -> Option<&Fact> {
        let firsts = self.lanes.iter().filter_map(|(lane, facts)| {
            let theirs = other.lanes.get(lane).into_iter().flatten();
            let same = facts
                .iter()
                .zip(theirs)
                .take_while(|(a, b)| a.text == b.text);
            facts.get(same.count())
        });
        firsts.min_by_key(|it| it.t)
    }
}

struct Reader<'a> {
    world: &'a World,
    course: &'a mut Course,
}

impl Reader<'_> {
    /// Unless it is the lane's last already.
    fn add(&mut self, lane: String, volume: Option<&str>, text: String) {
        let facts = self.course.lanes.entry(lane).or_default();
        if facts.last().is_none_or(|it| it.text != text) {
            let (t, volume) = (self.world.now, volume.map(str::to_owned));
            facts.push(Fact { t, volume, text });
        }
    }

    fn once(&mut self, volume: Option<&str>, text: String) {
        self.add(text.clone(), volume, text)
    }

    fn node(&self, name: &str) -> String {
        match self.world.header.nodes.iter().position(|it| it == name) {
            Some(index) => format!("node {}", index + 1),
            None => name.to_owned(),
        }
    }

    /// An end that comes too early differs from the usual one by whether the volume is wanted.
    fn state(&mut self, volume: &str, state: &str, place: Place, holds: bool) {
        let world = self.world;
        let (place, is_wanted) = match place {
            Place::Node(node) => {
                let handle = world.volumes.handle_of(volume);
                let is_wanted = handle.is_some_and(|it| world.is_wanted(it, Some(node)));
                (format!("on {}", self.node(node)), is_wanted)
            }
            Place::Vm(vm) => {
                let wanted =
                    (world.desired.consumers).get(&crate::scenario::Consumer::Vm(vm.to_owned()));
                (
                    format!("in VM {vm}"),
                    wanted.is_some_and(|it| it.disks.values().any(|it| it == volume)),
                )
            }
        };
        let lane = format!("{volume} is {state} {place}");
        let text = match (holds, is_wanted) {
            (true, _) => lane.clone(),
            (false, false) => format!("{volume} is no longer {state} {place}"),
            (false, true) => {
                format!("{volume} is no longer {state} {place}, while it is wanted there")
            }
        };
        let held = (self.course.lanes.get(&lane)).is_some_and(|it| it.len() % 2 == 1);
        if held != holds {
            self.add(lane, Some(volume), text)
        }
    }

    fn see(&mut self, event: &Event) {
        let volumes = &self.world.volumes;
        match event {
            Event::Pod(pod) => self.pod(pod),
            Event::Io { pod, report, .. } => self.io(pod, report),
            Event::Claim(it) if let Some(volume) = volumes.of_claim(&it.name) => {
                if it.phase == ClaimPhase::Bound {
                    self.once(Some(volume), format!("the claim of {volume} is bound"));
                }
                if self.world.expansions.of(volume).is_some() && self.world.is_expanded(volume) {
                    self.once(Some(volume), format!("{volume} is expanded"));
                }
            }
            Event::Attachment(it) => {
                if let Some(volume) = volumes.of_handle(volumes.handle_of_pv(&it.pv)) {
                    let holds = it.attached && it.life == Life::Live;
                    self.state(
                        volume,
                        "attached by a VolumeAttachment",
                        Place::Node(&it.node),
                        holds,
                    )
                }
            }
            Event::Migration(it) if it.phase >= MigrationPhase::Succeeded => {
                let which = it
                    .called
                    .as_ref()
                    .map(|it| format!(" {it}"))
                    .unwrap_or_default();
                self.once(
                    None,
                    format!("the migration{which} of VM {} has {}", it.vm, it.phase),
                )
            }
            Event::Import {
                volume,
                phase: phase @ (ImportPhase::Succeeded | ImportPhase::Failed),
            } => self.once(Some(volume), format!("the import of {volume} has {phase}")),
            Event::Tested {
                rule,
                volume,
                code,
                flaw,
                ..
            } => {
                let flaw = flaw.as_ref().map_or("", |_| ", with a flaw");
                self.once(
                    Some(volume),
                    format!("the call for the rule {rule} gets {code}{flaw}"),
                )
            }
            Event::Hit { gate, .. } => self.once(None, format!("gate {gate} fires")),
            Event::Broken { .. } => self.once(None, "the evidence ends".to_owned()),
            _ => {}
        }
    }

    fn vm(&mut self, before: Option<&Change<Vm>>, vm: &Change<Vm>) {
        let lane = format!("VM {}", vm.name);
        match (vm.life, vm.phase) {
            (Life::Live, VmPhase::Running) => {
                let text = format!("{lane} runs on {}", self.node(&vm.node));
                self.add(lane, None, text)
            }
            (Life::Gone, _) => self.add(lane.clone(), None, format!("{lane} is gone")),
            _ => {}
        }
        let entries = before
            .into_iter()
            .chain([vm])
            .flat_map(|it| it.entries.values());
        for claim in BTreeSet::from_iter(entries.map(|it| &it.claim)) {
            let mut own = vm.entries.values().filter(|it| it.claim == *claim);
            let is_ready = vm.life != Life::Gone && own.any(|it| it.phase == VolumePhase::Ready);
            if let Some(volume) = self.world.volumes.of_claim(claim) {
                self.state(volume, "Ready", Place::Vm(&vm.name), is_ready)
            }
        }
    }

    fn pod(&mut self, pod: &Change<Pod>) {
        for claim in &pod.claims {
            let mut pods = self.world.pods.values();
            let is_held =
                pods.any(|it| it.is_running() && it.node == pod.node && it.claims.contains(claim));
            if let Some(volume) = self.world.volumes.of_claim(claim) {
                self.state(
                    volume,
                    "held by a running pod",
                    Place::Node(&pod.node),
                    is_held,
                )
            }
        }
    }

    fn answer(&mut self, call: &Call, answer: &Answer) {
        let (world, method) = (self.world, call.method);
        let Some(volume) = world.volumes.of_call(call).filter(|_| !answer.cut_off) else {
            return;
        };
        let held = (world.ledger.held).get(&(call.volume.clone(), call.node.clone()));
        let (state, holds) = match method {
            _ if answer.code != GrpcCode::Ok => {
                return self.once(
                    Some(volume),
                    format!("{method} of {volume} gets {}", answer.code),
                );
            }
            CsiMethod::ControllerPublishVolume | CsiMethod::ControllerUnpublishVolume => {
                ("attached", held.is_some_and(|it| it.attached))
            }
            CsiMethod::NodeStageVolume | CsiMethod::NodeUnstageVolume => {
                ("staged", held.is_some_and(|it| !it.staged.is_empty()))
            }
            CsiMethod::NodePublishVolume | CsiMethod::NodeUnpublishVolume => {
                ("published", held.is_some_and(|it| !it.published.is_empty()))
            }
            _ => return self.once(Some(volume), format!("{method} of {volume} gets OK")),
        };
        self.state(volume, state, Place::Node(&call.node), holds)
    }

    fn io(&mut self, pod: &str, report: &IoReport) {
        let Some((consumer, Some(volume))) = self.world.disk_in(pod, report) else {
            return;
        };
        let what = match report.outcome {
            Io::Read { .. } | Io::Closed { .. } | Io::Extended { .. } => return,
            Io::Wrote { .. } => "writes to",
            Io::Refused {} => "may not write to",
            Io::Failed { .. } => "gets an error from",
            Io::Foreign { .. } => "finds another disk in place of",
            Io::Changed { .. } | Io::Damaged { .. } => "finds wrong data on",
        };
        let lane = format!("I/O of {consumer} on {volume}");
        self.add(lane, Some(volume), format!("{consumer} {what} {volume}"))
    }
}
