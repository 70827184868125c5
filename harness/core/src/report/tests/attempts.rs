use super::super::conformance::Conformance::{self, *};
use super::conformance::{scope, whole};
use super::*;

/// The whole suite, in which the first trial has had these verdicts, one a run.
fn after(attempts: &[Verdict], change: impl Fn(&mut Scope)) -> Report {
    let run = |verdict: &Verdict| {
        let mut report = whole();
        report.results[0].verdict = *verdict;
        report
    };
    let mut first = run(&attempts[0]);
    change(scope(&mut first));
    attempts[1..].iter().fold(first, |so_far, verdict| {
        let mut rerun = run(verdict);
        rerun.results.truncate(1);
        serde_json::from_str(&so_far.completed_by(rerun).json().unwrap()).unwrap()
    })
}

#[rstest]
#[case(&[Verdict::Inconclusive, Verdict::Passed], Exit::Passed, Conformant, false)]
#[case(&[Verdict::Inconclusive, Verdict::Inconclusive], Exit::Inconclusive, NotEstablished, false)]
#[case(&[Verdict::Inconclusive, Verdict::Skipped], Exit::Inconclusive, NotEstablished, false)]
#[case(&[Verdict::Inconclusive, Verdict::Failed], Exit::Failed, NotConformant, false)]
#[case(&[Verdict::Failed, Verdict::Inconclusive], Exit::Failed, NotConformant, false)]
#[case(&[Verdict::Failed, Verdict::Skipped], Exit::Failed, NotConformant, false)]
#[case(&[Verdict::Failed, Verdict::Passed], Exit::Failed, NotConformant, true)]
#[case(&[Verdict::Inconclusive, Verdict::Failed, Verdict::Passed, Verdict::Passed], Exit::Failed, NotConformant, true)]
fn a_rerun_makes_up_for_a_missing_verdict_and_never_for_a_failure(
    #[case] attempts: &[Verdict],
    #[case] exit: Exit,
    #[case] conformance: Conformance,
    #[case] is_flaky: bool,
) {
    let report = after(attempts, |_| {});
    assert_eq!(verdicts(&report), (exit, conformance));
    assert_eq!(report.results.len(), whole().results.len());
    let first = &report.results[0];
    let kept = BTreeMap::from_iter(first.attempts().map(|it| (it.attempt, it.verdict)));
    assert_eq!(Vec::from_iter(kept.into_values()), attempts);
    assert_eq!(first.flaky, is_flaky);
    assert_eq!(terminal::details(first, None).contains("a flake"), is_flaky);
}

#[rstest]
#[case(|it: &mut Scope| (it.troubles, it.interruptions) = (vec!["stopped".into()], vec!["stopped".into()]), Conformant)]
#[case(|it: &mut Scope| it.troubles.push("the driver ended by itself".into()), NotEstablished)]
#[case(|it: &mut Scope| it.under_test.clear(), NotEstablished)]
fn only_an_interruption_is_forgotten(
    #[case] change: fn(&mut Scope),
    #[case] conformance: Conformance,
) {
    use Verdict::{Inconclusive, Passed};
    let report = after(&[Inconclusive, Inconclusive, Passed], change);
    assert_eq!(verdicts(&report), (Exit::Passed, conformance));
}

#[rstest]
#[case(|it: &mut Environment| it.kubernetes = Some("1.30.0".into()), Some("Kubernetes 1.34.3"))]
#[case(|it: &mut Environment| it.driver.as_mut().unwrap().version.push('1'), Some("disks.vendor.test 1.21"))]
#[case(|it: &mut Environment| *it = Environment::default(), None)]
fn another_release_or_driver_does_not_match(
    #[case] change: fn(&mut Environment),
    #[case] named: Option<&str>,
) {
    let mut other = whole().environment;
    change(&mut other);
    let mismatch = whole().environment.mismatch(&other);
    assert_eq!(
        mismatch.map(|it| it.contains(named.unwrap())),
        named.map(|_| true)
    );
}
