//! Stretches of a trial that is not healthy, or that has more than one VM and its disk.

use serde_json::{Value as Json, json};

use super::builder::{History, NODE};
use super::calls::PUBLISH;
use crate::invariant::{Invariant, Kind};

impl History {
    pub fn times(self, count: usize, stretch: impl Fn(Self) -> Self) -> Self {
        (0..count).fold(self, |it, _| stretch(it))
    }

    pub fn fails(self, method: &str, code: &str) -> Self {
        self.times(3, |it| it.refused(method, code))
    }

    pub fn idles(self, seconds: usize) -> Self {
        self.times(seconds * 100, |it| {
            it.then(json!({"released": {"gate": "g"}}))
        })
    }

    pub fn crash(self, component: &str) -> Self {
        self.intent(json!({"crash": {"component": component, "node": 1}}))
    }

    pub fn with_gates(self) -> Self {
        self.with("notChecked", json!({}))
    }

    /// `a` is wanted, and its pod waits.
    pub fn waiting(self) -> Self {
        self.plug().scheduled(NODE, &["a"])
    }

    pub fn scheduled(self, node: &str, claims: &[&str]) -> Self {
        let pod = json!({"role": "attachment", "owner": "vm-uid", "phase": "Pending", "ready": false, "node": node, "claims": claims});
        self.object("pod", "hp-1", pod)
    }

    pub fn publishes_b(self, path: &str, device: [u32; 2]) -> Self {
        let pv = json!({"claim": "b", "handle": "b", "phase": "Bound"});
        let call = json!({"volume": "b", "path": path});
        self.object("pv", "pv-b", pv)
            .exchange(PUBLISH, call, json!({"device": device}))
    }

    pub fn restart(self, component: &str) -> Self {
        self.intent(json!({"restart": {"component": component, "node": 1}}))
    }

    pub fn gate(self, point: Json, effect: &str) -> Self {
        self.then(json!({"armed": {"name": "g", "point": point, "effect": effect, "first": 1}}))
    }

    pub fn unmet(self, line: usize, volume: Option<&str>) -> Self {
        self.then(
            json!({"unmet": {"line": line, "expected": "it", "seen": "no", "volume": volume}}),
        )
    }

    /// The step alone. No status follows.
    pub fn ask_to_unplug(self) -> Self {
        self.intent(json!({"unplug": {"vm": "vm", "name": "a"}}))
    }

    pub fn claim_gone(self, name: &str) -> Self {
        self.claim(name, "Bound").but(json!({"life": "gone"}))
    }

    /// A step starts the plain pod `p`, which has `a`.
    pub fn plain_pod(self, phase: &str) -> Self {
        let (consumer, disks) = (json!({"pod": "p"}), json!([{"name": "a", "volume": "a"}]));
        self.intent(json!({"start": {"consumer": consumer, "node": NODE, "disks": disks}}))
            .then(json!({"created": {"consumer": consumer, "uid": "p-uid"}}))
            .pod("p", "plain", "Pending", &["a"])
            .but(json!({"owner": "p-uid"}))
            .pod("p", "plain", phase, &["a"])
            .but(json!({"owner": "p-uid"}))
    }

    /// Of this invariant's violations so far.
    pub fn kinds(&self, invariant: Invariant) -> Vec<Kind> {
        let all = self.judgement().violations.into_iter();
        let own = all.filter(|it| it.invariant == invariant);
        own.map(|it| it.cause.unwrap().kind).collect()
    }
}
