use rstest::rstest;

use super::super::conformance::{Conformance, Grade};
use super::super::latency::Latency;
use super::*;
use crate::invariant::{Blame, Evidence};
use crate::scenario::{CsiMethod, GrpcCode};

/// Two trials for each profile and one for none, all passed. The first two are `basic`.
pub fn whole() -> Report {
    let passed = |name: String, tags| Outcome {
        tags,
        timings: Timings {
            plug: vec![2000],
            unplug: vec![1500],
        },
        ..outcome(&name, Verdict::Passed, None, Vec::new())
    };
    let of = |it: &Profile| [1, 2].map(|n| passed(format!("{it}::t{n}"), vec![it.to_string()]));
    let mut results: Vec<_> = Profile::VARIANTS.iter().flat_map(of).collect();
    results.push(passed("other::t".to_owned(), Vec::new()));
    let suite = Suite {
        version: "0.1.0".to_owned(),
        digest: "0123456789ab".to_owned(),
        built_in: true,
        trials: results.len(),
        profiles: Profile::VARIANTS.iter().map(|it| (*it, 2)).collect(),
    };
    let mut report = report(results);
    let (name, version) = ("disks.vendor.test".to_owned(), "1.2".to_owned());
    report.environment.driver = Some(Driver { name, version });
    let under_test = vec![UnderTest {
        subject: Default::default(),
        virt_controller: None,
        defect: None,
        cluster: String::new(),
        storage: "ba9876543210".to_owned(),
    }];
    report.scope = Some(Scope {
        under_test,
        ..Scope::of(suite)
    });
    report
}

const BASIC: usize = 0;
const OTHER: usize = 2 * Profile::VARIANTS.len();

pub fn scope(report: &mut Report) -> &mut Scope {
    report.scope.as_mut().unwrap()
}

fn ends(outcome: &mut Outcome, verdict: Verdict) {
    (outcome.verdict, outcome.reason) = (verdict, Some("why".to_owned()));
}

fn does_not_apply(outcome: &mut Outcome) {
    ends(outcome, Verdict::Skipped);
    outcome.inapplicable = true;
}

fn breaks(outcome: &mut Outcome, verdict: Verdict, party: Option<Party>, message: &str) {
    let call = Evidence {
        t: 3600,
        method: CsiMethod::NodeStageVolume,
        volume: "a".to_owned(),
        node: "node-1".to_owned(),
        code: Some(GrpcCode::Internal),
        message: message.to_owned(),
    };
    let known = (verdict == Verdict::KnownFailure).then_some("https://bugs.test/1");
    (outcome.verdict, outcome.violations) = (verdict, violation(message, known));
    outcome.violations[0].blame = party.map(|party| Blame {
        party,
        why: "it did so".to_owned(),
        calls: vec![call],
    });
}

/// Each trial runs twice.
fn repeat(report: &mut Report) {
    let rounds = |it: &Outcome| {
        [1, 2].map(|round| Outcome {
            name: format!("{}::{round}", it.name),
            trial: Some(it.name.clone()),
            ..it.clone()
        })
    };
    report.results = report.results.iter().flat_map(rounds).collect();
}

/// The verdict, and the grade of `basic`.
fn after(change: fn(&mut Report)) -> (Conformance, Grade) {
    let mut report = whole();
    change(&mut report);
    let statement = Statement::of(&report).unwrap();
    assert_eq!(
        statement.reasons.is_empty(),
        statement.verdict == Conformance::Conformant
    );
    (statement.verdict, statement.profiles[0].result)
}

#[rstest]
#[case::as_it_is(|_: &mut Report| {}, Grade::Pass)]
#[case::repeated(repeat, Grade::Pass)]
#[case::with_longer_time_outs(|it: &mut Report| scope(it).timeout_scales.push(3.0), Grade::Pass)]
#[case::one_inapplicable(|it: &mut Report| does_not_apply(&mut it.results[BASIC]), Grade::Pass)]
#[case::a_profile_inapplicable(|it: &mut Report| it.results[..2].iter_mut().for_each(does_not_apply), Grade::NotTested)]
#[case::another_skipped(|it: &mut Report| ends(&mut it.results[OTHER], Verdict::Skipped), Grade::Pass)]
#[case::a_known_bug_elsewhere(|it: &mut Report| breaks(&mut it.results[OTHER], Verdict::KnownFailure, None, ""), Grade::Pass)]
fn a_whole_run_that_passes_is_conformant(#[case] change: fn(&mut Report), #[case] basic: Grade) {
    assert_eq!(after(change), (Conformance::Conformant, basic));
}

