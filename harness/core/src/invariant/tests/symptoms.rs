//! What makes two violations the same failure.

use rstest::rstest;
use serde_json::{Value as Json, from_value, json};

use super::builder::{History, entry, running};
use super::calls::{ATTACH, STAGE, after};
use crate::invariant::Invariant::{self, CsiContract, CsiOrder};
use crate::invariant::{Symptom, Violation};

#[rstest]
#[case(after(&[STAGE]), json!({"kind": "not-attached", "method": STAGE}))]
#[case(after(&[]).refused(ATTACH, "Unimplemented"), json!({"kind": "unimplemented", "method": ATTACH}))]
#[case(running().plug().wanted(entry("Bound", "hp-1")).rest(), json!({"kind": "disk-not-ready", "phase": "Bound"}))]
#[case(running().unwanted("Ready").unwanted("Bound"), json!({"kind": "illegal-phase", "phase": "Bound"}))]
fn a_cause_has_the_method_or_the_phase(#[case] history: History, #[case] cause: Json) {
    assert_eq!(json!(history.judgement().violations[0].cause), cause);
}

#[rstest]
#[case(CsiContract, json!(null), true)]
#[case(CsiOrder, json!(null), false)]
#[case(CsiContract, json!({"kind": "broken-rule"}), true)]
#[case(CsiContract, json!({"kind": "broken-rule", "method": STAGE, "phase": "Bound", "rule": "create-again"}), true)]
#[case(CsiContract, json!({"kind": "no-message"}), false)]
#[case(CsiContract, json!({"kind": "broken-rule", "method": ATTACH}), false)]
#[case(CsiContract, json!({"kind": "broken-rule", "phase": "Ready"}), false)]
#[case(CsiContract, json!({"kind": "broken-rule", "rule": "delete-without-id"}), false)]
#[case(CsiContract, json!({"kind": "broken-rule", "bug": "URL"}), false)]
fn a_symptom_is_found_if_each_fact_that_it_names_agrees(
    #[case] invariant: Invariant,
    #[case] cause: Json,
    #[case] is_found: bool,
) {
    let violation = json!({
        "invariant": "csi-contract", "line": 1, "t": 0, "message": "no",
        "kind": "broken-rule", "method": STAGE, "phase": "Bound", "rule": "create-again",
    });
    let violations: [Violation; 1] = [from_value(violation).unwrap()];
    let cause = from_value(cause).unwrap();
    assert_eq!(Symptom { invariant, cause }.is_among(&violations), is_found);
}
