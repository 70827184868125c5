//! Histories of one VM on one node. They are written as JSON, so that they pin the stored format.

use std::collections::BTreeMap;

use serde_json::{Value as Json, from_value, json};

use crate::invariant::Verdict;
use crate::invariant::{Invariant, Judge, Judgement};

pub const NODE: &str = "node-1";
pub const HANDLE: &str = "the-handle-of-a";
pub const STAGED: &str = "/plugins/pv-a/staged";
pub const PUBLISHED: &str = "/plugins/pv-a/published";
pub const DEVICE: [u32; 2] = [7, 1];
/// The time between two records.
const TICK: usize = 10;

#[derive(Clone)]
pub struct History {
    pub header: Json,
    events: Vec<Json>,
    /// The first record after it, and its length.
    pause: (usize, usize),
    /// The pods and attachments that the clean-up must delete, by kind and name.
    live: BTreeMap<(&'static str, String), Json>,
}

/// Single records.
impl History {
    pub fn new() -> Self {
        let volume =
            |claim| json!({"claim": claim, "identity": format!("ns/{claim}"), "bytes": 16 << 20});
        let header = json!({
            "version": 1, "trial": "folder::file::block", "file": "file.yaml",
            "kubernetes": "1.34.3", "subject": "reference",
            "volumes": {"a": volume("a"), "b": volume("b"), "vm.state": volume("state")},
            "allow": [], "knownFailures": [],
            "notChecked": {"csi-order": "no CSI gate", "csi-contract": "no CSI gate"},
        });
        Self {
            header,
            events: Vec::new(),
            pause: (0, 0),
            live: BTreeMap::new(),
        }
    }

    pub fn with(mut self, key: &str, value: Json) -> Self {
        self.header[key] = value;
        self
    }

    pub fn then(mut self, event: Json) -> Self {
        self.events.push(event);
        self
    }

    /// A history has at most one, and no snapshot after it.
    pub fn pause(mut self, seconds: usize) -> Self {
        self.pause = (self.events.len(), 1000 * seconds);
        self
    }

    /// The last record has these fields instead.
    pub fn but(mut self, changes: Json) -> Self {
        let last = self.events.last_mut().unwrap().as_object_mut().unwrap();
        let fields = last.values_mut().next().unwrap().as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        self
    }

    /// The last two records arrive the other way round, and keep their versions.
    pub fn overtaking(mut self) -> Self {
        let last = self.events.len() - 1;
        self.events.swap(last - 1, last);
        self
    }

    /// A watch begins anew, and the next `count` records are what its list holds.
    pub fn relist(self, count: usize) -> Self {
        let after = self.events.len();
        self.then(json!({"relisted": {"after": after, "until": after + count}}))
    }

    pub fn step(self, line: usize) -> Self {
        self.then(json!({"step": {"line": line, "text": "a step"}}))
    }

    pub fn intent(self, intent: Json) -> Self {
        self.then(json!({"intent": intent}))
    }

    pub fn object(mut self, kind: &'static str, name: &str, mut fields: Json) -> Self {
        fields["name"] = name.into();
        fields["uid"] = format!("{name}-uid").into();
        fields["version"] = self.events.len().into();
        if ["pod", "attachment"].contains(&kind) {
            self.live.insert((kind, name.to_owned()), fields.clone());
        }
        self.then(json!({kind: fields}))
    }

    pub fn gone(mut self, kind: &'static str, name: &str) -> Self {
        let mut fields = self.live.remove(&(kind, name.to_owned())).unwrap();
        fields["life"] = "gone".into();
        fields["version"] = self.events.len().into();
        self.then(json!({kind: fields}))
    }

    pub fn pod(self, name: &str, role: &str, phase: &str, claims: &[&str]) -> Self {
        let ready = phase == "Running";
        let pod = json!({"role": role, "owner": "vm-uid", "phase": phase, "ready": ready, "claims": claims});
        self.object("pod", name, pod)
    }

    /// An attachment pod of `a`.
    pub fn holder(self, name: &str, phase: &str) -> Self {
        self.pod(name, "attachment", phase, &["a"])
    }

    pub fn claim(self, name: &str, phase: &str) -> Self {
        self.object("claim", name, json!({"phase": phase, "class": "class"}))
    }

    pub fn vm(self, wants: Json, entries: Json) -> Self {
        let vm = json!({"phase": "Running", "wants": wants, "entries": entries});
        self.object("vm", "vm", vm)
    }

    /// The VM wants `a`, and this is its status entry.
    pub fn wanted(self, entry: Json) -> Self {
        self.vm(json!({"a": "a"}), json!({"a": entry}))
    }

    pub fn unwanted(self, phase: &str) -> Self {
        self.vm(json!({}), json!({"a": entry(phase, "hp-1")}))
    }

    pub fn no_entry(self) -> Self {
        self.vm(json!({}), json!({}))
    }

