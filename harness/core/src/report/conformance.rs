//! The conformance statement, as a function of a report. Only what was shown counts as passed.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use strum::VariantArray;

use super::latency::Latency;
use super::scope::{Profile, Scope};
use super::text::counted;
use super::{Driver, Exit, Outcome, Report, Tested, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Conformance {
    #[strum(to_string = "conformant")]
    Conformant,
    #[strum(to_string = "not conformant")]
    NotConformant,
    #[strum(to_string = "not established")]
    NotEstablished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Grade {
    #[strum(to_string = "pass")]
    Pass,
    #[strum(to_string = "fail")]
    Fail,
    #[strum(to_string = "not tested")]
    NotTested,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement<'a> {
    pub verdict: Conformance,
    /// Why it is not `conformant`.
    pub reasons: Vec<String>,
    pub driver: Option<&'a Driver>,
    pub tested: Option<&'a Tested>,
    pub kubernetes: Option<&'a str>,
    pub suite: String,
    pub profiles: Vec<Part>,
    pub plug: Option<Latency>,
    pub unplug: Option<Latency>,
    /// What a reader should know, and that does not change the verdict.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub failures: Vec<&'a Outcome>,
    #[serde(skip)]
    pub undeleted: &'a [String],
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    pub name: Profile,
    pub result: Grade,
    #[serde(flatten)]
    pub tally: Tally,
}

/// It counts trials, however often each was repeated.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    pub trials: usize,
    pub passed: usize,
    pub failed: usize,
    pub inapplicable: usize,
    pub not_tested: usize,
    /// For the last two, each with how many trials it holds for.
    pub reasons: BTreeMap<String, usize>,
}

/// What one run of a trial shows about the driver. Of several, the greatest counts.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Showing {
    Passed,
    Inapplicable(String),
    NotTested(String),
    Failed,
}

impl<'a> Statement<'a> {
    pub fn of(report: &'a Report) -> Option<Self> {
        let (scope, environment) = (report.scope.as_ref()?, &report.environment);
        let results = || report.results.iter().filter(|_| scope.suite.built_in);
        // The user has owned up to these. They keep the run from being conformant, and do not fail it.
        let waived = &scope.own_waivers;
        let part = |profile: &Profile| {
            let trials = scope.suite.profiles.get(profile).copied().unwrap_or(0);
            let tally = Tally::of(
                results().filter(|it| profile.is_among(&it.tags)),
                trials,
                waived,
            );
            Part {
                name: *profile,
                result: tally.grade(),
                tally,
            }
        };
        let profiles: Vec<_> = Profile::VARIANTS.iter().map(part).collect();
        let others: Vec<_> = results().filter(|it| !it.has_a_profile()).collect();
        let (faults, gaps) = (
            faults(report, &profiles, &others, waived),
            gaps(report, scope, &profiles),
        );
        let timed = || results().filter(|it| it.verdict == Verdict::Passed && it.defect.is_none());
        Some(Self {
            verdict: match (faults.is_empty(), gaps.is_empty()) {
                (true, true) => Conformance::Conformant,
                (true, false) => Conformance::NotEstablished,
                (false, _) => Conformance::NotConformant,
            },
            reasons: [faults, gaps].concat(),
            driver: environment.driver.as_ref(),
            tested: environment.tested.as_ref(),
            kubernetes: environment.kubernetes.as_deref(),
            suite: scope.suite.to_string(),
            profiles,
            plug: Latency::of(timed().flat_map(|it| it.timings.plug.iter().copied())),
            unplug: Latency::of(timed().flat_map(|it| it.timings.unplug.iter().copied())),
            notes: notes(scope, &report.results, &others),
            failures: results().filter(|it| it.has_failed()).collect(),
            undeleted: &environment.undeleted,
        })
    }
}

impl Statement<'_> {
    /// The commonest first. One bug can fail most trials, and would hide the others in their list.
    pub(super) fn causes(&self) -> Vec<String> {
        let mut trials = BTreeMap::<_, BTreeSet<_>>::new();
        for outcome in &self.failures {
            for it in &outcome.violations {
                let cause = it.cause.as_ref();
                let rule = cause.and_then(|it| Some(format!(" {}", it.rule?)));
                let method = cause.and_then(|it| Some(format!(" {}", it.method?)));
                let name = it.title() + &rule.or(method).unwrap_or_default();
                trials.entry(name).or_default().insert(outcome.trial());
            }
        }
        let mut causes = Vec::from_iter(trials);
        causes.sort_by_key(|(_, trials)| std::cmp::Reverse(trials.len()));
        let describe =
            |(name, trials): (String, BTreeSet<&str>)| match (trials.first(), trials.len()) {
                (Some(only), 1) => format!("{name}: in {only}"),
                (first, all) => {
                    format!("{name}: in {all} trials, such as {}", first.unwrap_or(&""))
                }
            };
        causes.into_iter().map(describe).collect()
    }

    pub(super) fn title(&self) -> String {
        let limit = match self.tested.is_some_and(|it| it.is_node_local) {
            true => ", for volumes that cannot leave their node",
            false => "",
        };
        format!("Hotplug conformance: {}{limit}", self.verdict)
    }
}

