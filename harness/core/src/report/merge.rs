//! One report from several, as a function of those reports.

use std::collections::{BTreeMap, BTreeSet};

use super::scope::Scope;
use super::stored::VERSION;
use super::{Environment, Outcome, Report, Tested, Verdict, text};

#[derive(Debug, thiserror::Error)]
pub enum Unmergeable {
    /// Each shard's label, and what it has.
    #[error("cannot merge runs of different {what}: {} has {}, and {} has {}", one.0, one.1, other.0, other.1)]
    Different {
        what: &'static str,
        one: (String, String),
        other: (String, String),
    },
    #[error("the trial {trial} is in both {} and {}: give each shard once", shards[0], shards[1])]
    Twice { trial: String, shards: [String; 2] },
}

type Result<T = ()> = std::result::Result<T, Unmergeable>;

/// A report, and what to call it in a message.
pub type Shard = (String, Report);

pub fn merge(shards: &[Shard]) -> Result<Report> {
    let suite = |it: &Report| match &it.scope {
        Some(scope) => Some(scope.suite.to_string()),
        None => Some("a suite that it does not name".to_owned()),
    };
    must_agree(shards, "suites", suite)?;
    must_agree(shards, "releases of Kubernetes", |it| {
        it.environment.kubernetes.clone()
    })?;
    must_agree(shards, "drivers", |it| {
        (it.environment.driver.as_ref()).map(|it| text::driver(Some(it)))
    })?;
    must_agree(shards, "subjects", |it| {
        let tested = it.scope.as_ref()?.under_test.first()?;
        Some(match tested.virt_controller {
            Some(_) => "virt-controller alone".to_owned(),
            None => tested.subject.to_string(),
        })
    })?;
    let mut results = outcomes(shards)?;
    let reports = || shards.iter().map(|(_, it)| it);
    let scope = scope(reports().flat_map(|it| &it.scope), &results);
    let missing = scope.iter().flat_map(|it| &it.other_shards);
    let why = "its shard is missing";
    results.extend(missing.map(|(name, tags)| Outcome {
        tags: tags.clone(),
        ..Outcome::unrun(name, Verdict::Inconclusive, why.to_owned())
    }));
    results.sort_by(|a, b| a.name.cmp(&b.name));
    let environments = || reports().map(|it| &it.environment);
    Ok(Report {
        version: VERSION,
        environment: Environment {
            kubernetes: environments().find_map(|it| it.kubernetes.clone()),
            cluster_seconds: environments()
                .map(|it| it.cluster_seconds)
                .fold(0.0, f64::max),
            driver: environments().find_map(|it| it.driver.clone()),
            undeleted: environments().flat_map(|it| it.undeleted.clone()).collect(),
            tested: (environments().filter_map(|it| it.tested.clone())).reduce(Tested::unite),
            left_in_backend: (environments().flat_map(|it| it.left_in_backend.clone())).collect(),
            new_in_backend: (environments().flat_map(|it| it.new_in_backend.clone())).collect(),
        },
        // Shards run side by side.
        seconds: reports().map(|it| it.seconds).fold(0.0, f64::max),
        scope,
        results,
    })
}

/// A shard whose cluster or driver never started has nothing to disagree with.
fn must_agree(
    shards: &[Shard],
    what: &'static str,
    fact: impl Fn(&Report) -> Option<String>,
) -> Result {
    let mut facts = (shards.iter())
        .filter_map(|(label, it)| Some((text::one_line(label), text::one_line(&fact(it)?))));
    let first = facts.next();
    match first.and_then(|first| Some((facts.find(|it| it.1 != first.1)?, first))) {
        Some((other, one)) => Err(Unmergeable::Different { what, one, other }),
        None => Ok(()),
    }
}

fn outcomes(shards: &[Shard]) -> Result<Vec<Outcome>> {
    let (mut homes, mut outcomes) = (BTreeMap::new(), Vec::new());
    for (index, (label, report)) in shards.iter().enumerate() {
        // An earlier merge put these in for a shard that it lacked.
        let is_stand_in = |it: &Outcome| {
            it.verdict == Verdict::Inconclusive
                && (report.scope.iter()).any(|scope| scope.other_shards.contains_key(&it.name))
        };
        for outcome in report.results.iter().filter(|it| !is_stand_in(it)) {
            for name in [outcome.trial(), &outcome.name] {
                let earlier = homes.insert(name, (index, label));
                if let Some((_, other)) = earlier.filter(|it| it.0 != index) {
                    let shards = [other, label].map(|it| text::one_line(it));
                    let trial = text::one_line(name);
                    return Err(Unmergeable::Twice { trial, shards });
                }
            }
            outcomes.push(outcome.clone());
        }
    }
    Ok(outcomes)
}

fn scope<'a>(mut scopes: impl Iterator<Item = &'a Scope>, results: &[Outcome]) -> Option<Scope> {
    let mut whole = scopes.next()?.clone();
    scopes.for_each(|it| whole.extend(it.clone()));
    let present: BTreeSet<_> = results.iter().map(Outcome::trial).collect();
    whole
        .other_shards
        .retain(|name, _| !present.contains(&**name));
    Some(whole)
}
