//! The points of a sweep: where in one clean run a fault could have struck.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::case::Case;
use super::draft::{is_passive, leaves, names};
use crate::history::{ApiCall, Event, Header, Record, Time, World};
use crate::scenario::{Component, CsiMethod, Feature, NodeNumber, Process, Step, Verb};

/// Two writes that are further apart are not taken for parts of one pass.
const ONE_PASS: Time = 1000;
/// Nothing reads events back, and the others only say that a component is alive or who it is.
const INCONSEQUENTIAL: [&str; 4] = ["events", "leases", "endpoints", "serviceaccounts/token"];
/// Those whose changes a history shows.
const WATCHABLE: [&str; 8] = [
    "virtualmachineinstances",
    "pods",
    "persistentvolumeclaims",
    "persistentvolumes",
    "volumeattachments",
    "nodes",
    "virtualmachines",
    "virtualmachineinstancemigrations",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub victim: Process,
    pub place: Place,
    pub fault: Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    Before,
    After,
    Lost,
    Stale,
}

/// A `step` is the index of an item that sets something in motion. The passive ones after it are
/// part of it, so that it does not matter which of them a call happened to fall into.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// `nth` counts from the start of the step.
    Write {
        step: usize,
        from: Process,
        verb: Verb,
        resource: String,
        nth: usize,
    },
    /// `nth` counts from the start of the trial, since calls trail the step that causes them.
    Call {
        method: CsiMethod,
        volume: String,
        node: Option<NodeNumber>,
        nth: usize,
    },
    View {
        step: usize,
        resource: &'static str,
    },
}

#[derive(Debug, Default)]
pub struct Points {
    /// Each with the time at which the clean run came to it.
    pub distinct: BTreeMap<Point, Time>,
    /// How many more there were that would only have repeated one of those.
    pub equivalent: usize,
}

/// A point with the words for it. It has no name that Kubernetes made up, and no time.
pub struct Named<'a> {
    pub point: &'a Point,
    /// The index of the item that starts the VMs, which the file does not have.
    pub start: Option<usize>,
}

impl fmt::Display for Named<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (victim, fault) = (self.point.victim, self.point.fault);
        let step = |index: &usize| match self.start {
            Some(start) if start == *index => "start".to_owned(),
            Some(_) => format!("step-{index}"),
            None => format!("step-{}", index + 1),
        };
        match &self.point.place {
            Place::Write {
                step: index,
                from,
                verb,
                resource,
                nth,
            } => {
                let writer = match *from == victim {
                    true => String::new(),
                    false => format!("{from}-"),
                };
                let (step, resource) = (step(index), resource.replace('/', "-"));
                write!(
                    f,
                    "{victim}::{step}::{fault}-{writer}{verb}-{resource}-{nth}"
                )
            }
            Place::Call {
                method,
                volume,
                node,
                nth,
            } => {
                let node = node.map(|it| format!("-node-{it}")).unwrap_or_default();
                write!(f, "{victim}::{fault}-{method}-{volume}{node}-{nth}")
            }
            Place::View { step: at, resource } => {
                write!(f, "{victim}::{}::{fault}-{resource}", step(at))
            }
        }
    }
}

/// The processes whose requests a clean run has to record, to find the points of `components`.
pub fn callers(case: &Case, components: &BTreeSet<Component>) -> BTreeSet<Process> {
    use Component::{
        ApiServer, Controller, ControllerManager, Kubelet, Mounter, Node, Resizer, Scheduler,
    };
    let plan = &case.plan;
    let is_swept = |it: &Component| match it {
        Controller | Mounter if plan.vms.is_empty() => false,
        Mounter if components.contains(&Node) => true,
        Resizer if !plan.needs.features.contains(&Feature::Expansion) => false,
        Controller | Mounter => components.contains(it) || components.contains(&ApiServer),
        _ => components.contains(it),
    };
    let processes = |component| {
        let nodes: Vec<_> = match component {
            Mounter if !plan.moves_vms() => plan.vms.values().map(|it| it.node).collect(),
            Mounter | Kubelet => (1..=plan.nodes).collect(),
            _ => vec![1],
        };
        let process = move |node| Process { component, node };
        nodes.into_iter().map(process)
    };
    let gateable = [Controller, Mounter, Kubelet, ControllerManager, Scheduler];
    let swept = gateable
        .into_iter()
        .chain(Component::SIDECARS)
        .filter(is_swept);
    swept.flat_map(processes).collect()
}

