//! `csi-order`.

use rstest::rstest;
use serde_json::json;

use super::builder::{History, NODE};
use super::calls::{ATTACH, DETACH, PUBLISH, STAGE, UNPUBLISH, UNSTAGE, after};
use crate::invariant::Invariant::CsiOrder;

#[test]
fn a_whole_life_is_in_order_with_each_call_made_twice() {
    let life = [ATTACH, STAGE, PUBLISH, UNPUBLISH, UNSTAGE, DETACH];
    after(&life.map(|call| [call; 2]).concat()).assert_clean();
}

#[rstest]
#[case(&[STAGE], "before it was attached")]
#[case(&[PUBLISH], "before it was attached")]
#[case(&[ATTACH, DETACH, STAGE], "before it was attached")]
#[case(&[ATTACH, PUBLISH], "not staged at")]
#[case(&[ATTACH, STAGE, UNSTAGE, PUBLISH], "not staged at")]
#[case(&[ATTACH, STAGE, PUBLISH, UNSTAGE], "still published at")]
#[case(&[ATTACH, STAGE, PUBLISH, DETACH], "still published at")]
#[case(&[ATTACH, STAGE, DETACH], "still staged at")]
fn a_call_must_wait_for_those_that_it_depends_on(#[case] calls: &[&str], #[case] words: &str) {
    after(calls).assert_finds(CsiOrder, words);
}

#[rstest]
#[case(&[], ATTACH, STAGE, "before it was attached")]
#[case(&[ATTACH], STAGE, PUBLISH, "not staged at")]
#[case(&[ATTACH, STAGE, PUBLISH], UNPUBLISH, UNSTAGE, "still published at")]
#[case(&[ATTACH, STAGE], UNSTAGE, DETACH, "still staged at")]
fn a_call_that_failed_or_is_unanswered_is_not_done(
    #[case] earlier: &[&str],
    #[case] first: &str,
    #[case] next: &str,
    #[case] words: &str,
) {
    let failed = after(earlier).refused(first, "Internal");
    failed.done(next).assert_finds(CsiOrder, words);
    let unanswered = after(earlier).asked("open", first, json!({}));
    unanswered.done(next).assert_finds(CsiOrder, words);
}

#[test]
fn what_was_never_done_may_be_undone() {
    after(&[UNPUBLISH, UNSTAGE, DETACH]).assert_clean();
}

#[test]
fn a_driver_is_owed_only_the_calls_that_it_asks_for() {
    let driver = json!({"attaches": false, "stages": false});
    after(&[PUBLISH]).with("driver", driver).assert_clean();
}

#[test]
fn a_node_call_must_carry_a_context_of_the_current_attachment() {
    let context = |digest| json!({"context": digest});
    let attached = after(&[]).exchange(ATTACH, json!({}), context("old"));
    let staged = |it: History| it.exchange(STAGE, context("old"), json!({}));
    let again = |it: History| it.exchange(ATTACH, json!({}), context("new"));
    staged(again(attached.clone())).assert_clean();
    staged(again(attached.clone().refused(DETACH, "Internal"))).assert_clean();
    staged(again(attached.done(DETACH))).assert_finds(CsiOrder, "publish context");
}

#[test]
fn a_volume_has_one_staging_path_at_a_time() {
    let elsewhere = |calls| after(calls).exchange(STAGE, json!({"path": "/other"}), json!({}));
    elsewhere(&[ATTACH, STAGE]).assert_finds(CsiOrder, "a second staging path");
    elsewhere(&[ATTACH, STAGE, UNSTAGE]).assert_clean();
}

#[test]
fn a_publish_must_name_the_path_that_was_staged() {
    let history = after(&[ATTACH, STAGE]);
    let history = history.exchange(PUBLISH, json!({"staging": "/other"}), json!({}));
    history.assert_finds(CsiOrder, "not staged at /other");
}

#[test]
fn a_second_node_needs_a_detach_or_an_access_mode_for_several() {
    let second = |calls, several: bool| {
        let call = json!({"node": "node-2", "multiNode": several});
        after(calls).exchange(ATTACH, call, json!({}))
    };
    second(&[ATTACH], false).assert_finds(CsiOrder, "attached to node-1");
    second(&[ATTACH], true).assert_clean();
    second(&[ATTACH, DETACH], false).assert_clean();
}

#[test]
fn an_invariant_that_is_reported_as_not_checked_finds_nothing() {
    let not_checked = json!({"csi-order": "no CSI gate"});
    after(&[STAGE])
        .with("notChecked", not_checked)
        .assert_clean();
}

#[test]
fn only_a_node_that_was_out_of_service_loses_a_volume_that_it_has_published() {
    let taint = |node| after(&[ATTACH, STAGE, PUBLISH]).intent(json!({"outOfService": node}));
    taint(NODE).done(DETACH).assert_clean();
    (taint("node-2").done(DETACH)).assert_finds(CsiOrder, "still published");
    (taint(NODE).done(UNSTAGE)).assert_finds(CsiOrder, "still published");
    taint(NODE).done(ATTACH).done(DETACH).assert_clean();
    // The detach may have been on its way.
    let back = || taint(NODE).intent(json!({"inService": NODE}));
    back().done(DETACH).assert_clean();
    (back().done(DETACH).done(ATTACH).done(DETACH)).assert_finds(CsiOrder, "still published");
}
