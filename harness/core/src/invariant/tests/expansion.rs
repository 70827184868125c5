//! A disk that grows.

use rstest::rstest;
use serde_json::json;

use super::builder::*;
use super::calls::{ATTACH, CREATE, PUBLISH, STAGE, after};
use crate::invariant::Invariant::{AsRequested, Converges, CsiContract, DataIntact};
use crate::invariant::Kind;

const OLD: u64 = 16 << 20;
const NEW: u64 = 48 << 20;
const EXPAND: &str = "ControllerExpandVolume";
const EXPAND_ON_NODE: &str = "NodeExpandVolume";

impl History {
    fn capacity(self, bytes: u64) -> Self {
        self.object(
            "claim",
            "a",
            json!({"phase": "Bound", "class": "class", "bytes": bytes}),
        )
    }

    fn sees(self, bytes: u64) -> Self {
        let mut found = read(&[1]);
        found["read"]["bytes"] = bytes.into();
        self.io(found)
    }

    fn extended(self) -> Self {
        self.io(json!({"extended": {"bytes": NEW}}))
    }
}

fn resized() -> History {
    plugged().intent(json!({"resize": {"volume": "a", "bytes": NEW}}))
}

#[test]
fn a_disk_has_grown_once_its_guest_has_written_to_the_new_end() {
    resized()
        .capacity(NEW)
        .sees(NEW)
        .extended()
        .end()
        .assert_passes();
}

#[rstest]
#[case(resized().capacity(OLD).sees(NEW).extended(), "its claim has not been expanded")]
#[case(resized().capacity(NEW).sees(NEW), "has not written to its new end")]
fn nothing_less_will_do(#[case] history: History, #[case] words: &str) {
    history.end().assert_breaks(Converges, words);
}

#[test]
fn a_device_may_lag_behind_its_claim_but_not_until_rest() {
    let lagging = || resized().capacity(NEW).sees(OLD);
    lagging().sees(NEW).extended().end().assert_passes();
    assert_eq!(lagging().end().kinds(AsRequested), [Kind::TooSmall]);
}

#[test]
fn a_guest_that_has_to_mark_the_same_end_again_has_lost_it() {
    let grown = resized().capacity(NEW).sees(NEW).extended();
    assert_eq!(grown.extended().kinds(DataIntact), [Kind::LostEnd]);
}

#[rstest]
fn an_answer_must_not_give_less_than_was_asked_for(#[values(EXPAND, EXPAND_ON_NODE)] method: &str) {
    let given = |bytes| {
        let history = after(&[ATTACH, STAGE, PUBLISH]);
        (history.exchange(method, json!({"bytes": NEW}), json!({"bytes": bytes})))
            .kinds(AsRequested)
    };
    assert_eq!(given(NEW - 1), [Kind::TooSmall]);
    assert_eq!(given(NEW), []);
}

#[rstest]
fn an_expansion_that_has_succeeded_must_do_so_again(
    #[values(EXPAND, EXPAND_ON_NODE)] method: &str,
) {
    let again = |bytes| {
        let history = after(&[CREATE, ATTACH, STAGE, PUBLISH]);
        let expanded = history.exchange(method, json!({"bytes": NEW}), json!({}));
        let refusal = json!({"code": "InvalidArgument", "message": "no"});
        (expanded.exchange(method, json!({"bytes": bytes}), refusal)).kinds(CsiContract)
    };
    assert_eq!(again(NEW), [Kind::NotIdempotent]);
    assert_eq!(again(2 * NEW), []);
}