pub fn find(
    case: &Case,
    components: &BTreeSet<Component>,
    header: &Header,
    records: &[Record],
) -> Points {
    let first = case.draft.items.iter().position(|it| !is_passive(it));
    let mut search = Search {
        case,
        components,
        callers: callers(case, components),
        nodes: header.nodes.iter().cloned().zip(1..).collect(),
        world: World::new(header.clone()),
        step: first.unwrap_or(0),
        counts: BTreeMap::new(),
        last_writes: BTreeMap::new(),
        last_calls: BTreeMap::new(),
        points: Points::default(),
    };
    // The gates are released by then, so the clean-up has no points.
    let is_in_a_step = |it: &&Record| !matches!(it.event, Event::Rest { .. });
    for record in records.iter().take_while(is_in_a_step) {
        search.see(record);
    }
    search.points
}

struct Search<'a> {
    case: &'a Case,
    components: &'a BTreeSet<Component>,
    callers: BTreeSet<Process>,
    nodes: BTreeMap<String, NodeNumber>,
    world: World,
    step: usize,
    /// By the place with no `nth`.
    counts: BTreeMap<Place, usize>,
    /// When each process last wrote, if it has made no other request and no step has begun since.
    last_writes: BTreeMap<Process, Time>,
    /// By volume.
    last_calls: BTreeMap<String, (CsiMethod, String, String)>,
    points: Points,
}

