//! Who is blamed, and above all when nobody is.

use rstest::rstest;
use serde_json::{Value as Json, json};

use super::builder::{
    DEVICE, HANDLE, History, NODE, PUBLISHED, STAGED, plugged, read, running, target,
};
use super::calls::{ATTACH, DELETE, DETACH, PUBLISH, STAGE, UNPUBLISH, UNSTAGE, after};
use crate::invariant::{Invariant, Party};

const DRIVER: Option<Party> = Some(Party::Driver);
const KUBERNETES: Option<Party> = Some(Party::Kubernetes);
const SUBJECT: Option<Party> = Some(Party::Subject);

impl History {
    /// For the last violation of this invariant that has these words.
    #[track_caller]
    pub fn blamed(&self, invariant: Invariant, words: &str) -> Option<Party> {
        let all = self.judgement().violations;
        let found = all
            .iter()
            .rfind(|it| it.invariant == invariant && it.message.contains(words));
        let found = found.unwrap_or_else(|| panic!("{all:#?}"));
        found.blame.as_ref().map(|it| it.party)
    }
}

#[test]
fn a_broken_contract_is_the_driver_s_with_the_calls_that_show_it() {
    let history = after(&[ATTACH, STAGE]).refused(STAGE, "Internal");
    let blame = history.judgement().violations.remove(0).blame.unwrap();
    let calls = blame.calls.iter();
    let calls = calls.map(|it| format!("{} {}", it.method, it.code.unwrap()));
    assert_eq!(blame.party, Party::Driver);
    assert_eq!(
        Vec::from_iter(calls),
        [
            "ControllerPublishVolume Ok",
            "NodeStageVolume Ok",
            "NodeStageVolume Internal"
        ]
    );
}

#[rstest]
#[case::plainly(after(&[ATTACH, STAGE]), KUBERNETES)]
#[case::after_the_driver_s_own_fault(after(&[ATTACH, STAGE]).refused(STAGE, "Internal"), None)]
#[case::after_a_held_answer(after(&[]).then(json!({"armed": {"name": "g", "point": {"csi": {"method": STAGE}}, "effect": "hold-reply", "first": 1}})).done(ATTACH).done(STAGE), None)]
fn a_call_out_of_order_is_kubernetes(#[case] history: History, #[case] party: Option<Party>) {
    assert_eq!(history.done(DETACH).blamed(Invariant::CsiOrder, ""), party);
}

#[rstest]
#[case::fails(after(&[]).waiting().fails(ATTACH, "Internal"), "a", DRIVER)]
#[case::hangs(after(&[]).waiting().asked("x", ATTACH, json!({})).idles(6), "a", DRIVER)]
#[case::fails_to_undo(after(&[ATTACH]).fails(DETACH, "Internal"), "a", DRIVER)]
#[case::fails_for_a_disk_of_the_same_pod(after(&[]).scheduled(NODE, &["a", "b"]).fails(ATTACH, "Internal"), "b", DRIVER)]
#[case::fails_for_another_disk(after(&[]).waiting().fails(ATTACH, "Internal"), "b", None)]
#[case::failed_on_another_node(after(&[]).scheduled("node-2", &["a"]).fails(ATTACH, "Internal"), "a", None)]
#[case::fails_once(after(&[]).waiting().refused(ATTACH, "Internal").idles(6), "a", None)]
#[case::recovers(after(&[]).waiting().fails(ATTACH, "Internal").done(ATTACH), "a", None)]
#[case::is_asked_late(after(&[]).waiting().idles(20).asked("x", ATTACH, json!({})).idles(6), "a", None)]
#[case::is_no_longer_asked(after(&[]).waiting().fails(ATTACH, "Internal").gone("pod", "hp-1"), "a", None)]
#[case::is_full(after(&[]).waiting().fails(ATTACH, "ResourceExhausted"), "a", None)]
#[case::is_asked_out_of_order(after(&[]).waiting().fails(STAGE, "FailedPrecondition"), "a", None)]
#[case::had_to_delete_it_first(after(&[ATTACH, STAGE, DELETE]).fails(UNSTAGE, "NotFound"), "a", None)]
#[case::has_lost_its_backend_to_a_step(after(&[]).waiting().crash("backend").fails(ATTACH, "Internal"), "a", None)]
#[case::is_kept_busy_by_the_subject(after(&[ATTACH, STAGE]).snapshot(json!([target()])).fails(UNSTAGE, "Internal"), "a", None)]
fn a_wait_runs_out_while_the_driver(
    #[case] history: History,
    #[case] volume: &str,
    #[case] party: Option<Party>,
) {
    let unmet = json!({"unmet": {"line": 1, "expected": "it", "seen": "no", "volume": volume}});
    assert_eq!(history.then(unmet).blamed(Invariant::Converges, ""), party);
}

fn mount(path: &str) -> Json {
    json!([{"mount": {"path": path}}])
}

fn looped(backing: &str) -> Json {
    json!({"loop": {"name": "loop1", "backing": format!("{backing}/{HANDLE}")}})
}

