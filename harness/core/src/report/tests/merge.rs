use rstest::rstest;

use super::super::conformance::Conformance;
use super::conformance::{scope, whole};
use super::*;

/// As `--shard` would leave it, counted from 0.
fn shard(index: usize, count: usize) -> (String, Report) {
    let mut report = whole();
    for (place, outcome) in std::mem::take(&mut report.results).into_iter().enumerate() {
        if place % count == index {
            report.results.push(outcome);
        } else {
            let others = &mut scope(&mut report).other_shards;
            others.insert(outcome.name, outcome.tags);
        }
    }
    (format!("shard-{index}"), report)
}

#[test]
fn all_the_shards_make_the_report_of_one_run() {
    let merged = merge(&[shard(2, 3), shard(0, 3), shard(1, 3)]).unwrap();
    let json = |it| serde_json::to_value(it).unwrap();
    assert_eq!(json(&merged), json(&whole()));
}

#[test]
fn a_missing_shard_is_no_pass_until_it_is_merged_in() {
    let most = merge(&[shard(0, 3), shard(1, 3)]).unwrap();
    assert_eq!(
        verdicts(&most),
        (Exit::Inconclusive, Conformance::NotEstablished)
    );
    let all = merge(&[("most".to_owned(), most), shard(2, 3)]).unwrap();
    assert_eq!(verdicts(&all), (Exit::Passed, Conformance::Conformant));
}

#[rstest]
#[case(|it: &mut Report| scope(it).troubles.push("the run was stopped".to_owned()))]
#[case(|it: &mut Report| it.environment.undeleted.push("vol-1".to_owned()))]
#[case(|it: &mut Report| { it.environment = Environment::default(); it.results[0].verdict = Verdict::Inconclusive })]
fn one_shard_s_trouble_is_that_of_the_whole(#[case] change: fn(&mut Report)) {
    let mut second = shard(1, 2);
    change(&mut second.1);
    let merged = merge(&[shard(0, 2), second]).unwrap();
    assert_eq!(verdicts(&merged).1, Conformance::NotEstablished);
}

#[rstest]
#[case(|it: &mut Report| it.environment.kubernetes = Some("1.30.0".to_owned()), "releases of Kubernetes: shard-0 has 1.34.3, and shard-1 has 1.30.0")]
#[case(|it: &mut Report| it.environment.driver.as_mut().unwrap().version.push('1'), "different drivers")]
#[case(|it: &mut Report| scope(it).suite.digest.push('0'), "different suites")]
#[case(|it: &mut Report| scope(it).suite.built_in = false, "different suites")]
#[case(|it: &mut Report| scope(it).under_test[0].subject = crate::scenario::Subject::Kubevirt, "different subjects")]
#[case(|it: &mut Report| it.scope = None, "different suites")]
#[case(|it: &mut Report| *it = whole(), "basic::t1 is in both shard-0 and shard-1")]
#[case(|it: &mut Report| it.results[0].trial = Some("basic::t1".to_owned()), "basic::t1 is in both")]
fn shards_that_do_not_belong_together_are_refused(
    #[case] change: fn(&mut Report),
    #[case] why: &str,
) {
    let mut second = shard(1, 2);
    change(&mut second.1);
    let error = merge(&[shard(0, 2), second]).unwrap_err();
    assert!(error.to_string().contains(why), "{error}");
}

#[test]
fn a_report_reads_back_as_it_was_written() {
    let out = tempfile::tempdir().unwrap();
    save(&out.path().join(JSON_FILE), &shard(0, 2).1.json().unwrap());
    let json = |it| serde_json::to_value(it).unwrap();
    assert_eq!(json(Report::read(out.path()).unwrap()), json(shard(0, 2).1));
}