impl Search<'_> {
    fn see(&mut self, record: &Record) {
        self.world.apply(record);
        match &record.event {
            Event::Step { line, .. } => self.enter(*line),
            Event::Request { from, call } if self.callers.contains(from) => {
                self.request(*from, call)
            }
            Event::Call(call) => self.call(call),
            Event::Vm(_) => self.change(WATCHABLE[0]),
            Event::Pod(_) => self.change(WATCHABLE[1]),
            Event::Claim(_) => self.change(WATCHABLE[2]),
            Event::Pv(_) => self.change(WATCHABLE[3]),
            Event::Attachment(_) => self.change(WATCHABLE[4]),
            Event::NodeVolumes(_) => self.change(WATCHABLE[5]),
            Event::VirtualMachine(_) => self.change(WATCHABLE[6]),
            Event::Migration(_) => self.change(WATCHABLE[7]),
            _ => {}
        }
    }

    fn enter(&mut self, line: usize) {
        let (id, items) = (self.case.steps.get(&line), &self.case.draft.items);
        let has_it = |item: &Step| {
            let steps = leaves(std::slice::from_ref(item));
            steps.iter().any(|it| Some(&it.line) == id)
        };
        if let Some(index) = items.iter().position(|it| has_it(it) && !is_passive(it))
            && index != self.step
        {
            self.step = index;
            self.last_writes.clear();
        }
    }

    fn count(&mut self, place: impl Fn(usize) -> Place) -> Place {
        let count = self.counts.entry(place(0)).or_default();
        *count += 1;
        place(*count)
    }

    fn add(&mut self, victim: Process, place: &Place, fault: Fault, is_equivalent: bool) {
        let point = Point {
            victim,
            place: place.clone(),
            fault,
        };
        match self.components.contains(&victim.component) {
            true if is_equivalent => self.points.equivalent += 1,
            true => _ = self.points.distinct.entry(point).or_insert(self.world.now),
            false => {}
        }
    }

    fn request(&mut self, from: Process, call: &ApiCall) {
        if matches!(call.verb, Verb::Get | Verb::List | Verb::Watch) {
            self.last_writes.remove(&from);
            return;
        }
        let (step, now) = (self.step, self.world.now);
        let place = self.count(|nth| Place::Write {
            step,
            from,
            verb: call.verb,
            resource: call.resource.clone(),
            nth,
        });
        let is_idle = INCONSEQUENTIAL.contains(&call.resource.as_str());
        // The controller acts only through the API, so between two writes of one pass it has done
        // nothing. The others may have: a mount, say.
        let follows_a_write = !is_idle
            && from.component == Component::Controller
            && (self.last_writes.insert(from, now)).is_some_and(|last| now < last + ONE_PASS);
        let server = (!from.component.is_shared()).then_some(Process::API_SERVER);
        let node = (from.node > 1).then_some(Process::node(from.node));
        for victim in [from].into_iter().chain(server).chain(node) {
            self.add(victim, &place, Fault::Before, is_idle || follows_a_write);
            self.add(victim, &place, Fault::After, is_idle);
        }
    }

    fn call(&mut self, call: &crate::history::Call) {
        let Some(volume) = self.world.volumes.of_call(call).map(str::to_owned) else {
            return;
        };
        let (method, node) = (call.method, self.nodes.get(&call.node).copied());
        let named_node = node.filter(|_| self.case.plan.nodes > 1);
        let place = self.count(|nth| Place::Call {
            method,
            volume: volume.clone(),
            node: named_node,
            nth,
        });
        let this = (method, call.node.clone(), call.path.clone());
        let is_a_retry = self.last_calls.insert(volume.clone(), this.clone()) == Some(this);
        let is_equivalent = is_a_retry || has_an_earlier_twin(self.case, &volume);
        let (backend, node) = (Process::only(Component::Backend), node.unwrap_or(1));
        let on_node = |component| Process { component, node };
        let (plugin, caller) = match method.is_of_a_node() {
            true => (on_node(Component::CsiNode), on_node(Component::Kubelet)),
            false => (Process::CSI_CONTROLLER, Process::only(method.caller())),
        };
        self.add(plugin, &place, Fault::Lost, is_equivalent);
        let nodes = match method {
            CsiMethod::ControllerExpandVolume => 2..=self.case.plan.nodes,
            _ => node.max(2)..=node,
        };
        for victim in [plugin, backend, caller]
            .into_iter()
            .chain(nodes.map(Process::node))
        {
            self.add(victim, &place, Fault::Before, is_equivalent);
            self.add(victim, &place, Fault::After, is_equivalent);
        }
    }

    /// A view can only go stale where something changes.
    fn change(&mut self, resource: &'static str) {
        let (step, requests) = (self.step, &self.world.requests);
        let watches = |process: &&Process| match process.component {
            // Their watches are older than the trial.
            Component::Kubelet => resource == "pods",
            Component::Scheduler => ["pods", "persistentvolumeclaims"].contains(&resource),
            Component::ControllerManager => WATCHABLE[1..6].contains(&resource),
            Component::Provisioner => WATCHABLE[2..4].contains(&resource),
            Component::Attacher => resource == "volumeattachments",
            Component::Resizer => resource == "persistentvolumeclaims",
            _ => requests.iter().any(|(from, call)| {
                from == *process && call.verb == Verb::Watch && call.resource == resource
            }),
        };
        for victim in Vec::from_iter(self.callers.iter().filter(watches).copied()) {
            self.add(victim, &Place::View { step, resource }, Fault::Stale, false);
        }
    }
}

/// Two volumes are twins if they are declared alike and only ever named together.
fn has_an_earlier_twin(case: &Case, volume: &str) -> bool {
    let draft = &case.draft;
    let declared = |name: &str| draft.head.get("volumes")?.get(name);
    let is_twin = |other: &String| {
        let mut steps = draft.steps().into_iter();
        steps.all(|step| names(step, volume) == names(step, other))
            && declared(other) == declared(volume)
            && !draft.declares_with(volume)
            && !draft.declares_with(other)
    };
    // The members of a `count` are named together by the name of their group.
    let group = volume.rsplit_once('-').map(|(group, _)| group);
    match group.filter(|it| declared(it).is_some_and(|it| it.get("count").is_some())) {
        Some(group) if declared(volume).is_none() => {
            let first = format!("{group}-1");
            first != volume && is_twin(&first)
        }
        _ => (draft.names("volumes").iter()).any(|it| it.as_str() < volume && is_twin(it)),
    }
}
