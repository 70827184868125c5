//! The three searches.

mod follow_up;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::case::Case;
use super::case_runner::CaseRunner;
use super::findings::Findings;
use super::generate::Generator;
use super::inject::Base;
use super::points;
use super::run::{Run, Status};
use super::summary::{PointCounts, Summary, Tally};
use crate::error::{Doing, Error, Exit, Result};
use crate::report::{EXPLORE_FILE, Outcome, Report, counted, harmless, terminal};
use crate::results::write_reports;
use crate::scenario::{Component, Plan};

/// A few show why the environment breaks as well as a thousand would.
const MOST_INCONCLUSIVE_KEPT: usize = 5;
/// After this many in a row, the cluster can evidently run none.
const MOST_SKIPPED: usize = 200;
const EARLIER_SUMMARY: &str = "earlier-explore.json";

#[derive(Clone, Copy)]
pub struct Settings {
    pub fail_fast: bool,
    /// For each finding.
    pub shrink_runs: usize,
    pub repeats: usize,
    pub say: fn(String),
}

pub struct Sweep {
    pub components: BTreeSet<Component>,
    /// If there are any, only the points with one of these in their names.
    pub only: Vec<String>,
    pub is_dry: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Limit {
    pub runs: Option<usize>,
    pub time: Option<Duration>,
}

pub struct Explorer<'a> {
    case_runner: &'a CaseRunner,
    settings: Settings,
    began: Instant,
    /// Ends the search, but not the shrinking.
    enough: CancellationToken,
    tally: Tally,
    findings: Findings,
    outcomes: Vec<Outcome>,
    /// The one that this exploration replaces, until it has been saved beside this one's reports.
    earlier_summary: Option<Vec<u8>>,
}

impl<'a> Explorer<'a> {
    pub fn new(case_runner: &'a CaseRunner, settings: Settings) -> Self {
        let (tally, findings, outcomes) = Default::default();
        Self {
            case_runner,
            settings,
            began: Instant::now(),
            enough: CancellationToken::new(),
            tally,
            findings,
            outcomes,
            earlier_summary: (!case_runner.prefix.is_empty())
                .then(|| std::fs::read(case_runner.results.path().join(EXPLORE_FILE)).ok())
                .flatten(),
        }
    }

    /// A power loss needs a scenario of its own.
    fn bases(&self, plans: &[Plan], components: &BTreeSet<Component>) -> Result<Vec<Base>> {
        let (mut others, mut bases) = (components.clone(), Vec::new());
        let has_nodes = others.remove(&Component::Node);
        for plan in plans {
            if !others.is_empty() {
                bases.push(Base::of(plan, others.clone())?);
            }
            match has_nodes.then(|| Base::for_power_loss(plan)).transpose()? {
                Some(Err(why)) => {
                    self.say(format!("no power loss is tried in {}: {why}", plan.name))
                }
                base => bases.extend(base.into_iter().flatten()),
            }
        }
        Ok(bases)
    }

    pub async fn crashes(&mut self, plans: &[Plan], sweep: &Sweep) -> Result {
        let (bases, case_runner) = (self.bases(plans, &sweep.components)?, self.case_runner);
        let recording = |it: &Base| it.recording(&points::callers(&it.case, &it.components));
        let (mut cases, mut counts) = (Vec::new(), PointCounts::default());
        let trials = counted(bases.len(), "trial");
        self.say(format!("running {trials} with no added fault"));
        self.run_all(bases.iter().map(recording), Some(bases.len()), |_, run| {
            let name = &run.outcome.name;
            if matches!(run.status, Status::Passed | Status::KnownFailure)
                && let Some(base) = bases.iter().find(|it| it.case.plan.name == *name)
                && let Some((header, records)) = case_runner.history(&run.outcome)
            {
                let points = points::find(&base.case, &base.components, &header, &records);
                counts.equivalent += points.equivalent;
                let distinct = points.distinct.into_iter();
                cases.extend(distinct.map(|(point, reached)| (base, point, reached)));
            }
        })
        .await?;
        let is_chosen =
            |name: String| sweep.only.is_empty() || sweep.only.iter().any(|it| name.contains(it));
        let had_points = !cases.is_empty();
        cases.retain(|(base, point, _)| is_chosen(base.name_of(point)));
        if had_points && cases.is_empty() {
            return Err(Error::Usage(
                "--point leaves no point: --dry-run shows their names".into(),
            ));
        }
        cases.sort_by(|a, b| (&a.0.case.plan.name, &a.1).cmp(&(&b.0.case.plan.name, &b.1)));
        counts.total = cases.len();
        if sweep.is_dry {
            for (base, point, _) in &cases {
                self.say(base.name_of(point));
            }
            let (points, more) = (counted(counts.total, "point"), counts.equivalent);
            self.say(format!("{points} ({more} more dropped as equivalent)"));
            return Ok(());
        }
        self.tally.points = Some(counts);
        self.say(format!("running {}", counted(cases.len(), "point")));
        let faulty = cases
            .iter()
            .map(|(base, point, reached)| base.with(point, *reached));
        let faulty = interleaved(faulty.collect::<Result<_>>()?);
        self.run_all(faulty.into_iter(), Some(cases.len()), |tally, run| {
            let has_fired = |it: &Base| {
                run.outcome.name.starts_with(&it.case.plan.name) && run.fired.contains(&it.gate)
            };
            if let Some(counts) = &mut tally.points
                && run.status != Status::Skipped
            {
                counts.run += 1;
                if bases.iter().any(has_fired) {
                    counts.fired += 1;
                    counts.passed +=
                        usize::from(matches!(run.status, Status::Passed | Status::KnownFailure));
                }
            }
        })
        .await
    }