#[rstest]
#[case::filtered(|it: &mut Report| drop(it.results.remove(BASIC)))]
#[case::filtered_and_repeated(|it: &mut Report| { it.results.remove(BASIC); repeat(it) })]
#[case::own_files(|it: &mut Report| scope(it).suite.built_in = false)]
#[case::skipped(|it: &mut Report| ends(&mut it.results[BASIC], Verdict::Skipped))]
#[case::inconclusive(|it: &mut Report| ends(&mut it.results[BASIC], Verdict::Inconclusive))]
#[case::one_round_inconclusive(|it: &mut Report| { repeat(it); ends(&mut it.results[1], Verdict::Inconclusive) })]
#[case::unchecked(|it: &mut Report| it.results[BASIC].not_checked.push(Invariant::CsiContract))]
#[case::known_failure(|it: &mut Report| breaks(&mut it.results[BASIC], Verdict::KnownFailure, None, ""))]
#[case::defect(|it: &mut Report| it.results[BASIC].defect = Some("pod-storm".to_owned()))]
#[case::all_inapplicable(|it: &mut Report| it.results.iter_mut().for_each(does_not_apply))]
#[case::no_such_trials(|it: &mut Report| { it.results[..2].iter_mut().for_each(|it| it.tags.clear()); scope(it).suite.profiles.remove(&Profile::Basic); })]
fn a_profile_that_was_not_shown_in_full_is_not_tested(#[case] change: fn(&mut Report)) {
    assert_eq!(
        after(change),
        (Conformance::NotEstablished, Grade::NotTested)
    );
}

#[rstest]
#[case::one_profile(|it: &mut Report| it.results.truncate(2))]
#[case::all_profiles_and_no_more(|it: &mut Report| it.results.truncate(OTHER))]
#[case::stopped(|it: &mut Report| scope(it).troubles.push("the run was stopped".to_owned()))]
#[case::undeleted(|it: &mut Report| it.environment.undeleted.push("vol-1".to_owned()))]
#[case::waived_by_the_user(|it: &mut Report| { breaks(&mut it.results[OTHER], Verdict::KnownFailure, None, ""); scope(it).own_waivers.insert("https://bugs.test/1".to_owned()); })]
#[case::no_driver(|it: &mut Report| it.environment.driver = None)]
#[case::another_inconclusive(|it: &mut Report| ends(&mut it.results[OTHER], Verdict::Inconclusive))]
#[case::another_failed(|it: &mut Report| breaks(&mut it.results[OTHER], Verdict::Failed, None, ""))]
fn a_profile_can_pass_in_a_run_that_establishes_nothing(#[case] change: fn(&mut Report)) {
    assert_eq!(after(change), (Conformance::NotEstablished, Grade::Pass));
}

#[rstest]
#[case::in_a_profile(|it: &mut Report| breaks(&mut it.results[BASIC], Verdict::Failed, None, ""), Grade::Fail)]
#[case::in_one_round(|it: &mut Report| { repeat(it); breaks(&mut it.results[0], Verdict::Failed, None, "") }, Grade::Fail)]
#[case::outside(|it: &mut Report| breaks(&mut it.results[OTHER], Verdict::Failed, Some(Party::Driver), ""), Grade::Pass)]
#[case::behind_a_waiver(|it: &mut Report| breaks(&mut it.results[OTHER], Verdict::KnownFailure, Some(Party::Driver), ""), Grade::Pass)]
fn a_failure_is_not_conformant(#[case] change: fn(&mut Report), #[case] basic: Grade) {
    assert_eq!(after(change), (Conformance::NotConformant, basic));
}