/// What shows that the driver does not conform.
fn faults(
    report: &Report,
    profiles: &[Part],
    others: &[&Outcome],
    waived: &BTreeSet<String>,
) -> Vec<String> {
    let failed = profiles.iter().filter(|it| it.result == Grade::Fail);
    let mut faults: Vec<_> = failed.map(|it| format!("{} failed", it.name)).collect();
    faults.extend(
        count(
            others
                .iter()
                .copied()
                .filter(|it| it.blames_the_driver(waived)),
        )
        .map(|trials| format!("the driver is at fault in {trials} outside the profiles")),
    );
    let left = report.environment.left_in_backend.iter();
    faults.extend(left.map(|it| format!("the run left this in the backend: {it}")));
    faults
}

/// What keeps the run from showing that it does.
fn gaps(report: &Report, scope: &Scope, profiles: &[Part]) -> Vec<String> {
    if !scope.suite.built_in {
        return vec!["only the built-in suite counts, and this run was of other files".to_owned()];
    }
    let (results, environment) = (&report.results, &report.environment);
    let mut gaps = Vec::new();
    let run: BTreeSet<_> = results.iter().map(Outcome::trial).collect();
    if run.len() != scope.suite.trials {
        let (run, all) = (run.len(), scope.suite.trials);
        gaps.push(format!(
            "the run has only {run} of the suite's {all} trials"
        ));
    }
    let is_open = |it: &&Part| it.tally.not_tested > 0 || it.tally.trials == 0;
    let open = profiles.iter().filter(is_open);
    let open: Vec<_> = open.map(|it| it.name.to_string()).collect();
    if !open.is_empty() {
        gaps.push(format!("not fully tested: {}", open.join(", ")));
    } else if profiles.iter().all(|it| it.result == Grade::NotTested) {
        gaps.push("no profile applies to this driver".to_owned());
    }
    // Nothing says that the driver was not the cause.
    let unclear = results.iter().filter(|it| {
        (it.has_failed() || it.verdict == Verdict::Inconclusive)
            && !it.has_a_profile()
            && !it.blames_the_driver(&BTreeSet::new())
    });
    gaps.extend(
        count(unclear).map(|it| format!("{it} outside the profiles failed or reached no verdict")),
    );
    let waived = results.iter().filter(|it| {
        let mut known = it.violations.iter().flat_map(|it| &it.known);
        known.any(|url| scope.own_waivers.contains(url))
    });
    gaps.extend(count(waived).map(|it| format!("--known-failures waived the failure of {it}")));
    let defects: BTreeSet<_> = results.iter().flat_map(|it| &it.defect).collect();
    for defect in defects {
        gaps.push(format!("the defect {defect} was put back"));
    }
    if environment.driver.is_none() {
        gaps.push("no driver started".to_owned());
    }
    if !environment.undeleted.is_empty() {
        let volumes = counted(environment.undeleted.len(), "volume");
        gaps.push(format!("{volumes} could not be deleted"));
    }
    let new = environment.new_in_backend.iter();
    gaps.extend(new.map(|it| format!("this came into the backend during the run: {it}")));
    gaps.extend(scope.troubles.iter().map(|it| first_line(it).to_owned()));
    let earlier = scope.earlier_troubles.iter();
    gaps.extend(earlier.map(|it| format!("before a rerun, {}", first_line(it))));
    gaps
}

fn notes(scope: &Scope, results: &[Outcome], others: &[&Outcome]) -> Vec<String> {
    let scales = scope.timeout_scales.iter();
    let mut notes: Vec<_> = scales
        .map(|it| format!("time-outs were multiplied by {it}"))
        .collect();
    let rerun = results.iter().filter(|it| it.attempt.is_some());
    notes.extend(count(rerun).map(|it| format!("{it} had more than one attempt")));
    let flaky = count(results.iter().filter(|it| it.flaky));
    notes.extend(flaky.map(|it| format!("{it} passed in one attempt and failed in another")));
    if scope.under_test.len() > 1 {
        notes.push("the shards had different builds or settings under test".to_owned());
    }
    let skipped = others.iter().filter(|it| it.verdict == Verdict::Skipped);
    let skipped = count(skipped.copied());
    notes.extend(skipped.map(|trials| format!("{trials} outside the profiles could not run")));
    let mut excused = BTreeMap::<_, Vec<_>>::new();
    for it in results {
        let known = it.violations.iter().filter_map(|it| {
            let url = it.known.as_ref()?;
            Some(format!("{} was waived as {url}", it.title()))
        });
        let unshown =
            (it.unshown.iter()).map(|url| format!("the known failure {url} did not show"));
        let gaps = it
            .not_checked_because
            .iter()
            .filter(|_| !it.has_a_profile());
        let gaps = gaps.map(|(invariant, why)| format!("not checked: {invariant} ({why})"));
        for note in it
            .notes
            .iter()
            .cloned()
            .chain(known)
            .chain(unshown)
            .chain(gaps)
        {
            excused.entry(note).or_default().push(it);
        }
    }
    for (note, trials) in excused {
        notes.extend(count(trials.into_iter()).map(|trials| format!("in {trials}, {note}")));
    }
    notes
}