#[rstest]
#[case::unstaged(after(&[ATTACH, STAGE, UNSTAGE]), mount(&format!("{STAGED}/device")), DRIVER)]
#[case::unpublished(after(&[ATTACH, STAGE, PUBLISH, UNPUBLISH]), mount(PUBLISHED), DRIVER)]
#[case::unstage_fails(after(&[ATTACH, STAGE]).fails(UNSTAGE, "Internal"), mount(STAGED), DRIVER)]
#[case::detached(after(&[ATTACH, DETACH]), json!([looped("/store")]), DRIVER)]
#[case::never_unstaged(after(&[ATTACH, STAGE]), mount(STAGED), KUBERNETES)]
#[case::never_unpublished(after(&[ATTACH, STAGE, PUBLISH]), mount(PUBLISHED), KUBERNETES)]
#[case::never_detached(after(&[ATTACH]).attachment(), json!([looped("/store")]), KUBERNETES)]
#[case::kubelet_still_tries(after(&[ATTACH, STAGE]).node_volumes(&[], &[HANDLE]), mount(STAGED), None)]
#[case::a_pod_still_has_it(after(&[ATTACH, STAGE]).holder("hp-1", "Running"), mount(STAGED), None)]
#[case::unstaged_too_early(after(&[ATTACH, STAGE, PUBLISH, UNSTAGE]), mount(STAGED), None)]
#[case::unstaged_during_a_stage(after(&[ATTACH]).asked("x", STAGE, json!({})).done(UNSTAGE).replied("x", json!({})), mount(STAGED), None)]
#[case::pinned_by_kubelet(after(&[ATTACH, DETACH]), json!([looped("/store"), looped("/plugins/kubernetes.io/csi")]), None)]
#[case::pinned_by_the_subject(after(&[ATTACH, DETACH]), json!([looped("/store"), target()]), None)]
#[case::with_no_gate(running(), mount(STAGED), None)]
fn a_mount_or_a_loop_device_is_left(
    #[case] history: History,
    #[case] resources: Json,
    #[case] party: Option<Party>,
) {
    let is_a_loop = resources[0]["loop"].is_object();
    let words = if is_a_loop {
        "to /store"
    } else {
        "still mounted"
    };
    let history = history.step(9).snapshot(resources).rest();
    assert_eq!(history.blamed(Invariant::NoOrphans, words), party);
}

#[rstest]
#[case::with_nothing_to_wait_for(running().holder("hp-1", "Running"), SUBJECT)]
#[case::while_its_successor_starts(running().holder("hp-1", "Running").holder("hp-2", "Pending"), None)]
fn an_attachment_pod_is_left(#[case] history: History, #[case] party: Option<Party>) {
    assert_eq!(history.rest().blamed(Invariant::NoOrphans, "hp-1"), party);
}

#[rstest]
#[case::by_the_subject(plugged().gone("pod", "hp-1"), SUBJECT)]
#[case::perhaps_by_an_eviction(plugged().crash("kubelet").gone("pod", "hp-1"), None)]
#[case::with_the_pod_s_news_perhaps_late(plugged(), None)]
fn a_volume_in_use_is_detached(#[case] history: History, #[case] party: Option<Party>) {
    let history = history.detach().step(9).snapshot(json!([]));
    let blamed = history.blamed(Invariant::StaysAttached, "was detached");
    assert_eq!(blamed, party);
}

fn failed(errno: i32) -> Json {
    json!({"failed": {"error": "words", "errno": errno}})
}

#[rstest]
#[case::a_lost_write(plugged().with_gates(), read(&[]), DRIVER)]
#[case::a_failing_device(plugged().with_gates(), failed(5), DRIVER)]
#[case::a_missing_device_rule(plugged().with_gates(), failed(1), None)]
#[case::another_device(plugged().with_gates(), json!({"read": {"device": [7, 9], "regions": []}}), None)]
#[case::after_a_detach_in_use(plugged().with_gates().detach().attach(), read(&[]), None)]
#[case::one_folder_of_many(plugged().with_gates().publishes_b("/b", DEVICE), read(&[]), None)]
#[case::with_no_gate(plugged(), read(&[]), None)]
fn the_guest_finds(#[case] history: History, #[case] outcome: Json, #[case] party: Option<Party>) {
    assert_eq!(history.io(outcome).blamed(Invariant::DataIntact, ""), party);
}

#[rstest]
#[case::published_as_one_device("/volumeDevices/", DEVICE, DRIVER)]
#[case::published_as_two("/volumeDevices/", [7, 2], None)]
#[case::folders_of_one_filesystem("/mount/", DEVICE, None)]
fn a_disk_is_another_volume_s(
    #[case] path: &str,
    #[case] device: [u32; 2],
    #[case] party: Option<Party>,
) {
    let call = json!({"path": format!("{path}a"), "node": NODE});
    let answer = json!({"device": DEVICE});
    let history = running()
        .with_gates()
        .publishes_b(&format!("{path}b"), device)
        .plug();
    let history = history
        .exchange(PUBLISH, call, answer)
        .io(json!({"foreign": {"found": "ns/b"}}));
    assert_eq!(history.blamed(Invariant::DataIntact, "but is ns/b"), party);
}
