//! `no-orphans` in the storage, and a node's limit.

use rstest::rstest;
use serde_json::{Value as Json, json};

use super::builder::*;
use super::calls::{ATTACH, CREATE, DELETE, DETACH, after};
use crate::history::names_a_handle;
use crate::invariant::Kind::{self, *};
use crate::invariant::Party;

fn found(history: History) -> Vec<(Kind, Option<Party>)> {
    let violations = history.judgement().violations.into_iter();
    (violations.filter_map(|it| Some((it.cause?.kind, it.blame.map(|it| it.party))))).collect()
}

fn made() -> History {
    after(&[]).exchange(CREATE, json!({}), json!({"handle": HANDLE}))
}

fn without_objects(history: History) -> History {
    let pv = json!({"claim": "a", "handle": HANDLE, "phase": "Released", "life": "gone"});
    (history.object("claim", "a", json!({"phase": "Bound", "life": "gone"})))
        .object("pv", "pv-a", pv)
}

fn holding(history: History, entries: Json) -> History {
    history.then(json!({"backend": {"entries": entries}}))
}

#[rustfmt::skip]
#[rstest]
#[case::deleted(without_objects(made().done(DELETE)), json!([]), &[])]
#[case::still_claimed(made(), json!([["a", HANDLE]]), &[])]
#[case::never_deleted(without_objects(made()), json!([["a", HANDLE]]), &[(VolumeLeft, None)])]
#[case::never_deleted_and_unseen(without_objects(made()), json!([]), &[(VolumeLeft, None)])]
#[case::kept(without_objects(made().done(DELETE)), json!([["a", "twin"]]), &[(VolumeKept, Some(Party::Driver))])]
#[case::never_named(without_objects(after(&[ATTACH, DETACH])), json!([["a", "twin"]]), &[(VolumeKept, None)])]
#[case::refused(without_objects(made().fails(DELETE, "Internal")), json!([]), &[(VolumeLeft, Some(Party::Driver))])]
fn a_volume_goes_with_its_claim_and_its_pv(#[case] history: History, #[case] entries: Json, #[case] expected: &[(Kind, Option<Party>)]) {
    assert_eq!(found(holding(history, entries)), expected);
}

#[test]
fn a_step_that_takes_a_pv_away_excuses_that_volume_and_no_other() {
    for (volume, count) in [("a", 0), ("b", 1)] {
        let mut history = holding(without_objects(made()), json!([]));
        history.header["volumes"][volume]["isTamperedWith"] = json!(true);
        assert_eq!(found(history).len(), count);
    }
}

#[rstest]
#[case(2, NODE, &[])]
#[case(1, "node-2", &[])]
#[case(1, NODE, &[(OverAttachLimit, Some(Party::Kubernetes))])]
fn a_node_gets_no_more_attachments_than_its_limit(
    #[case] limit: usize,
    #[case] node: &str,
    #[case] expected: &[(Kind, Option<Party>)],
) {
    let history = plugged().with(
        "driver",
        json!({"attaches": true, "stages": true, "limit": limit}),
    );
    let history = history.object(
        "pv",
        "pv-b",
        json!({"claim": "b", "handle": "b", "phase": "Bound"}),
    );
    let attachment = json!({"pv": "pv-b", "node": node, "attached": false});
    let history = history.object("attachment", "second", attachment);
    // A change to the first is no further attachment.
    assert_eq!(found(history.attachment()), expected);
}

#[rstest]
#[case("/images/example-volume-2", true)]
#[case("/images/example-volume-2.img", true)]
#[case("/images/example-volume-20.img", false)]
#[case("/images/myexample-volume-2.img", false)]
fn a_counted_id_is_not_found_in_a_longer_one(#[case] path: &str, #[case] is_found: bool) {
    let pv = json!({"claim": "b", "handle": "example-volume-2", "phase": "Bound"});
    let judge = running().object("pv", "pv-b", pv).judge();
    assert_eq!(judge.world().volumes.handle_in(path).is_some(), is_found);
    assert_eq!(names_a_handle(path, "example-volume-2"), is_found);
}
