//! `--require`: what a run must not have gone without.

use std::collections::BTreeSet;

use strum::VariantArray;

use super::selection::Choice;
use crate::document::suggestion;
use crate::error::{Error, Result};
use crate::invariant::Invariant;
use crate::report::{Outcome, Verdict};

pub enum Requirement {
    Checked(Invariant),
    Run(String),
}

impl Requirement {
    /// A tag that only other shards have is theirs to answer for.
    pub fn read(word: &str, choice: &Choice) -> Result<Self> {
        let own = choice.plans.iter().map(|it| &it.tags);
        let tags = own.chain(choice.other_shards.values()).flatten();
        let tags = BTreeSet::from_iter(tags.map(String::as_str));
        match word.parse() {
            Ok(invariant) => Ok(Self::Checked(invariant)),
            _ if tags.contains(word) => Ok(Self::Run(word.to_owned())),
            _ => {
                let invariants = Invariant::VARIANTS.iter().map(|it| -> &str { it.into() });
                let known = Vec::from_iter(invariants.chain(tags));
                Err(Error::Usage(format!(
                    "--require {word} is no invariant, and no tag of a chosen trial: {}",
                    suggestion("name", word, &known)
                )))
            }
        }
    }

    pub fn unmet(&self, results: &[Outcome]) -> Option<String> {
        let gaps = results.iter().filter_map(|it| match self {
            Self::Checked(invariant) => {
                let why = it.not_checked_because.get(invariant)?;
                let gap = format!("was not checked in {} ({why})", it.name);
                Some(format!("{invariant} is required, and {gap}"))
            }
            Self::Run(tag) => {
                (it.verdict == Verdict::Skipped && it.tags.contains(tag)).then(|| {
                    let why = it.reason.as_deref().unwrap_or_default();
                    format!("{tag} is required, and {} was skipped ({why})", it.name)
                })
            }
        });
        match &Vec::from_iter(gaps)[..] {
            [] => None,
            [only] => Some(only.clone()),
            [first, rest @ ..] => Some(format!("{first}; the same goes for {} more", rest.len())),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cli::selection::Selection;

    #[rstest::rstest]
    #[case(
        "smoke",
        Some("smoke is required, and b was skipped (it needs 2 nodes)")
    )]
    #[case("founding", None)]
    #[case(
        "csi-order",
        Some("csi-order is required, and was not checked in a (no gate)")
    )]
    #[case("no-orphans", None)]
    fn only_a_gap_in_what_is_required_counts(#[case] word: &str, #[case] unmet: Option<&str>) {
        let results: Vec<Outcome> = serde_json::from_value(json!([
            {"name": "a", "verdict": "passed", "seconds": 1, "violations": [], "tags": ["founding"],
             "notChecked": ["csi-order"], "notCheckedBecause": {"csi-order": "no gate"}},
            {"name": "b", "verdict": "skipped", "seconds": 0, "violations": [], "tags": ["smoke"],
             "notChecked": [], "reason": "it needs 2 nodes"},
        ]))
        .unwrap();
        let choice = Selection::default().choose().unwrap();
        let requirement = Requirement::read(word, &choice).unwrap();
        assert_eq!(requirement.unmet(&results).as_deref(), unmet);
    }
}