impl Tally {
    fn of<'a>(
        outcomes: impl Iterator<Item = &'a Outcome>,
        trials: usize,
        waived: &BTreeSet<String>,
    ) -> Self {
        let mut runs = BTreeMap::<_, Vec<_>>::new();
        outcomes.for_each(|it| {
            runs.entry(it.trial())
                .or_default()
                .push(Showing::of(it, waived))
        });
        let absent = trials.saturating_sub(runs.len());
        let reason = (absent > 0).then(|| ("not chosen for this run".to_owned(), absent));
        let mut tally = Self {
            trials,
            not_tested: absent,
            reasons: BTreeMap::from_iter(reason),
            ..Default::default()
        };
        for showing in runs.into_values().filter_map(|it| it.into_iter().max()) {
            let (count, reason) = match showing {
                Showing::Passed => (&mut tally.passed, None),
                Showing::Failed => (&mut tally.failed, None),
                Showing::Inapplicable(why) => (&mut tally.inapplicable, Some(why)),
                Showing::NotTested(why) => (&mut tally.not_tested, Some(why)),
            };
            *count += 1;
            if let Some(reason) = reason {
                *tally.reasons.entry(reason).or_default() += 1;
            }
        }
        tally
    }

    fn grade(&self) -> Grade {
        match (self.failed, self.passed, self.not_tested) {
            (1.., _, _) => Grade::Fail,
            (_, 1.., 0) => Grade::Pass,
            _ => Grade::NotTested,
        }
    }
}

impl Showing {
    fn of(outcome: &Outcome, waived: &BTreeSet<String>) -> Self {
        let reason = first_line(outcome.reason.as_deref().unwrap_or_default());
        let unchecked = Vec::from_iter(outcome.not_checked.iter().map(ToString::to_string));
        Self::NotTested(match outcome.verdict {
            Verdict::Failed => return Self::Failed,
            _ if outcome.blames_the_driver(waived) => return Self::Failed,
            Verdict::Skipped if outcome.inapplicable => {
                return Self::Inapplicable(format!("does not apply: {reason}"));
            }
            Verdict::Skipped => format!("skipped: {reason}"),
            Verdict::Inconclusive => format!("no verdict: {reason}"),
            Verdict::KnownFailure => "a known bug got in the way".to_owned(),
            Verdict::Passed if outcome.defect.is_some() => "a defect was put back".to_owned(),
            Verdict::Passed if unchecked.is_empty() => return Self::Passed,
            Verdict::Passed => {
                let why: BTreeSet<_> = outcome.not_checked_because.values().cloned().collect();
                let why = Vec::from_iter(why).join("; ");
                format!("not checked: {} ({why})", unchecked.join(", "))
            }
        })
    }
}

fn count<'a>(outcomes: impl Iterator<Item = &'a Outcome>) -> Option<String> {
    let trials: BTreeSet<_> = outcomes.map(Outcome::trial).collect();
    (!trials.is_empty()).then(|| counted(trials.len(), "trial"))
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

impl Report {
    pub fn exit(&self) -> Exit {
        let (statement, environment) = (Statement::of(self), &self.environment);
        if self.count(Verdict::Failed) > 0
            || !environment.left_in_backend.is_empty()
            || statement.is_some_and(|it| it.verdict == Conformance::NotConformant)
        {
            Exit::Failed
        } else if self.count(Verdict::Inconclusive) > 0
            || self.count(Verdict::Skipped) == self.results.len()
            || !environment.undeleted.is_empty()
        {
            Exit::Inconclusive
        } else {
            Exit::Passed
        }
    }

    /// With the statement.
    pub fn json(&self) -> serde_json::Result<String> {
        /// The statement is never read back, but always derived anew.
        #[derive(Serialize)]
        struct Stored<'a> {
            #[serde(flatten)]
            report: &'a Report,
            #[serde(skip_serializing_if = "Option::is_none")]
            conformance: Option<Statement<'a>>,
        }
        let stored = Stored {
            report: self,
            conformance: Statement::of(self),
        };
        Ok(serde_json::to_string_pretty(&stored)? + "\n")
    }
}