    pub fn call(self, method: &str, path: &str) -> Self {
        self.answered(method, NODE, path, "Ok")
    }

    pub fn answered(self, method: &str, node: &str, path: &str, code: &str) -> Self {
        let id = self.events.len().to_string();
        let call =
            json!({"id": id, "method": method, "volume": HANDLE, "node": node, "path": path});
        let device = (method == "NodePublishVolume").then_some(DEVICE);
        let answer = json!({"id": id, "code": code, "device": device});
        self.then(json!({"call": call}))
            .then(json!({"answer": answer}))
    }

    pub fn sync_failed(self, message: &str) -> Self {
        let event = json!({
            "kind": "VirtualMachineInstance", "name": "vm",
            "warning": true, "reason": "SyncFailed", "message": message,
        });
        self.then(json!({"apiEvent": event}))
    }

    pub fn node_volumes(self, attached: &[&str], in_use: &[&str]) -> Self {
        self.then(json!({"nodeVolumes": {"node": NODE, "attached": attached, "inUse": in_use}}))
    }

    pub fn attachment(self) -> Self {
        let fields = json!({"pv": "pv-a", "node": NODE, "attached": true});
        self.object("attachment", "va", fields)
    }

    pub fn io_of(self, pod: &str, identity: &str, outcome: Json) -> Self {
        let report = json!({"disk": "a", "identity": identity, "outcome": outcome});
        self.then(json!({"io": {"node": NODE, "pod": format!("{pod}-uid"), "report": report}}))
    }

    pub fn io(self, outcome: Json) -> Self {
        self.io_of("launcher", "ns/a", outcome)
    }

    pub fn read(self, writes: &[u64]) -> Self {
        self.io(read(writes))
    }

    pub fn wrote(self, sequence: u64) -> Self {
        self.io(json!({"wrote": {"region": 0, "sequence": sequence}}))
    }

    pub fn closed(self) -> Self {
        self.io(json!({"closed": {"present": true}}))
    }

    pub fn snapshot(self, resources: Json) -> Self {
        self.snapshot_begun(0, resources)
    }

    /// It was asked for in the millisecond of the last record, so either may have come first.
    pub fn snapshot_at_once(self, resources: Json) -> Self {
        let began = (self.events.len() - 1) * TICK;
        self.snapshot(resources).but(json!({"began": began}))
    }

    /// It was asked for before the last `records` arrived.
    pub fn snapshot_begun(self, records: usize, resources: Json) -> Self {
        let began = (self.events.len() - records) * TICK - 1;
        self.then(json!({"snapshot": {"node": NODE, "began": began, "things": resources}}))
    }
}

/// Stretches of a healthy trial.
impl History {
    pub fn start(self, disks: Json, state: Option<&str>) -> Self {
        let consumer = json!({"vm": "vm"});
        let start = json!({"consumer": consumer, "node": NODE, "disks": disks, "state": state});
        self.intent(json!({"start": start}))
            .then(json!({"created": {"consumer": consumer, "uid": "vm-uid"}}))
    }

    pub fn launch(self) -> Self {
        let event = json!({"kind": "Pod", "name": "launcher", "warning": false, "reason": "Started", "message": ""});
        (self.pod("launcher", "launcher", "Running", &[])).then(json!({"apiEvent": event}))
    }

    pub fn plug(self) -> Self {
        self.intent(json!({"plug": {"vm": "vm", "disk": {"name": "a", "volume": "a"}}}))
    }

    pub fn unplug(self) -> Self {
        self.intent(json!({"unplug": {"vm": "vm", "name": "a"}}))
            .unwanted("Ready")
    }

    pub fn stop(self) -> Self {
        self.intent(json!({"stop": {"vm": "vm"}}))
    }

    pub fn delete_holder(self) -> Self {
        self.intent(json!({"deleteAttachmentPods": {"vm": "vm", "uids": ["hp-1-uid"]}}))
            .gone("pod", "hp-1")
    }

    pub fn attach(self) -> Self {
        self.attachment()
            .call("ControllerPublishVolume", "")
            .node_volumes(&[HANDLE], &[HANDLE])
            .call("NodeStageVolume", STAGED)
            .call("NodePublishVolume", PUBLISHED)
    }

    pub fn detach(self) -> Self {
        self.call("NodeUnpublishVolume", PUBLISHED)
            .call("NodeUnstageVolume", STAGED)
            .call("ControllerUnpublishVolume", "")
            .gone("attachment", "va")
            .node_volumes(&[], &[])
    }

    /// All that follows `plug`, up to the guest's first read.
    pub fn mount(self, pod: &str) -> Self {
        self.holder(pod, "Pending")
            .wanted(json!({"claim": "a", "phase": "AttachedToNode", "podName": pod}))
            .attach()
            .holder(pod, "Running")
            .wanted(entry("MountedToPod", pod))
    }

