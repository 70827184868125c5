//! What is timed. Records are 10 ms apart.

use rstest::rstest;
use serde_json::json;

use super::builder::{History, entry, plugged, running, unplugged};

fn works(history: History) -> History {
    history
        .mount("hp-1")
        .read(&[])
        .wrote(1)
        .wanted(entry("Ready", "hp-1"))
}

fn hold(history: History) -> History {
    history
        .then(json!({"armed": {"name": "g", "point": "scheduling", "effect": "hold", "first": 1}}))
}

fn plug_b(history: History) -> History {
    history.intent(json!({"plug": {"vm": "vm", "disk": {"name": "b", "volume": "b"}}}))
}

fn crash(history: History) -> History {
    history.intent(json!({"crash": {"component": "kubelet", "node": 1}}))
}

#[test]
fn a_plug_ends_when_the_disk_works_and_an_unplug_when_the_node_has_let_go() {
    let timings = unplugged().end().judgement().timings;
    assert_eq!((timings.plug, timings.unplug), (vec![150], vec![150]));
}

#[rstest]
#[case::behind_a_gate(works(hold(running()).plug()))]
#[case::with_a_crash(works(crash(running().plug())))]
#[case::after_a_crash(works(crash(running()).plug()))]
#[case::of_a_late_claim(works(History::new().start(json!([]), None).launch().no_entry().plug().claim("a", "Bound")))]
#[case::beside_a_disk_that_never_comes(works(plug_b(running().plug())))]
fn a_plug_that_the_scenario_delays_is_not_timed(#[case] history: History) {
    assert!(history.judgement().timings.is_empty());
}

#[test]
fn an_unplug_that_a_plug_overtakes_is_not_timed() {
    let history = plugged().step(3).unplug().closed().step(4).plug().unmount();
    assert_eq!(history.judgement().timings.unplug, [0; 0]);
}

#[rstest]
#[case::a_later_step_s_plug(plug_b(running().plug().step(3)))]
#[case::the_end_of_another_consumer(running().plug().intent(json!({"stop": {"pod": "p"}})))]
fn a_plug_is_timed_in_spite_of(#[case] history: History) {
    let timings = works(history).judgement().timings;
    assert_eq!((timings.plug.len(), timings.is_empty()), (1, false));
}

#[test]
fn an_unplug_is_not_timed_if_one_of_its_disks_did_not_work() {
    let both = plug_b(plugged())
        .step(3)
        .unplug()
        .intent(json!({"unplug": {"vm": "vm", "name": "b"}}));
    assert_eq!(both.closed().unmount().judgement().timings.unplug, [0; 0]);
}