    pub async fn random(&mut self, generator: &Generator, limit: Limit) -> Result {
        self.tally.seed = Some(generator.seed);
        self.say(format!("exploring with --seed {}", generator.seed));
        let (enough, mut mistake) = (self.enough.clone(), Ok(()));
        let _alarm = AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(limit.time.unwrap_or(Duration::MAX)).await;
            enough.cancel();
        }));
        let numbers = 1..=limit.runs.unwrap_or(usize::MAX);
        let cases = numbers.map_while(|it| generator.case(it).map_err(|it| mistake = Err(it)).ok());
        self.run_all(cases, limit.runs, |_, _| {}).await?;
        mistake
    }

    /// Runs each trial until it fails, since a race need not show at the first attempt.
    pub async fn given(&mut self, plans: &[Plan]) -> Result {
        let cases = plans.iter().map(Case::original);
        let mut cases = cases.collect::<Result<Vec<_>>>()?;
        for attempt in 1..=self.settings.repeats.max(1) {
            let name = |it: &Case| match attempt {
                1 => it.plan.name.clone(),
                _ => format!("{}::{attempt}", it.plan.name),
            };
            let renamed = cases.iter().cloned().map(|mut it| {
                Arc::make_mut(&mut it.plan).name = name(&it);
                it
            });
            let mut open = BTreeSet::new();
            self.run_all(renamed, None, |_, run| {
                let is_open = matches!(
                    run.status,
                    Status::Passed | Status::KnownFailure | Status::Inconclusive
                );
                open.extend(is_open.then(|| run.outcome.name.clone()));
            })
            .await?;
            cases.retain(|it| open.contains(&name(it)));
        }
        if self.findings.new.is_empty() && !self.case_runner.has_to_stop() {
            self.say("no run had a new failure, so there is nothing to shrink".to_owned());
        }
        Ok(())
    }

    /// `see` has each run while its history is still there.
    async fn run_all(
        &mut self,
        mut cases: impl Iterator<Item = Case>,
        total: Option<usize>,
        mut see: impl FnMut(&mut Tally, &Run),
    ) -> Result {
        let (case_runner, began, mut running) =
            (self.case_runner, Instant::now(), FuturesUnordered::new());
        let (mut started, mut ended, mut skipped, mut saved) = (0, 0, 0, Ok(()));
        loop {
            if self.settings.fail_fast && !self.findings.new.is_empty() {
                self.enough.cancel();
            }
            let is_over = self.enough.is_cancelled()
                || case_runner.has_to_stop()
                || saved.is_err()
                || (total.is_none() && skipped >= MOST_SKIPPED);
            if !is_over
                && running.len() < case_runner.jobs
                && let Some(case) = cases.next()
            {
                started += 1;
                let run = case_runner.run_unless(self.enough.clone(), case);
                running.push(async move { (started, run.await) });
                continue;
            }
            // A trial that has begun is never dropped: it has to clean up.
            let Some((number, run)) = running.next().await else {
                return saved;
            };
            let Some(run) = run else { continue };
            if run.status == Status::Inconclusive
                && case_runner.has_to_stop()
                && !self.is_first_sign_of_trouble()
            {
                case_runner.discard(&run.outcome);
                continue;
            }
            ended += 1;
            let is_skipped = run.status == Status::Skipped;
            skipped = if is_skipped { skipped + 1 } else { 0 };
            let total = total.map(|it| format!("/{it}")).unwrap_or_default();
            self.say(format!("{:>9} {}", format!("[{ended}{total}]"), line(&run)));
            see(&mut self.tally, &run);
            self.tally.seconds = began.elapsed().as_millis() as f64 / 1000.0;
            self.take_in(run, number);
            saved = saved.and(self.save());
        }
    }

    /// The trial that saw the environment break has its logs. Those that a stop undid have nothing.
    fn is_first_sign_of_trouble(&self) -> bool {
        !self.case_runner.pool.stop.is_cancelled()
            && !self.tally.runs.contains_key(&Status::Inconclusive)
    }

    fn take_in(&mut self, run: Run, number: usize) {
        let count = self.tally.runs.entry(run.status).or_default();
        *count += 1;
        self.outcomes.push(run.outcome.clone());
        (self.tally.not_checked).extend(run.outcome.not_checked_because.clone());
        let results = &self.case_runner.results;
        let spare = match run.status {
            Status::Failed => self.findings.add(run, number, |file| {
                // Beside earlier results, it replaces none of their findings.
                results.may_write(file)
                    && (self.case_runner.prefix.is_empty() || !results.has(file))
            }),
            _ if self.findings.add_known(&run.outcome) => None,
            Status::Inconclusive if *count <= MOST_INCONCLUSIVE_KEPT => None,
            _ => Some(run.outcome),
        };
        spare.iter().for_each(|it| self.case_runner.discard(it));
    }

    fn summary(&self) -> Summary {
        Summary::new(self.tally.clone(), &self.findings)
    }

    fn save(&mut self) -> Result {
        let (results, prefix) = (&self.case_runner.results, &self.case_runner.prefix);
        let release = self.case_runner.pool.environments.environment().kubernetes;
        if results.holds_an_earlier_report() {
            return Ok(());
        }
        if let Some(earlier) = self.earlier_summary.take() {
            results.write(&format!("{prefix}{EARLIER_SUMMARY}"), earlier)?;
        }
        for finding in &self.findings.new {
            results.write(&finding.file, finding.text(release.as_deref()))?;
        }
        let json = serde_json::to_string_pretty(&self.summary());
        results.write(
            EXPLORE_FILE,
            json.doing("put the summary into JSON")? + "\n",
        )
    }

    /// Writes the reports, and says what was found.
    pub fn conclude(mut self) -> Result<Exit> {
        let (summary, case_runner) = (self.summary(), self.case_runner);
        let (results, prefix) = (&case_runner.results, &case_runner.prefix);
        let out = results.path();
        self.say(summary.text(out));
        self.save()?;
        for finding in &self.findings.new {
            let evidence = &finding.best.outcome;
            self.outcomes.retain(|it| it.name != evidence.name);
            self.outcomes.push(Outcome {
                file: out.join(&finding.file).display().to_string(),
                ..evidence.clone()
            });
        }
        for outcome in &mut self.outcomes {
            let kept = outcome.history.take().filter(|it| results.has(it));
            outcome.history = kept.and_then(|it| Some(it.strip_prefix(prefix)?.to_owned()));
        }
        let environment = case_runner.pool.environments.environment();
        let report = Report::new(environment, self.began.elapsed(), self.outcomes);
        results.conclude(|| write_reports(results, prefix, &report))?;
        Ok(summary.exit())
    }

    fn say(&self, text: String) {
        (self.settings.say)(harmless(&text));
    }
}

/// Trials that need a cluster to themselves run few at a time. Spread out, they leave no job idle.
fn interleaved(cases: Vec<Case>) -> Vec<Case> {
    let (alone, others): (Vec<_>, Vec<_>) =
        cases.into_iter().partition(|it| it.plan.is_disruptive());
    let spread = |cases: Vec<Case>, scale: usize| (1..).map(move |it| it * scale).zip(cases);
    let (few, many) = (alone.len(), others.len());
    let mut all: Vec<_> = spread(alone, many).chain(spread(others, few)).collect();
    all.sort_by_key(|(place, _)| *place);
    all.into_iter().map(|(_, case)| case).collect()
}

fn line(run: &Run) -> String {
    let (outcome, gist) = (&run.outcome, terminal::gist(&run.outcome));
    let gist = match gist.is_empty() {
        true => gist,
        false => format!("  ({gist})"),
    };
    let (status, seconds, name) = (run.status, outcome.seconds, &outcome.name);
    format!("{status:>13} {seconds:>5.1}s  {name}{gist}")
}
