//! `index.html`. It has no script and loads nothing, and its policy forbids both.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use super::terminal;
use super::timeline::{Lane, Mark, Timeline, Topic};
use super::{Outcome, Report, Scope, Statement, Verdict};
use crate::history::{self, Time};
use crate::invariant::Violation;
use crate::report::harmless;

/// Its first line tells our page from one of the user's.
pub const HEAD: &str = include_str!("page.html");
const MOST_TICKS: Time = 12;

fn escaped(text: &str) -> String {
    (harmless(text).replace('&', "&amp;").replace('<', "&lt;"))
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// Holds one trial's timeline at a time. `out` is the folder of results.
pub fn write(page: &mut impl Write, report: &Report, out: &Path) -> io::Result<()> {
    let summary = escaped(&terminal::summary(report));
    write!(page, "{HEAD}<pre class=summary>{summary}</pre>")?;
    for trouble in report.scope.iter().flat_map(Scope::doubts) {
        write!(page, "<pre class=failed>{}</pre>", escaped(trouble))?;
    }
    if let Some(it) = Statement::of(report).filter(|_| report.tests_a_profile()) {
        let text = escaped(&terminal::statement(&it, Path::new("")));
        let (title, rest) = text.split_once('\n').unwrap_or_default();
        write!(
            page,
            "<details><summary>{title}</summary><pre>{rest}</pre></details>"
        )?;
    }
    use Verdict::{Failed, Inconclusive, KnownFailure};
    let mut results: Vec<_> = report.results.iter().collect();
    results.sort_by_key(|it| [Failed, Inconclusive, KnownFailure].map(|first| it.verdict != first));
    for (index, outcome) in results.into_iter().enumerate() {
        trial(page, outcome, index == 0 && outcome.verdict == Failed, out)?;
    }
    page.flush()
}

fn trial(page: &mut impl Write, outcome: &Outcome, is_open: bool, out: &Path) -> io::Result<()> {
    let (verdict, seconds) = (outcome.verdict, outcome.seconds);
    let (name, gist) = (escaped(&outcome.name), escaped(&terminal::gist(outcome)));
    let open = if is_open { " open" } else { "" };
    let details = terminal::details(outcome, Some(Path::new("")));
    writeln!(
        page,
        "<details{open}><summary><b class={verdict}>{verdict}</b> {name} <small>{seconds:.1}s {gist}</small></summary>"
    )?;
    let path = outcome.history.as_ref().map(|it| out.join(it));
    if let Some(Ok((header, records))) = path.as_deref().map(history::read) {
        chart(page, &Timeline::of(header, records), &outcome.violations)?;
    }
    writeln!(page, "<pre>{}</pre></details>", escaped(&details))
}

fn chart(page: &mut impl Write, timeline: &Timeline, violations: &[Violation]) -> io::Result<()> {
    let end = timeline.end().max(1);
    let place = |t: Time| format!("{:.2}%", 100.0 * t.min(end) as f64 / end as f64);
    write!(
        page,
        "<div class=chart><div class=lanes><div class=lane><b></b><div>"
    )?;
    let tick = end.div_ceil(MOST_TICKS * 1000) * 1000;
    let ticks = (0..MOST_TICKS).map(|it| it * tick);
    for t in ticks.take_while(|it| *it < end) {
        write!(page, "<u style=left:{}>{}s</u>", place(t), t / 1000)?;
    }
    for it in violations {
        let left = place(it.t);
        let text = escaped(&format!("{}: {}", it.title(), it.message));
        write!(
            page,
            "<a class=violation tabindex=0 style=left:{left}><span>{text}</span></a>"
        )?;
    }
    writeln!(page, "</div></div>")?;
    for (lane, marks) in lanes(&timeline.marks) {
        let name = escaped(&lane.name);
        write!(page, "<div class=lane><b title=\"{name}\">{name}</b><div>")?;
        for mark in marks {
            let length = mark.until.unwrap_or(end).saturating_sub(mark.from);
            write!(
                page,
                "<a class={} tabindex=0 style=left:{};width:{}><i>{}</i><span>{}\nlasted {length} ms</span></a>",
                mark.tone,
                place(mark.from),
                place(length),
                escaped(&mark.label),
                escaped(&mark.sentence())
            )?;
        }
        writeln!(page, "</div></div>")?;
    }
    write!(page, "</div></div>")
}

/// A volume's lanes stand together, and pods in the order of their coming.
fn lanes(marks: &[Mark]) -> Vec<(&Lane, Vec<&Mark>)> {
    let mut lanes = BTreeMap::<_, Vec<_>>::new();
    marks
        .iter()
        .for_each(|it| lanes.entry(&it.lane).or_default().push(it));
    let mut lanes = Vec::from_iter(lanes);
    lanes.sort_by_key(|(lane, marks)| match lane.topic {
        Topic::Claim | Topic::Phase | Topic::Attachment | Topic::Calls | Topic::Io => {
            (Topic::Claim, marks[0].volumes.first(), lane.topic, 0)
        }
        topic => (topic, None, topic, marks[0].from),
    });
    lanes
}
