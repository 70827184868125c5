//! Results as text.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use strum::VariantArray;

use super::conformance::Statement;
use super::latency::Latency;
use super::text::{self, counted, one_line};
use super::{Outcome, Report, STATEMENT_FILE, Verdict};
use crate::report::harmless;

/// One line, for when a trial has ended.
pub fn line(outcome: &Outcome) -> String {
    let time = match outcome.history {
        Some(_) => format!("{:.1}s", outcome.seconds),
        None => String::new(),
    };
    let (verdict, name) = (outcome.verdict, &outcome.name);
    harmless(&match gist(outcome).as_str() {
        "" => format!("{verdict:>13} {time:>6}  {name}"),
        gist => format!("{verdict:>13} {time:>6}  {name}  ({gist})"),
    })
}

/// The invariants that broke, or else the first line of the reason.
pub fn gist(outcome: &Outcome) -> String {
    let broken: BTreeSet<_> = outcome.violations.iter().map(|it| it.invariant).collect();
    let broken: Vec<_> = broken.iter().map(ToString::to_string).collect();
    let mut reason = outcome.reason.iter().flat_map(|it| it.lines());
    match outcome.violations.iter().find_map(|it| it.known.as_ref()) {
        Some(url) if outcome.verdict == Verdict::KnownFailure => {
            format!("{}: {url}", broken.join(", "))
        }
        _ if broken.is_empty() => reason.next().unwrap_or_default().to_owned(),
        _ if outcome.flaky => format!("a flake: {}{}", broken.join(", "), at_fault(outcome)),
        _ => broken.join(", ") + &at_fault(outcome),
    }
}

fn at_fault(outcome: &Outcome) -> String {
    let parties: Vec<_> = outcome.parties().iter().map(ToString::to_string).collect();
    match parties.is_empty() {
        true => String::new(),
        false => format!("; at fault: {}", parties.join(" and ")),
    }
}

/// All that is known of a trial's verdict. `out` is the folder of results.
pub fn details(outcome: &Outcome, out: Option<&Path>) -> String {
    let mut text = String::new();
    let (mut explained, mut shown) = (BTreeSet::new(), Vec::new());
    for violation in &outcome.violations {
        let (invariant, seconds) = (violation.invariant, violation.t as f64 / 1000.0);
        let place = match violation.line {
            0 => outcome.file.clone(),
            line => format!("{}:{line}", outcome.file),
        };
        let story =
            (outcome.story.as_ref()).filter(|_| outcome.main_violation() == Some(violation));
        let step = story.and_then(|it| Some(format!(" `{}`", one_line(it.step.as_ref()?))));
        let cause = violation.cause.as_ref();
        let kind = cause.map(|it| format!("  kind: {}\n", it.kind));
        let _ = writeln!(
            text,
            "{invariant}: {}\n{}  at {place}{}, after {seconds:.1}s",
            one_line(&violation.message),
            kind.unwrap_or_default(),
            step.unwrap_or_default()
        );
        if let Some(url) = &violation.known {
            let _ = writeln!(text, "  known: {url}");
        } else if let Some(url) = cause.and_then(|it| it.bug.as_ref()) {
            let _ = writeln!(text, "  recognised, and not waived here: {url}");
        }
        if explained.insert(invariant) {
            let _ = writeln!(text, "  rule: {}", invariant.sentence());
        }
        if let Some(story) = story {
            text += "  what led to it:\n";
            for event in &story.events {
                let _ = writeln!(text, "    {}", one_line(event));
            }
        }
        if let Some(blame) = &violation.blame {
            if shown.contains(&blame) {
                let _ = writeln!(text, "  at fault: {}, as above", blame.party);
                continue;
            }
            shown.push(blame);
            let why = one_line(&blame.why);
            let _ = writeln!(text, "  at fault: {}, since {why}", blame.party);
            for call in &blame.calls {
                let _ = writeln!(text, "    {}", text::call(call));
            }
        }
    }
    if let Some(reason) = &outcome.reason {
        let _ = writeln!(text, "{reason}");
    }
    for (invariant, why) in &outcome.not_checked_because {
        let _ = writeln!(text, "not checked: {invariant} ({why})");
    }
    for note in &outcome.notes {
        let _ = writeln!(text, "note: {}", one_line(note));
    }
    if let (Some(out), Some(history)) = (out, &outcome.history) {
        let _ = writeln!(text, "history: {}", out.join(history).display());
    }
    if outcome.flaky {
        text += "a flake: it passed in another attempt, but the failure stands\n";
    }
    for other in &outcome.other_attempts {
        let (number, gist) = (other.attempt.unwrap_or_default(), gist(other));
        let history = out.zip(other.history.as_ref()).map(|it| it.0.join(it.1));
        let more = [gist, history.unwrap_or_default().display().to_string()];
        let more = more.iter().filter(|it| !it.is_empty());
        let more = String::from_iter(more.map(|it| format!("; {it}")));
        let _ = writeln!(text, "attempt {number}: {}{more}", other.verdict);
    }
    harmless(&text)
}

