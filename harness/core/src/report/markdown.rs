//! `conformance.md`. Whatever may come from a file, an event or a driver goes through `code` or
//! `prose`, and never into a table, where a bar would end a code span.

use super::Outcome;
use super::conformance::{Part, Statement};
use super::latency::Latency;
use super::text::{self, code, counted, prose};

/// The rest are in `report.json`.
const MOST_VIOLATIONS: usize = 5;

const MEASURED: &str = "\
A plug lasts from the request until the disk is Ready and has taken a verified write, with provisioning where the claim
waits for its first consumer. An unplug lasts until the status entry is gone and no node has the volume published, staged
or attached. Several disks in one request are one sample. Only trials that passed count, each up to its first gate, crash
or other fault. A plug that waits for a late claim is left out. Kubernetes' own delays and the load of other trials are included.";

pub fn render(it: &Statement) -> String {
    let release = it.kubernetes.unwrap_or("none started");
    let facts = [
        format!("Driver: {}", code(&text::driver(it.driver))),
        format!("Kubernetes: {}", code(release)),
        format!("Suite: {}", code(&it.suite)),
    ];
    let tested = it.tested.iter().flat_map(|it| it.facts());
    let tested = tested.map(|(name, value)| format!("{name}: {}", prose(&value)));
    let untested = it.profiles.iter().flat_map(|part| {
        (part.tally.reasons.iter()).map(|(why, count)| {
            let trials = counted(*count, "trial");
            format!("{}, {trials}: {}", part.name, prose(why))
        })
    });
    let undeleted = it.undeleted.iter().map(|it| code(it));
    let failures: Vec<_> = it.failures.iter().map(|it| failure(it)).collect();
    let blocks = [
        format!("# {}", it.title()),
        list(facts),
        section("Why", list(it.reasons.iter().map(|it| prose(it)))),
        section("Profiles", profiles(&it.profiles)),
        section("Tested", list(tested)),
        section("Not tested", list(untested)),
        section("Causes", list(it.causes().iter().map(|it| prose(it)))),
        section("Failures", failures.join("\n\n")),
        section("Volumes that could not be deleted", list(undeleted)),
        section("Latency", latencies(it)),
        section("Notes", list(it.notes.iter().map(|it| prose(it)))),
    ];
    let blocks: Vec<_> = blocks.into_iter().filter(|it| !it.is_empty()).collect();
    blocks.join("\n\n") + "\n"
}

fn section(title: &str, body: String) -> String {
    match body.is_empty() {
        true => body,
        false => format!("## {title}\n\n{body}"),
    }
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().map(|it| format!("- {it}")).collect();
    items.join("\n")
}

fn profiles(parts: &[Part]) -> String {
    let row = |part: &Part| {
        let (name, result, tally) = (part.name, part.result, &part.tally);
        let counts = [
            tally.trials,
            tally.passed,
            tally.failed,
            tally.inapplicable,
            tally.not_tested,
        ];
        let counts = counts.map(|it| it.to_string()).join(" | ");
        format!("\n| {name} | {result} | {counts} |")
    };
    let head = "| Profile | Result | Trials | Passed | Failed | Inapplicable | Not tested |\n|---|---|--:|--:|--:|--:|--:|";
    head.to_owned() + &parts.iter().map(row).collect::<String>()
}

fn latencies(it: &Statement) -> String {
    let row = |name, latency: Option<Latency>| match latency {
        Some(it) => format!(
            "| {name} | {:.1} s | {:.1} s | {} |",
            it.median_seconds, it.p95_seconds, it.samples
        ),
        None => format!("| {name} | | | 0 |"),
    };
    let head = "| | Median | 95th percentile | Samples |\n|---|--:|--:|--:|";
    let (plug, unplug) = (row("Plug", it.plug), row("Unplug", it.unplug));
    format!("{head}\n{plug}\n{unplug}\n\n{MEASURED}")
}

fn failure(outcome: &Outcome) -> String {
    let mut violations: Vec<_> = outcome.violations.iter().collect();
    // The driver's come first, so that they are never among those left out.
    violations.sort_by_key(|it| (it.blame.is_none(), it.blame.as_ref().map(|it| it.party)));
    let (mut items, mut last) = (Vec::new(), None);
    for violation in violations.iter().take(MOST_VIOLATIONS) {
        let mut item = format!("{}: {}", violation.title(), code(&violation.message));
        if let Some(blame) = &violation.blame {
            let why = prose(&blame.why);
            item += &format!("\n  - At fault: **{}**, since {why}", blame.party);
            for call in blame.calls.iter().filter(|_| last != Some(blame)) {
                item += &format!("\n    - {}", code(&text::call(call)));
            }
            last = Some(blame);
        }
        items.push(item);
    }
    let more = violations.len().saturating_sub(MOST_VIOLATIONS);
    items.extend((more > 0).then(|| format!("{more} more in `report.json`")));
    let history = outcome.history.as_deref();
    items.extend(history.map(|it| format!("History: {}", code(it))));
    format!("### {}\n\n{}", code(&outcome.name), list(items))
}