    /// All that follows the guest's closing of the disk.
    pub fn unmount(self) -> Self {
        self.unwanted("UnMountedFromPod")
            .unwanted("Detaching")
            .gone("pod", "hp-1")
            .snapshot(json!([]))
            .no_entry()
            .detach()
    }

    /// A running pod takes over from `hp-1`.
    pub fn successor(self) -> Self {
        self.holder("hp-2", "Running")
            .wanted(entry("Ready", "hp-2"))
    }

    /// It lifts the gates, and looks at the node again if a step has come since the last look.
    pub fn rest(mut self) -> Self {
        let gates = self
            .events
            .iter()
            .filter_map(|it| it.pointer("/armed/name").or(it.pointer("/damage/gate")));
        for gate in Vec::from_iter(gates.cloned()) {
            self = self.then(json!({"released": {"gate": gate}}));
        }
        let last = |key| self.events.iter().rposition(|it| it.get(key).is_some());
        if last("snapshot") < last("step") {
            let found = last("snapshot").map(|it| self.events[it]["snapshot"]["things"].clone());
            self = self.snapshot(found.unwrap_or(json!([])));
        }
        self.then(json!({"rest": {}}))
    }

    pub fn clean_up(mut self) -> Self {
        self = self.then(json!({"cleanUp": {}})).stop();
        for (kind, name) in self.live.clone().into_keys().rev() {
            self = match kind {
                "pod" => self.gone(kind, &name),
                _ => self.detach(),
            };
        }
        self.snapshot(json!([]))
    }

    pub fn cleaned(self) -> Self {
        self.then(json!({"cleaned": {}})).then(json!({"end": {}}))
    }

    pub fn end(self) -> Self {
        self.rest().clean_up().cleaned()
    }
}

/// The VM runs, and `a` is bound. This is line 1.
pub fn running() -> History {
    let pv = json!({"claim": "a", "handle": HANDLE, "phase": "Bound"});
    let class = json!({"class": {"name": "other", "waitsForConsumer": false}});
    (History::new().then(class).step(1).claim("a", "Bound"))
        .object("pv", "pv-a", pv)
        .start(json!([]), None)
        .launch()
        .no_entry()
}

/// `a` is Ready, is held by `hp-1` and has taken one write. This is line 2.
pub fn plugged() -> History {
    let resources = json!([
        target(),
        {"rule": {"pod": "launcher-uid", "device": DEVICE}},
        {"mount": {"path": PUBLISHED}},
        {"loop": {"name": "loop1", "backing": format!("/store/{HANDLE}")}},
    ]);
    (running().step(2).plug().mount("hp-1"))
        .read(&[])
        .wrote(1)
        .wanted(entry("Ready", "hp-1"))
        .snapshot(resources)
}

/// `a` came and went. This is line 3.
pub fn unplugged() -> History {
    plugged().step(3).unplug().closed().unmount()
}

pub fn entry(phase: &str, pod: &str) -> Json {
    json!({"claim": "a", "phase": phase, "podName": pod, "podUid": format!("{pod}-uid")})
}

pub fn target() -> Json {
    json!({"target": {"pod": "launcher-uid", "name": "a", "device": DEVICE}})
}

/// The outcome of a read that finds these writes in the first region.
pub fn read(writes: &[u64]) -> Json {
    let mut ring = [0; 8];
    writes.iter().for_each(|it| ring[*it as usize % 8] = *it);
    json!({"read": {"device": DEVICE, "regions": [[0, ring]]}})
}

/// Verdicts.
impl History {
    pub fn records(&self) -> impl Iterator<Item = Json> {
        let events = self.events.iter().cloned().enumerate();
        events.map(|(index, mut record)| {
            record["t"] = (index * TICK
                + if index < self.pause.0 {
                    0
                } else {
                    self.pause.1
                })
            .into();
            record
        })
    }

    pub fn judge(&self) -> Judge {
        let mut judge = Judge::new(from_value(self.header.clone()).unwrap());
        for record in self.records() {
            judge.see(&from_value(record).unwrap());
        }
        judge
    }

    /// These histories have only the records that their test is about. `tests/evidence.rs` tests what is lacking.
    pub fn judgement(&self) -> Judgement {
        self.judge().judgement_given(None)
    }

    #[track_caller]
    pub fn assert_passes(&self) {
        let judgement = self.judgement();
        assert_eq!(judgement.verdict, Verdict::Passed, "{judgement:#?}");
    }

    /// This invariant breaks, in these words, and no other does.
    #[track_caller]
    pub fn assert_breaks(&self, invariant: Invariant, words: &str) {
        let judgement = self.judgement();
        let all = &judgement.violations;
        assert!(all.iter().all(|it| it.invariant == invariant), "{all:#?}");
        assert!(all.iter().any(|it| it.message.contains(words)), "{all:#?}");
        assert_eq!(judgement.verdict, Verdict::Failed);
        assert_eq!(judgement.reason, None);
    }
}