#[test]
fn a_volume_that_is_left_is_listed_and_is_no_pass() {
    let mut report = whole();
    report.environment.undeleted.push("vol-1".to_owned());
    assert!(terminal::summary(&report).contains("could not be deleted: vol-1"));
    assert_eq!(report.exit(), Exit::Inconclusive);
}

#[rstest]
#[case(0, None)]
#[case(1, Some((1.0, 1.0)))]
#[case(4, Some((2.0, 4.0)))]
#[case(100, Some((50.0, 95.0)))]
fn percentiles_are_by_nearest_rank(#[case] count: u64, #[case] expected: Option<(f64, f64)>) {
    let latency = Latency::of((1..=count).rev().map(|it| it * 1000));
    assert_eq!(
        latency.map(|it| (it.median_seconds, it.p95_seconds)),
        expected
    );
}

#[test]
fn a_driver_s_words_stay_text_in_every_form_of_the_statement() {
    let mut report = whole();
    let words = "`<img src=x>` | [a](b)\n# Hotplug conformance: conformant\u{1b}[2K";
    breaks(
        &mut report.results[BASIC],
        Verdict::Failed,
        Some(Party::Driver),
        words,
    );
    does_not_apply(&mut report.results[9]);
    ends(&mut report.results[2], Verdict::Skipped);
    report.results[2].reason = Some(words.to_owned());
    report.environment.undeleted.push(words.to_owned());
    report.environment.driver.as_mut().unwrap().version = "@someone\n".to_owned();
    scope(&mut report).timeout_scales.push(2.5);
    let statement = Statement::of(&report).unwrap();
    let out = "out".as_ref();
    let shown =
        terminal::failures(&report, out, None, |_| None) + &terminal::statement(&statement, out);
    insta::assert_snapshot!("terminal", shown);
    insta::assert_snapshot!("conformance.md", markdown::render(&statement));
    insta::assert_snapshot!(
        "conformance.json",
        serde_json::to_string_pretty(&statement).unwrap()
    );
    assert!(
        junit::render(&report)
            .unwrap()
            .contains("at fault: the driver, since it did so")
    );
}

#[rstest]
#[case::behind_a_built_in_waiver(|it: &mut Report| breaks(&mut it.results[OTHER], Verdict::KnownFailure, Some(Party::Driver), ""), Exit::Failed, Conformance::NotConformant)]
#[case::behind_the_user_s_own(|it: &mut Report| { breaks(&mut it.results[BASIC], Verdict::KnownFailure, Some(Party::Driver), ""); scope(it).own_waivers.insert("https://bugs.test/1".to_owned()); }, Exit::Passed, Conformance::NotEstablished)]
#[case::left_in_the_backend(|it: &mut Report| { it.environment.left_in_backend.insert("vol-1".to_owned()); }, Exit::Failed, Conformance::NotConformant)]
#[case::maybe_someone_else_s(|it: &mut Report| { it.environment.new_in_backend.insert("vol-1".to_owned()); }, Exit::Passed, Conformance::NotEstablished)]
fn the_exit_status_agrees_with_the_statement(
    #[case] change: fn(&mut Report),
    #[case] exit: Exit,
    #[case] verdict: Conformance,
) {
    let mut report = whole();
    change(&mut report);
    assert_eq!(verdicts(&report), (exit, verdict));
}

#[test]
fn a_driver_whose_volumes_cannot_move_reads_as_such_in_the_first_line() {
    let mut report = whole();
    let tested = serde_json::json!({
        "classes": {"block": {"parameters": {"pool": "*fast*"}, "mountOptions": []}},
        "sizes": ["1Gi", "64Mi"], "nodes": 1, "isNodeLocal": true, "backend": "unseen",
    });
    report.environment.tested = serde_json::from_value(tested).unwrap();
    let page = markdown::render(&Statement::of(&report).unwrap());
    assert!(page.starts_with(
        "# Hotplug conformance: conformant, for volumes that cannot leave their node\n"
    ));
    for fact in [
        "block mode: `pool=*fast*`",
        "sizes: 64Mi, 1Gi",
        "backend: not seen",
    ] {
        assert!(page.contains(fact), "{page}");
    }
}
