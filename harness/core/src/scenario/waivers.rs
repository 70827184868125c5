//! Reads a scenario's waivers, and a user's own list of known failures. That list is a stored
//! format: keys may be added, but none may change.

use super::plan::{KnownFailure, Plan, Waiver};
use super::words::Until;
use crate::document::{self, Diagnostic, Fields, Mistake, Node, Read};
use crate::kind::Invariant;

pub(super) const ALLOW_KEYS: [&str; 7] = [
    "invariant",
    "kind",
    "volume",
    "pod",
    "rule",
    "until",
    "reason",
];
#[rustfmt::skip]
pub(super) const KNOWN_FAILURE_KEYS: [&str; 10] = [
    "invariant", "kind", "volume", "pod", "rule", "until", "url", "kubernetes", "subject", "sometimes",
];
const VERSION: &str = "1";

pub struct OwnWaiver {
    /// A trial's name, or its first parts.
    pub trial: String,
    pub failure: KnownFailure,
}

impl OwnWaiver {
    pub fn parse_all(label: &str, bytes: &[u8]) -> Result<Vec<Self>, Diagnostic> {
        let text = document::decode(label, bytes)?;
        let waivers = document::parse(&text).and_then(|root| Self::list(&root));
        waivers.map_err(|it| Diagnostic::new(label, &text, it))
    }

    fn list(root: &Node) -> Read<Vec<Self>> {
        let entry = |node: &Node| {
            let fields = node.fields(&[&["trial"], &KNOWN_FAILURE_KEYS[..]].concat())?;
            let trial = fields.need("trial")?.text()?;
            let failure = known_failure(&fields, Node::text, Node::text)?;
            Ok(Self { trial, failure })
        };
        let fields = root.versioned(VERSION, &["version", "knownFailures"])?;
        let entries = fields.need("knownFailures")?.items();
        entries.iter().map(entry).collect()
    }

    pub fn is_for(&self, plan: &Plan) -> bool {
        let rest = plan.name.strip_prefix(&self.trial);
        rest.is_some_and(|it| it.is_empty() || it.starts_with("::"))
    }
}

/// `volume` and `pod` read the names of those.
pub(super) fn waiver(
    fields: &Fields,
    why: &str,
    volume: impl Fn(&Node) -> Read<String>,
    pod: impl Fn(&Node) -> Read<String>,
) -> Read<Waiver> {
    let invariant: Invariant = fields.need("invariant")?.keyword("invariant")?;
    let kind = |node: &Node| {
        let names = Vec::from_iter(invariant.kinds().iter().map(<&str>::from));
        let index = node.choice(&format!("kind of {invariant}"), &names)?;
        Ok(invariant.kinds()[index])
    };
    let waiver = Waiver {
        invariant,
        kinds: fields.maybe("kind", |it| it.set(kind))?.unwrap_or_default(),
        volume: fields.maybe("volume", volume)?,
        pod: fields.maybe("pod", pod)?,
        rule: fields.maybe("rule", |it| it.keyword("rule"))?,
        until: fields.maybe("until", |it| it.keyword("end of a waiver"))?,
        sometimes: fields.flag("sometimes", false)?,
        why: fields.need(why)?.text()?,
    };
    if waiver.until == Some(Until::Recovery) && waiver.volume.is_none() {
        let mistake = fields.need("until")?.mistake("only a volume can recover");
        return Err(mistake.help("name it with `volume`"));
    }
    Ok(waiver)
}

pub(super) fn known_failure(
    fields: &Fields,
    volume: impl Fn(&Node) -> Read<String>,
    pod: impl Fn(&Node) -> Read<String>,
) -> Read<KnownFailure> {
    Ok(KnownFailure {
        waiver: waiver(fields, "url", volume, pod)?,
        kubernetes: fields.maybe("kubernetes", releases)?,
        subject: fields.maybe("subject", |subject| subject.keyword("subject"))?,
    })
}

/// A bare release would read as "this and all later ones".
fn releases(node: &Node) -> Read<semver::VersionReq> {
    let text = node.text()?;
    let spaced = text.replace(',', " ");
    let range = Vec::from_iter(spaced.split_whitespace()).join(", ");
    let range = range
        .replace("=, ", "=")
        .replace("<, ", "<")
        .replace(">, ", ">");
    let has_an_operator = |part: &str| part.starts_with(['<', '>', '=', '*']);
    let has_operators = range.split(", ").all(has_an_operator);
    (range.parse().ok().filter(|_| has_operators)).ok_or_else(|| {
        let cause = format!("expected a range of releases, found `{text}`");
        Mistake::new(node.at, cause)
            .help(r#"write it in quotes, like ">=1.20, <1.22.4" or "=1.32""#)
    })
}
