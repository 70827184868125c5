//! Who is blamed, and above all when nobody is.

use rstest::rstest;
use serde_json::{Value as Json, json};

use super::builder::{
    DEVICE, HANDLE, History, NODE, PUBLISHED, STAGED, plugged, read, running, target,
};
use super::calls::{ATTACH, CREATE, DELETE, DETACH, PUBLISH, STAGE, UNPUBLISH, UNSTAGE, after};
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

fn publish_fails_for(pod: &str) -> History {
    let (call, answer) = (
        json!({"path": format!("/pods/{pod}-uid/a")}),
        json!({"code": "Aborted"}),
    );
    after(&[ATTACH, STAGE])
        .waiting()
        .times(3, |it| it.exchange(PUBLISH, call.clone(), answer.clone()))
}

fn dies(history: History) -> History {
    history.exchange(
        ATTACH,
        json!({}),
        json!({"code": "Unavailable", "cutOff": true}),
    )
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
#[case::fails_twice_for_long(after(&[]).waiting().times(2, |it| it.refused(ATTACH, "Internal")).idles(6), "a", DRIVER)]
#[case::fails_to_create(after(&[]).claim("a", "Pending").fails(CREATE, "Internal"), "a", DRIVER)]
#[case::fails_to_create_what_is_bound(after(&[]).fails(CREATE, "Internal"), "a", None)]
#[case::fails_to_delete(after(&[]).fails(DELETE, "Internal"), "a", DRIVER)]
#[case::dies_by_itself(after(&[]).waiting().times(3, dies), "a", DRIVER)]
#[case::is_cut_off_after_a_step_killed_it(after(&[]).waiting().restart("csi-controller").times(3, dies), "a", None)]
#[case::is_killed_during_the_call(after(&[]).waiting().asked("x", ATTACH, json!({})).restart("csi-controller").idles(6), "a", None)]
#[case::hangs_in_a_late_step(after(&[]).waiting().idles(7).step(2).asked("x", ATTACH, json!({})).idles(6), "a", DRIVER)]
#[case::fails_for_its_pod(publish_fails_for("hp-1"), "a", DRIVER)]
#[case::fails_for_another_pod(publish_fails_for("launcher"), "a", None)]
#[case::fails_to_unpublish(after(&[ATTACH, STAGE, PUBLISH]).fails(UNPUBLISH, "Internal"), "a", DRIVER)]
#[case::fails_to_unpublish_what_the_subject_has(after(&[ATTACH, STAGE, PUBLISH]).snapshot(json!([target()])).fails(UNPUBLISH, "Internal"), "a", None)]
#[case::fails_to_unpublish_one_of_two(after(&[ATTACH, STAGE, PUBLISH]).exchange(PUBLISH, json!({"path": "/2"}), json!({})).snapshot(json!([target()])).fails(UNPUBLISH, "Internal"), "a", DRIVER)]
fn a_wait_runs_out_while_the_driver(
    #[case] history: History,
    #[case] volume: &str,
    #[case] party: Option<Party>,
) {
    assert_eq!(
        history
            .unmet(1, Some(volume))
            .blamed(Invariant::Converges, ""),
        party
    );
}

fn mount(path: &str) -> Json {
    json!([{"mount": {"path": path}}])
}

fn looped(backing: &str) -> Json {
    json!({"loop": {"name": "loop1", "backing": format!("{backing}/{HANDLE}")}})
}

const KUBELET_S: &str = "/plugins/kubernetes.io/csi/pv-a";

fn unstaged_at(path: &str) -> History {
    let call = |it: History, method| it.exchange(method, json!({"path": path}), json!({}));
    [STAGE, UNSTAGE].into_iter().fold(after(&[ATTACH]), call)
}

fn staged_behind_a_gate(method: &str, effect: &str) -> History {
    after(&[ATTACH, STAGE]).gate(json!({"csi": {"method": method}}), effect)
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
#[case::pinned_by_its_own_mount(unstaged_at(KUBELET_S).done(DETACH), json!([looped("/store"), mount(KUBELET_S)[0]]), DRIVER)]
#[case::under_kubevirt(after(&[ATTACH, DETACH]).with("subject", json!("kubevirt")), json!([looped("/store")]), DRIVER)]
#[case::perhaps_pinned_by_a_new_virt_handler(after(&[ATTACH, DETACH]).with("subject", json!("kubevirt")).restart("mounter"), json!([looped("/store")]), None)]
#[case::the_last_detach_failed(after(&[ATTACH, DETACH]).refused(DETACH, "Aborted"), json!([looped("/store")]), None)]
#[case::its_attachment_here_has_gone(after(&[ATTACH]).attachment().but(json!({"node": "node-2"})), json!([looped("/store")]), None)]
#[case::never_unstaged_again(after(&[ATTACH, STAGE, UNSTAGE, STAGE]), mount(STAGED), KUBERNETES)]
#[case::unstage_was_tried(after(&[ATTACH, STAGE]).refused(UNSTAGE, "Internal"), mount(STAGED), None)]
#[case::unstage_was_held(staged_behind_a_gate(UNSTAGE, "hold"), mount(STAGED), None)]
#[case::an_answer_was_held(staged_behind_a_gate(STAGE, "hold-reply"), mount(STAGED), None)]
#[case::a_stage_was_held(staged_behind_a_gate(STAGE, "hold"), mount(STAGED), KUBERNETES)]
#[case::the_driver_was_killed(after(&[ATTACH, STAGE]).restart("csi-node"), mount(STAGED), None)]
#[case::the_driver_broke_its_contract(after(&[ATTACH, STAGE]).refused(STAGE, "Internal"), mount(STAGED), None)]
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

#[test]
fn a_pod_that_outlasts_the_clean_up_may_be_anyone_s_fault() {
    let history = running().rest().clean_up().holder("hp-1", "Running");
    assert_eq!(history.cleaned().blamed(Invariant::NoOrphans, "hp-1"), None);
}

#[rstest]
#[case::by_the_subject(plugged().gone("pod", "hp-1"), SUBJECT)]
#[case::perhaps_by_an_eviction(plugged().crash("kubelet").gone("pod", "hp-1"), None)]
#[case::with_the_pod_s_news_perhaps_late(plugged(), None)]
#[case::while_the_mounter_is_down(plugged().crash("mounter").gone("pod", "hp-1"), SUBJECT)]
#[case::once_its_pod_has_failed(plugged().holder("hp-1", "Failed"), None)]
fn a_volume_in_use_is_detached(#[case] history: History, #[case] party: Option<Party>) {
    let history = history.detach().step(9).snapshot(json!([]));
    let blamed = history.blamed(Invariant::StaysAttached, "was detached");
    assert_eq!(blamed, party);
}

/// The driver has published `a` for the plain pod `p`.
fn in_a_plain_pod() -> History {
    running().with_gates().attach().plain_pod("Running")
}

#[rstest]
#[case("Running", KUBERNETES)]
#[case("Failed", None)]
fn a_plain_pod_s_volume_is_unstaged(#[case] phase: &str, #[case] party: Option<Party>) {
    let wrote = json!({"wrote": {"region": 0, "sequence": 1}});
    let history = in_a_plain_pod()
        .io_of("p", "ns/a", read(&[]))
        .io_of("p", "ns/a", wrote);
    let history = history
        .pod("p", "plain", phase, &["a"])
        .but(json!({"owner": "p-uid"}));
    let history = history.done(UNSTAGE).snapshot(json!([]));
    assert_eq!(
        history.blamed(Invariant::StaysAttached, "was unstaged"),
        party
    );
}

#[rstest]
#[case::unopened(in_a_plain_pod())]
#[case::open(in_a_plain_pod().io_of("p", "ns/a", read(&[])))]
fn any_error_in_a_plain_pod_is_the_driver_s(#[case] history: History) {
    let history = history.io_of("p", "ns/a", failed(1));
    assert_eq!(history.blamed(Invariant::DataIntact, ""), DRIVER);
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
#[case::a_folder_whose_neighbour_has_left(plugged().with_gates().publishes_b("/b", DEVICE).exchange(ATTACH, json!({"volume": "b"}), json!({})).exchange(UNPUBLISH, json!({"volume": "b", "path": "/b"}), json!({})), read(&[]), DRIVER)]
#[case::changed_data(plugged().with_gates(), json!({"changed": {"expected": vec![1; 8], "found": vec![0; 8]}}), DRIVER)]
#[case::a_backend_that_a_step_killed(plugged().with_gates().crash("backend"), failed(5), None)]
#[case::a_disk_that_it_cannot_open(running().with_gates().plug().mount("hp-1"), failed(5), None)]
#[case::an_image_that_a_new_mounter_opened(plugged().with_gates().restart("mounter"), read(&[]), None)]
#[case::a_block_device_under_a_new_mounter(plugged().with_gates().exchange(PUBLISH, json!({"path": "/volumeDevices/a"}), json!({"device": DEVICE})).restart("mounter"), read(&[]), DRIVER)]
#[case::after_a_forced_detach(plugged().with_gates().intent(json!({"outOfService": NODE})).done(DETACH), read(&[]), None)]
#[case::after_an_unpublish_in_use(plugged().with_gates().done(UNPUBLISH).call(PUBLISH, PUBLISHED), read(&[]), None)]
#[case::after_a_detach_from_another_node(plugged().with_gates().answered(DETACH, "node-2", "", "Ok"), read(&[]), DRIVER)]
#[case::after_it_has_had_another_device(plugged().with_gates().io(json!({"read": {"device": [7, 9], "regions": []}})).read(&[1]), failed(5), None)]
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