/// The details of each trial that went wrong, but for those that only share the run's `trouble`.
/// `again` gives the command that runs a trial again.
pub fn failures(
    report: &Report,
    out: &Path,
    trouble: Option<&str>,
    again: impl Fn(&str) -> Option<String>,
) -> String {
    let went_wrong = |it: &&Outcome| match it.verdict {
        Verdict::Inconclusive => it.history.is_some() && it.reason.as_deref() != trouble,
        _ => it.has_failed(),
    };
    let section = |it: &Outcome| {
        let again = again(it.trial()).map(|it| format!("again: {}\n", one_line(&it)));
        let (name, details) = (harmless(&it.name), details(it, Some(out)));
        let again = again.unwrap_or_default();
        format!("\n--- {name} {}\n{details}{again}", it.verdict)
    };
    let failures = report.results.iter().filter(went_wrong);
    failures.map(section).collect()
}

pub fn summary(report: &Report) -> String {
    let count = |verdict: &Verdict| match report.count(*verdict) {
        0 => None,
        count => Some(format!("{count} {verdict}")),
    };
    let counts = Vec::from_iter(Verdict::VARIANTS.iter().filter_map(count));
    let release = report.environment.kubernetes.as_ref();
    let release = release.map(|it| format!(" on Kubernetes {it}"));
    let (mut text, mut unchecked) = (String::new(), BTreeMap::<_, usize>::new());
    for it in report.results.iter().flat_map(|it| &it.not_checked_because) {
        *unchecked.entry(it).or_default() += 1;
    }
    for ((invariant, why), count) in unchecked {
        let trials = counted(count, "trial");
        let _ = writeln!(text, "not checked in {trials}: {invariant} ({why})");
    }
    for it in &report.results {
        for url in &it.unshown {
            let _ = writeln!(
                text,
                "known failure that did not show in {}: {url}",
                it.name
            );
        }
    }
    for entry in &report.environment.left_in_backend {
        let _ = writeln!(text, "left in the backend: {}", one_line(entry));
    }
    for entry in &report.environment.new_in_backend {
        let _ = writeln!(text, "new in the backend: {}", one_line(entry));
    }
    for volume in &report.environment.undeleted {
        let _ = writeln!(text, "could not be deleted: {}", one_line(volume));
    }
    let _ = write!(
        text,
        "{} in {:.1}s{}: {}",
        counted(report.results.len(), "trial"),
        report.seconds,
        release.unwrap_or_default(),
        counts.join(", ")
    );
    harmless(&text)
}

/// `out` is the folder of results.
pub fn statement(it: &Statement, out: &Path) -> String {
    let row = |name: &str, text: &str| format!("  {name:<15} {text}");
    let mut lines = vec![it.title()];
    lines.extend(it.reasons.iter().map(|why| format!("  - {why}")));
    lines.extend([
        row("driver", &text::driver(it.driver)),
        row("Kubernetes", it.kubernetes.unwrap_or("none started")),
        row("suite", &it.suite),
    ]);
    let tested = it.tested.iter().flat_map(|it| it.facts());
    lines.extend(tested.map(|(name, value)| row(&name, &value)));
    for part in &it.profiles {
        let (name, result, tally) = (part.name, part.result, &part.tally);
        let failed = match tally.failed {
            0 => String::new(),
            failed => format!(", {failed} failed"),
        };
        let applicable = tally.trials - tally.inapplicable;
        let counts = format!("{} of {applicable} passed{failed}", tally.passed);
        lines.push(row(&name.to_string(), &format!("{result:<11} {counts}")));
        for (why, count) in &tally.reasons {
            lines.push(row("", &format!("  {}: {why}", counted(*count, "trial"))));
        }
    }
    for (name, latency) in [("plug", it.plug), ("unplug", it.unplug)] {
        let figures = latency.map_or("not measured".to_owned(), figures);
        lines.push(row(name, &figures));
    }
    lines.extend(it.causes().iter().map(|cause| row("cause", cause)));
    let failures = it.failures.iter();
    lines.extend(failures.map(|it| row("failed", &format!("{}{}", it.name, at_fault(it)))));
    lines.extend(it.notes.iter().map(|note| row("note", note)));
    let file = out.join(STATEMENT_FILE);
    lines.push(row("in full", &file.display().to_string()));
    lines.iter().map(|it| one_line(it) + "\n").collect()
}

fn figures(it: Latency) -> String {
    let (median, p95) = (it.median_seconds, it.p95_seconds);
    let samples = counted(it.samples, "sample");
    format!("median {median:.1}s, 95th percentile {p95:.1}s, {samples}")
}
