//! Histories that are about CSI calls alone. They have no end, so nothing in them is an orphan.

use serde_json::{Value as Json, json};

use super::builder::{HANDLE, History, NODE, PUBLISHED, STAGED, running};
use crate::invariant::Invariant;

pub const CREATE: &str = "CreateVolume";
pub const DELETE: &str = "DeleteVolume";
pub const ATTACH: &str = "ControllerPublishVolume";
pub const DETACH: &str = "ControllerUnpublishVolume";
pub const STAGE: &str = "NodeStageVolume";
pub const UNSTAGE: &str = "NodeUnstageVolume";
pub const PUBLISH: &str = "NodePublishVolume";
pub const UNPUBLISH: &str = "NodeUnpublishVolume";

/// A driver that attaches and stages has done these for `a`.
pub fn after(methods: &[&str]) -> History {
    let history = running().with("driver", json!({"attaches": true, "stages": true}));
    let history = history.with("notChecked", json!({}));
    methods.iter().fold(history, |it, method| it.done(method))
}

fn merged(mut usual: Json, changes: Json) -> Json {
    for (key, value) in changes.as_object().unwrap() {
        usual[key] = value.clone();
    }
    usual
}

impl History {
    /// `changes` are to the fields that such a call usually has.
    pub fn asked(self, id: &str, method: &str, changes: Json) -> Self {
        let own = match method {
            CREATE => json!({"volume": "pvc-a-uid", "node": ""}),
            STAGE | UNSTAGE => json!({"path": STAGED}),
            PUBLISH => json!({"path": PUBLISHED, "staging": STAGED}),
            UNPUBLISH => json!({"path": PUBLISHED}),
            _ => json!({}),
        };
        let call = json!({"id": id, "method": method, "volume": HANDLE, "node": NODE});
        self.then(json!({"call": merged(merged(call, own), changes)}))
    }

    pub fn replied(self, id: &str, changes: Json) -> Self {
        self.then(json!({"answer": merged(json!({"id": id, "code": "Ok"}), changes)}))
    }

    pub fn exchange(self, method: &str, call: Json, answer: Json) -> Self {
        self.asked("only", method, call).replied("only", answer)
    }

    pub fn done(self, method: &str) -> Self {
        let handle = (method == CREATE).then_some(HANDLE);
        self.exchange(method, json!({}), json!({"handle": handle}))
    }

    pub fn refused(self, method: &str, code: &str) -> Self {
        self.exchange(method, json!({}), json!({"code": code, "message": "no"}))
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        assert_eq!(self.judgement().violations, []);
    }

    /// There is one violation so far, of this invariant and in these words.
    #[track_caller]
    pub fn assert_finds(&self, invariant: Invariant, words: &str) {
        let all = self.judgement().violations;
        let is_it =
            matches!(&all[..], [it] if it.invariant == invariant && it.message.contains(words));
        assert!(is_it, "{all:#?}");
    }
}
